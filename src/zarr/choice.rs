//! What a request makes of one array.

use std::fmt;
use std::sync::Arc;

use super::array::Array;
use super::codec::Compressor;
use super::conversion::Rounding;
use super::encoding::Encoding;
use crate::grid::Picks;

/// Changes a decoded source chunk, given the index of its first item, its shape, and its axes from the slowest on. The
/// items are of the array's `dtype`.
pub type Rewrite = Arc<dyn Fn(&[u64], &[u64], &[usize], &mut [u8]) + Send + Sync>;

/// What to make of one array.
#[derive(Clone)]
pub struct Choice {
    /// Its position in the dataset's arrays.
    pub array: usize,
    /// For each axis.
    pub picks: Vec<Picks>,
    pub chunks: Vec<u64>,
    pub shards: Option<Vec<u64>>,
    pub rewrite: Option<Rewrite>,
    pub rounding: Option<Arc<Rounding>>,
    /// `None` keeps the source's.
    pub compressor: Option<Compressor>,
}

impl Choice {
    /// All of an array, in its own chunks and unsharded.
    pub fn whole(index: usize, array: &Array) -> Self {
        let (picks, chunks) = (Picks::whole(&array.shape), array.chunks.clone());
        Self { array: index, picks, chunks, shards: None, rewrite: None, rounding: None, compressor: None }
    }

    /// The size of the target's items, where the source has this `encoding`.
    pub fn item(&self, encoding: &Encoding) -> Option<usize> {
        self.rounding.as_ref().map_or(encoding.item, |rounding| Some(rounding.to.size))
    }

    pub fn shape(&self) -> Vec<u64> {
        self.picks.iter().map(Picks::len).collect()
    }
}

impl fmt::Debug for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { array, picks, chunks, shards, .. } = self;
        write!(f, "array {array}, {picks:?}, in chunks {chunks:?} and shards {shards:?}")
    }
}
