//! Refuses what would make OME-Zarr metadata wrong.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::names::{Names, axis_name};
use super::slabs::Slabs;
use super::spec::Request;
use crate::error::{Error, Result};
use crate::key;
use crate::text::join;
use crate::zarr::{Choice, Group};

const ONE_LEVEL: &str = "To work on one level as a plain array, give that array as --source";

/// `slabs` are given if each becomes a store of its own.
pub fn check(names: &Names, request: &Request, choices: &[Choice], slabs: Option<&Slabs>) -> Result<()> {
    let chosen: HashMap<usize, usize> = choices.iter().enumerate().map(|(at, choice)| (choice.array, at)).collect();
    let kept: HashSet<&str> = choices.iter().flat_map(|choice| key::lineage(&names.array(choice.array).path)).collect();
    let known: HashSet<&str> = names.dataset.arrays.iter().flat_map(|array| key::lineage(&array.path)).collect();
    for group in names.dataset.groups.iter().filter(|group| kept.contains(group.path.as_str())) {
        let levels = levels(group);
        let members = levels.iter().cloned().chain(members(group));
        if let Some(lost) = members.into_iter().find(|path| known.contains(&**path) && !kept.contains(&**path)) {
            let problem = format!("the OME-Zarr metadata of {} lists '{lost}', which would be left out", title(group));
            return Err(Error::invalid("--vars", request.vars.join(","), format!("{problem}. {ONE_LEVEL}")));
        }
        let levels: Vec<usize> = levels.iter().filter_map(|path| chosen.get(&names.at(path)?).copied()).collect();
        if let Some(slabs) = slabs.filter(|slabs| slabs.count > 1 && levels.iter().any(|&at| slabs.axes[at].is_some()))
        {
            let problem = format!(
                "the OME-Zarr metadata of {} would be wrong in each part: leave {{task}} out of the target",
                title(group)
            );
            return Err(Error::invalid("--split", format!("{}={}", slabs.dim, slabs.length), problem));
        }
        let levels: Vec<&Choice> = levels.iter().map(|&at| &choices[at]).collect();
        if let Some(problem) = wrong_crop(names, group, &levels) {
            let option = request.selections.first().map_or("--isel", |selection| selection.option());
            let problem =
                format!("it would make the OME-Zarr metadata of {} wrong: {problem}. {ONE_LEVEL}", title(group));
            return Err(Error::invalid(option, join(&request.selections, ","), problem));
        }
    }
    Ok(())
}

/// Only cutting off the end of an axis that all levels share leaves scales, positions and channels true.
fn wrong_crop(names: &Names, group: &Group, levels: &[&Choice]) -> Option<String> {
    for choice in levels {
        let array = names.array(choice.array);
        for (axis, ranges) in choice.ranges.iter().enumerate() {
            let (dim, whole) = (axis_name(array, axis), 0..array.shape[axis]);
            if ranges[..] == [whole.clone()] {
                continue;
            }
            if levels.iter().any(|other| names.array(other.array).shape.get(axis) != Some(&whole.end)) {
                return Some(format!("its levels have different scales along '{dim}'"));
            }
            if field(group, "omero").is_some() && is_channel(group, axis, &dim) {
                return Some("it describes every channel".to_owned());
            }
            if ranges[0].start > 0 {
                return Some(format!("it places the image by the first element along '{dim}'"));
            }
        }
    }
    None
}

/// Version 0.5 nests under `ome` what earlier versions keep at the top.
fn field(group: &Group, name: &str) -> Option<Value> {
    group.attributes.get("ome").and_then(|ome| ome.get(name).cloned()).or_else(|| group.attributes.get(name))
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn paths(group: &Group, list: &Value) -> Vec<String> {
    let paths = entries(list).filter_map(|entry| entry.get("path").unwrap_or(entry).as_str());
    paths.map(|path| key::join(&group.path, path.trim_start_matches("./").trim_matches('/'))).collect()
}

fn levels(group: &Group) -> Vec<String> {
    let multiscales = field(group, "multiscales").unwrap_or_default();
    entries(&multiscales).flat_map(|pyramid| paths(group, &pyramid["datasets"])).collect()
}

/// The label images, wells or fields of view that a group lists.
fn members(group: &Group) -> Vec<String> {
    let [labels, plate, well] = ["labels", "plate", "well"].map(|name| field(group, name).unwrap_or_default());
    [&labels, &plate["wells"], &well["images"]].into_iter().flat_map(|list| paths(group, list)).collect()
}

fn is_channel(group: &Group, axis: usize, dim: &str) -> bool {
    let multiscales = field(group, "multiscales").unwrap_or_default();
    dim == "c" || entries(&multiscales).any(|pyramid| pyramid["axes"][axis]["type"] == "channel")
}

fn title(group: &Group) -> String {
    if group.path.is_empty() { "the source".to_owned() } else { format!("'{}'", group.path) }
}
