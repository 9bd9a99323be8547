//! A request, as it was made.

use serde::{Deserialize, Serialize};

use super::chunks::Chunks;
use super::encodings::Encodings;
use super::selection::{Selection, Split};
use crate::zarr::ZarrFormat;

/// The options that decide what the target holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub chunks: Vec<Chunks>,
    pub shards: Vec<Chunks>,
    pub chunk_size: Option<u64>,
    #[serde(flatten)]
    pub encodings: Encodings,
    pub format: Option<ZarrFormat>,
    pub vars: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drop: Vec<String>,
    pub selections: Vec<Selection>,
    pub split: Option<Split>,
    /// The dimension along which the source is added to a target that exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub append: Option<String>,
}

impl Request {
    /// Whether a record of the first format can hold it.
    pub fn suits_first_format(&self) -> bool {
        self.encodings.suit_first_format() && self.selections.iter().all(Selection::has_only_ranges)
    }

    /// Whether it asks for the same chunks and shards as `other`, for the arrays that `counts`.
    pub fn has_same_chunking(&self, other: &Self, counts: impl Fn(&str) -> bool) -> bool {
        let specs = |specs: &[Chunks]| -> Vec<Chunks> {
            specs.iter().filter(|chunks| chunks.node.as_deref().is_none_or(&counts)).cloned().collect()
        };
        [(&self.chunks, &other.chunks), (&self.shards, &other.shards)].iter().all(|(a, b)| specs(a) == specs(b))
            && (self.chunk_size, &self.split) == (other.chunk_size, &other.split)
    }
}
