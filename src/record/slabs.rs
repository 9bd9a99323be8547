//! What `slabs.json` holds: digests of the source in slabs, by which an update finds what has changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::segments::Segments;

#[derive(Serialize, Deserialize)]
pub struct SlabFile {
    pub format: u32,
    /// By path. Without an entry, an array has only the one digest of its fingerprint.
    pub arrays: BTreeMap<String, SlabDigests>,
}

impl SlabFile {
    pub const FORMAT: u32 = 1;
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SlabDigests {
    /// Of a Zarr array, along each axis. An object that has changed lies in a changed slab of every axis.
    Objects(Vec<Segments>),
    /// Of a joined array: one for each stretch, of its part, its version and its place.
    Stretches(Vec<u64>),
}
