//! The plan of one task: a step for each array, and the pools that they share.

use std::collections::HashMap;
use std::sync::Arc;

use super::choose::Room;
use super::memory::{Budget, FILE_HEAP, Pools, TILE_HEAP, max_requests, per_thread};
use super::spec::{ArraySpec, Content, clip};
use super::spill_grid::SpillGrid;
use super::staging::{LARGEST_PIECE, piece_goal};
use super::step::{Route, Step, shard_part, spill_part};
use super::units::{Units, batch_memory, load_memory};
use crate::budget::footprint;
use crate::error::{Error, Result};
use crate::units::{KIB, MIB};

/// Heap for tiles and footers that every plan has.
const LEAST_HEAP: u64 = MIB;
/// Room for strings that are longer than the guess.
const STRINGS_ROOM: u64 = MIB;
/// The heap that a thread keeps for compressing pieces.
const PIECE_WORKSPACE: u64 = 512 * KIB;
/// The units in flight for each thread: one at work and one ready, or only the first.
const USUAL: u64 = 2;
const LEAN: u64 = 1;
/// With lean pools, threads now and then wait for work.
const LEAN_COST: f64 = 1.03;
/// A source chunk of over this share of the cap may serve as a block itself, for there is little room for a copy.
const LARGE_CHUNK: u64 = 16;

#[derive(Debug, Clone)]
pub struct TaskPlan {
    pub steps: Vec<Arc<Step>>,
    /// Fewer than were asked for, if memory is short.
    pub threads: usize,
    pub peak_memory: u64,
    /// The most local scratch in use at once.
    pub scratch: u64,
    pub pools: Pools,
    /// The most tiles held at once.
    pub tiles: u64,
    /// The most requests under way on each side, queued ones included.
    pub requests: u64,
    /// The most shards or spill files being written at once.
    pub open_objects: u64,
    /// The bytes of shard indexes that a reader keeps.
    pub index_cache: u64,
}

type Task = [(ArraySpec, Route)];

impl TaskPlan {
    pub fn new(task: Vec<(ArraySpec, Route)>, budget: &Budget) -> Result<Self> {
        let budget = Self::check(&task, budget)?;
        let usual = Needs::of(&task, &budget).plan(&task, &budget, USUAL);
        if !usual.steps.iter().any(|step| step.wants_room) {
            return Ok(usual);
        }
        // Two ways to find more room for blocks.
        let lean = Needs::of(&task, &budget).plan(&task, &budget, LEAN);
        let by_chunks = holding_chunks(task, &budget).and_then(|task| {
            let needs = Needs::of(&task, &budget);
            (needs.least(&budget) <= budget.memory).then(|| needs.plan(&task, &budget, LEAN))
        });
        let priced = |plan: Self, factor: f64| (plan.steps.iter().map(|step| step.cost).sum::<f64>() * factor, plan);
        let others = [lean].into_iter().chain(by_chunks).map(|plan| priced(plan, LEAN_COST));
        Ok(others.fold(priced(usual, 1.0), |best, other| if other.0 < best.0 { other } else { best }).1)
    }

    /// Refuses what [`Self::new`] would, without planning. Returns the budget with the threads that it affords.
    pub fn check(task: &Task, budget: &Budget) -> Result<Budget> {
        let affordable = budget.memory / 4 / per_thread(workspace(task));
        let mut budget = Budget { threads: budget.threads.min(affordable as usize).max(1), ..budget.clone() };
        while Needs::of(task, &budget).least(&budget) > budget.memory {
            if budget.threads == 1 {
                return Err(Error::budget_too_small(budget.memory, smallest(task, budget)));
            }
            budget.threads /= 2;
        }
        Ok(budget)
    }
}

/// The same task with large source chunks as their own blocks, if it has any.
fn holding_chunks(mut task: Vec<(ArraySpec, Route)>, budget: &Budget) -> Option<Vec<(ArraySpec, Route)>> {
    for (spec, route) in &mut task {
        let is_large = spec.source_chunk_bytes() > budget.memory / LARGE_CHUNK;
        spec.holds_chunks = spec.can_hold_chunks && is_large && matches!(route, Route::Own(_));
    }
    task.iter().any(|(spec, _)| spec.holds_chunks).then_some(task)
}

