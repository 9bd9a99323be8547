//! The names of an array's dimensions, in either format.

use super::format::ZarrFormat;
use crate::json::Object;

pub const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";

pub fn dimension_names(format: ZarrFormat, fields: &Object, attributes: &Object) -> Option<Vec<Option<String>>> {
    let native = (format == ZarrFormat::V3).then(|| fields.field("dimension_names").ok()).flatten();
    let names: Vec<Option<String>> = native.or_else(|| attributes.field(DIMENSIONS).ok())?;
    Some(names.into_iter().map(|name| name.filter(|name| !name.is_empty())).collect())
}
