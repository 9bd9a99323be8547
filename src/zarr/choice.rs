//! What a request makes of one array.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::array::Array;

/// Changes a decoded source chunk, given the index of its first item, its shape, and its axes from the slowest on. The
/// items are of the array's `dtype`.
pub type Rewrite = Arc<dyn Fn(&[u64], &[u64], &[usize], &mut [u8]) + Send + Sync>;

/// What to make of one array.
#[derive(Clone)]
pub struct Choice {
    /// Its position in the dataset's arrays.
    pub array: usize,
    /// For each axis one range of the source, or two across a seam.
    pub ranges: Vec<Vec<Range<u64>>>,
    pub chunks: Vec<u64>,
    pub shards: Option<Vec<u64>>,
    pub rewrite: Option<Rewrite>,
}

impl Choice {
    /// All of an array, in its own chunks and unsharded.
    pub fn whole(index: usize, array: &Array) -> Self {
        let ranges = array.shape.iter().map(|&length| std::iter::once(0..length).collect()).collect();
        Self { array: index, ranges, chunks: array.chunks.clone(), shards: None, rewrite: None }
    }

    pub fn shape(&self) -> Vec<u64> {
        self.ranges.iter().map(|axis| axis.iter().map(|range| range.end - range.start).sum()).collect()
    }
}

impl fmt::Debug for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { array, ranges, chunks, shards, .. } = self;
        write!(f, "array {array}, {ranges:?}, in chunks {chunks:?} and shards {shards:?}")
    }
}
