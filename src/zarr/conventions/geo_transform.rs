//! GDAL's `GeoTransform`, which rioxarray and the netCDF driver keep in a grid mapping variable.

use serde_json::{Value, json};

use super::draft::{Draft, stale};
use super::selected::Kept;
use super::window::{Affine, Map, Window};
use crate::key;

const NAME: &str = "GeoTransform";

pub fn mend(Draft { selected, nodes, notes, .. }: &mut Draft) {
    for node in nodes.iter_mut().filter(|node| node.attributes.contains(NAME)) {
        let refers_to_it = |kept: &Kept| {
            let mappings: String = kept.array.attributes.field("grid_mapping").unwrap_or_default();
            mappings.split([' ', ':', '/']).any(|name| name == key::base_name(&node.path))
        };
        let users = selected.within(key::parent(&node.path)).filter(refers_to_it);
        let map = Map::largest(selected, users, None).or_else(|| Map::of_node(selected, &node.path, None));
        let Some(map) = map.filter(|map| map.is_cut()) else { continue };
        match map.window().and_then(|window| moved(&node.attributes.get(NAME)?, &window)) {
            Some(value) => node.attributes.set(NAME, value),
            None => notes.add(node, stale(&[NAME])),
        }
    }
}

/// It is six numbers, in a list or in one text.
fn moved(written: &Value, window: &Window) -> Option<Value> {
    let numbers: Vec<f64> = match written.as_str() {
        Some(text) => text.split_whitespace().map(|word| word.parse().ok()).collect::<Option<_>>()?,
        None => serde_json::from_value(written.clone()).ok()?,
    };
    let [c, a, b, f, d, e] = numbers.try_into().ok()?;
    let [a, b, c, d, e, f] = Affine([a, b, c, d, e, f]).of(window, false).0;
    let numbers = [c, a, b, f, d, e];
    Some(if written.is_string() {
        json!(numbers.map(|number| format!("{number:?}")).join(" "))
    } else {
        json!(numbers)
    })
}
