//! Which axis of an array is time.

use super::cf::Coordinate;
use super::names::{Names, axis_name};
use crate::zarr::Array;

/// By its name, or by the dates of its coordinate.
pub(crate) fn is_time(names: &Names, array: &Array, axis: usize) -> bool {
    let has_dates = || Coordinate::of(names.array(names.coordinate(array, axis)?))?.time();
    ["time", "t"].contains(&axis_name(array, axis).to_lowercase().as_str()) || has_dates().is_some()
}
