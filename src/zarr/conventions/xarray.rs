//! xarray's conventions, which differ between the formats.
//!
//! In v2, names are an attribute and the fill value doubles as the mark of missing data. In v3, names are a field,
//! the fill value means nothing to xarray, and the mark is the attribute `_FillValue`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::json::Object;
use crate::zarr::array::Array;
use crate::zarr::data_type::{DataType, Kind};
use crate::zarr::dimensions::{DIMENSIONS, dimension_names};
use crate::zarr::fill;
use crate::zarr::format::ZarrFormat;
use crate::zarr::storage::Storage;

pub const MASK: &str = "_FillValue";

/// Adapts the attributes of a v2 array to v3, and returns its `dimension_names`.
pub fn to_v3(array: &Array, storage: &Storage, attributes: &mut Object) -> Option<Value> {
    let Some(names) =
        dimension_names(ZarrFormat::V2, &array.fields, attributes).filter(|n| n.len() == array.shape.len())
    else {
        return array.in_pyramid.then(|| json!(array.dims));
    };
    attributes.remove(DIMENSIONS);
    if !array.in_pyramid {
        let data_type = &storage.data_type;
        let written = || fill::parse(&attributes.get(MASK)?, data_type).ok();
        let mask = storage.has_fill.then(|| storage.fill.clone()).or_else(written);
        if let Some(mask) = mask.and_then(|item| encode_mask(&item, data_type)) {
            attributes.set(MASK, mask);
        }
    }
    Some(json!(names))
}

/// Adapts the attributes of a v3 array to v2, and returns the fill value that masks the same data.
/// A scalar has no names to show that it is a variable, so it goes by whether its `dataset_has_names`.
pub fn to_v2(array: &Array, storage: &Storage, dataset_has_names: bool, attributes: &mut Object) -> Option<Vec<u8>> {
    let names = dimension_names(ZarrFormat::V3, &array.fields, attributes);
    let names = names.or_else(|| (dataset_has_names || attributes.contains(MASK)).then(Vec::new));
    let Some(names) = names.filter(|names| names.len() == array.shape.len() && !names.contains(&None)) else {
        return Some(storage.fill.clone());
    };
    attributes.set(DIMENSIONS, json!(names));
    if let Some(mask) = attributes.get(MASK).and_then(|mask| decode_mask(&mask, &storage.data_type)) {
        attributes.remove(MASK);
        return Some(mask);
    }
    (array.in_pyramid || fill::is_missing(&storage.fill, &storage.data_type)).then(|| storage.fill.clone())
}

/// `None` for the types whose `_FillValue` xarray cannot read.
pub fn encode_mask(item: &[u8], data_type: &DataType) -> Option<Value> {
    let encoded =
        || fill::floats(item, data_type).into_iter().map(|float| json!(BASE64_STANDARD.encode(float.to_le_bytes())));
    match data_type.kind {
        Kind::Bool | Kind::Int | Kind::UInt => fill::to_json(item, data_type),
        Kind::Float => encoded().next(),
        Kind::Complex => Some(encoded().collect()),
        _ => None,
    }
}

fn decode_mask(mask: &Value, data_type: &DataType) -> Option<Vec<u8>> {
    let float = |value: &Value| {
        let bytes = value.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()?.try_into().ok());
        bytes.map_or_else(|| value.clone(), |bytes| fill::float_to_json(f64::from_le_bytes(bytes)))
    };
    let plain = match (&data_type.kind, mask) {
        (Kind::Float, _) => float(mask),
        (Kind::Complex, Value::Array(parts)) => parts.iter().map(float).collect(),
        _ => mask.clone(),
    };
    fill::parse(&plain, data_type).ok()
}

impl Array {
    /// The item that marks missing data for xarray.
    pub fn mask(&self) -> Option<Vec<u8>> {
        let storage = self.storage().ok()?;
        (self.format == ZarrFormat::V2 && storage.has_fill)
            .then(|| storage.fill.clone())
            .or_else(|| self.written_mask())
    }

    /// The one that its attribute gives.
    pub fn written_mask(&self) -> Option<Vec<u8>> {
        decode_mask(&self.attributes.get(MASK)?, self.data_type().ok()?)
    }
}
