//! GeoZarr's `spatial:` attributes, and their like: STAC's `proj:` ones, and the `transform` of rasterio.

use std::ops::Range;

use serde_json::json;

use super::draft::{Draft, stale};
use super::selected::Selected;
use super::window::{Affine, Map, Window};
use crate::json::{Object, Raw};
use crate::key;

/// The names of a transform, a shape and a bounding box.
type Names = [&'static str; 3];

const NAMES: [Names; 3] = [
    ["spatial:transform", "spatial:shape", "spatial:bbox"],
    ["proj:transform", "proj:shape", "proj:bbox"],
    ["transform", "", ""],
];

pub fn mend(Draft { selected, nodes, notes, .. }: &mut Draft) {
    for node in nodes.iter_mut().filter(|node| has_any(&node.attributes)) {
        let Some(map) = map_at(selected, &node.path).filter(|map| map.is_cut()) else { continue };
        let left = mend_attributes(selected, &mut node.attributes, map);
        if !left.is_empty() {
            notes.add(node, stale(&left));
        }
    }
}

/// Others give `transform` other meanings.
fn families(attributes: &Object) -> &'static [Names] {
    &NAMES[..if attributes.contains("crs") { 3 } else { 2 }]
}

fn has_any(attributes: &Object) -> bool {
    families(attributes).iter().flatten().any(|name| attributes.contains(name))
}

/// The source's attributes from the node at `path` up. Those of a group are defaults for what it holds.
fn lineage<'a>(selected: &'a Selected, path: &'a str) -> impl Iterator<Item = &'a Object> {
    let groups = key::lineage(path).filter_map(|path| selected.dataset.group(path));
    selected.at(path).map(|kept| &kept.array.attributes).into_iter().chain(groups.map(|group| &group.attributes))
}

pub fn map_at<'a>(selected: &Selected<'a>, path: &str) -> Option<Map<'a>> {
    let named = |attributes: &Object| attributes.field::<Vec<String>>("spatial:dimensions").ok();
    let below = || selected.within(path).find_map(|kept| named(&kept.array.attributes));
    let dims = lineage(selected, path).find_map(named).or_else(below);
    Map::of_node(
        selected,
        path,
        dims.as_ref().and_then(|dims| dims.last_chunk()).map(|[y, x]| [y.as_str(), x.as_str()]),
    )
}

fn transform(attributes: &Object, name: &str) -> Option<Affine> {
    let numbers: Vec<f64> = attributes.field(name).ok()?;
    let is_affine = attributes.get("spatial:transform_type").is_none_or(|kind| kind == "affine");
    numbers.first_chunk().copied().map(Affine).filter(|_| is_affine && matches!(numbers.len(), 6 | 9))
}

/// Mends what `attributes` say of `map`, and returns the names of those that stay untrue.
pub fn mend_attributes(selected: &Selected, attributes: &mut Object, map: Map) -> Vec<&'static str> {
    let inherited = || lineage(selected, &map.kept.array.path);
    let registration = |attributes: &Object| attributes.get("spatial:registration");
    let is_node = registration(attributes).or_else(|| inherited().find_map(registration)) == Some(json!("node"));
    let mut left = Vec::new();
    for &names @ [transform_name, shape, bbox] in families(attributes) {
        let own = transform(attributes, transform_name);
        let of_map = own
            .or_else(|| inherited().find_map(|above| transform(above, transform_name)))
            .or_else(|| inherited().find_map(|above| level_transform(above, map)));
        for name in names.into_iter().filter(|name| attributes.contains(name)).collect::<Vec<_>>() {
            let mended = map.window().and_then(|window| match name {
                _ if name == shape => Some(json!(window.shape())),
                _ if name == bbox => {
                    let is_flat = attributes.field::<[f64; 4]>(name).is_ok();
                    of_map.filter(|_| is_flat).map(|affine| json!(bounds(affine, &window, is_node)))
                }
                _ => {
                    let mut numbers: Vec<f64> = attributes.field(name).ok()?;
                    numbers.get_mut(..6)?.copy_from_slice(&own?.of(&window).0);
                    Some(json!(numbers))
                }
            });
            match mended {
                Some(value) => attributes.set(name, value),
                None => left.push(name),
            }
        }
    }
    left
}

/// A pyramid has one bounding box, and a transform for each level.
fn level_transform(attributes: &Object, map: Map) -> Option<Affine> {
    let layout: Vec<Raw> = attributes.object("multiscales")?.field("layout").ok()?;
    let mut levels = layout.iter().filter_map(|level| Object::from_raw(level));
    transform(&levels.find(|level| level.get("spatial:shape") == Some(json!(map.whole())))?, "spatial:transform")
}

/// A grid that is registered at its nodes ends at the middle of its last cell.
fn bounds(affine: Affine, Window { rows, columns }: &Window, is_node: bool) -> [f64; 4] {
    let ends = |range: &Range<u64>| [range.start, range.end.saturating_sub(is_node.into())];
    let corners = ends(rows).map(|row| ends(columns).map(|column| affine.place(row, column)));
    let along = |axis: usize| corners.as_flattened().iter().map(move |corner| corner[axis]);
    let least = |axis| along(axis).fold(f64::INFINITY, f64::min);
    let most = |axis| along(axis).fold(f64::NEG_INFINITY, f64::max);
    [least(0), least(1), most(0), most(1)]
}
