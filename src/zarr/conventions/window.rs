//! The part of a map that a selection keeps, and what that does to its affine transform.

use std::ops::Range;

use super::selected::{Kept, Selected};
use crate::key;

const X_NAMES: [&str; 7] = ["x", "lon", "longitude", "easting", "rlon", "grid_longitude", "west_east"];
const Y_NAMES: [&str; 7] = ["y", "lat", "latitude", "northing", "rlat", "grid_latitude", "south_north"];

/// `x = a·column + b·row + c` and `y = d·column + e·row + f`.
#[derive(Clone, Copy)]
pub struct Affine(pub [f64; 6]);

/// A kept array with the axes of its rows and its columns.
#[derive(Clone, Copy)]
pub struct Map<'a> {
    pub kept: Kept<'a>,
    pub axes: [usize; 2],
}

#[derive(Clone)]
pub struct Window {
    pub rows: Range<u64>,
    pub columns: Range<u64>,
}

pub fn is_horizontal(dim: &str) -> bool {
    X_NAMES.iter().chain(&Y_NAMES).any(|name| dim.eq_ignore_ascii_case(name))
}

impl<'a> Map<'a> {
    /// Its axes are those named `dims`, or else those with usual names, or else the last two.
    pub fn new(kept: Kept<'a>, dims: Option<[&str; 2]>) -> Option<Self> {
        let (rank, names) = (kept.array.shape.len(), &kept.array.dims);
        let usual = |usual: [&str; 7]| {
            names.iter().position(|dim| dim.iter().any(|dim| usual.iter().any(|name| dim.eq_ignore_ascii_case(name))))
        };
        let axes = match (dims.filter(|_| names.iter().any(Option::is_some)), usual(Y_NAMES), usual(X_NAMES)) {
            (Some([y, x]), ..) => [kept.axis(y)?, kept.axis(x)?],
            (None, Some(y), Some(x)) => [y, x],
            (None, None, None) => [rank.checked_sub(2)?, rank - 1],
            // The bounds of a coordinate, or a section.
            (None, ..) => return None,
        };
        Some(Self { kept, axes })
    }

    /// The map that the attributes of the node at `path` are about: itself, or the largest in its group.
    pub fn of_node(selected: &Selected<'a>, path: &str, dims: Option<[&str; 2]>) -> Option<Self> {
        let is_scalar = selected.at(path).is_some_and(|kept| kept.array.shape.iter().all(|&length| length == 1));
        Self::largest(selected.within(if is_scalar { key::parent(path) } else { path }), dims)
    }

    pub fn largest(arrays: impl Iterator<Item = Kept<'a>>, dims: Option<[&str; 2]>) -> Option<Self> {
        let is_named =
            |map: &Self| map.axes.iter().all(|&axis| map.kept.array.dims[axis].as_deref().is_some_and(is_horizontal));
        let maps = arrays.filter_map(|kept| Self::new(kept, dims));
        maps.max_by_key(|map| (is_named(map), map.whole()[0].saturating_mul(map.whole()[1])))
    }

    /// The source's height and width.
    pub fn whole(self) -> [u64; 2] {
        self.axes.map(|axis| self.kept.array.shape[axis])
    }

    pub fn is_cut(self) -> bool {
        self.axes.iter().any(|&axis| self.kept.cuts(axis))
    }

    /// `None` if it lies across a seam.
    pub fn window(self) -> Option<Window> {
        Some(Window { rows: self.kept.range(self.axes[0])?, columns: self.kept.range(self.axes[1])? })
    }
}

impl Window {
    pub fn shape(&self) -> [u64; 2] {
        [&self.rows, &self.columns].map(|range| range.end - range.start)
    }
}

impl Affine {
    pub fn place(self, row: u64, column: u64) -> [f64; 2] {
        let ([a, b, c, d, e, f], row, column) = (self.0, row as f64, column as f64);
        [a * column + b * row + c, d * column + e * row + f]
    }

    /// The transform of `window`.
    pub fn of(self, window: &Window) -> Self {
        let ([a, b, _, d, e, _], [c, f]) = (self.0, self.place(window.rows.start, window.columns.start));
        Self([a, b, c, d, e, f])
    }
}
