//! Arrays whose values are positions along other dimensions: CF's gathering and ragged arrays, and UGRID's meshes.

use super::draft::Draft;
use crate::json::Object;
use crate::key;

/// Each names the dimensions that its array counts along.
const POINTERS: [&str; 3] = ["compress", "sample_dimension", "instance_dimension"];
const MESH_ELEMENTS: [&str; 3] = ["node", "edge", "face"];

fn words(attributes: &Object, name: &str) -> Vec<String> {
    attributes.field::<String>(name).unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}

pub fn warn(Draft { selected, nodes, notes, .. }: &mut Draft) {
    if !selected.cuts_any() {
        return;
    }
    for node in nodes.iter() {
        let (group, attributes) = (key::parent(&node.path), &node.attributes);
        let is_cut = |dim: &String| selected.within(group).any(|kept| kept.cut_dims().any(|cut| cut == dim));
        for name in POINTERS {
            // Counts also depend on all those before them.
            let loses_counts = name == "sample_dimension" && selected.at(&node.path).is_some_and(|kept| kept.is_cut());
            if let Some(dim) = words(attributes, name).iter().find(|dim| loses_counts || is_cut(dim)) {
                notes.add(node, format!("by its attribute {name}, its values count along the source's '{dim}', and no longer fit the target's"));
            }
        }
        if attributes.get("cf_role").is_none_or(|role| role != "mesh_topology") {
            continue;
        }
        for element in MESH_ELEMENTS {
            let coordinates = words(attributes, &format!("{element}_coordinates"));
            let is_cut = words(attributes, &format!("{element}_dimension")).iter().any(is_cut)
                || coordinates.iter().filter_map(|name| selected.at(&key::join(group, name))).any(|kept| kept.is_cut());
            let suffix = format!("_{element}_connectivity");
            for name in attributes.names().filter(|name| is_cut && name.ends_with(&suffix)) {
                notes.add(node, format!("its {name} numbers the source's {element}s, and no longer fits the target's"));
            }
        }
    }
}
