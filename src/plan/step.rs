//! The cheapest way to move one array, and what it costs.

use std::fmt;
use std::ops::AddAssign;

use serde::Serialize;

use super::memory::{Budget, upload_requests};
use super::search::{Cut, cuts_of_a_shard, enlarge, object_cuts};
use super::spec::{ArraySpec, Content, clip};
use super::staging::{SpillGrid, Staging, piece_goal};
use super::units::Units;
use crate::grid::{Region, product};
use crate::units::KIB;

/// Costs are in bytes read from a local source and decoded from LZ4. A download adds this to each.
const REMOTE_BYTE: f64 = 6.0;
/// A byte through local scratch: two more copies, two checksums, a write and a read.
const SCRATCH_BYTE: f64 = 2.0;
const PIECE_OVERHEAD: f64 = (32 * KIB) as f64;
/// A block that leaves no room for the next one keeps reading and writing from overlapping.
const NO_OVERLAP: f64 = 1.1;
/// A source that is read more often than this would have gone through scratch, had there been memory for it.
const MOST_BY_CHOICE: f64 = 4.0;

/// How an array gets to its target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Strategy {
    /// The chunks stay as they are, and are not encoded again.
    Copy,
    /// Blocks of target chunks are filled straight from the source.
    Direct,
    /// The source is scattered to scratch, and the target is gathered from there.
    TwoStage,
    /// Scratch or memory is short, so the source is read several times.
    Rescan,
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Copy => "copy",
            Self::Direct => "direct",
            Self::TwoStage => "two-stage",
            Self::Rescan => "rescan",
        })
    }
}

/// What one task does with an array.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Route {
    /// Writes this region by itself.
    Own(Region),
    /// Writes these read blocks to the shared intermediate.
    Scatter(Staging, Vec<u64>),
    /// Writes this region from the shared intermediate.
    Gather(Staging, Region),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Costs {
    /// The decoded size of the chunks read, each time that they are read.
    pub source_bytes: u64,
    pub read_requests: u64,
    pub write_requests: u64,
    pub scratch_requests: u64,
    /// The most local scratch in use at once.
    pub scratch_bytes: u64,
}

impl AddAssign for Costs {
    fn add_assign(&mut self, other: Self) {
        self.source_bytes = self.source_bytes.saturating_add(other.source_bytes);
        self.read_requests = self.read_requests.saturating_add(other.read_requests);
        self.write_requests = self.write_requests.saturating_add(other.write_requests);
        self.scratch_requests = self.scratch_requests.saturating_add(other.scratch_requests);
        self.scratch_bytes = self.scratch_bytes.max(other.scratch_bytes);
    }
}

/// The room that a step may plan with.
#[derive(Debug, Clone, Copy)]
pub(super) struct Room {
    pub hold: u64,
    pub piece: u64,
    pub tiles: u64,
    /// Heap for the footers of one wave.
    pub footers: u64,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub spec: ArraySpec,
    pub route: Route,
    pub strategy: Strategy,
    pub read_block: Vec<u64>,
    pub write_block: Vec<u64>,
    /// The largest piece of the intermediate, if there is one.
    pub piece: Option<Vec<u64>>,
    pub staging: Option<Staging>,
    pub wave: Vec<u64>,
    pub waves: u64,
    /// The part of a wave whose files on local scratch are read, and then deleted, together.
    pub band: Vec<u64>,
    pub units: Units,
    /// Whether source chunks are read by ranges.
    pub reads_parts: bool,
    /// The memory of the larger block.
    pub block_memory: u64,
    /// The length of the parts of a remote shard, and of a remote spill file.
    pub shard_part: u64,
    pub spill_part: u64,
    pub costs: Costs,
}

/// A way to move a region that a task owns.
struct Candidate {
    cost: f64,
    /// The block, or with an intermediate the wave.
    shape: Vec<u64>,
    staging: Option<Staging>,
}

impl Step {
    pub(super) fn new(spec: &ArraySpec, route: &Route, budget: &Budget, room: Room) -> Self {
        let spec = &ArraySpec { grain: spec.grain.filter(|_| budget.cheap_ranges), ..spec.clone() };
        let whole = spec.whole().shape();
        let mut step = match route {
            Route::Own(region) if !region.is_empty() => {
                let way = cheapest(spec, region, budget, room, budget.scratch);
                let uncapped = || cheapest(spec, region, budget, Room { footers: u64::MAX, ..room }, None);
                let work = spec.work(region, &way.shape);
                let factor = work / spec.steps(region).len() as f64;
                let rescans = factor > MOST_BY_CHOICE || factor > 1.0 && work > spec.work(region, &uncapped().shape);
                let reads_parts = work < spec.reads(region, &way.shape) as f64;
                let step = Self::shaped(spec, route, budget, way.shape, way.staging);
                Self { strategy: if rescans { Strategy::Rescan } else { step.strategy }, reads_parts, ..step }
            }
            Route::Own(_) => return Self::shaped(spec, route, budget, spec.chunks.clone(), None),
            Route::Scatter(staging, _) | Route::Gather(staging, _) => {
                Self::shaped(spec, route, budget, whole, Some(staging.clone()))
            }
        };
        step.costs = step.count(budget);
        step
    }

