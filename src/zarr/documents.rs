//! The metadata documents of a target, in the order of publishing.

use std::collections::HashSet;

use bytes::Bytes;

use super::consolidated;
use super::conventions::ome;
use super::dataset::{Dataset, Group};
use super::format::ZarrFormat;
use super::keys::{self, V2_ARRAY, V2_ATTRIBUTES, V2_CONSOLIDATED, V2_GROUP, V3_NODE};
use super::limits;
use super::node::Node;
use crate::error::{Error, Result};
use crate::json::{Object, raw};
use crate::key;

#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    pub key: String,
    pub bytes: Bytes,
    /// Documents are published by ascending level, so that no node opens before all that it holds.
    pub level: u32,
}

const ATTRIBUTES_LEVEL: u32 = 0;
const ARRAY_LEVEL: u32 = 1;
const ROOT_LEVEL: u32 = 2 + limits::GROUP_DEPTH as u32;

/// The documents of `nodes`, which were made from some of the dataset's.
pub fn documents(dataset: &Dataset, nodes: Vec<Node>, format: ZarrFormat) -> Result<Vec<Document>> {
    consolidating(dataset, nodes, format, &[""])
}

/// The same for all of a dataset's nodes, with consolidated metadata wherever it has some.
pub fn documents_as_found(dataset: &Dataset, nodes: Vec<Node>) -> Result<Vec<Document>> {
    let holders = dataset.groups.iter().filter(|group| group.is_consolidated).map(|group| group.path.as_str());
    consolidating(dataset, nodes, dataset.format, &holders.collect::<Vec<_>>())
}

/// The groups at the paths `holders` get consolidated metadata.
fn consolidating(
    dataset: &Dataset,
    mut nodes: Vec<Node>,
    format: ZarrFormat,
    holders: &[&str],
) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for (key, bytes) in &dataset.files {
        if nodes.iter().any(|group| group.path == key::parent(key)) {
            documents.push(Document { key: key.clone(), bytes: bytes.clone(), level: ATTRIBUTES_LEVEL });
        }
    }

    nodes.sort_by(|a, b| consolidated::order(&a.path).cmp(&consolidated::order(&b.path)));

    let (mut members, mut holding) = (Object::default(), Vec::new());
    let mut add = |key: String, document: &Object, level| {
        documents.push(Document { key, bytes: document.to_bytes().into(), level })
    };
    for node in nodes {
        let (path, is_group) = (node.path.clone(), !node.is_array());
        if keys::is_metadata_key(&path) {
            return Err(Error::metadata(
                &path,
                "a node cannot have the name of a metadata document; leave it out with --vars",
            ));
        }
        let level = if is_group { ROOT_LEVEL.saturating_sub(depth(&path)) } else { ARRAY_LEVEL };
        let is_holder = is_group && holders.contains(&path.as_str());
        if format == ZarrFormat::V2 {
            let main = (if is_group { V2_GROUP } else { V2_ARRAY }, node.fields, level);
            let attributes =
                (!node.attributes.is_empty()).then_some((V2_ATTRIBUTES, node.attributes, ATTRIBUTES_LEVEL));
            for (name, document, level) in std::iter::once(main).chain(attributes) {
                add(key::join(&path, name), &document, level);
                members.set_raw(&key::join(&path, name), raw(&document));
            }
            holding.extend(is_holder.then_some((path, Object::default(), level)));
            continue;
        }
        let document = node.into_v3();
        if !path.is_empty() {
            members.set_raw(&path, consolidated::entry(&document));
        }
        if is_holder {
            holding.push((path, document, level));
        } else {
            add(key::join(&path, V3_NODE), &document, level);
        }
    }
    // The root comes last, and can have the members themselves.
    for (path, mut document, level) in holding.into_iter().rev() {
        let own = if path.is_empty() { std::mem::take(&mut members) } else { consolidated::below(&members, &path) };
        if format == ZarrFormat::V2 {
            add(key::join(&path, V2_CONSOLIDATED), &consolidated::separate(own), level + 1);
        } else {
            consolidated::inline(&mut document, &own);
            drop(own);
            add(key::join(&path, V3_NODE), &document, level);
        }
    }
    documents.sort_by_key(|document| document.level);
    Ok(documents)
}

fn depth(path: &str) -> u32 {
    key::ancestors(path).count() as u32
}

/// Every group but those that lead only to arrays that are left out.
pub fn groups(dataset: &Dataset, arrays: &[Node], format: ZarrFormat) -> Result<Vec<Node>> {
    let with_arrays: HashSet<&str> = dataset.arrays.iter().flat_map(|array| key::ancestors(&array.path)).collect();
    let bare = dataset.groups.iter().map(|group| &group.path).filter(|path| !with_arrays.contains(path.as_str()));
    let attachments = dataset.attachments.iter().map(|attachment| &attachment.key);
    let paths = arrays.iter().map(|array| &array.path).chain(bare).chain(attachments);
    let needed: HashSet<&str> = paths.flat_map(|path| key::lineage(path)).collect();
    let is_ome = dataset.arrays.iter().any(|array| array.in_pyramid);
    let has_ome_version = |group: &Group| group.attributes.object("ome").is_some_and(|ome| ome.contains("version"));
    let kept = dataset.groups.iter().filter(|group| needed.contains(group.path.as_str()));
    kept.map(|group| {
        let Group { path, fields, attributes, .. } = match format == dataset.format {
            true => group.clone(),
            false if is_ome || has_ome_version(group) => {
                Group::new(group.path.clone(), ome::convert(group, format)?, format)
            }
            false => Group::new(group.path.clone(), group.attributes.clone(), format),
        };
        Ok(Node { path, fields, attributes })
    })
    .collect()
}
