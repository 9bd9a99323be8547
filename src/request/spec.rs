//! A request, as it was made.

use serde::{Deserialize, Serialize};

use super::chunks::Chunks;
use super::selection::{Selection, Split};
use crate::zarr::{Compressor, ZarrFormat};

/// The options that decide what the target holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub chunks: Vec<Chunks>,
    pub shards: Vec<Chunks>,
    pub chunk_size: Option<u64>,
    pub compressor: Option<Compressor>,
    pub format: Option<ZarrFormat>,
    pub vars: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drop: Vec<String>,
    pub selections: Vec<Selection>,
    pub split: Option<Split>,
}
