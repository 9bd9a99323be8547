//! The attributes in which CF names other variables.

use super::draft::Draft;
use crate::key;
use crate::text::some_names;

const REFERENCES: [&str; 7] =
    ["coordinates", "bounds", "climatology", "grid_mapping", "ancillary_variables", "cell_measures", "formula_terms"];

pub fn warn(Draft { selected, nodes, notes, .. }: &mut Draft) {
    for node in nodes.iter().filter(|node| node.is_array()) {
        for name in REFERENCES.into_iter().filter(|name| node.attributes.contains(name)) {
            let words: String = node.attributes.field(name).unwrap_or_default();
            let is_lost = |word: &&str| {
                let path = key::join(key::parent(&node.path), word);
                selected.dataset.array(&path).is_some() && selected.at(&path).is_none()
            };
            let lost: Vec<&str> = words.split_whitespace().filter(is_lost).collect();
            if !lost.is_empty() {
                notes.add(
                    node,
                    format!("its {name} attribute names {}, which the target does not get", some_names(&lost)),
                );
            }
        }
    }
}
