//! Layouts to offer someone who has not given any.

use serde::Serialize;

use super::fill::{Room, fill};
use super::names::{Names, axis_name};
use super::time_axis::is_time;
use crate::grid::product;
use crate::text::join;
use crate::zarr::Choice;

/// The decoded sizes to aim for. A map is larger if it has to be, up to the last.
const SERIES_BYTES: u64 = 4_000_000;
const MAPS_BYTES: (u64, u64) = (1_000_000, 64_000_000);
/// A chunk of a series has at least so many places, and in a small array at most one in so many.
const LEAST_PLACES: u64 = 16;

/// Chunks that suit one way of reading the largest array.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// `time series` or `maps`.
    pub purpose: &'static str,
    /// As `--chunks` takes them.
    pub chunks: String,
    /// The decoded size of one.
    pub chunk_bytes: u64,
}

/// The first axis stands for time in an array that has none. The last two of the others are a map's.
pub(crate) fn suggest(names: &Names, choices: &[Choice]) -> Vec<Suggestion> {
    let largest = choices.iter().filter(|choice| choice.picks.len() > 1).max_by_key(|choice| product(&choice.shape()));
    let Some(choice) = largest.filter(|choice| product(&choice.shape()) > 0) else { return Vec::new() };
    let (array, shape) = (names.array(choice.array), choice.shape());
    let item = array.encoding.as_ref().ok().and_then(|encoding| choice.item(encoding)).unwrap_or(32).max(1) as u64;
    let time = (0..shape.len()).find(|&axis| is_time(names, array, axis)).unwrap_or(0);
    let map: Vec<usize> = (0..shape.len()).rev().filter(|&axis| axis != time).take(2).collect();
    let places = product(&map.iter().map(|&axis| shape[axis]).collect::<Vec<_>>());

    let layout = |purpose, steps: u64, places: u64| {
        let room = |axis: usize| match axis {
            _ if axis == time => Room::Exactly(steps),
            _ if map.contains(&axis) => Room::UpTo(shape[axis]),
            _ => Room::Exactly(1),
        };
        let chunks = fill(&(0..shape.len()).map(room).collect::<Vec<_>>(), steps.saturating_mul(places));
        let length = |axis: usize| if chunks[axis] == shape[axis] { "-1".to_owned() } else { chunks[axis].to_string() };
        let has_names = array.dims.iter().all(|dim| dim.as_ref().is_some_and(|dim| !dim.contains([',', '=', ':'])));
        let is_unique = |axis: usize| !array.dims[..axis].contains(&array.dims[axis]);
        let lengths = (0..shape.len()).map(|axis| match has_names && (0..shape.len()).all(is_unique) {
            true => format!("{}={}", axis_name(array, axis), length(axis)),
            false => length(axis),
        });
        Suggestion { purpose, chunks: join(lengths, ","), chunk_bytes: product(&chunks).saturating_mul(item) }
    };
    let in_series = (SERIES_BYTES / item / shape[time]).min(places / LEAST_PLACES).max(LEAST_PLACES);
    let longest_series = (MAPS_BYTES.1 / item / in_series.min(places)).max(1);
    let in_maps = places.min(MAPS_BYTES.1 / item).max(1);
    let series = layout("time series", shape[time].div_ceil(shape[time].div_ceil(longest_series)), in_series);
    let maps = layout("maps", (MAPS_BYTES.0 / item / in_maps).clamp(1, shape[time]), in_maps);
    Some(series).filter(|_| shape[time] > 1).into_iter().chain([maps]).collect()
}
