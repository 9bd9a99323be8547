//! Consolidated metadata: every node's documents in one, at the root.

use std::collections::BTreeMap;

use serde_json::json;

use super::dataset::Group;
use super::format::ZarrFormat;
use super::keys::{V2_CONSOLIDATED, V2_GROUP, V3_NODE};
use super::limits;
use crate::json::{Object, Raw, excerpt, raw};
use crate::key;

/// The field of a v3 group. zarr-python also leaves it in the groups of a `.zmetadata`.
pub const FIELD: &str = "consolidated_metadata";

pub fn inline(group: &mut Object, members: &Object) {
    let mut field = Object::default();
    field.set("kind", json!("inline"));
    field.set("must_understand", json!(false));
    field.set_raw("metadata", raw(members));
    group.set_raw(FIELD, raw(&field));
}

/// A `.zmetadata`.
pub fn separate(documents: Object) -> Object {
    let mut consolidated = Object::default();
    consolidated.set_raw("metadata", raw(&documents));
    consolidated.set("zarr_consolidated_format", json!(1));
    consolidated
}

/// zarr-python rebuilds the tree from neighbouring entries.
pub fn order(path: &str) -> (usize, &str) {
    (key::ancestors(path).count(), path)
}

/// A v3 node's document as a group above it holds it.
pub fn entry(document: &Object) -> Raw {
    if document.get("node_type") != Some(json!("group")) {
        return raw(document);
    }
    let mut group = document.clone();
    inline(&mut group, &Object::default());
    raw(&group)
}

/// Those of the root's `members` that the group at `path` holds.
pub fn below(members: &Object, path: &str) -> Object {
    let mut own = Object::default();
    for (name, document) in members.clone().into_members() {
        key::relative(path, &name).inspect(|name| own.set_raw(name, document.clone()));
    }
    own
}

/// Gives `holder`, a `.zmetadata` or a v3 group, the `documents` of the dataset at `path` below it in place of those
/// that it has there. Returns whether it is consolidated metadata, and has changed.
pub fn graft(holder: &mut Object, format: ZarrFormat, path: &str, documents: &[(String, Object)]) -> bool {
    let container = if format == ZarrFormat::V2 { Some(holder.clone()) } else { holder.object(FIELD) };
    let Some(before) = container.and_then(|container| container.object("metadata")) else { return false };
    let mut entries: Vec<(String, Raw)> =
        before.clone().into_members().filter(|(name, _)| !key::is_within(name, path)).collect();
    for (name, document) in documents {
        match format {
            ZarrFormat::V2 if key::base_name(name) == V2_CONSOLIDATED => {}
            ZarrFormat::V2 => entries.push((key::join(path, name), raw(document))),
            ZarrFormat::V3 => entries.push((key::join(path, key::parent(name)), entry(document))),
        }
    }
    entries.sort_by(|(a, _), (b, _)| order(a).cmp(&order(b)));
    let mut members = Object::default();
    entries.into_iter().for_each(|(name, document)| members.set_raw(&name, document));
    match format {
        ZarrFormat::V2 => holder.set_raw("metadata", raw(&members)),
        ZarrFormat::V3 => inline(holder, &members),
    }
    members != before
}

/// Documents by the keys that they would have in the store.
#[derive(Debug, Default)]
pub struct Consolidated(BTreeMap<String, Raw>);

impl Consolidated {
    /// From a `.zmetadata`, or the field of a v3 root.
    pub fn parse(container: Object, format: ZarrFormat) -> Result<Self, String> {
        let mut this = Self::default();
        this.add("", container, format)?;
        // Writers may leave out groups that only lead to others.
        let name = if format == ZarrFormat::V2 { V2_GROUP } else { V3_NODE };
        let implied = this.0.keys().flat_map(|key| key::ancestors(key::parent(key))).map(|path| key::join(path, name));
        for key in implied.filter(|key| !this.0.contains_key(key)).collect::<std::collections::BTreeSet<_>>() {
            this.0.insert(key, raw(&Group::new(String::new(), Object::default(), format).fields));
        }
        Ok(this)
    }

    fn add(&mut self, group: &str, container: Object, format: ZarrFormat) -> Result<(), String> {
        let members = container.object("metadata").ok_or("its consolidated metadata has no 'metadata' object")?;
        drop(container);
        for (name, document) in members.into_members() {
            let path = key::join(group, &name);
            if !key::is_contained(&path) {
                return Err(format!("the path '{}' leads outside the dataset", excerpt(&path)));
            }
            if key::ancestors(&path).count() > limits::GROUP_DEPTH + 1 {
                return Err(format!("its groups are nested deeper than the limit of {}", limits::GROUP_DEPTH));
            }
            if format == ZarrFormat::V2 {
                self.0.insert(path, document);
                continue;
            }
            if let Some(nested) = Object::from_raw(&document).and_then(|node| node.object(FIELD)) {
                self.add(&path, nested, format)?;
            }
            self.0.insert(key::join(&path, V3_NODE), document);
        }
        Ok(())
    }

    pub fn get(&self, key: &str) -> Option<&Raw> {
        self.0.get(key)
    }

    /// The names of a group's members, sorted.
    pub fn members(&self, path: &str) -> Vec<String> {
        let prefix = key::prefix(path);
        let below = self.0.range(prefix.clone()..).map_while(|(key, _)| key.strip_prefix(&prefix));
        let mut names: Vec<String> = below.filter_map(|rest| Some(rest.split_once('/')?.0.to_owned())).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn resident_bytes(&self) -> u64 {
        self.0.iter().map(|(key, document)| (key.len() + document.get().len() + 96) as u64).sum()
    }
}
