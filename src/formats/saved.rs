//! The index of an archive of files as it is kept with a job's record, so that a task need not open every file.
//!
//! It is only ever a short cut: one that is damaged, of another version or out of date is passed over.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::{debug, warn};
use xxhash_rust::xxh3::xxh3_64;

use super::archive::Archive;
use super::place::Place;
use super::spec::SourceSpec;
use super::stamps::Stamp;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::version::VERSION;
use crate::zarr::codec::Codec;
use crate::zarr::conversion::Conversion;
use crate::zarr::members::{Member, Members, Places};
use crate::zarr::{Array, Attributes, Dataset, Encoding, Group, ZarrFormat};

/// With the version of the format. The file goes on with a [`Head`], a [`Body`], and a checksum of all before it.
const SIGNATURE: &[u8] = b"rechunk index 1\n";
/// Read, the index takes up to this many times the bytes of its file.
const COPIES: u64 = 4;

/// What the index was made from.
#[derive(Serialize, Deserialize)]
struct Head {
    rules: String,
    files: Vec<(String, Option<Stamp>)>,
}

#[derive(Serialize, Deserialize)]
struct Body {
    groups: Vec<(String, Vec<u8>)>,
    warnings: Vec<String>,
    encodings: Vec<SavedEncoding>,
    arrays: Vec<SavedArray>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedEncoding {
    shape: Vec<u64>,
    chunks: Vec<u64>,
    item: Option<usize>,
    fill: Vec<u8>,
    /// As Zarr v2 writes them.
    codecs: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct SavedArray {
    path: String,
    text: [Vec<u8>; 2],
    joint: (Option<usize>, bool),
    members: Vec<SavedMember>,
    /// Each with the number of its member.
    stretches: Vec<(usize, Range<u64>)>,
}

#[derive(Serialize, Deserialize)]
struct SavedMember {
    part: usize,
    encoding: usize,
    places: Places,
    conversion: Option<Arc<Conversion>>,
}

/// All that decides the index, beside the files.
pub fn rules(spec: &SourceSpec) -> String {
    serde_json::json!([VERSION, spec.joining, spec.vars, spec.drop]).to_string()
}

impl Archive {
    /// The file to keep, unless there is nothing to add. `dataset` is the archive's.
    pub fn index_to_save(&self, dataset: &Dataset) -> Option<Bytes> {
        let files = self.places.iter().map(|place| (place.location.path().to_owned(), place.stamp.clone())).collect();
        let head = Head { rules: self.unsaved.clone()?, files };
        seal(SIGNATURE, &(head, Body::of(dataset)?))
    }
}

/// `signature`, `value` in postcard's encoding, and a checksum of both.
pub fn seal(signature: &[u8], value: &impl Serialize) -> Option<Bytes> {
    let mut bytes = postcard::to_extend(value, signature.to_vec()).ok()?;
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes.shrink_to_fit();
    Some(bytes.into())
}

/// The value's bytes, unless `file` is missing, damaged, of another kind, or too large to be read within `memory`.
pub async fn unseal(file: &Store, signature: &[u8], memory: u64) -> Result<Option<Bytes>> {
    let bytes = match file.get("", memory / COPIES).await {
        Ok(Some(bytes)) => bytes,
        Ok(None) | Err(Error::Chunk { .. } | Error::Store { .. }) => return Ok(None),
        Err(error) => return Err(error),
    };
    let checked = bytes.split_last_chunk().filter(|(checked, sum)| xxh3_64(checked).to_le_bytes() == **sum);
    Ok(checked.and_then(|(checked, _)| checked.strip_prefix(signature)).map(|value| bytes.slice_ref(value)))
}

/// The dataset of `places`, if `file` has it as they are now.
pub async fn load(file: &Store, places: &[Place], spec: &SourceSpec<'_>) -> Result<Option<Dataset>> {
    let Some(bytes) = unseal(file, SIGNATURE, spec.memory).await? else { return Ok(None) };
    let load = || {
        let (head, body) = postcard::take_from_bytes::<Head>(&bytes).ok()?;
        (head.rules == rules(spec) && head.has_files(places, spec.usage.saved().scans.is_none())).then_some(())?;
        postcard::from_bytes::<Body>(body).ok()?.into_dataset(places)
    };
    let dataset = load();
    debug!("the saved index {}", if dataset.is_some() { "is used" } else { "does not apply" });
    Ok(dataset)
}

impl Head {
    fn has_files(&self, places: &[Place], warns: bool) -> bool {
        let mut before: IndexMap<&str, _> = self.files.iter().map(|(path, stamp)| (path.as_str(), stamp)).collect();
        let in_order = before.keys().copied().eq(places.iter().map(|place| place.location.path()));
        let change = places.iter().find_map(|place| match before.swap_remove(place.location.path()) {
            Some(stamp) => (*stamp != place.stamp).then(|| format!("{} has changed", place.location)),
            None => Some(format!("{} is new", place.location)),
        });
        let change = change.or_else(|| before.keys().next().map(|path| format!("{path} has gone")));
        change.iter().filter(|_| warns).for_each(|change| warn!("{change} since the job was recorded"));
        in_order && change.is_none()
    }
}

impl Body {
    fn of(dataset: &Dataset) -> Option<Self> {
        let (mut encodings, mut arrays) = (IndexMap::new(), Vec::new());
        for array in &dataset.arrays {
            let (joined, mut members, mut stretches) = (array.members.as_ref()?, IndexMap::new(), Vec::new());
            for stretch in &joined.stretches {
                let Member { part, encoding, places, conversion, .. } = &stretch.member;
                let (encoding, _) = encodings.insert_full(Arc::as_ptr(encoding), encoding);
                let member =
                    SavedMember { part: *part, encoding, places: places.clone(), conversion: conversion.clone() };
                stretches.push((members.insert_full(*part, member).0, stretch.range.clone()));
            }
            let (path, members) = (array.path.clone(), members.into_values().collect());
            arrays.push(SavedArray { path, text: array.to_text(), joint: joined.joint(), members, stretches });
        }
        Some(Self {
            groups: dataset.groups.iter().map(|group| (group.path.clone(), group.attributes.to_bytes())).collect(),
            warnings: dataset.warnings.clone(),
            encodings: encodings.into_values().map(|encoding| SavedEncoding::of(encoding)).collect::<Option<_>>()?,
            arrays,
        })
    }

    fn into_dataset(self, places: &[Place]) -> Option<Dataset> {
        let mut dataset = Dataset { warnings: self.warnings, ..Dataset::new(ZarrFormat::V3) };
        for (path, attributes) in self.groups {
            dataset.groups.push(Group::new(path, Attributes::parse(&attributes, u64::MAX).ok()?, ZarrFormat::V3));
        }
        let encodings: Vec<_> = self.encodings.into_iter().map(SavedEncoding::into_encoding).collect::<Option<_>>()?;
        let mut stores = HashMap::new();
        for SavedArray { path, text, joint: (axis, is_stacked), members, stretches } in self.arrays {
            let (array, path) = (Array::from_v3_text(&path, &text).ok()?, Arc::<str>::from(path));
            let member = |SavedMember { part, encoding, places: own, conversion }| {
                let place = places.get(part)?;
                let store = stores.entry(part).or_insert_with(|| Arc::new(place.store())).clone();
                let encoding = encodings.get(encoding).cloned()?;
                Some(Member { part, store, path: path.clone(), encoding, places: own, conversion })
            };
            let members: Vec<Member> = members.into_iter().map(member).collect::<Option<_>>()?;
            let stretches = stretches.into_iter().map(|(member, range)| Some((members.get(member)?.clone(), range)));
            dataset.arrays.push(array.with_members(Members::new(stretches.collect::<Option<_>>()?, axis, is_stacked)));
        }
        Some(dataset)
    }
}

impl SavedEncoding {
    pub fn of(Encoding { shape, chunks, item, fill, codecs, .. }: &Encoding) -> Option<Self> {
        let codecs = codecs.codecs().iter().map(|codec| Some(codec.to_v2()?.to_string())).collect::<Option<_>>()?;
        Some(Self { shape: shape.clone(), chunks: chunks.clone(), item: *item, fill: fill.clone(), codecs })
    }

    pub fn into_encoding(self) -> Option<Arc<Encoding>> {
        let dtype = format!("|V{}", self.item.unwrap_or(1));
        let parse = |text: &String| {
            let entry: Value = serde_json::from_str(text).ok()?;
            Codec::parse(entry["id"].as_str()?, entry.as_object()?, &dtype).ok()?
        };
        let codecs = self.codecs.iter().map(parse).collect::<Option<_>>()?;
        Some(Arc::new(Encoding::plain(self.shape, self.chunks, self.item, self.fill, codecs)))
    }
}
