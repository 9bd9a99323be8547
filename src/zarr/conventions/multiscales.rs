//! Pyramids of maps: GeoZarr's `multiscales` with a `layout` or tile matrices, and those of ndpyramid.

use serde_json::Value;

use super::draft::{Draft, stale};
use super::selected::{Cause, Objection, Selected, list, title};
use super::spatial;
use super::window::Map;
use crate::json::{Object, Raw, raw};
use crate::key;
use crate::zarr::dataset::Group;

const NAME: &str = "multiscales";

/// The paths of the arrays or groups that are its levels.
pub fn levels(group: &Group) -> Vec<String> {
    let pyramid = group.attributes.get(NAME).unwrap_or_default();
    let assets = list(&pyramid["layout"]).map(|level| &level["asset"]);
    let matrices = list(&pyramid["tile_matrix_set"]["tileMatrices"]).map(|matrix| &matrix["id"]);
    // With `axes`, it is an image of OME-Zarr.
    let of_maps = list(&pyramid).filter(|pyramid| pyramid["axes"].is_null());
    let datasets = of_maps.flat_map(|pyramid| list(&pyramid["datasets"])).map(|level| &level["path"]);
    assets.chain(matrices).chain(datasets).filter_map(Value::as_str).map(|path| level_path(&group.path, path)).collect()
}

/// The setting that says how large its tiles are, if it has any.
fn tile_size(group: &Group) -> Option<&'static str> {
    let pyramid = group.attributes.get(NAME)?;
    let levels =
        [("pixels_per_tile", &pyramid[0]["datasets"]), ("tileWidth", &pyramid["tile_matrix_set"]["tileMatrices"])];
    levels.into_iter().find(|(name, levels)| levels[0][name].is_number()).map(|(name, _)| name)
}

fn level_path(group: &str, level: &str) -> String {
    key::join(group, level.trim_start_matches("./").trim_matches('/'))
}

pub fn uneven(group: &Group) -> String {
    format!(
        "{} is a pyramid, and its levels have different scales, so the same indices are another place in each. Take \
         one level with --vars, or if every level has its coordinates, select with --sel",
        title(group)
    )
}

/// Where each level starts and ends along rows and columns, as shares of the whole, with the share of one cell.
fn extents(selected: &Selected, group: &Group) -> Vec<[[f64; 3]; 2]> {
    let extent = |map: Map| {
        let [rows, columns] = map.axes.map(|axis| &map.kept.choice.picks[axis]);
        (rows.legs().count() == 1 && columns.legs().count() == 1).then_some(())?;
        let along = [(rows.hull(), map.whole()[0]), (columns.hull(), map.whole()[1])];
        Some(along.map(|(range, whole)| [range.start, range.end, 1].map(|index| index as f64 / whole as f64)))
    };
    levels(group).iter().filter_map(|level| extent(spatial::map_at(selected, level)?)).collect()
}

/// Whether the levels cover the same place, to within so many `cells`.
fn are_aligned(extents: &[[[f64; 3]; 2]], cells: f64) -> bool {
    extents
        .array_windows()
        .flat_map(|[one, other]| one.iter().zip(other))
        .all(|(one, other)| (0..2).all(|end| (one[end] - other[end]).abs() <= cells * one[2].max(other[2])))
}

/// A selection by coordinates cuts each level at its own cells.
pub fn check(selected: &Selected) -> Result<(), Objection> {
    match selected.groups().find(|group| !are_aligned(&extents(selected, group), 1.001)) {
        Some(group) => Cause::Ranges.object(uneven(group)),
        None => Ok(()),
    }
}

pub fn mend(Draft { selected, nodes, notes, .. }: &mut Draft) {
    for node in nodes.iter_mut().filter(|node| node.attributes.contains(NAME)) {
        let Some(group) = selected.dataset.group(&node.path) else { continue };
        let is_retiled = |level: &String| {
            spatial::map_at(selected, level).is_some_and(|Map { kept, axes, .. }| {
                axes.iter().any(|&axis| kept.choice.chunks[axis] != kept.array.chunks[axis])
            })
        };
        if let Some(name) = tile_size(group).filter(|_| levels(group).iter().any(is_retiled)) {
            notes.add(
                node,
                format!("its viewers take a chunk for a tile of {name}: keep the chunks along the map's axes"),
            );
        }
        let is_cut = |level: &String| spatial::map_at(selected, level).is_some_and(Map::is_cut);
        if !levels(group).iter().any(|level| is_cut(level) || selected.has_lost(level)) {
            continue;
        }
        let mended = node.attributes.object(NAME).and_then(|pyramid| mend_layout(selected, &node.path, pyramid));
        let is_true = mended.as_ref().is_some_and(|(_, is_true)| *is_true);
        mended.inspect(|(pyramid, _)| node.attributes.set_raw(NAME, raw(pyramid)));
        // Otherwise the translations between the levels have changed.
        if !is_true || !are_aligned(&extents(selected, group), 1e-6) {
            notes.add(node, stale(&[NAME]));
        }
    }
}

/// Also returns whether all of it could be mended.
fn mend_layout(selected: &Selected, group: &str, mut pyramid: Object) -> Option<(Object, bool)> {
    let (mut layout, mut is_true) = (Vec::new(), !pyramid.contains("tile_matrix_set"));
    for level in pyramid.field::<Vec<Raw>>("layout").ok()? {
        let mut level = Object::from_raw(&level)?;
        let path = |name: &str| level.field::<String>(name).ok().map(|path| level_path(group, &path));
        let (asset, origin) = (path("asset")?, path("derived_from"));
        if selected.has_lost(&asset) {
            continue;
        }
        if origin.is_some_and(|origin| selected.has_lost(&origin)) {
            level.remove("derived_from");
            level.remove("transform");
        }
        if let Some(map) = spatial::map_at(selected, &asset).filter(|map| map.is_cut()) {
            is_true &= spatial::mend_attributes(selected, &mut level, map).is_empty();
        }
        layout.push(level);
    }
    pyramid.set_raw("layout", raw(&layout));
    Some((pyramid, is_true))
}
