//! NCZarr, in which netCDF-C lists each group's dimensions and members.
//!
//! From version 4.9.3 on the lists are attributes. Before, they were in `.zgroup` and `.zarray`, under shorter names.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::draft::Draft;
use super::selected::{Kept, list};
use crate::json::Object;
use crate::key;
use crate::zarr::array::Array;
use crate::zarr::format::ZarrFormat;
use crate::zarr::node::Node;

const GROUP: [&str; 2] = ["_nczarr_group", "_NCZARR_GROUP"];
const ARRAY: [&str; 2] = ["_nczarr_array", "_NCZARR_ARRAY"];
/// Those that netCDF-C has a plugin for.
const CODECS: [&str; 7] = ["zlib", "zstd", "bz2", "blosc", "szip", "shuffle", "fletcher32"];

/// The full paths of an array's dimensions.
fn references(fields: &Object, attributes: &Object) -> Option<Vec<String>> {
    let own =
        [attributes, fields].into_iter().find_map(|document| ARRAY.iter().find_map(|name| document.object(name)))?;
    own.field("dimension_references").or_else(|_| own.field("dimrefs")).ok()
}

/// It gives xarray's names only to arrays whose dimensions are all the root's.
pub fn name_axes(array: &mut Array) {
    let references = references(&array.fields, &array.attributes).filter(|paths| paths.len() == array.dims.len());
    if let Some(paths) = references.filter(|_| array.dims.iter().all(Option::is_none)) {
        array.dims = paths.iter().map(|path| Some(key::base_name(path).to_owned())).collect();
    }
}

fn has_lists(document: &Object) -> bool {
    GROUP.iter().any(|name| document.contains(name))
}

pub fn mend(Draft { selected, format, nodes, notes }: &mut Draft) {
    if !selected.dataset.group("").is_some_and(|root| has_lists(&root.attributes) || has_lists(&root.fields)) {
        return;
    }
    mend_lists(nodes);
    for node in nodes.iter() {
        let is_stacked = |kept: Kept| kept.array.members.as_ref().is_some_and(|members| members.joint().1);
        let is_scalar = references(&node.fields, &node.attributes).is_some_and(|paths| paths.is_empty());
        let compressor = node.fields.object("compressor").and_then(|codec| codec.field::<String>("id").ok());
        let problem = match compressor {
            _ if selected.at(&node.path).is_some_and(is_stacked) => {
                "a new dimension: join along one that it has".to_owned()
            }
            _ if node.path.is_empty() && *format != selected.dataset.format && *format == ZarrFormat::V3 => {
                "Zarr v3: leave out --zarr-format and --shards".to_owned()
            }
            Some(id) if !CODECS.contains(&id.as_str()) || is_scalar && id == "blosc" => {
                format!("'{id}' here: give --compressor zlib")
            }
            _ => continue,
        };
        notes.add(node, format!("netCDF-C wrote it, and cannot read {problem}"));
    }
}

/// Gives each dimension the length of its arrays, and takes out the members that are gone.
pub fn mend_lists(nodes: &mut [Node]) {
    if !nodes.iter().any(|node| has_lists(&node.attributes) || has_lists(&node.fields)) {
        return;
    }
    let mut lengths: HashMap<String, u64> = HashMap::new();
    for node in nodes.iter() {
        let Some(references) = references(&node.fields, &node.attributes) else { continue };
        let shape: Vec<u64> = node.fields.field("shape").unwrap_or_default();
        for (dim, length) in references.into_iter().rev().zip(shape.into_iter().rev()) {
            let longest = lengths.entry(dim.trim_start_matches('/').to_owned()).or_default();
            *longest = length.max(*longest);
        }
    }
    let paths: HashSet<String> = nodes.iter().map(|node| node.path.clone()).collect();
    for Node { path, fields, attributes } in nodes.iter_mut() {
        for document in [attributes, fields] {
            let Some((name, before)) = GROUP.iter().find_map(|name| Some((name, document.get(name)?))) else {
                continue;
            };
            let mut lists = before.clone();
            for (kind, value) in lists.as_object_mut().into_iter().flatten() {
                match kind.as_str() {
                    "dimensions" | "dims" => set_lengths(value, |dim| lengths.get(&key::join(path, dim)).copied()),
                    "arrays" | "vars" | "groups" => {
                        let exists = |member: &&Value| {
                            member.as_str().is_some_and(|name| paths.contains(&key::join(path, name)))
                        };
                        *value = list(value).filter(exists).cloned().collect();
                    }
                    _ => {}
                }
            }
            if lists != before {
                document.set(name, lists);
            }
        }
    }
}

/// A dimension is its length, or an object with a `size` if it is unlimited.
fn set_lengths(dimensions: &mut Value, length_of: impl Fn(&str) -> Option<u64>) {
    for (dim, written) in dimensions.as_object_mut().into_iter().flatten() {
        if let Some(length) = length_of(dim) {
            *(if written.is_object() { &mut written["size"] } else { written }) = json!(length);
        }
    }
}
