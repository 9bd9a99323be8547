//! Which arrays go to the target.

use std::collections::BTreeSet;

use glob::Pattern;

use super::names::{Names, is_dimension_coordinate};
use crate::error::{Error, Result};
use crate::key;
use crate::text::unquote;

/// The attributes in which a coordinate names its cell boundaries.
pub const BOUNDS: [&str; 2] = ["bounds", "climatology"];

/// See [`chosen`]. Every name must mean an array, and some array must be left.
pub fn choose(names: &Names, vars: &[String], drop: &[String]) -> Result<Vec<usize>> {
    if let Some(name) = vars.iter().chain(drop).find(|name| meant_by(names, name).is_empty()) {
        return Err(unknown(name, names.dataset.arrays.iter().map(|array| array.path.as_str())));
    }
    let chosen = chosen(names, vars, drop);
    if chosen.is_empty() && !drop.is_empty() { Err(nothing_left(drop)) } else { Ok(chosen) }
}

pub fn unknown<'a>(name: &str, paths: impl Iterator<Item = &'a str>) -> Error {
    Error::unknown("array", plain(name), paths.filter(|path| !path.is_empty()))
}

pub fn nothing_left(drop: &[String]) -> Error {
    Error::invalid("--drop", drop.join(","), "it leaves no array")
}

/// An empty name is most likely an unset variable in a script; it must not mean everything.
pub fn plain(name: &str) -> &str {
    Some(unquote(name).trim_matches('/')).filter(|name| !name.is_empty()).unwrap_or("\"\"")
}

/// The array of this name, or those in the group of this name, or else those that match it as a pattern.
pub fn meant_by(names: &Names, name: &str) -> Vec<usize> {
    let name = if names.at(name).is_some() { name } else { plain(name) };
    names.under(name).unwrap_or_else(|_| {
        let Ok(pattern) = Pattern::new(name) else { return Vec::new() };
        (0..names.dataset.arrays.len()).filter(|&index| matches(&pattern, &names.array(index).path)).collect()
    })
}

/// Whether `name` means what is at `path`, or a folder that it lies in.
pub fn names_path(name: &str, path: &str) -> bool {
    key::is_within(path, plain(name)) || Pattern::new(plain(name)).is_ok_and(|pattern| matches(&pattern, path))
}

fn matches(pattern: &Pattern, path: &str) -> bool {
    key::lineage(path).any(|path| !path.is_empty() && pattern.matches(path))
}

/// The arrays in `vars` with all that describes them, or everything if it is empty, without those in `drop`. They are
/// in the dataset's order.
pub fn chosen(names: &Names, vars: &[String], drop: &[String]) -> Vec<usize> {
    let dropped: BTreeSet<usize> = drop.iter().flat_map(|name| meant_by(names, name)).collect();
    if vars.is_empty() {
        return (0..names.dataset.arrays.len()).filter(|index| !dropped.contains(index)).collect();
    }
    let mut pending: Vec<usize> = vars.iter().flat_map(|name| meant_by(names, name)).collect();
    let shared = group_coordinates(names);
    let mut chosen = BTreeSet::new();
    while let Some(index) = pending.pop() {
        if !dropped.contains(&index) && chosen.insert(index) {
            let array = names.array(index);
            pending.extend(companions(names, index));
            pending.extend(shared.iter().filter_map(|&(group, coordinate)| {
                let spanned = names.array(coordinate).dims.iter().all(|dim| array.dims.contains(dim));
                (spanned && key::is_within(&array.path, group)).then_some(coordinate)
            }));
        }
    }
    chosen.into_iter().collect()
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
