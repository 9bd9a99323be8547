//! Warnings about layouts that work but are rarely what anyone wants.

use super::names::{Names, is_dimension_coordinate, title};
use crate::grid::product;
use crate::text::tuple;
use crate::units::Size;
use crate::zarr::{Array, Choice, Kind};

/// Below this, a request or a file costs far more than the bytes in it.
const SMALL_OBJECT: u64 = 16_000;
/// Below this, a chunk's index entry and codec header rival its data.
const SMALL_INNER_CHUNK: u64 = 256;
/// Fewer small chunks than this do no harm.
const NOTICEABLE_COUNT: u64 = 1_000;
/// About what a shared file system's or a Ceph allocation's quota allows.
const MANY_OBJECTS: u64 = 1_000_000;

/// zarr-python 3.1 cannot read shards of such items.
pub fn has_records(array: &Array) -> bool {
    array.data_type().is_ok_and(|data_type| matches!(data_type.kind, Kind::Structured(_) | Kind::Raw))
}

/// `asks_for_shards` says whether the user has thought of them.
pub fn warnings(names: &Names, choices: &[Choice], asks_for_shards: bool) -> Vec<String> {
    let (mut small, mut unsharded, mut records, mut objects) = (Vec::new(), Vec::new(), Vec::new(), 0u64);
    for choice in choices {
        let array = names.array(choice.array);
        let Ok(encoding) = &array.encoding else { continue };
        let count = |cell: &[u64]| {
            product(&choice.picks.iter().zip(cell).map(|(picks, &n)| picks.len().div_ceil(n)).collect::<Vec<_>>())
        };
        let object = choice.shards.as_ref().unwrap_or(&choice.chunks);
        objects = objects.saturating_add(count(object));
        let unit = if choice.shards.is_some() { "shards" } else { "chunks" };
        small.extend([(unit, object, SMALL_OBJECT), ("chunks", &choice.chunks, SMALL_INNER_CHUNK)].iter().find_map(
            |&(unit, cell, least)| {
                let bytes = product(cell).saturating_mul(choice.item(encoding)? as u64);
                (bytes < least && count(cell) >= NOTICEABLE_COUNT).then(|| {
                    format!("{} gets {} {unit} of only {}, {}", title(array), count(cell), Size(bytes), tuple(cell))
                })
            },
        ));
        if choice.shards.is_some() && encoding.shards.is_none() && has_records(array) {
            records.push(format!("{} has records or raw bytes as items", title(array)));
        }
        let is_meant = is_dimension_coordinate(array) || asks_for_shards && count(&choice.chunks) <= 1;
        if let (Some(shards), None, false) = (&encoding.shards, &choice.shards, is_meant) {
            unsharded.push(format!("{} has shards of {} in the source", title(array), tuple(&shards.shape)));
        }
    }
    let many = (objects > MANY_OBJECTS).then(|| {
        format!("the target gets up to {objects} objects, more than many quotas allow: use larger chunks, or --shards")
    });
    let small = summary(&small, "such small pieces are slow to write and to read; aim for 1 MB or more");
    let unsharded = summary(&unsharded, "the target is not sharded unless --shards says so");
    let records = summary(&records, "zarr-python 3.1 cannot read shards of those. --shards auto leaves them unsharded");
    [small, many, unsharded, records].into_iter().flatten().collect()
}

/// One line however many arrays it concerns.
fn summary(cases: &[String], advice: &str) -> Option<String> {
    match cases {
        [] => None,
        [only] => Some(format!("{only}: {advice}")),
        [first, rest @ ..] => Some(format!("{first} (and likewise {} more): {advice}", rest.len())),
    }
}
