//! The dataset that the parts make together: its metadata, and where each array's chunks come from.

use std::collections::BTreeSet;

use bytes::Bytes;
use serde_json::{Value, json};

use super::part::{Member, Part};
use super::{agree, inline};
use crate::error::Result;
use crate::grid::product;
use crate::key;
use crate::request::names::{Names, is_dimension_coordinate};
use crate::request::vars::coordinates;
use crate::units::MIB;
use crate::zarr::codec::Chain;
use crate::zarr::{Array, Attributes};

/// References need a folder for each array, so a part that is one bare array goes under this name.
const BARE_ARRAY: &str = "data";
const MAX_INLINE_DIMENSION: u64 = 512 * MIB;
/// Other coordinates may be as large as data, and are then referred to like data.
const MAX_INLINE_COORDINATE: u64 = 32 * MIB;

pub struct Joined {
    pub parts: Vec<Part>,
    pub arrays: Vec<JoinedArray>,
    /// By key.
    pub documents: Vec<(String, Attributes)>,
}

pub struct JoinedArray {
    /// In the parts.
    pub path: String,
    /// In the references.
    pub name: String,
    /// How many chunks lie along each axis.
    pub grid: Vec<u64>,
    pub content: Content,
}

pub enum Content {
    /// The only chunk, encoded.
    Inline(Bytes),
    /// Each part has the chunks from its entry of `starts` on, along `axis`. Without an axis, the first has all.
    Stored { axis: Option<usize>, starts: Vec<u64> },
}

impl Joined {
    /// `parts` are in order, and agree in their structure.
    pub async fn new(parts: Vec<Part>) -> Result<Self> {
        let inlined_paths = to_inline(&parts);
        let inlined = inline::join(&parts, &inlined_paths).await?;
        let (mut arrays, mut documents) = (Vec::new(), group_documents(&parts[0]));
        for path in parts[0].members.keys() {
            let values = inlined_paths.iter().position(|other| other == path).map(|at| &inlined.values[at]);
            let model = &parts[if values.is_some() { inlined.model } else { 0 }];
            let member = &model.members[path];
            let (shape, mut zarray) = (joined_shape(&parts, path), member.zarray.clone());
            let mut chunks = member.encoding.chunks.clone();
            let content = match values {
                Some(values) => {
                    chunks = shape.iter().map(|&length| length.max(1)).collect();
                    zarray.set("chunks", json!(chunks));
                    zarray.set("order", json!("C"));
                    Content::Inline(encode_inline(model.array(path), values, &mut zarray)?)
                }
                None => stored(&parts, path, member).await?,
            };
            zarray.set("shape", json!(shape));
            // Readers split the keys of references at dots, whatever the parts use.
            zarray.set("dimension_separator", json!("."));
            let name = if path.is_empty() { BARE_ARRAY.to_owned() } else { path.clone() };
            documents
                .extend([(key::join(&name, ".zarray"), zarray), (key::join(&name, ".zattrs"), member.zattrs.clone())]);
            let grid = shape.iter().zip(&chunks).map(|(length, &chunk)| length.div_ceil(chunk)).collect();
            arrays.push(JoinedArray { path: path.clone(), name, grid, content });
        }
        Ok(Self { parts, arrays, documents })
    }
}

fn joined_shape(parts: &[Part], path: &str) -> Vec<u64> {
    let mut shape = parts[0].array(path).shape.clone();
    if let Some(axis) = parts[0].members[path].axis {
        shape[axis] = parts.iter().fold(0, |sum, part| part.array(path).shape[axis].saturating_add(sum));
    }
    shape
}

/// The coordinates along the joined dimension that are small enough to hold.
fn to_inline(parts: &[Part]) -> Vec<&str> {
    let first = &parts[0];
    let coordinates: BTreeSet<usize> = coordinates(&Names::new(&first.dataset));
    let small = |path: &str, member: &Member| {
        let limit =
            if is_dimension_coordinate(first.array(path)) { MAX_INLINE_DIMENSION } else { MAX_INLINE_COORDINATE };
        let fixed = parts.iter().all(|part| part.members[path].encoding.item.is_some());
        let item = member.encoding.item.unwrap_or(0) as u64;
        fixed && product(&joined_shape(parts, path)).saturating_mul(item) <= limit
    };
    let along = first.members.iter().filter(|(_, member)| member.axis.is_some() && coordinates.contains(&member.index));
    along.filter(|(path, member)| small(path, member)).map(|(path, _)| path.as_str()).collect()
}

async fn stored(parts: &[Part], path: &str, member: &Member) -> Result<Content> {
    let (first, others) = (&parts[0], &parts[1..]);
    // Bounds are in their coordinate's units, and these ones will not be converted.
    let coordinate = &member.bounds_of;
    for part in others {
        agree::units(first, part, path)?;
        agree::packing(first, part, path)?;
        coordinate.iter().try_for_each(|coordinate| agree::units(first, part, coordinate))?;
    }
    let Some(axis) = member.axis else {
        agree::values(first, others, path).await?;
        return Ok(Content::Stored { axis: None, starts: vec![0] });
    };
    others.iter().try_for_each(|part| agree::storage(first, part, path))?;
    let mut starts = vec![0u64];
    for (index, part) in parts[..others.len()].iter().enumerate() {
        agree::alignment(part, path, axis)?;
        starts.push(starts[index].saturating_add(part.array(path).shape[axis] / member.encoding.chunks[axis]));
    }
    Ok(Content::Stored { axis: Some(axis), starts })
}

fn group_documents(part: &Part) -> Vec<(String, Attributes)> {
    let mut zgroup = Attributes::default();
    zgroup.set("zarr_format", json!(2));
    let mut documents = Vec::from_iter(part.dataset.groups.is_empty().then(|| (".zgroup".to_owned(), zgroup.clone())));
    for group in &part.dataset.groups {
        documents.push((key::join(&group.path, ".zgroup"), zgroup.clone()));
        documents.push((key::join(&group.path, ".zattrs"), group.attributes.clone()));
    }
    documents
}

/// With the array's own codecs, unless one of them is lossy and must not be applied again.
fn encode_inline(array: &Array, values: &[u8], zarray: &mut Attributes) -> Result<Bytes> {
    Ok(encode(&array.values()?.codecs, values).unwrap_or_else(|_| {
        zarray.set("filters", Value::Null);
        zarray.set("compressor", Value::Null);
        Bytes::copy_from_slice(values)
    }))
}

pub fn encode(codecs: &Chain, chunk: &[u8]) -> Result<Bytes, String> {
    let length = chunk.len() as u64;
    let mut encoded = vec![0; codecs.max_encoded(length) as usize];
    let used = codecs.encode(chunk, &mut encoded, &mut vec![0; codecs.encode_scratch(length) as usize])?;
    Ok(Bytes::copy_from_slice(&encoded[..used]))
}
