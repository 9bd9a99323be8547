//! The units of work inside a block: large enough to be worth scheduling, small enough to stay in cache.

use super::memory::Budget;
use super::spec::{ArraySpec, Content, clip};
use crate::budget::footprint;
use crate::grid::{Region, product};
use crate::units::KIB;

/// A tile takes whole pages, so smaller ones would waste much of the block's memory.
const SMALL_TILE: u64 = 64 * KIB;
/// With this many tiles every thread has work, however thin the block.
const ENOUGH_TILES: u64 = 256;
const VECTOR: u64 = 8;

/// Counts of chunks along each axis.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Units {
    /// The source chunks that are fetched and decoded together. From a shard, as many that are stored side by side.
    pub load: Vec<u64>,
    /// The source chunks that share a buffer: one load, or several if the block takes little of each.
    pub tile: Vec<u64>,
    /// The target chunks that are gathered and encoded together.
    pub batch: Vec<u64>,
    /// The most tiles that a block has.
    pub tiles: u64,
    /// The most memory that a block takes.
    pub block_memory: u64,
}

/// The most source chunks in a load.
pub(super) fn load_len(spec: &ArraySpec, budget: &Budget) -> u64 {
    let (bytes, most) = match (&spec.source_shards, budget.remote_source) {
        (Some(_), true) => (4 * budget.unit(), 4096),
        (Some(_), false) => (budget.unit(), 4096),
        (None, true) => (budget.unit(), 16),
        (None, false) => (budget.unit(), 256),
    };
    whole_vectors((bytes / spec.decode.encoded.max(1)).clamp(1, most)).min(spec.steps(&spec.whole()).len()).max(1)
}

/// The most target chunks in a batch.
pub(super) fn batch_len(spec: &ArraySpec, budget: &Budget) -> u64 {
    let most = match (&spec.shards, budget.remote_target) {
        (Some(_), _) => 4096,
        (None, true) => 16,
        (None, false) => 256,
    };
    let all = spec.whole().cells_touched(&spec.chunks).len();
    whole_vectors((budget.unit() / spec.encode.encoded.max(1)).clamp(1, most)).min(all).max(1)
}

/// A transposition takes an item from each chunk, and is quickest with whole vectors of them.
fn whole_vectors(chunks: u64) -> u64 {
    if chunks < VECTOR { 1 << chunks.ilog2() } else { chunks / VECTOR * VECTOR }
}

/// The input memory of the largest load.
pub(super) fn load_memory(spec: &ArraySpec, budget: &Budget) -> u64 {
    let encoded = load_len(spec, budget).saturating_mul(spec.decode.encoded);
    let decoded = if spec.holds_chunks { 0 } else { spec.source_chunk_bytes() };
    total(&[encoded, decoded, spec.decode.scratch, spec.decode.index])
}

/// The output memory of the largest batch.
pub(super) fn batch_memory(spec: &ArraySpec, budget: &Budget) -> u64 {
    let count = batch_len(spec, budget);
    let [staged, encoded, earlier] =
        [spec.bytes(&spec.chunks), spec.encode.encoded, spec.encode.earlier].map(|bytes| bytes.saturating_mul(count));
    total(&[staged, encoded, earlier, spec.encode.scratch, spec.encode.index])
}

fn total(buffers: &[u64]) -> u64 {
    buffers.iter().fold(0, |sum, &len| sum.saturating_add(footprint(len)))
}

/// The memory of `bytes` held in `tiles` separate buffers.
pub(super) fn tiled_memory(bytes: u64, tiles: u64) -> u64 {
    footprint(bytes.saturating_add(tiles.saturating_mul(footprint(1))))
}

impl Units {
    /// The units for blocks of shape `block`, wherever they lie.
    pub(super) fn new(spec: &ArraySpec, block: &[u64], budget: &Budget) -> Self {
        let whole = spec.whole();
        let block = clip(block, &whole.shape());
        let source_chunk = spec.source_chunk();
        let met: Vec<u64> = block.iter().zip(&spec.axes).map(|(&len, axis)| axis.most_steps(len)).collect();
        let met = clip(&met, &spec.steps(&whole).shape());
        let fastest_first = || spec.source_order.iter().rev().copied();

        // Along the source's rows, so that a batch reads whole cache lines of its tiles.
        let mut batch = vec![1; block.len()];
        let bounds = Region::whole(&clip(&block, spec.shards.as_ref().unwrap_or(&block))).split_counts(&spec.chunks);
        grow(&mut batch, &bounds, fastest_first(), batch_len(spec, budget));

        let mut load = vec![1; block.len()];
        if spec.holds_chunks {
            let block_memory = footprint(spec.source_chunk_bytes());
            return Self { tile: load.clone(), load, batch, tiles: 1, block_memory };
        }
        let spanned = Region::whole(&block).split_counts(&source_chunk);
        let in_shard =
            |shards: &Vec<u64>| shards.iter().zip(&spec.axes).map(|(shard, axis)| shard / axis.chunk()).collect();
        let in_object: Option<Vec<u64>> = spec.source_shards.as_ref().map(in_shard);
        grow(
            &mut load,
            &clip(&spanned, in_object.as_ref().unwrap_or(&spanned)),
            fastest_first(),
            load_len(spec, budget),
        );

        let copies = spec.content == Content::Chunks;
        let per_chunk = if copies { spec.decode.encoded } else { spec.bytes(&clip(&source_chunk, &block)) };
        let mut tile = load.clone();
        // Large tiles get huge pages. But a tile's loads come one after another, so a slow source needs many.
        let threads = budget.threads as u64;
        let (bytes, enough) = match budget.remote_source {
            true => (SMALL_TILE, ENOUGH_TILES),
            false => (4 * budget.unit(), (16 * threads).min(ENOUGH_TILES).max(4 * threads)),
        };
        grow(&mut tile, &met, fastest_first(), (bytes / per_chunk.max(1)).min(product(&met) / enough));
        let tiles = product(&Region::whole(&met).split_counts(&tile));

        let bytes = if copies { product(&spanned).saturating_mul(per_chunk) } else { spec.bytes(&block) };
        Self { load, tile, batch, tiles, block_memory: tiled_memory(bytes, tiles) }
    }
}

/// Multiplies `counts` along `axes` in turn, within `bounds`, to a product of at most `most`.
fn grow(counts: &mut [u64], bounds: &[u64], axes: impl Iterator<Item = usize>, most: u64) {
    for axis in axes {
        let factor = (most / product(counts)).max(1);
        counts[axis] = counts[axis].saturating_mul(factor).min(bounds[axis]).max(counts[axis]);
    }
}
