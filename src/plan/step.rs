//! What one task does with one array, and what that costs.

use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;

use serde::Serialize;

use super::choose::{Choice, Room, Way, shard_requests};
use super::memory::{Budget, upload_requests};
use super::shared_grid::SharedGrid;
use super::spec::{ArraySpec, Content, clip};
use super::spill_grid::SpillGrid;
use super::staging::Staging;
use super::units::Units;
use crate::grid::{Region, product};

/// A source that is read more often than this would have gone through scratch, had there been memory for it.
const MOST_BY_CHOICE: f64 = 4.0;
const ABOUT_ONCE: f64 = 1.1;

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
    Scatter(Arc<SharedGrid>, Vec<u64>),
    /// Writes this region from the shared intermediate.
    Gather(Arc<SharedGrid>, Region),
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
    /// What the planner expects its choice to cost, and whether more memory for blocks might lower that.
    pub(super) cost: f64,
    pub(super) wants_room: bool,
}

impl Step {
    pub(super) fn new(spec: &ArraySpec, route: &Route, budget: &Budget, room: Room) -> Self {
        let grain = spec.grain.filter(|_| budget.cheap_ranges && !spec.holds_chunks);
        let spec = &ArraySpec { grain, ..spec.clone() };
        let mut step = match route {
            Route::Own(region) if region.is_empty() => {
                return Self::shaped(spec, route, budget, spec.chunks.clone(), None);
            }
            Route::Own(region) => Self::chosen(route, Choice { spec, region, budget, room }),
            Route::Scatter(grid, _) => {
                Self::shaped(spec, route, budget, spec.whole().shape(), Some(grid.any_staging().clone()))
            }
            Route::Gather(grid, share) => {
                let (section, staging) = grid.section(share);
                Self::shaped(spec, route, budget, section.shape(), Some(staging.clone()))
            }
        };
        step.costs = step.count(budget);
        step
    }

    fn chosen(route: &Route, choice: Choice) -> Self {
        let Choice { spec, region, budget, room } = choice;
        let Way { cost, shape, staging } = choice.cheapest();
        let uncapped = || Choice { room: Room { footers: u64::MAX, scratch: u64::MAX, ..room }, ..choice }.cheapest();
        let work = spec.work(region, &shape);
        let factor = work / spec.steps(region).len() as f64;
        let rescans = factor > MOST_BY_CHOICE || factor > 1.0 && work > spec.work(region, &uncapped().shape);
        let reads_parts = work < spec.reads(region, &shape) as f64;
        let wants_room = staging.is_some() || factor > ABOUT_ONCE;
        let step = Self::shaped(spec, route, budget, shape, staging);
        Self { strategy: if rescans { Strategy::Rescan } else { step.strategy }, reads_parts, cost, wants_room, ..step }
    }

    /// The decoded size of the source chunks that it needs, if it writes a region by itself.
    pub fn needed_bytes(&self) -> Option<u64> {
        let Route::Own(region) = &self.route else { return None };
        Some(self.spec.steps(region).len().saturating_mul(self.spec.source_chunk_bytes()))
    }

    /// Whether it reads little more than those.
    pub fn reads_once(&self) -> bool {
        self.needed_bytes().is_none_or(|needed| self.costs.source_bytes as f64 <= ABOUT_ONCE * needed as f64)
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
            cost: 0.0,
            wants_room: false,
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
        let (mut chunks_read, mut from_shards) = (0, 0.0);
        match (&self.route, &self.staging) {
            (Route::Own(region), staging) => {
                let shape = if staging.is_some() { &self.wave } else { &self.write_block };
                chunks_read = spec.reads(region, shape);
                from_shards = shard_requests(spec, region, shape, staging.as_ref(), budget);
                if let Some(staging) = staging {
                    let (files, pieces) = staging.count(spec, region, &self.wave, &self.band);
                    costs.scratch_requests = files.saturating_add(pieces).saturating_mul(2);
                    costs.scratch_bytes = staging.scratch_bytes(spec, &clip(&self.wave, &region.shape()));
                }
            }
            (Route::Scatter(grid, numbers), _) => {
                let blocks = grid.blocks();
                for block in numbers.iter().map(|&number| blocks.tile(number)) {
                    let pieces = grid.piece_count(&block);
                    let bytes = spec.bytes(&block.shape()) + SpillGrid::footer_bytes(1, pieces);
                    chunks_read += spec.steps(&block).len();
                    from_shards += shard_requests(spec, &block, &block.shape(), None, budget);
                    costs.scratch_requests += match (budget.remote_scratch, grid.is_written_in_parts()) {
                        (true, _) => upload_requests(bytes, self.spill_part),
                        (false, true) => bytes.div_ceil(self.spill_part),
                        (false, false) => pieces + 1,
                    };
                }
            }
            (Route::Gather(grid, share), _) => {
                let grid = grid.of_share(share);
                costs.scratch_requests = grid.files.span(share).len() + grid.pieces.span(share).len();
            }
        }
        costs.source_bytes = chunks_read.saturating_mul(spec.source_chunk_bytes());
        costs.read_requests = if spec.source_shards.is_some() { from_shards.ceil() as u64 } else { chunks_read };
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
    let is_guessed = (budget.whole_uploads || spec.has_index_first) && spec.content == Content::Strings;
    let part = if spec.has_index_first { spec.object_limit() } else { budget.part_len(spec.object_limit()) };
    part.max(if is_guessed { budget.memory / 32 } else { 0 })
}

pub(super) fn spill_part(spec: &ArraySpec, read_block: &[u64], budget: &Budget) -> u64 {
    // Twice the block leaves room for any footer.
    budget.part_len(spec.bytes(read_block).saturating_mul(2))
}
