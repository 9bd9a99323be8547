//! What a selection may do to an image.

use serde_json::json;

use super::layout::{axes, get, levels, listed};
use crate::json::{Object, raw};
use crate::key;
use crate::zarr::conventions::draft::{Draft, stale};
use crate::zarr::conventions::selected::{Cause, Kept, Objection, Selected, list, title};
use crate::zarr::dataset::Group;

const ONE_LEVEL: &str = "To work on one level as a plain array, give that array as --source";

pub fn check(selected: &Selected) -> Result<(), Objection> {
    for group in selected.groups() {
        let mut members = listed(&group.attributes).into_iter().map(|name| key::join(&group.path, &name));
        // In a pyramid of maps, each level is a group.
        let is_of_maps = levels(group).iter().any(|level| selected.dataset.group(level).is_some());
        if let Some(lost) = members.find(|path| !is_of_maps && selected.has_lost(path)) {
            let problem = format!("the OME-Zarr metadata of {} lists '{lost}', which would be left out", title(group));
            return Cause::Arrays.object(format!("{problem}. {ONE_LEVEL}"));
        }
        if let Some(problem) = wrong_crop(group, &kept_levels(selected, group)) {
            let problem = format!("it would make the OME-Zarr metadata of {} wrong: {problem}", title(group));
            return Cause::Ranges.object(format!("{problem}. {ONE_LEVEL}"));
        }
    }
    Ok(())
}

pub fn uneven(group: &Group) -> String {
    format!(
        "{} is an OME-Zarr pyramid, and its levels have different scales along that axis. {ONE_LEVEL}",
        title(group)
    )
}

fn kept_levels<'a>(selected: &Selected<'a>, group: &Group) -> Vec<Kept<'a>> {
    levels(group).iter().filter_map(|path| selected.at(path)).collect()
}

/// Only cutting off the end of an axis that all levels share leaves scales, positions and channels true.
fn wrong_crop(group: &Group, levels: &[Kept]) -> Option<String> {
    let cuts = levels.iter().flat_map(|level| (0..level.array.shape.len()).map(move |axis| (level, axis)));
    cuts.filter(|(level, axis)| level.cuts(*axis)).find_map(|(level, axis)| {
        let dim = level.array.dims[axis].clone().unwrap_or_else(|| format!("dim_{axis}"));
        if levels.iter().any(|other| other.array.shape.get(axis) != level.array.shape.get(axis)) {
            return Some(format!("it is a pyramid, and its levels have different scales along '{dim}'"));
        }
        if !get(&group.attributes, "omero").is_null() && is_channel(group, axis, &dim) {
            return Some("it describes every channel".to_owned());
        }
        if level.choice.picks[axis].has_gaps() {
            return Some(format!("it gives the spacing of the elements along '{dim}'"));
        }
        (level.choice.picks[axis].index_at(0) > 0)
            .then(|| format!("it places the image by the first element along '{dim}'"))
    })
}

fn is_channel(group: &Group, axis: usize, dim: &str) -> bool {
    let images = get(&group.attributes, "multiscales");
    dim == "c" || list(&images).any(|image| axes(image, &image["datasets"][0])[axis]["type"] == "channel")
}

pub fn mend(Draft { selected, nodes, notes, .. }: &mut Draft) {
    for node in nodes.iter_mut() {
        let Some(group) = selected.dataset.group(&node.path) else { continue };
        if let Some(level) = kept_levels(selected, group).first().filter(|level| level.is_cut()) {
            match node.attributes.object("ome") {
                Some(mut ome) => {
                    mend_first_view(&mut ome, *level);
                    node.attributes.set_raw("ome", raw(&ome));
                }
                None => drop(mend_first_view(&mut node.attributes, *level)),
            }
        }
        // bioformats2raw lists the images beside this group, not in it.
        let series = get(&group.attributes, "series");
        let is_lost = |name: &str| selected.has_lost(&key::join(key::parent(&node.path), name));
        if list(&series).filter_map(|name| name.as_str()).any(is_lost) {
            notes.add(node, stale(&["series"]));
        }
    }
}

/// Keeps the plane that viewers open at inside the image.
fn mend_first_view(attributes: &mut Object, level: Kept) -> Option<()> {
    let mut omero = attributes.object("omero")?;
    let mut view = omero.object("rdefs")?;
    for (name, dim) in [("defaultT", "t"), ("defaultZ", "z")] {
        let last = level.axis(dim).map(|axis| level.choice.shape()[axis].saturating_sub(1));
        if let Some(last) = last.filter(|&last| view.field::<u64>(name).is_ok_and(|index| index > last)) {
            view.set(name, json!(last));
        }
    }
    omero.set_raw("rdefs", raw(&view));
    attributes.set_raw("omero", raw(&omero));
    Some(())
}
