//! Names the axes of datasets as the NetCDF library does.

use std::collections::HashMap;

use crate::formats::file::attributes::{Attributes, Value};
use crate::formats::file::outline::{Dimension, Node, PHONY_DIMENSION};
use crate::key;

/// What a variable's name starts with if it is that of a dimension which it does not label.
const NOT_A_COORDINATE: &str = "_nc4_non_coord_";
const ONLY_A_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable";
const BOOKKEEPING: [&str; 4] = ["_Netcdf4Coordinates", "_Netcdf4Dimid", "_NCProperties", "_nc3_strict"];

/// What is known of a dataset's axes.
#[derive(Default)]
pub struct Axes {
    pub address: u64,
    pub extent: Vec<u64>,
    pub is_unlimited: Vec<bool>,
    /// Whether it may be shorter than an unlimited dimension.
    pub can_grow: bool,
    /// The addresses of the attached scales.
    pub scales: Vec<Option<u64>>,
}

fn is_scale(attributes: &Attributes) -> bool {
    attributes.starts_with("CLASS", "DIMENSION_SCALE")
}

pub fn is_variable(node: &Node) -> bool {
    !(is_scale(&node.attributes) && node.attributes.starts_with("NAME", ONLY_A_DIMENSION))
}

/// Gives a node the name and the attributes that NetCDF shows.
pub fn tidy(node: &mut Node) {
    if let Some(name) = key::base_name(&node.path).strip_prefix(NOT_A_COORDINATE) {
        node.path = key::join(key::parent(&node.path), name);
    }
    let of_scale: &[&str] = if is_scale(&node.attributes) { &["CLASS", "NAME"] } else { &[] };
    node.attributes.0.retain(|(name, _)| !BOOKKEEPING.contains(&name.as_str()) && !of_scale.contains(&name.as_str()));
}

fn integers(attributes: &Attributes, name: &str) -> Vec<i128> {
    attributes
        .get(name)
        .map(Value::numbers)
        .unwrap_or_default()
        .iter()
        .filter_map(|number| number.as_integer())
        .collect()
}

#[derive(Default)]
struct Known<'a> {
    dims: Vec<Dimension>,
    by_address: HashMap<u64, usize>,
    by_id: HashMap<i128, usize>,
    by_group: HashMap<&'a str, Vec<usize>>,
}

/// The dimensions of each dataset. Those of a group's subgroups come before its own, for that is how NetCDF numbers
/// the dimensions that it makes up.
pub fn name(datasets: &[(&Node, &Axes)]) -> Vec<Vec<Dimension>> {
    let mut known = Known::default();
    for (node, axes) in datasets.iter().filter(|(node, axes)| is_scale(&node.attributes) && !axes.extent.is_empty()) {
        // A soft link to a scale is no second dimension.
        if !known.by_address.contains_key(&axes.address) {
            let number = known.add(node, key::base_name(&node.path).to_owned(), axes, 0);
            known.by_address.insert(axes.address, number);
            known.by_id.extend(integers(&node.attributes, "_Netcdf4Dimid").into_iter().map(|id| (id, number)));
            // An unlimited dimension is as long as its longest variable.
            if axes.is_unlimited[0] && !is_variable(node) {
                known.dims[number].len = 0;
            }
        }
    }
    let variables = datasets.iter().map(|(node, axes)| is_variable(node).then(|| known.numbers(node, axes)));
    let numbers: Vec<Vec<usize>> = variables.map(Option::unwrap_or_default).collect();
    numbers.iter().map(|numbers| numbers.iter().map(|&number| known.dims[number].clone()).collect()).collect()
}

impl<'a> Known<'a> {
    fn add(&mut self, node: &'a Node, name: String, axes: &Axes, axis: usize) -> usize {
        self.by_group.entry(key::parent(&node.path)).or_default().push(self.dims.len());
        self.dims.push(Dimension { name, len: axes.extent[axis], is_unlimited: axes.is_unlimited[axis] });
        self.dims.len() - 1
    }

    fn numbers(&mut self, node: &'a Node, axes: &Axes) -> Vec<usize> {
        let (ids, mut numbers) = (integers(&node.attributes, "_Netcdf4Coordinates"), Vec::new());
        for (axis, &len) in axes.extent.iter().enumerate() {
            let own = (axis == 0).then_some(axes.address);
            let mut scales = own.into_iter().chain(axes.scales.get(axis).copied().flatten());
            let attached =
                scales.find_map(|scale| self.by_address.get(&scale)).or_else(|| self.by_id.get(ids.get(axis)?));
            let suits = |dim: &Dimension| dim.len == len || dim.is_unlimited && axes.can_grow;
            let number = match attached.copied().filter(|&number| suits(&self.dims[number])) {
                Some(number) => number,
                None => self.phony(node, axes, axis, &numbers),
            };
            self.dims[number].len = self.dims[number].len.max(len);
            numbers.push(number);
        }
        numbers
    }

    /// An axis without a scale takes a dimension of its group that is as long, or a new one.
    fn phony(&mut self, node: &'a Node, axes: &Axes, axis: usize, taken: &[usize]) -> usize {
        let mut in_group = self.by_group.get(key::parent(&node.path)).into_iter().flatten().copied();
        let is_alike = |dim: &Dimension| (dim.len, dim.is_unlimited) == (axes.extent[axis], axes.is_unlimited[axis]);
        let alike = in_group.find(|number| !taken.contains(number) && is_alike(&self.dims[*number]));
        alike.unwrap_or_else(|| self.add(node, format!("{PHONY_DIMENSION}{}", self.dims.len()), axes, axis))
    }
}