fn workspace(task: &Task) -> u64 {
    let most = |side: fn(&ArraySpec) -> u64| task.iter().map(|(spec, _)| side(spec)).max().unwrap_or(0);
    most(|spec| spec.decode.workspace).saturating_add(most(|spec| spec.encode.workspace)).max(PIECE_WORKSPACE)
}

/// A piece, and room to compress it.
fn compression_memory(piece: u64) -> u64 {
    footprint(piece) + footprint(piece + piece / 128 + KIB)
}

/// The least memory that is enough for itself: units and connections grow a little with the budget.
fn smallest(task: &Task, mut budget: Budget) -> u64 {
    loop {
        let typed = crate::units::Size(Needs::of(task, &budget).least(&budget)).rounded_up().0;
        if typed <= budget.memory {
            return budget.memory;
        }
        budget.memory = typed;
    }
}

/// What the steps of a task cannot do without, and what they could use.
#[derive(Default)]
struct Needs {
    fixed: u64,
    least: Pools,
    /// More than this would hold nothing.
    most: Pools,
    /// The footers of shared intermediates.
    footers: u64,
    /// The largest region that could go through local scratch.
    largest: u64,
    index_cache: u64,
    strings: bool,
}

impl Needs {
    fn of(task: &Task, budget: &Budget) -> Self {
        let mut needs = Self { fixed: budget.fixed(workspace(task)).saturating_add(LEAST_HEAP), ..Self::default() };
        let mut index = 0;
        for (spec, route) in task {
            let (least, bytes) = needs.add(spec, route, budget);
            needs.least = needs.least.zip(least, u64::max);
            let whole = bytes.saturating_mul(3);
            let input = match route {
                // A thin selection reads far more than it keeps.
                Route::Own(region) => whole.max(spec.steps(region).len().saturating_mul(spec.source_chunk_bytes())),
                _ => whole,
            };
            let all = Pools { input, hold: whole, output: whole, parts: whole };
            needs.most = needs.most.zip(all, u64::saturating_add).zip(least, u64::saturating_add);
            index = index.max(spec.decode.index).max(spec.encode.index);
        }
        // Decoded shard indexes: a cache for each side, and those being read and written.
        needs.index_cache = budget.index_cache(index);
        needs.fixed = needs.fixed.saturating_add(needs.index_cache.saturating_mul(4)).saturating_add(needs.footers);
        needs
    }

    /// The pools that keep `ahead` units in flight for each thread.
    fn wanted(&self, budget: &Budget, ahead: u64) -> Pools {
        let remote_input = budget.remote_source || budget.remote_scratch;
        let remote_output = budget.remote_target || budget.remote_scratch;
        let pieces = if self.largest > budget.memory / 2 { piece_goal(self.largest) } else { 0 };
        let wanted = Pools {
            input: self.least.input.max(pieces).saturating_mul(budget.depth(ahead, remote_input)),
            hold: u64::MAX,
            output: self.least.output.max(2 * pieces).saturating_mul(budget.depth(ahead, remote_output)),
            parts: self.least.parts.saturating_mul(budget.depth(ahead, true)),
        };
        wanted.zip(self.most, u64::min)
    }

    /// The least pools of one step, and the bytes that it moves.
    fn add(&mut self, spec: &ArraySpec, route: &Route, budget: &Budget) -> (Pools, u64) {
        let whole = spec.whole().shape();
        let in_parts = spec.shards.is_some() && budget.remote_target;
        let mut least = Pools {
            input: load_memory(spec, budget),
            hold: 0,
            output: batch_memory(spec, budget),
            parts: if in_parts { 2 * footprint(shard_part(spec, budget)) } else { 0 },
        };
        let mut bytes = spec.bytes(&whole);
        if let Route::Scatter(grid, _) | Route::Gather(grid, _) = route {
            self.fixed = self.fixed.saturating_add(grid.block_count().saturating_mul(FILE_HEAP));
        }
        match route {
            Route::Own(region) if region.is_empty() => return (Pools::default(), 0),
            Route::Own(region) => {
                least.hold = Units::new(spec, &clip(&spec.chunks, &region.shape()), budget).block_memory;
                bytes = spec.bytes(&region.shape());
                self.largest = self.largest.max(if spec.content == Content::Items { bytes } else { 0 });
                if spec.content == Content::Strings {
                    // They share out the pools anew, in parts of a quarter or more, and their size is a guess.
                    least.hold = least.total().saturating_mul(4).saturating_add(STRINGS_ROOM);
                    self.strings = true;
                }
            }
            Route::Scatter(grid, _) => {
                let block = clip(&grid.any_staging().read_block(spec), &whole);
                least.hold = Units::new(spec, &block, budget).block_memory;
                least.output = compression_memory(grid.largest_piece());
                let in_parts = budget.remote_scratch || grid.is_written_in_parts();
                least.parts = if in_parts { 2 * footprint(spill_part(spec, &block, budget)) } else { 0 };
                self.footers = self.footers.max(grid.footer_memory());
            }
            Route::Gather(grid, share) => {
                let (section, staging) = grid.section(share);
                let section = section.shape();
                least.hold = staging.write_memory(spec, &section);
                least.input = footprint(spec.bytes(&staging.piece(spec, &section)));
                let tiles = staging.most_pieces(spec, &clip(staging.write_block(), &section));
                let entries = SpillGrid::footer_bytes(0, staging.most_pieces(spec, &section));
                let footers = entries.saturating_add(grid.footer_memory());
                self.footers = self.footers.max(footers.saturating_add(tiles.saturating_mul(TILE_HEAP)));
            }
        }
        (least, bytes)
    }

