//! All that the planner knows of an array.

use std::ops::Range;

use crate::grid::{Region, SourceAxis, product};
use crate::units::KIB;

/// A read of a file that is not in the page cache takes about as long as decoding this many bytes.
const REQUEST_BYTES: u64 = 128 * KIB;
/// Where a cut would read this share of a chunk twice, chunks are read whole.
const MOST_WASTE: f64 = 0.5;
/// A sum of more terms than this is estimated from as many.
const SAMPLES: u64 = 24;

/// How the items of an array get from the source to the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Content {
    /// Decoded, moved and encoded again.
    Items,
    /// The chunks stay as they are, and move encoded.
    Chunks,
    /// Items have no fixed size, so the engine finds out what fits as it goes.
    Strings,
}

/// The memory that coding one chunk takes, beside the decoded chunk.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Coding {
    /// The most that the encoded chunk can come to.
    pub encoded: u64,
    /// A buffer for the steps between.
    pub scratch: u64,
    /// Heap that each thread keeps.
    pub workspace: u64,
    /// The length of a shard's index, or zero.
    pub index: u64,
    /// The most that is fetched of the chunk that it takes the place of.
    pub earlier: u64,
}

/// How a source chunk can be read in part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Grain {
    /// The chunk's slowest axis. Only a cut across it leaves less to read.
    pub axis: usize,
    /// The decoded bytes that can only be read together, so that a cut reads them twice.
    pub bytes: u64,
    /// The requests that a part takes.
    pub requests: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ArraySpec {
    pub axes: Vec<SourceAxis>,
    /// Bytes of one item: a guess for strings.
    pub item: u64,
    /// The same in a decoded source chunk: more, where floats are narrowed.
    pub source_item: u64,
    pub content: Content,
    /// The shape of all of the source, selected or not.
    pub source_shape: Vec<u64>,
    pub source_shards: Option<Vec<u64>>,
    /// The axes of a source chunk, from the slowest to the fastest.
    pub source_order: Vec<usize>,
    pub grain: Option<Grain>,
    /// Whether a decoded source chunk could serve as a block, with no copy made of it.
    pub can_hold_chunks: bool,
    /// Whether it does, which only the planner decides. Each block then lies in one source chunk.
    pub holds_chunks: bool,
    /// How long a byte takes to read from a local file and decode, where LZ4 takes 1.
    pub decode_effort: u64,
    /// How many source chunks exist, where that is known and the rest can be skipped.
    pub present: Option<u64>,
    pub chunks: Vec<u64>,
    pub shards: Option<Vec<u64>>,
    /// Whether a target shard starts with its index, which is known last. An upload must then be one part.
    pub has_index_first: bool,
    pub decode: Coding,
    pub encode: Coding,
}

impl ArraySpec {
    /// The whole target.
    pub fn whole(&self) -> Region {
        self.axes.iter().map(|axis| 0..axis.len()).collect()
    }

    pub fn object(&self) -> &[u64] {
        self.shards.as_ref().unwrap_or(&self.chunks)
    }

    /// The smallest box of whole objects that holds `block`, which is a part of one or is made of whole ones.
    pub fn whole_objects(&self, block: &[u64]) -> Vec<u64> {
        block.iter().zip(self.object()).map(|(&length, &object)| length.max(object)).collect()
    }

    /// The most that a source chunk supplies of the target.
    pub fn source_chunk(&self) -> Vec<u64> {
        self.axes.iter().map(SourceAxis::supply).collect()
    }

    /// The size of all of a decoded source chunk.
    pub fn source_chunk_bytes(&self) -> u64 {
        self.axes.iter().fold(self.source_item, |bytes, axis| bytes.saturating_mul(axis.chunk()))
    }

    pub fn bytes(&self, shape: &[u64]) -> u64 {
        product(shape).saturating_mul(self.item)
    }

    /// The source chunks that `region` meets, as steps along each axis.
    pub fn steps(&self, region: &Region) -> Region {
        self.axes.iter().zip(&region.0).map(|(axis, range)| axis.steps(range)).collect()
    }

    /// The decoded size of the source chunks that the whole array needs.
    pub fn needed_bytes(&self) -> u64 {
        self.steps(&self.whole()).len().saturating_mul(self.source_chunk_bytes())
    }

    /// The chunk reads that it takes to visit `region` in boxes of shape `block`.
    pub(super) fn reads(&self, region: &Region, block: &[u64]) -> u64 {
        let along = region.0.iter().enumerate().map(|(axis, range)| self.reads_along(axis, range, block[axis]));
        along.fold(1, u64::saturating_mul)
    }

