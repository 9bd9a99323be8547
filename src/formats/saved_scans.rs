//! What a scan found in each file of an archive, as it is kept with a job's record, so that an update opens only the
//! files that are new or have changed. Like the [index](super::saved), it is only ever a short cut.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::part::{Form, Part, Variable};
use super::place::Place;
use super::saved::{SavedEncoding, rules, seal, unseal};
use super::spec::SourceSpec;
use super::stamps::Stamp;
use crate::error::Result;
use crate::zarr::members::{Member, Places};
use crate::zarr::{Attributes, DataType};

const SIGNATURE: &[u8] = b"rechunk scans 1\n";

#[derive(Serialize, Deserialize)]
struct Body {
    rules: (String, bool),
    is_meant: Vec<bool>,
    forms: Vec<SavedForm>,
    encodings: Vec<SavedEncoding>,
    values: Vec<Arc<[u8]>>,
    files: Vec<(String, Stamp, Vec<SavedVariable>)>,
}

/// With its numbers in the lists of what variables share.
#[derive(Serialize, Deserialize)]
struct SavedVariable {
    path: Arc<str>,
    form: usize,
    encoding: usize,
    values: Option<usize>,
    places: Places,
}

#[derive(Serialize, Deserialize)]
struct SavedForm {
    dims: Vec<Option<String>>,
    is_unlimited: Vec<bool>,
    coordinates: Vec<Option<String>>,
    /// As Zarr v3 writes it, and whether it is big-endian.
    data_type: (String, bool),
    mask: Option<Vec<u8>>,
    meaning: Vec<u8>,
    is_float32: [bool; 2],
    is_coordinate: bool,
    bounds_of: Option<String>,
    is_wanted: bool,
}

/// What need not be scanned again.
#[derive(Default)]
pub struct Known {
    pub parts: Vec<Part>,
    /// Whether each name of `--vars` and `--drop` meant any array.
    pub is_meant: Vec<bool>,
}

/// The file to keep of the scan of `places`. Those that are not among its `parts` have nothing that is wanted.
pub fn save(places: &[Place], parts: &[Part], is_meant: &[bool], spec: &SourceSpec) -> Option<Bytes> {
    fn number<'a, T: ?Sized>(shared: &mut IndexMap<*const T, &'a Arc<T>>, value: &'a Arc<T>) -> usize {
        shared.insert_full(Arc::as_ptr(value), value).0
    }
    let (mut forms, mut encodings, mut values) = (IndexMap::new(), IndexMap::new(), IndexMap::new());
    let (by_number, mut files): (HashMap<usize, &Part>, _) =
        (parts.iter().map(|part| (part.number, part)).collect(), Vec::new());
    for (at, place) in places.iter().enumerate() {
        let Some(stamp) = place.stamp.clone() else { continue };
        let variables = by_number.get(&at).into_iter().flat_map(|part| &part.variables).map(|variable| SavedVariable {
            path: variable.member.path.clone(),
            form: number(&mut forms, &variable.form),
            encoding: number(&mut encodings, &variable.member.encoding),
            values: variable.values.as_ref().map(|own| number(&mut values, own)),
            places: variable.member.places.clone(),
        });
        files.push((place.location.canonical(), stamp, variables.collect()));
    }
    let body = Body {
        rules: (rules(spec), spec.reads_labels(places.len())),
        is_meant: is_meant.to_vec(),
        forms: forms.into_values().map(|form| SavedForm::of(form)).collect::<Option<_>>()?,
        encodings: encodings.into_values().map(|encoding| SavedEncoding::of(encoding)).collect::<Option<_>>()?,
        values: values.into_values().cloned().collect(),
        files,
    };
    (!body.files.is_empty()).then(|| seal(SIGNATURE, &body)).flatten()
}

/// Those of `places` that are as an earlier run found them, read within `memory`.
pub async fn load(places: &[Place], spec: &SourceSpec<'_>, memory: u64) -> Result<Known> {
    let Some(file) = spec.usage.saved().scans else { return Ok(Known::default()) };
    let body = unseal(file, SIGNATURE, memory).await?.and_then(|bytes| postcard::from_bytes::<Body>(&bytes).ok());
    let body = body.filter(|body| body.rules == (rules(spec), spec.reads_labels(places.len())));
    Ok(body.and_then(|body| body.into_known(places)).unwrap_or_default())
}

impl Body {
    fn into_known(self, places: &[Place]) -> Option<Known> {
        let forms: Vec<Arc<Form>> = self.forms.into_iter().map(SavedForm::into_form).collect::<Option<_>>()?;
        let encodings: Vec<_> = self.encodings.into_iter().map(SavedEncoding::into_encoding).collect::<Option<_>>()?;
        let mut files: HashMap<String, _> =
            self.files.into_iter().map(|(name, stamp, variables)| (name, (stamp, variables))).collect();
        let mut parts = Vec::new();
        for (number, place) in places.iter().enumerate() {
            let saved =
                files.remove(&place.location.canonical()).filter(|(stamp, _)| Some(stamp) == place.stamp.as_ref());
            let (Some((_, variables)), store) = (saved, Arc::new(place.store())) else { continue };
            let variable = |SavedVariable { path, form, encoding, values, places }| {
                let (store, encoding) = (store.clone(), encodings.get(encoding).cloned()?);
                let member = Member { part: number, store, path, encoding, places, conversion: None };
                let values = match values {
                    Some(at) => Some(self.values.get(at)?.clone()),
                    None => None,
                };
                Some(Variable { form: forms.get(form)?.clone(), member, values })
            };
            let variables = variables.into_iter().map(variable).collect::<Option<_>>()?;
            parts.push(Part { number, place: place.clone(), store, variables });
        }
        Some(Known { parts, is_meant: self.is_meant })
    }
}

impl SavedForm {
    fn of(form: &Form) -> Option<Self> {
        let Form {
            dims,
            is_unlimited,
            coordinates,
            data_type,
            mask,
            meaning,
            is_float32,
            is_coordinate,
            bounds_of,
            is_wanted,
            ..
        } = form.clone();
        let written = (data_type.to_v3().ok()?.to_string(), data_type.big_endian);
        (parse_type(&written)? == data_type).then_some(())?;
        let (data_type, meaning) = (written, meaning.to_bytes());
        Some(Self {
            dims,
            is_unlimited,
            coordinates,
            data_type,
            mask,
            meaning,
            is_float32,
            is_coordinate,
            bounds_of,
            is_wanted,
        })
    }

    fn into_form(self) -> Option<Arc<Form>> {
        let (data_type, meaning) = (parse_type(&self.data_type)?, Attributes::parse(&self.meaning, u64::MAX).ok()?);
        let Self { dims, is_unlimited, coordinates, mask, is_float32, is_coordinate, bounds_of, is_wanted, .. } = self;
        let (is_fill_value, zarray) = (false, None);
        Some(Arc::new(Form {
            dims,
            is_unlimited,
            coordinates,
            data_type,
            mask,
            is_fill_value,
            meaning,
            is_float32,
            is_coordinate,
            bounds_of,
            is_wanted,
            zarray,
        }))
    }
}

fn parse_type((text, big_endian): &(String, bool)) -> Option<DataType> {
    Some(DataType::from_v3(&serde_json::from_str(text).ok()?).ok()?.with_byte_order(*big_endian))
}
