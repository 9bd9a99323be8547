//! The cheapest way to move a region that a task owns.

use super::memory::Budget;
use super::search::{Cut, cuts_of_a_shard, enlarge, object_cuts};
use super::shard_reads::{self, Blocks};
use super::spec::{ArraySpec, Content, clip};
use super::spill_grid::SpillGrid;
use super::staging::{Staging, piece_goal};
use super::units::Units;
use crate::grid::{Region, product};
use crate::units::KIB;

/// Costs are in bytes read from a local source and decoded from LZ4. A download adds this to each.
const REMOTE_BYTE: f64 = 6.0;
/// A byte through local scratch: two more copies, two checksums, a write and a read.
const SCRATCH_BYTE: f64 = 2.0;
const PIECE_OVERHEAD: f64 = (32 * KIB) as f64;
/// A request for a range of a shard, on a disk and over a network.
const SHARD_READ: (u64, u64) = (24 * KIB, 512 * KIB);
/// A block that leaves no room for the next one keeps reading and writing from overlapping.
const NO_OVERLAP: f64 = 1.1;
/// A larger block has to save this much.
const WORTH_MEMORY: f64 = 0.98;

/// The room that a step may plan with.
#[derive(Debug, Clone, Copy)]
pub(super) struct Room {
    pub hold: u64,
    pub piece: u64,
    pub tiles: u64,
    /// Heap for the footers of one wave.
    pub footers: u64,
    pub scratch: u64,
}

pub(super) struct Way {
    /// Infinite if there is no way, which takes a plan that holds whole chunks.
    pub cost: f64,
    /// The block, or with an intermediate the wave.
    pub shape: Vec<u64>,
    pub staging: Option<Staging>,
}

pub(super) struct Choice<'a> {
    pub spec: &'a ArraySpec,
    pub region: &'a Region,
    pub budget: &'a Budget,
    pub room: Room,
}

