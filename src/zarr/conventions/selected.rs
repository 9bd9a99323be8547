//! What a target takes of a dataset.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::grid::Sequence;
use crate::key;
use crate::text::some_names;
use crate::zarr::array::Array;
use crate::zarr::choice::Choice;
use crate::zarr::dataset::{Dataset, Group};

pub struct Selected<'a> {
    pub dataset: &'a Dataset,
    kept: BTreeMap<&'a str, Kept<'a>>,
}

/// An array that goes to the target.
#[derive(Clone, Copy)]
pub struct Kept<'a> {
    pub array: &'a Array,
    pub choice: &'a Choice,
}

/// Why a request is refused.
#[derive(Debug)]
pub struct Objection {
    pub cause: Cause,
    pub problem: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    /// An array is left out.
    Arrays,
    /// An axis is cut.
    Ranges,
    Chunks,
}

impl Cause {
    pub(super) fn object(self, problem: String) -> Result<(), Objection> {
        Err(Objection { cause: self, problem })
    }
}

impl<'a> Selected<'a> {
    pub fn new(dataset: &'a Dataset, choices: &'a [Choice]) -> Self {
        let kept = choices.iter().map(|choice| Kept { array: &dataset.arrays[choice.array], choice });
        Self { dataset, kept: kept.map(|kept| (kept.array.path.as_str(), kept)).collect() }
    }

    pub(super) fn at(&self, path: &str) -> Option<Kept<'a>> {
        self.kept.get(path).copied()
    }

    /// The array at `path`, or those anywhere in the group there.
    pub(super) fn within(&self, path: &str) -> impl Iterator<Item = Kept<'a>> {
        let prefix = key::prefix(path);
        let from = self.kept.range::<str, _>((std::ops::Bound::Included(&prefix[..]), std::ops::Bound::Unbounded));
        let below = from.take_while(move |(path, _)| path.starts_with(&prefix)).map(|(_, kept)| *kept);
        self.at(path).filter(|_| !path.is_empty()).into_iter().chain(below)
    }

    /// The groups that hold any of its arrays.
    pub(super) fn groups(&self) -> impl Iterator<Item = &'a Group> {
        self.dataset.groups.iter().filter(|group| self.within(&group.path).next().is_some())
    }

    /// Whether the source has arrays at or under `path`, and the target none.
    pub(super) fn has_lost(&self, path: &str) -> bool {
        let (arrays, prefix) = (&self.dataset.arrays, key::prefix(path));
        let from = |start: &str| arrays.get(arrays.partition_point(|array| array.path.as_str() < start));
        let had = [from(path), from(&prefix)].into_iter().flatten().any(|array| key::is_within(&array.path, path));
        had && self.within(path).next().is_none()
    }

    pub(super) fn cuts_any(&self) -> bool {
        self.kept.values().any(|kept| kept.is_cut())
    }

    /// The warning on files that may describe what is cut off, such as OME's XML or GDAL's overviews.
    pub fn uncut_files(&self) -> Option<String> {
        let Dataset { files, attachments, .. } = self.dataset;
        let keys: Vec<&String> =
            files.iter().map(|(key, _)| key).chain(attachments.iter().map(|file| &file.key)).collect();
        (!keys.is_empty() && self.cuts_any())
            .then(|| format!("the selection does not apply to {}: such files are copied whole", some_names(&keys)))
    }
}

impl<'a> Kept<'a> {
    pub(super) fn cuts(self, axis: usize) -> bool {
        self.choice.picks[axis].as_range() != Some(0..self.array.shape[axis])
    }

    pub(super) fn is_cut(self) -> bool {
        (0..self.array.shape.len()).any(|axis| self.cuts(axis))
    }

    /// The names of the axes that are cut.
    pub(super) fn cut_dims(self) -> impl Iterator<Item = &'a str> {
        self.array
            .dims
            .iter()
            .enumerate()
            .filter(move |(axis, _)| self.cuts(*axis))
            .filter_map(|(_, dim)| dim.as_deref())
    }

    pub(super) fn axis(self, dim: &str) -> Option<usize> {
        self.array.dims.iter().position(|name| name.as_deref() == Some(dim))
    }

    /// What it takes of an axis, if that is evenly spaced.
    pub(super) fn sequence(self, axis: usize) -> Option<Sequence> {
        self.choice.picks[axis].as_sequence()
    }
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A group's name in a message.
pub fn title(group: &Group) -> String {
    if group.path.is_empty() { "the source".to_owned() } else { format!("'{}'", group.path) }
}
