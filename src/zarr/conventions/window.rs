//! The part of a map that a selection keeps, and what that does to its affine transform.

use super::selected::{Kept, Selected};
use crate::grid::Sequence;
use crate::key;

/// How a dimension is known as that of the rows, and of the columns: by its coordinate's `axis` or `standard_name`,
/// or by its own name.
const NAMES: [&[&str]; 2] = [
    &[
        "y",
        "lat",
        "latitude",
        "projection_y_coordinate",
        "grid_latitude",
        "rlat",
        "northing",
        "south_north",
        "row",
        "yc",
        "ny",
        "nj",
    ],
    &[
        "x",
        "lon",
        "long",
        "longitude",
        "projection_x_coordinate",
        "grid_longitude",
        "rlon",
        "easting",
        "west_east",
        "col",
        "column",
        "xc",
        "nx",
        "ni",
    ],
];
/// Parts of the names of dimensions that are neither.
const OTHERS: [&str; 9] = ["time", "date", "band", "channel", "lev", "depth", "step", "member", "bnds"];

/// `x = a·column + b·row + c` and `y = d·column + e·row + f`.
#[derive(Clone, Copy)]
pub struct Affine(pub [f64; 6]);

/// A kept array with the axes of its rows and its columns.
#[derive(Clone, Copy)]
pub struct Map<'a> {
    pub kept: Kept<'a>,
    pub axes: [usize; 2],
    /// Whether those are only the last two that they could be. Nothing is mended by a guess.
    is_guess: bool,
}

#[derive(Clone)]
pub struct Window {
    pub rows: Sequence,
    pub columns: Sequence,
}

/// 0 for an axis of rows, and 1 for one of columns.
pub fn direction(selected: &Selected, kept: Kept, axis: usize) -> Option<usize> {
    let dim = kept.array.dims[axis].as_deref()?;
    let mut groups = key::ancestors(&kept.array.path);
    let coordinate = groups.find_map(|group| selected.dataset.array(&key::join(group, dim)));
    let said = ["axis", "standard_name"].map(|name| coordinate?.attributes.field::<String>(name).ok());
    let is_in = |word: &str, names: &[&str]| names.iter().any(|name| word.eq_ignore_ascii_case(name));
    said.iter()
        .flatten()
        .map(String::as_str)
        .chain([dim])
        .find_map(|word| NAMES.iter().position(|names| is_in(word, names)))
}

/// The axes that could be a map's.
fn possible_axes(kept: Kept) -> impl DoubleEndedIterator<Item = usize> {
    let is_other = |dim: &String| OTHERS.iter().any(|part| dim.to_lowercase().contains(part));
    (0..kept.array.shape.len()).filter(move |&axis| !kept.array.dims[axis].as_ref().is_some_and(is_other))
}

impl<'a> Map<'a> {
    /// `dims` are the names of its axes, if an attribute gives them.
    fn new(selected: &Selected, kept: Kept<'a>, dims: Option<[&str; 2]>) -> Option<Self> {
        let (rank, has_names) = (kept.array.shape.len(), kept.array.dims.iter().any(Option::is_some));
        let known = [0, 1].map(|wanted| (0..rank).find(|&axis| direction(selected, kept, axis) == Some(wanted)));
        let (axes, is_guess) = match (dims.filter(|_| has_names), known) {
            (Some([y, x]), _) => ([kept.axis(y)?, kept.axis(x)?], false),
            (None, [Some(y), Some(x)]) => ([y, x], false),
            (None, _) => {
                let mut last = possible_axes(kept).rev();
                let (x, y) = (last.next()?, last.next()?);
                ([y, x], has_names || rank > 2)
            }
        };
        Some(Self { kept, axes, is_guess })
    }

    /// The map that the attributes of the node at `path` are about: itself, or the largest in its group.
    pub fn of_node(selected: &Selected<'a>, path: &str, dims: Option<[&str; 2]>) -> Option<Self> {
        let is_scalar = selected.at(path).is_some_and(|kept| kept.array.shape.iter().all(|&length| length == 1));
        Self::largest(selected, selected.within(if is_scalar { key::parent(path) } else { path }), dims)
    }

    pub fn largest(
        selected: &Selected,
        arrays: impl Iterator<Item = Kept<'a>>,
        dims: Option<[&str; 2]>,
    ) -> Option<Self> {
        let maps = arrays.filter_map(|kept| Self::new(selected, kept, dims));
        maps.max_by_key(|map| (!map.is_guess, map.whole()[0].saturating_mul(map.whole()[1])))
    }

    /// The source's height and width.
    pub fn whole(self) -> [u64; 2] {
        self.axes.map(|axis| self.kept.array.shape[axis])
    }

    pub fn is_cut(self) -> bool {
        let cuts = |axis: usize| self.kept.cuts(axis);
        if self.is_guess { possible_axes(self.kept).any(cuts) } else { self.axes.into_iter().any(cuts) }
    }

    /// Whether it is put together from several maps, of which the attributes describe the first.
    pub fn is_joined(self) -> bool {
        let members = self.kept.array.members.as_ref().filter(|members| members.stretches.len() > 1);
        members.and_then(|members| members.joint().0).is_some_and(|axis| self.axes.contains(&axis))
    }

    /// `None` if its axes are not known, or if it lies across a seam or is not evenly spaced.
    pub fn window(self) -> Option<Window> {
        let [rows, columns] = self.axes.map(|axis| self.kept.sequence(axis).filter(|_| !self.is_guess));
        Some(Window { rows: rows?, columns: columns? })
    }
}

impl Window {
    pub fn shape(&self) -> [u64; 2] {
        [self.rows.count, self.columns.count]
    }
}

impl Affine {
    pub fn place(self, row: f64, column: f64) -> [f64; 2] {
        let [a, b, c, d, e, f] = self.0;
        [a * column + b * row + c, d * column + e * row + f]
    }

    /// The transform of `window`. With a stride, each cell grows about its middle, which is where it is placed if the
    /// grid `is_node`, and else half a cell from there.
    pub fn of(self, window: &Window, is_node: bool) -> Self {
        let start = |along: Sequence| along.first as f64 - if is_node { 0.0 } else { (along.stride - 1) as f64 / 2.0 };
        let ([a, b, _, d, e, _], [c, f]) = (self.0, self.place(start(window.rows), start(window.columns)));
        let [down, across] = [window.rows.stride as f64, window.columns.stride as f64];
        Self([a * across, b * down, c, d * across, e * down, f])
    }
}
