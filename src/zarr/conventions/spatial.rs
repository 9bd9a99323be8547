//! GeoZarr's `spatial:` attributes, and their like: STAC's `proj:` ones, and the `transform` of rasterio.

use serde_json::{Value, json};

use super::draft::{Draft, stale};
use super::selected::Selected;
use super::window::{Affine, Map, Window};
use crate::grid::Sequence;
use crate::json::{Object, Raw};
use crate::key;

/// The names of one convention's attributes.
struct Family {
    transform: &'static str,
    shape: Option<&'static str>,
    bbox: &'static str,
    /// An attribute without which the others may mean something else.
    mark: Option<&'static str>,
}

const FAMILIES: [Family; 3] = [
    Family { transform: "spatial:transform", shape: Some("spatial:shape"), bbox: "spatial:bbox", mark: None },
    Family { transform: "proj:transform", shape: Some("proj:shape"), bbox: "proj:bbox", mark: None },
    Family { transform: "transform", shape: None, bbox: "bounds", mark: Some("crs") },
];

impl Family {
    /// Those that `attributes` have as lists.
    fn names_in(&self, attributes: &Object) -> Vec<&'static str> {
        let is_list = |name: &&str| attributes.raw(name).is_some_and(|value| value.get().starts_with('['));
        [self.transform, self.bbox].into_iter().chain(self.shape).filter(is_list).collect()
    }
}

fn has_any(attributes: &Object) -> bool {
    FAMILIES.iter().any(|family| !family.names_in(attributes).is_empty())
}

pub fn mend(Draft { selected, nodes, notes, .. }: &mut Draft) {
    for node in nodes.iter_mut().filter(|node| has_any(&node.attributes)) {
        let Some(map) = map_at(selected, &node.path).filter(|map| map.is_cut()) else { continue };
        let left = mend_attributes(selected, &mut node.attributes, map);
        if !left.is_empty() {
            notes.add(node, stale(&left));
        }
    }
}

/// Only the coordinates could say whether the parts lie edge to edge.
pub fn warn_of_joins(Draft { selected, nodes, notes, .. }: &mut Draft) {
    for node in nodes.iter().filter(|node| has_any(&node.attributes)) {
        let extents = FAMILIES.iter().flat_map(|family| family.names_in(&node.attributes));
        let extents: Vec<&str> = extents.filter(|name| !name.ends_with("transform")).collect();
        if !extents.is_empty() && map_at(selected, &node.path).is_some_and(Map::is_joined) {
            notes.add(node, format!("{}: this is the first part's, and not of the whole map", extents.join(", ")));
        }
    }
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
    let dims = dims.as_ref().and_then(|dims| dims.last_chunk()).map(|[y, x]| [y.as_str(), x.as_str()]);
    Map::of_node(selected, path, dims)
}

fn transform(attributes: &Object, name: &str) -> Option<Affine> {
    let numbers: Vec<f64> = attributes.field(name).ok()?;
    let is_affine = attributes.get("spatial:transform_type").is_none_or(|kind| kind == "affine");
    numbers.first_chunk().copied().map(Affine).filter(|_| is_affine && matches!(numbers.len(), 6 | 9))
}

/// Mends what `attributes` say of `map`, and returns the names of those that stay untrue.
pub fn mend_attributes(selected: &Selected, attributes: &mut Object, map: Map) -> Vec<&'static str> {
    let mut left = Vec::new();
    for family in &FAMILIES {
        let mended = mended(selected, attributes, map, family).unwrap_or_default();
        left.extend(family.names_in(attributes).into_iter().filter(|name| mended.iter().all(|(own, _)| own != name)));
        mended.into_iter().for_each(|(name, value)| attributes.set(name, value));
    }
    left
}

fn mended(selected: &Selected, attributes: &Object, map: Map, family: &Family) -> Option<Vec<(&'static str, Value)>> {
    let inherited = || [attributes].into_iter().chain(lineage(selected, &map.kept.array.path));
    let is_meant = family.mark.is_none_or(|mark| inherited().any(|above| above.contains(mark)));
    let shape = family.shape.and_then(|name| Some((name, attributes.get(name)?)));
    let is_of_map = shape.as_ref().is_none_or(|(_, shape)| *shape == json!(map.whole()));
    let window = map.window().filter(|_| is_meant && is_of_map)?;

    let is_node = inherited().find_map(|above| above.get("spatial:registration")) == Some(json!("node"));
    let mut mended = Vec::from_iter(shape.map(|(name, _)| (name, json!(window.shape()))));
    if let Some(own) = transform(attributes, family.transform) {
        let mut numbers: Vec<f64> = attributes.field(family.transform).ok()?;
        numbers[..6].copy_from_slice(&own.of(&window, is_node).0);
        mended.push((family.transform, json!(numbers)));
    }
    let affine = inherited().find_map(|above| transform(above, family.transform));
    let affine = affine.or_else(|| inherited().find_map(|above| level_transform(above, map)));
    if let Some(affine) = affine.filter(|_| attributes.field::<[f64; 4]>(family.bbox).is_ok()) {
        mended.push((family.bbox, json!(bounds(affine, &window, is_node))));
    }
    Some(mended)
}

/// A pyramid has one bounding box, and a transform for each level.
fn level_transform(attributes: &Object, map: Map) -> Option<Affine> {
    let layout: Vec<Raw> = attributes.object("multiscales")?.field("layout").ok()?;
    let mut levels = layout.iter().filter_map(|level| Object::from_raw(level));
    transform(&levels.find(|level| level.get("spatial:shape") == Some(json!(map.whole())))?, "spatial:transform")
}

/// A grid that is registered at its nodes ends at the middle of its last cell.
fn bounds(affine: Affine, window: &Window, is_node: bool) -> [f64; 4] {
    let ends = |along: Sequence| {
        let (first, last) = (along.first as f64, along.hull().end.saturating_sub(1) as f64);
        let half = along.stride as f64 / 2.0;
        if is_node { [first, last] } else { [first + 0.5 - half, last + 0.5 + half] }
    };
    let corners = ends(window.rows).map(|row| ends(window.columns).map(|column| affine.place(row, column)));
    let along = |axis: usize| corners.as_flattened().iter().map(move |corner| corner[axis]);
    let least = |axis| along(axis).fold(f64::INFINITY, f64::min);
    let most = |axis| along(axis).fold(f64::NEG_INFINITY, f64::max);
    [least(0), least(1), most(0), most(1)]
}
