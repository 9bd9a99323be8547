//! Where a volume lies, in electron microscopy: `offset` with `voxel_size` or `resolution`, and COSEM's `transform`.

use serde_json::{Number, Value};

use super::draft::{Draft, stale};
use super::selected::Kept;
use crate::grid::Picks;
use crate::json::{Object, raw};

pub fn mend(Draft { selected, nodes, notes, .. }: &mut Draft) {
    for node in nodes.iter_mut() {
        let Some(kept) = selected.at(&node.path).filter(|kept| kept.is_cut()) else { continue };
        if let Ok(sizes) = node.attributes.field::<Vec<Number>>("voxel_size")
            && !node.attributes.contains("offset")
        {
            node.attributes.set("offset", vec![0; sizes.len()].into());
        }
        let size = ["voxel_size", "resolution"].into_iter().find(|name| node.attributes.contains(name));
        if size.is_some_and(|size| !move_origin(&mut node.attributes, ["offset", size], kept)) {
            notes.add(node, stale(&["offset"]));
        }
        if let Some(size) = size.filter(|_| kept.choice.picks.iter().any(Picks::has_gaps)) {
            notes.add(node, stale(&[size]));
        }
        if let Some(mut transform) = node.attributes.object("transform") {
            match move_origin(&mut transform, ["translate", "scale"], kept) {
                true => node.attributes.set_raw("transform", raw(&transform)),
                false => notes.add(node, stale(&["transform"])),
            }
        }
    }
}

/// The lists are for the last axes: those of channels come first. `false`: there is an origin, and it stays untrue.
fn move_origin(attributes: &mut Object, [origin, size]: [&str; 2], kept: Kept) -> bool {
    let Ok(origins) = attributes.field::<Vec<Number>>(origin) else { return true };
    let moved = || {
        let sizes = attributes.field::<Vec<Number>>(size).ok().filter(|sizes| sizes.len() == origins.len())?;
        let first_axis = kept.array.shape.len().checked_sub(origins.len())?;
        let along = |((origin, size), axis): ((&Number, &Number), usize)| {
            let start = kept.sequence(axis).filter(|only| only.stride == 1)?.first;
            let whole = || origin.as_i64()?.checked_add(size.as_i64()?.checked_mul(start.try_into().ok()?)?);
            whole().map(Value::from).or_else(|| Some((origin.as_f64()? + size.as_f64()? * start as f64).into()))
        };
        origins.iter().zip(&sizes).zip(first_axis..).map(along).collect::<Option<Value>>()
    };
    let is_reversed = attributes.get("ordering").is_some_and(|order| order == "F");
    moved().filter(|_| !is_reversed).map(|value| attributes.set(origin, value)).is_some()
}