impl Choice<'_> {
    pub fn cheapest(&self) -> Way {
        let Self { spec, region, .. } = *self;
        let waves = object_cuts(spec, region);
        let mut direct = self.direct(spec, &waves);
        if let Some(shards) = &spec.source_shards {
            let axes = spec.axes.iter().zip(shards).map(|(axis, &shard)| axis.with_chunk(shard)).collect();
            let in_shards = ArraySpec { axes, ..spec.clone() };
            let aligned = self.direct(&in_shards, &object_cuts(&in_shards, region));
            direct = if aligned.cost < direct.cost * WORTH_MEMORY { aligned } else { direct };
        }
        let reads_once = direct.cost.is_finite() && spec.work(region, &direct.shape) <= spec.steps(region).len() as f64;
        if spec.content != Content::Items || reads_once && spec.source_shards.is_none() {
            return direct;
        }
        waves
            .iter()
            .rev()
            .find_map(|wave| self.staged(wave))
            .filter(|staged| staged.cost < direct.cost)
            .unwrap_or(direct)
    }

    fn memory(&self, block: &[u64]) -> u64 {
        if self.spec.holds_chunks && !self.spec.lies_in_chunks(self.region, block) {
            return u64::MAX;
        }
        Units::new(self.spec, &clip(block, &self.region.shape()), self.budget).block_memory
    }

    fn overlap(&self, block: &[u64]) -> f64 {
        match self.memory(block) {
            u64::MAX => f64::INFINITY,
            memory if memory > self.room.hold / 2 => NO_OVERLAP,
            _ => 1.0,
        }
    }

    fn read_cost(&self, shape: &[u64], staging: Option<&Staging>) -> f64 {
        let Self { spec, region, budget, .. } = *self;
        let (download, request) = if budget.remote_source { (REMOTE_BYTE, SHARD_READ.1) } else { (0.0, SHARD_READ.0) };
        let bytes = spec.work(region, shape) * spec.source_chunk_bytes() as f64;
        let requests = shard_requests(spec, region, shape, staging, budget);
        spec.density() * (bytes * (spec.decode_effort as f64 + download) + requests * request as f64)
    }

    /// The block that visits the chunks of `measure` least, among its `cuts` and those of a target shard.
    fn direct(&self, measure: &ArraySpec, cuts: &[Cut]) -> Way {
        let Self { spec, region, budget, room } = *self;
        let in_shards = if spec.shards.is_some() { cuts_of_a_shard(measure, region) } else { Vec::new() };
        let one_chunk = Cut { shape: spec.chunks.clone(), elements: 0.0, reads: measure.work(region, &spec.chunks) };
        let fits =
            |cut: &&Cut| cut.elements * spec.item as f64 <= room.hold as f64 && self.memory(&cut.shape) <= room.hold;
        let blocks = in_shards.iter().chain(cuts).filter(fits).chain([&one_chunk]);
        let best = blocks.map(|cut| (cut.reads * self.overlap(&cut.shape), cut)).min_by(|a, b| a.0.total_cmp(&b.0));
        let mut block = best.map_or(&one_chunk, |(_, cut)| cut).shape.clone();

        // Larger blocks never read more. They spread the cost of scheduling, and of a source shard's index.
        let wanted = spec.source_shards.clone().unwrap_or_else(|| spec.source_chunk());
        let goal = self.memory(&wanted).max(4 * budget.unit()).min(room.hold / 3);
        enlarge(spec, &mut block, &wanted, &region.shape(), |block| self.memory(block) <= goal);
        let overlap = self.overlap(&block);
        let cost = if overlap.is_finite() { self.read_cost(&block, None) * overlap } else { overlap };
        Way { cost, shape: block, staging: None }
    }

    fn staged(&self, wave: &Cut) -> Option<Way> {
        let (spec, extent) = (self.spec, self.region.shape());
        let within = clip(&wave.shape, &extent);
        let staging = self.staging(&within)?;
        let piece = spec.bytes(&staging.piece(spec, &within)) as f64;
        let sparse = spec.density() * wave.reads * staging.spilled_per_chunk(spec, &within) as f64;
        let scratch = sparse.min(spec.bytes(&extent) as f64) * (SCRATCH_BYTE + PIECE_OVERHEAD / piece);
        let cost = self.read_cost(&wave.shape, Some(&staging)) + scratch;
        Some(Way { cost, shape: wave.shape.clone(), staging: Some(staging) })
    }

    /// Grids for waves of shape `wave`, if any fit.
    fn staging(&self, wave: &[u64]) -> Option<Staging> {
        let Self { spec, budget, room, .. } = *self;
        let data = spec.bytes(wave);
        if spec.present.is_none() && data > room.scratch {
            return None;
        }
        // A piece is about read block × write block / data.
        let enough = (data as f64 * piece_goal(data) as f64).sqrt() as u64;
        let sizes = [enough.min(room.hold / 20 * 9), room.hold / 5 * 4, room.hold / 4];
        sizes.into_iter().map(|block| Staging::new(spec, wave, block, room.piece)).find(|staging| {
            let read = Units::new(spec, &clip(&staging.read_block(spec), wave), budget);
            let pieces = staging.most_pieces(spec, wave);
            read.block_memory.max(staging.write_memory(spec, wave)) <= room.hold
                && spec.bytes(&staging.piece(spec, wave)) <= room.piece
                && staging.most_pieces(spec, &clip(staging.write_block(), wave)) <= room.tiles
                && SpillGrid::footer_bytes(0, pieces) <= room.footers
                && staging.scratch_bytes(spec, wave) <= room.scratch
        })
    }
}

/// The requests to read `region` of a sharded source in blocks, or with a `staging` in waves, of this `shape`.
pub(super) fn shard_requests(
    spec: &ArraySpec,
    region: &Region,
    shape: &[u64],
    staging: Option<&Staging>,
    budget: &Budget,
) -> f64 {
    if spec.source_shards.is_none() {
        return 0.0;
    }
    let first = region.split_at(&vec![0; shape.len()], shape);
    let block = staging.map_or(first.shape(), |staging| clip(&staging.read_block(spec), &first.shape()));
    let load = product(&Units::new(spec, &block, budget).load);
    let cached = budget.index_cache(spec.decode.index) / spec.decode.index.max(1);
    match staging {
        None => shard_reads::requests(spec, region, Blocks::Items(shape), load, cached),
        Some(staging) => {
            let waves = spec.reads(region, shape) as f64 / spec.steps(&first).len() as f64;
            waves * shard_reads::requests(spec, &first, Blocks::Chunks(staging.read_steps()), load, cached)
        }
    }
}