    fn shaped(spec: &ArraySpec, route: &Route, budget: &Budget, shape: Vec<u64>, staging: Option<Staging>) -> Self {
        let extent = if let Route::Own(region) = route { region.shape() } else { shape.clone() };
        let wave = if staging.is_some() { shape.clone() } else { clip(&extent, &extent) };
        let within = clip(&wave, &extent);
        let read_block = clip(&staging.as_ref().map_or(shape.clone(), |staging| staging.read_block(spec)), &within);
        let write_block = staging.as_ref().map_or(shape, |staging| staging.write_block().to_vec());
        let batch = Units::new(spec, &clip(&write_block, &within), budget).batch;
        let units = Units { batch, ..Units::new(spec, &read_block, budget) };
        let write_memory = staging.as_ref().map_or(0, |staging| staging.write_memory(spec, &within));
        Self {
            strategy: match (&staging, spec.content) {
                (Some(_), _) => Strategy::TwoStage,
                (None, Content::Chunks) => Strategy::Copy,
                (None, _) => Strategy::Direct,
            },
            block_memory: match route {
                Route::Own(_) => units.block_memory.max(write_memory),
                Route::Scatter(..) => units.block_memory,
                Route::Gather(..) => write_memory,
            },
            piece: staging.as_ref().map(|staging| staging.piece(spec, &within)),
            waves: product(&Region::whole(&extent).split_counts(&wave)),
            band: staging.as_ref().map_or(wave.clone(), |staging| staging.band(spec, &within)),
            spec: spec.clone(),
            route: route.clone(),
            costs: Costs::default(),
            reads_parts: false,
            shard_part: shard_part(spec, budget),
            spill_part: spill_part(spec, &read_block, budget),
            read_block,
            write_block,
            staging,
            wave,
            units,
        }
    }

    fn count(&self, budget: &Budget) -> Costs {
        let spec = &self.spec;
        let mut costs = Costs::default();
        let mut chunks_read = 0;
        match (&self.route, &self.staging) {
            (Route::Own(region), None) => chunks_read = spec.reads(region, &self.write_block),
            (Route::Own(region), Some(staging)) => {
                chunks_read = spec.reads(region, &self.wave);
                let (files, pieces) = staging.count(spec, region, &self.wave, &self.band);
                costs.scratch_requests = files.saturating_add(pieces).saturating_mul(2);
                costs.scratch_bytes = scratch_bytes(spec, staging, &clip(&self.wave, &region.shape()));
            }
            (Route::Scatter(staging, blocks), _) => {
                let grid = staging.shared_grid(spec);
                for &block in blocks {
                    let (region, pieces) = (grid.blocks.tile(block), grid.pieces_of(block).len());
                    let bytes = spec.bytes(&region.shape()) + SpillGrid::footer_bytes(1, pieces);
                    chunks_read += spec.steps(&region).len();
                    costs.scratch_requests +=
                        if budget.remote_scratch { upload_requests(bytes, self.spill_part) } else { pieces + 1 };
                }
            }
            (Route::Gather(staging, region), _) => {
                let grid = staging.shared_grid(spec);
                costs.scratch_requests = grid.files.span(region).len() + grid.pieces.span(region).len();
            }
        }
        costs.source_bytes = chunks_read.saturating_mul(spec.bytes(&spec.source_chunk()));
        costs.read_requests = match &spec.source_shards {
            // An estimate: how far ranges coalesce depends on the order inside each shard.
            Some(shards) => {
                let per_shard = product(shards) / product(&spec.source_chunk());
                chunks_read.div_ceil(product(&self.units.load)) + chunks_read.div_ceil(per_shard)
            }
            None => chunks_read,
        };
        if let (Route::Own(region), Some(grain)) = (&self.route, spec.grain.filter(|_| self.reads_parts)) {
            let block = if self.staging.is_some() { &self.wave } else { &self.write_block };
            costs.source_bytes = spec.bytes_read(region, block);
            costs.read_requests = chunks_read.saturating_mul(grain.requests);
        }
        if let Route::Own(region) | Route::Gather(_, region) = &self.route {
            let in_parts = spec.shards.is_some() && budget.remote_target;
            let each = if in_parts { upload_requests(spec.object_limit(), self.shard_part) } else { 1 };
            costs.write_requests = region.cells_touched(spec.object()).len().saturating_mul(each);
        }
        costs
    }
}

