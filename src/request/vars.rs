//! Which arrays go to the target.

use std::collections::BTreeSet;

use super::names::{Names, is_dimension_coordinate};
use crate::error::Result;
use crate::key;
use crate::text::unquote;

/// The attributes in which a coordinate names its cell boundaries.
pub const BOUNDS: [&str; 2] = ["bounds", "climatology"];

/// The arrays and groups in `vars` with all that describes them, in the dataset's order; everything if it is empty.
pub fn choose(names: &Names, vars: &[String]) -> Result<Vec<usize>> {
    if vars.is_empty() {
        return Ok((0..names.dataset.arrays.len()).collect());
    }
    let mut pending = Vec::new();
    for var in vars {
        let path = if names.at(var).is_some() { var } else { unquote(var).trim_matches('/') };
        // An empty name is most likely an unset variable in a script; it must not select everything.
        pending.extend(names.under(if path.is_empty() { "\"\"" } else { path })?);
    }
    let shared = group_coordinates(names);
    let mut chosen = BTreeSet::new();
    while let Some(index) = pending.pop() {
        if chosen.insert(index) {
            let array = names.array(index);
            pending.extend(companions(names, index));
            pending.extend(shared.iter().filter_map(|&(group, coordinate)| {
                let spanned = names.array(coordinate).dims.iter().all(|dim| array.dims.contains(dim));
                (spanned && key::is_within(&array.path, group)).then_some(coordinate)
            }));
        }
    }
    Ok(chosen.into_iter().collect())
}

/// The arrays that describe others: coordinates, bounds and grid mappings.
pub fn coordinates(names: &Names) -> BTreeSet<usize> {
    let all = 0..names.dataset.arrays.len();
    let mut found: BTreeSet<usize> = all.clone().filter(|&index| is_dimension_coordinate(names.array(index))).collect();
    found.extend(all.flat_map(|index| companions(names, index)));
    found.extend(group_coordinates(names).into_iter().map(|(_, coordinate)| coordinate));
    found
}

fn companions(names: &Names, index: usize) -> Vec<usize> {
    let array = names.array(index);
    let listed =
        ["coordinates", "grid_mapping"].into_iter().chain(BOUNDS).flat_map(|name| names.listed_in(array, name));
    (0..array.shape.len()).filter_map(|axis| names.coordinate(array, axis)).chain(listed).collect()
}

/// xarray lists on the group the coordinates that it ties to no variable.
fn group_coordinates<'a>(names: &Names<'a>) -> Vec<(&'a str, usize)> {
    let groups = names.dataset.groups.iter();
    groups
        .flat_map(|group| {
            let listed = names.listed(&group.path, &group.attributes, "coordinates");
            listed.into_iter().map(|coordinate| (group.path.as_str(), coordinate))
        })
        .collect()
}
