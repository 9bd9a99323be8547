//! Finding arrays, dimensions and coordinates by name.

use std::collections::{HashMap, HashSet};

use crate::error::{Error, Result};
use crate::key;
use crate::zarr::{Array, Attributes, Dataset};

/// A dataset with an index of its names.
pub struct Names<'a> {
    pub dataset: &'a Dataset,
    arrays: HashMap<&'a str, usize>,
    dims: HashSet<&'a str>,
}

impl<'a> Names<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let arrays = dataset.arrays.iter().enumerate().map(|(index, array)| (array.path.as_str(), index)).collect();
        let dims = dataset.arrays.iter().flat_map(|array| array.dims.iter().flatten()).map(String::as_str).collect();
        Self { dataset, arrays, dims }
    }

    pub fn array(&self, index: usize) -> &'a Array {
        &self.dataset.arrays[index]
    }

    pub fn at(&self, path: &str) -> Option<usize> {
        self.arrays.get(path).copied()
    }

    /// The array at `path`, or every array under the group there.
    pub fn under(&self, path: &str) -> Result<Vec<usize>> {
        if let Some(index) = self.at(path) {
            return Ok(vec![index]);
        }
        let arrays = &self.dataset.arrays;
        let found: Vec<usize> = (0..arrays.len()).filter(|&index| key::is_within(&arrays[index].path, path)).collect();
        if found.is_empty() {
            return Err(Error::unknown("array", path, self.arrays.keys().copied().filter(|path| !path.is_empty())));
        }
        Ok(found)
    }

    /// The array that an attribute in `group` means by `name`: a path, or the nearest of that name on the way up.
    pub fn referred_to(&self, group: &str, name: &str) -> Option<usize> {
        if let Some(absolute) = name.strip_prefix('/') {
            return self.at(absolute);
        }
        if let Some(above) = name.strip_prefix("../") {
            return self.referred_to(key::parent(group), above);
        }
        key::lineage(group).find_map(|group| self.at(&key::join(group, name)))
    }

    /// The one-dimensional array that labels an axis.
    pub fn coordinate(&self, array: &Array, axis: usize) -> Option<usize> {
        let index = self.referred_to(key::parent(&array.path), array.dims.get(axis)?.as_deref()?)?;
        let found = self.array(index);
        // Plain Zarr writers leave a coordinate's own dimension unnamed.
        let named_alike = found.dims.iter().flatten().all(|dim| Some(dim) == array.dims[axis].as_ref());
        (found.shape == [array.shape[axis]] && named_alike).then_some(index)
    }

    /// The arrays that one of an array's attributes lists.
    pub fn listed_in(&self, array: &Array, attribute: &str) -> Vec<usize> {
        self.listed(key::parent(&array.path), &array.attributes, attribute)
    }

    pub fn listed(&self, group: &str, attributes: &Attributes, attribute: &str) -> Vec<usize> {
        let list = text_attribute(attributes, attribute).unwrap_or_default();
        // A grid mapping may be written `crs: x y`.
        list.split_whitespace().filter_map(|name| self.referred_to(group, name.trim_end_matches(':'))).collect()
    }

    /// The axes that `dim` names. Where no dimension has that name, `0` and `dim_0` are the first axis.
    pub fn axes(&self, array: &Array, dim: &str) -> Vec<usize> {
        let axes = 0..array.shape.len();
        if !self.dims.contains(dim) {
            let number = dim.strip_prefix("dim_").unwrap_or(dim).parse().ok();
            return number.into_iter().filter(|axis| axes.contains(axis) && !is_dimension_coordinate(array)).collect();
        }
        let unnamed_coordinate = array.dims == [None] && key::base_name(&array.path) == dim;
        axes.filter(|&axis| unnamed_coordinate || array.dims[axis].as_deref() == Some(dim)).collect()
    }

    /// [`Self::check_dim`] for cutting an axis. A number would cut arrays, but not their coordinates.
    pub fn check_dim_to_cut(&self, dim: &str) -> Result<()> {
        let mut cut = self
            .dataset
            .arrays
            .iter()
            .flat_map(|array| self.axes(array, dim).into_iter().map(move |axis| (array, axis)));
        match cut.find_map(|(array, axis)| array.dims[axis].as_deref().filter(|_| !self.dims.contains(dim))) {
            Some(name) => Err(Error::invalid("dimension", dim, format!("that axis has a name: write '{name}'"))),
            None => self.check_dim(dim),
        }
    }

    pub fn check_dim(&self, dim: &str) -> Result<()> {
        if self.dataset.arrays.iter().any(|array| !self.axes(array, dim).is_empty()) {
            return Ok(());
        }
        if self.dims.is_empty() {
            let hint = "the dataset names none: give chunks by position, or an axis by its number, from 0".to_owned();
            return Err(Error::UnknownName { what: "dimension", name: dim.to_owned(), hint });
        }
        Err(Error::unknown("dimension", dim, self.dims.iter().copied()))
    }
}

pub fn is_dimension_coordinate(array: &Array) -> bool {
    matches!(&array.dims[..], [Some(dim)] if dim == key::base_name(&array.path))
}

/// An array's name in a message.
pub fn title(array: &Array) -> String {
    if array.path.is_empty() { "the array".to_owned() } else { format!("'{}'", array.path) }
}

/// An axis's name in a message.
pub fn axis_name(array: &Array, axis: usize) -> String {
    array.dims[axis].clone().unwrap_or_else(|| format!("dim_{axis}"))
}

pub fn text_attribute(attributes: &Attributes, name: &str) -> Option<String> {
    Some(attributes.get(name)?.as_str()?.to_owned())
}
