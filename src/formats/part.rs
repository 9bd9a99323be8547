//! What is kept of one part of an archive, for joining.

use std::sync::Arc;

use super::file::PHONY_DIMENSION;
use super::place::Place;
use crate::error::Result;
use crate::grid::Region;
use crate::request::cf::Coordinate;
use crate::request::names::text_attribute;
use crate::store::Store;
use crate::zarr::members::{Member, Members, read_values};
use crate::zarr::{Attributes, DataType};

/// The attributes that change what a stored number means, beside `_FillValue`.
pub const PACKING: [&str; 4] = ["scale_factor", "add_offset", "missing_value", "_Unsigned"];
pub const UNITS: [&str; 2] = ["units", "calendar"];
pub const FLAGS: [&str; 4] = ["flag_values", "flag_masks", "flag_meanings", ENUMERATION];
/// Stands among them for the names that an enumeration gives its numbers.
pub const ENUMERATION: &str = "the enumeration";
/// The units that xarray gives a `timedelta64`, whichever suits the values of each file.
pub const DURATIONS: [&str; 7] = ["days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds"];

pub struct Part {
    /// Among the places that were found.
    pub number: usize,
    pub place: Place,
    /// Its file, or the root of its dataset.
    pub store: Arc<Store>,
    /// Sorted by path.
    pub variables: Vec<Variable>,
}

/// An array of a part.
#[derive(Clone)]
pub struct Variable {
    pub form: Arc<Form>,
    /// Its `part` is the part's number.
    pub member: Member,
    /// All its items, if it labels an axis or the part.
    pub values: Option<Arc<[u8]>>,
}

/// What joining needs to know of a variable, beside its shape. Most parts share theirs.
#[derive(Debug, Clone)]
pub struct Form {
    pub dims: Vec<Option<String>>,
    pub is_unlimited: Vec<bool>,
    /// For each axis, the path of the array that labels it.
    pub coordinates: Vec<Option<String>>,
    pub data_type: DataType,
    /// The item that marks missing data.
    pub mask: Option<Vec<u8>>,
    /// Whether that is the fill value of Zarr v2, where zero is the default and need mark nothing.
    pub is_fill_value: bool,
    /// Those of [`PACKING`], [`UNITS`] and [`FLAGS`]. Bounds have the units of their coordinate.
    pub meaning: Attributes,
    /// Whether `scale_factor` and `add_offset` are 32-bit floats.
    pub is_float32: [bool; 2],
    /// Whether it describes other arrays.
    pub is_coordinate: bool,
    pub bounds_of: Option<String>,
    /// A coordinate that is dropped still puts the parts in order.
    pub is_wanted: bool,
    /// For references only: how Zarr v2 describes its storage, without the shape, or why it cannot.
    pub zarray: Option<Result<Attributes, String>>,
}

impl Part {
    pub fn variable(&self, path: &str) -> Option<&Variable> {
        self.variables.binary_search_by(|variable| variable.path().cmp(path)).ok().map(|at| &self.variables[at])
    }
}

impl Variable {
    pub fn path(&self) -> &str {
        &self.member.path
    }

    pub fn shape(&self) -> &[u64] {
        &self.member.encoding.shape
    }

    /// Its name in a message.
    pub fn title(&self) -> String {
        if self.path().is_empty() { "the array".to_owned() } else { format!("'{}'", self.path()) }
    }

    /// Whether it labels its own axis.
    pub fn is_dimension_coordinate(&self) -> bool {
        matches!(&self.form.coordinates[..], [Some(path)] if path == self.path())
    }

    /// The same from memory, if its values are there.
    pub fn held(&self) -> Self {
        let Some(values) = self.values.clone() else { return self.clone() };
        let member = self.member.holding(self.shape(), values, self.member.item(), self.member.fill());
        Self { member, form: self.form.clone(), values: None }
    }

    /// All its converted items.
    pub async fn read(&self, memory: u64) -> Result<Vec<u8>> {
        read_values(&Arc::new(Members::single(self.member.clone())), &Region::whole(self.shape()), memory).await
    }
}

impl Form {
    /// The name of an axis, unless it has none or NetCDF made one up.
    pub fn real_name(&self, axis: usize) -> Option<&str> {
        self.dims[axis].as_deref().filter(|name| !name.starts_with(PHONY_DIMENSION))
    }

    /// How its items are read as labels.
    pub fn coordinate(&self) -> Option<Coordinate> {
        Coordinate::new(&self.data_type.numpy(), &self.meaning)
    }

    /// The same for lengths of time, such as `hours`, as if they were counted from some date.
    pub fn duration(&self) -> Option<Coordinate> {
        let units = text_attribute(&self.meaning, UNITS[0]).filter(|units| DURATIONS.contains(&units.as_str()))?;
        let mut meaning = self.meaning.clone();
        meaning.set(UNITS[0], format!("{units} since 1970-01-01").into());
        Coordinate::new(&self.data_type.numpy(), &meaning)
    }
}