    fn least(&self, budget: &Budget) -> u64 {
        self.fixed.saturating_add(self.least.total()).saturating_add(budget.upload_copies(self.least))
    }

    fn plan(&self, task: &Task, budget: &Budget, ahead: u64) -> TaskPlan {
        let (spare, wanted) = (budget.memory - self.least(budget), self.wanted(budget, ahead));
        // Blocks get at least half of what is spare: their size decides how often the source is read.
        let shares = Pools { input: spare / 6, hold: 0, output: spare / 6, parts: spare / 12 };
        let mut pools = self.least.zip(shares, |least, share| least + share).zip(wanted, u64::min);
        if ahead == LEAN {
            pools.input -= pools.input % self.least.input.max(1);
        }
        let fixed = self.fixed + budget.upload_copies(pools);
        let left = budget.memory - fixed - pools.total();
        // Two passes cut data into (data / block)² pieces, and each has an entry in a footer.
        let blocks = self.largest / (left / 3).max(1);
        let footers = SpillGrid::footer_bytes(0, blocks.saturating_mul(blocks).saturating_mul(2));
        let heap = footers.max(blocks.saturating_mul(12 * TILE_HEAP)).clamp(left / 64, left / 3);
        let room = Room {
            hold: (pools.hold + left - heap) / footprint(1) * footprint(1),
            piece: (pools.output.saturating_sub(2 * footprint(1)) / 4).min(pools.input / 2).min(LARGEST_PIECE),
            tiles: (LEAST_HEAP + heap) / 3 / TILE_HEAP,
            footers: (LEAST_HEAP + heap) / 3 * 2,
            scratch: budget.scratch.unwrap_or(u64::MAX),
        };

        let mut known = HashMap::new();
        let step = |input| {
            let new = |(spec, route): &&_| Arc::new(Step::new(spec, route, budget, room));
            known.entry(input).or_insert_with_key(new).clone()
        };
        let steps: Vec<Arc<Step>> = task.iter().map(step).collect();

        // Reading further ahead than the next block would only take memory from the page cache.
        let block = steps.iter().map(|step| step.block_memory).max().unwrap_or(0);
        let useful = block.saturating_mul(2).saturating_add(pools.input).min(wanted.hold).max(block);
        pools.hold = if self.strings { room.hold } else { useful.min(room.hold) };
        let heap = if steps.iter().any(|step| step.staging.is_some()) { heap } else { heap.min(pools.hold / 16) };
        let requests = budget.depth(USUAL, false) + 2 * max_requests(budget.memory) as u64;
        TaskPlan {
            threads: budget.threads,
            peak_memory: fixed + pools.total() + heap,
            scratch: steps.iter().map(|step| step.costs.scratch_bytes).max().unwrap_or(0),
            tiles: (LEAST_HEAP + heap) / 3 / TILE_HEAP,
            // One part is always left to circulate, or open objects could hold them all and wait.
            open_objects: (2 * pools.parts).checked_div(self.least.parts).map_or(requests, |parts| parts - 1),
            index_cache: self.index_cache,
            requests,
            steps,
            pools,
        }
    }
}