pub(super) fn shard_part(spec: &ArraySpec, budget: &Budget) -> u64 {
    // The size of strings is a guess, and a shard that cannot go in parts must not fail for that.
    let is_guessed = budget.whole_uploads && spec.content == Content::Strings;
    budget.part_len(spec.object_limit()).max(if is_guessed { budget.memory / 32 } else { 0 })
}

pub(super) fn spill_part(spec: &ArraySpec, read_block: &[u64], budget: &Budget) -> u64 {
    // Twice the block leaves room for any footer.
    budget.part_len(spec.bytes(read_block).saturating_mul(2))
}

/// The scratch that a wave of shape `wave` takes at most.
fn scratch_bytes(spec: &ArraySpec, staging: &Staging, wave: &[u64]) -> u64 {
    let pieces = staging.most_pieces(spec, wave);
    let sparse =
        spec.present.map_or(u64::MAX, |present| present.saturating_mul(spilled_per_chunk(spec, staging, wave)));
    spec.bytes(wave).min(sparse).saturating_add(SpillGrid::footer_bytes(pieces, pieces))
}

/// The bytes of the pieces that one source chunk can meet. Pieces of nothing but fill are not stored.
fn spilled_per_chunk(spec: &ArraySpec, staging: &Staging, wave: &[u64]) -> u64 {
    let piece = staging.piece(spec, wave);
    let met: Vec<u64> = spec.source_chunk().iter().zip(piece).map(|(chunk, piece)| chunk + 2 * piece).collect();
    spec.bytes(&clip(&clip(&met, &staging.read_block(spec)), wave))
}

fn cheapest(spec: &ArraySpec, region: &Region, budget: &Budget, room: Room, scratch: Option<u64>) -> Candidate {
    let extent = region.shape();
    let byte_cost = spec.decode_effort as f64 + if budget.remote_source { REMOTE_BYTE } else { 0.0 };
    let read_cost = |cut: &Cut| cut.reads * spec.density() * spec.bytes(&spec.source_chunk()) as f64 * byte_cost;
    let memory = |block: &[u64]| Units::new(spec, &clip(block, &extent), budget).block_memory;
    let waves = object_cuts(spec, region);

    let in_shards = if spec.shards.is_some() { cuts_of_a_shard(spec, region) } else { Vec::new() };
    let one_chunk = Cut { shape: spec.chunks.clone(), elements: 0.0, reads: spec.work(region, &spec.chunks) };
    let price = |cut: &Cut| read_cost(cut) * if 2 * memory(&cut.shape) > room.hold { NO_OVERLAP } else { 1.0 };
    let small_enough =
        |cut: &&Cut| cut.elements * spec.item as f64 <= room.hold as f64 && memory(&cut.shape) <= room.hold;
    let blocks = in_shards.iter().chain(&waves).filter(small_enough).chain([&one_chunk]);
    let (cost, cut) =
        blocks.map(|cut| (price(cut), cut)).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, &one_chunk));
    // Larger blocks never read more. They spread the cost of scheduling, and of a source shard's index.
    let mut block = cut.shape.clone();
    let wanted = spec.source_shards.clone().unwrap_or_else(|| spec.source_chunk());
    let goal = spec.bytes(&wanted).max(4 * budget.unit()).min(room.hold / 3);
    enlarge(spec, &mut block, &wanted, &extent, |block| memory(block) <= goal);
    let direct = Candidate { cost, shape: block, staging: None };

    if spec.content != Content::Items || cut.reads <= spec.steps(region).len() as f64 {
        return direct;
    }
    let staged = waves.iter().rev().find_map(|wave| {
        let staging = staging_for(spec, &clip(&wave.shape, &extent), budget, room, scratch.unwrap_or(u64::MAX))?;
        Some((wave, staging))
    });
    let Some((wave, staging)) = staged else { return direct };
    let within = clip(&wave.shape, &extent);
    let piece = spec.bytes(&staging.piece(spec, &within)) as f64;
    let sparse = spec.density() * wave.reads * spilled_per_chunk(spec, &staging, &within) as f64;
    let cost = read_cost(wave) + sparse.min(spec.bytes(&extent) as f64) * (SCRATCH_BYTE + PIECE_OVERHEAD / piece);
    if cost < direct.cost { Candidate { cost, shape: wave.shape.clone(), staging: Some(staging) } } else { direct }
}

/// Grids for waves of shape `wave`, if any fit.
fn staging_for(spec: &ArraySpec, wave: &[u64], budget: &Budget, room: Room, scratch: u64) -> Option<Staging> {
    let data = spec.bytes(wave);
    if spec.present.is_none() && data > scratch {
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
            && scratch_bytes(spec, staging, wave) <= scratch
    })
}