    /// Blocks that are shorter than a target shard start anew in each.
    fn reads_along(&self, axis: usize, range: &Range<u64>, block: u64) -> u64 {
        let (source, object) = (&self.axes[axis], self.object()[axis]);
        if block >= object || object.is_multiple_of(block) {
            return source.reads(range, block);
        }
        let added_in = |number: u64| {
            let shard = nth(range, object, number);
            source.reads(&shard, block) - source.reads(&shard, object)
        };
        let added = sample((range.end - range.start).div_ceil(object)).map(|(at, weight)| added_in(at) as f64 * weight);
        source.reads(range, object) + added.sum::<f64>().round() as u64
    }

    /// Whether each of the boxes of shape `block` that cut `region` lies in one source chunk.
    pub(super) fn lies_in_chunks(&self, region: &Region, block: &[u64]) -> bool {
        region.0.iter().zip(block).zip(&self.axes).zip(self.object()).all(|(((range, &block), source), &object)| {
            let (len, is_regular) = (range.end - range.start, block >= object || object.is_multiple_of(block));
            source.reads(range, len) == 1 || is_regular && source.reads(range, block) == len.div_ceil(block)
        })
    }

    /// The share of a chunk that a cut along `axis` reads again, with `request` bytes added for each request.
    fn cut_share(&self, axis: usize, request: u64) -> f64 {
        let chunk = self.source_chunk_bytes() as f64;
        let share = |grain: Grain, request| (grain.bytes + grain.requests * request) as f64 / chunk;
        let grain = self.grain.filter(|&grain| grain.axis == axis && share(grain, REQUEST_BYTES) < MOST_WASTE);
        grain.map_or(1.0, |grain| share(grain, request))
    }

    fn weighed_reads(&self, axis: usize, range: &Range<u64>, block: u64, request: u64) -> f64 {
        let (reads, steps) = (self.reads_along(axis, range, block), self.axes[axis].steps(range));
        let cuts = reads - (steps.end - steps.start);
        (reads - cuts) as f64 + cuts as f64 * self.cut_share(axis, request)
    }

    /// The time that the reads along one axis take, in whole chunks: fewer, where chunks are read in part.
    pub(super) fn work_along(&self, axis: usize, range: &Range<u64>, block: u64) -> f64 {
        self.weighed_reads(axis, range, block, REQUEST_BYTES)
    }

    pub(super) fn work(&self, region: &Region, block: &[u64]) -> f64 {
        region.0.iter().enumerate().map(|(axis, range)| self.work_along(axis, range, block[axis])).product()
    }

    /// About how many decoded bytes those reads cover.
    pub(super) fn bytes_read(&self, region: &Region, block: &[u64]) -> u64 {
        let along = region.0.iter().enumerate().map(|(axis, range)| self.weighed_reads(axis, range, block[axis], 0));
        (along.product::<f64>() * self.source_chunk_bytes() as f64) as u64
    }

    /// The share of the source's chunks that exist.
    pub(super) fn density(&self) -> f64 {
        self.present.map_or(1.0, |present| (present as f64 / self.steps(&self.whole()).len().max(1) as f64).min(1.0))
    }

    /// The most that a target object can come to.
    pub fn object_limit(&self) -> u64 {
        let chunks = product(self.object()) / product(&self.chunks);
        chunks.saturating_mul(self.encode.encoded).saturating_add(self.encode.index)
    }
}

/// Part `number` of `range`, which is cut at every `step`.
pub(super) fn nth(range: &Range<u64>, step: u64, number: u64) -> Range<u64> {
    let start = range.start + number * step;
    start..start.saturating_add(step).min(range.end)
}

/// Some of the numbers below `count`, each with how many it stands for. They follow no period.
pub(super) fn sample(count: u64) -> impl Iterator<Item = (u64, f64)> {
    let taken = count.min(SAMPLES);
    let mut random = fastrand::Rng::with_seed(0);
    (0..taken).map(move |stratum| {
        let edge = |stratum: u64| (u128::from(count) * u128::from(stratum) / u128::from(taken)) as u64;
        (random.u64(edge(stratum)..edge(stratum + 1)), (edge(stratum + 1) - edge(stratum)) as f64)
    })
}

/// `shape`, cut to `bounds`.
pub(super) fn clip(shape: &[u64], bounds: &[u64]) -> Vec<u64> {
    shape.iter().zip(bounds).map(|(&length, &bound)| length.min(bound).max(1)).collect()
}
