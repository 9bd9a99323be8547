//! A node of a target.

use crate::json::{Object, raw};

/// An array or a group, as its documents have it.
#[derive(Debug, Clone, Default)]
pub struct Node {
    pub path: String,
    pub fields: Object,
    pub attributes: Object,
}

impl Node {
    pub fn is_array(&self) -> bool {
        self.fields.contains("chunks") || self.fields.contains("chunk_grid")
    }

    /// Its `zarr.json`.
    pub fn into_v3(mut self) -> Object {
        self.fields.set_raw("attributes", raw(&self.attributes));
        self.fields
    }
}
