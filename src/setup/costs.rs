//! What a job is going to cost, from metadata alone.

use std::sync::Arc;

use serde::Serialize;

use super::division::{Division, TurnPlan};
use super::fit::fit;
use super::limits::Limits;
use super::open::Setup;
use super::scratch::MANY_READS;
use super::source::Source;
use super::spec::JobSpec;
use crate::error::{Error, Result};
use crate::grid::{Region, cells_met, product};
use crate::plan::{ArraySpec, Budget, Costs, SharedStaging, Step, Strategy};
use crate::record::{Stage, stages};
use crate::units::Size;
use crate::zarr::{Array, Encoding, Transfer};

/// A job's predicted costs. Requests are counted as if every chunk existed.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// How many tasks the job has.
    pub tasks: u32,
    /// 2 with a shared intermediate, else 1.
    pub stages: u32,
    /// The most memory that any task uses.
    pub peak_memory_bytes: u64,
    /// The most local scratch that any task uses.
    pub scratch_bytes: u64,
    /// The size of the shared intermediate.
    pub shared_scratch_bytes: u64,
    /// How often the source is read by all tasks together. At 1.0, each chunk that is needed is read once.
    pub source_read_factor: f64,
    /// Reads of the source, by all tasks.
    pub read_requests: u64,
    /// Writes to the target, by all tasks.
    pub write_requests: u64,
    /// Reads and writes of scratch, local or shared, by all tasks.
    pub scratch_requests: u64,
    /// The memory cap that the plan was made for.
    pub max_mem_bytes: u64,
    /// The most threads that any task uses.
    pub threads: usize,
    /// The decoded size of the target.
    pub data_bytes: u64,
    /// The files beside the arrays, which are copied as they are. The other figures leave them out.
    pub files: u64,
    /// Their size.
    pub file_bytes: u64,
    /// The arrays of the target.
    pub arrays: Vec<ArrayPlan>,
    /// What the user should know before running it.
    pub warnings: Vec<String>,
    /// For an update of a target that exists, or an append: whether it has nothing to do.
    pub up_to_date: Option<bool>,
}

/// How one array is moved. Where tasks differ, strategy and blocks are those of the task that reads the most.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ArrayPlan {
    /// Its path in the dataset. Empty for an array at the root.
    pub path: String,
    /// The names of its dimensions, where it has them.
    pub dims: Vec<Option<String>>,
    /// Its data type, as NumPy writes it.
    pub dtype: String,
    /// The size of a stored item, unless that varies.
    pub item_bytes: Option<u64>,
    /// The shape of the selection.
    pub shape: Vec<u64>,
    /// The source's chunks.
    pub source_chunks: Vec<u64>,
    /// The source's shards.
    pub source_shards: Option<Vec<u64>>,
    /// The target's chunks.
    pub chunks: Vec<u64>,
    /// The target's shards.
    pub shards: Option<Vec<u64>>,
    /// How it gets from the one to the other.
    pub strategy: Strategy,
    /// What is read into memory at once.
    pub read_block: Vec<u64>,
    /// What is written from memory at once.
    pub write_block: Vec<u64>,
    /// The largest piece of the intermediate, if there is one.
    pub piece: Option<Vec<u64>>,
    /// How many regions pass through scratch, one after another.
    pub waves: u64,
    /// How often its source is read by all tasks together.
    pub source_read_factor: f64,
    /// Reads of the source.
    pub read_requests: u64,
    /// Writes to the target.
    pub write_requests: u64,
    /// Reads and writes of scratch.
    pub scratch_requests: u64,
    /// The most local scratch that a task uses for it.
    pub scratch_bytes: u64,
    /// What an update or an append does to it.
    pub change: Option<ArrayChange>,
}

/// What becomes of an array's objects, which are its chunks or its shards. Each counts once.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct ArrayChange {
    /// The shape that the target has now. `None` if the array is new.
    pub shape_before: Option<Vec<u64>>,
    /// Objects that hold only new steps.
    pub added: u64,
    /// Objects that get new steps, and keep their values.
    pub extended: u64,
    /// Objects whose source has changed. Each is compared, and replaced if its values differ.
    pub replaced: u64,
    /// Objects that are neither read nor written.
    pub left: u64,
}

impl ArrayChange {
    /// Counts the objects of one store.
    fn add(&mut self, transfer: &Transfer) {
        let (target, fresh) = (&transfer.target, transfer.fresh_objects());
        let count = |boxes: Vec<Region>| {
            let mut objects = cells_met(&boxes, &target.shape, target.object());
            objects.keep_only(&fresh);
            objects.len()
        };
        let (published, replaced) = transfer
            .base
            .as_ref()
            .map_or((0, 0), |base| (count(vec![Region::whole(&base.shape)]), count(base.reread_boxes())));
        self.added += fresh.len() - published;
        self.extended += published - replaced;
        self.replaced += replaced;
        self.left += product(&target.objects()) - fresh.len();
    }
}

/// The plan of all tasks, and the grids of their intermediate.
pub fn predict(
    setup: &Setup,
    division: &Division,
    recorded: Option<&[Option<SharedStaging>]>,
) -> Result<(Plan, Vec<Option<SharedStaging>>)> {
    let Setup { spec, limits, source, .. } = setup;
    let fit = |memory| Ok((fit(setup, division, memory, 0..division.tasks, recorded)?, memory));
    let (stagings, memory) = match fit(limits.memory.amount) {
        // No cap was asked for, and this machine need not be the one that does the work.
        Err(Error::BudgetTooSmall { smallest, .. }) if spec.options.max_mem.is_none() => fit(smallest)?,
        outcome => outcome?,
    };
    let mut plan = add_up(source, division, &stagings, &setup.budget(memory, spec.options.max_scratch))?;
    advise(&mut plan, spec, limits);
    Ok((plan, stagings))
}

fn advise(plan: &mut Plan, spec: &JobSpec, limits: &Limits) {
    if plan.max_mem_bytes > limits.memory.amount {
        let (needed, here) = (Size(plan.max_mem_bytes), Size(limits.memory.amount));
        plan.warnings.push(format!("the job needs at least {needed} of memory, and would get {here} on this machine"));
    }
    let remedy = if plan.arrays.iter().any(|array| array.strategy == Strategy::Rescan) {
        Some("raise --max-scratch or --max-mem")
    } else {
        (plan.tasks > 1 && spec.shared_scratch.is_none())
            .then_some("with --shared-scratch the tasks read it once between them")
    };
    if let Some(remedy) = remedy.filter(|_| plan.source_read_factor > MANY_READS) {
        plan.warnings.push(format!("the source is read {:.1} times: {remedy}", plan.source_read_factor));
    }
}

/// The costs of one array over all turns, and the weightiest step of each stage.
#[derive(Default, Clone)]
struct Total {
    costs: Costs,
    scratch: u64,
    /// The decoded size of the source chunks that it needs.
    needed: u64,
    change: Option<ArrayChange>,
    scatter: Option<Arc<Step>>,
    gather: Option<Arc<Step>>,
}

fn add_up(source: &Source, division: &Division, stagings: &[Option<SharedStaging>], budget: &Budget) -> Result<Plan> {
    let whole = division.whole.specs(None);
    let mut totals = vec![Total::default(); whole.len()];
    let (mut peak_memory_bytes, mut scratch_bytes, mut threads) = (0, 0, 1);
    division.visit_turns(source, 0..division.tasks, stagings, None, |turn, specs, routes| {
        let TurnPlan { plan, arrays } = TurnPlan::new(specs, routes, budget)?;
        peak_memory_bytes = plan.peak_memory.max(peak_memory_bytes);
        scratch_bytes = plan.scratch.max(scratch_bytes);
        threads = plan.threads.max(threads);
        for (step, array) in plan.steps.into_iter().zip(arrays) {
            let total = &mut totals[array];
            total.costs += step.costs;
            total.scratch = total.scratch.max(step.costs.scratch_bytes);
            let kept = if turn.stage == Stage::Scatter { &mut total.scatter } else { &mut total.gather };
            if kept.as_ref().is_none_or(|kept| kept.costs.source_bytes < step.costs.source_bytes) {
                *kept = Some(step);
            }
        }
        Ok(())
    })?;

    totals.iter_mut().zip(&whole).for_each(|(total, spec)| total.needed = spec.needed_bytes());
    if division.is_revising() {
        count_changes(source, division, &whole, &mut totals)?;
    }

    let sum = |figure: &dyn Fn(usize) -> u64| (0..whole.len()).map(figure).fold(0, u64::saturating_add);
    let grids = division.shared_grids(stagings)?;
    Ok(Plan {
        tasks: division.tasks,
        stages: stages(stagings).len() as u32,
        peak_memory_bytes,
        scratch_bytes,
        shared_scratch_bytes: grids.iter().flatten().map(|grid| grid.bytes()).fold(0, u64::saturating_add),
        source_read_factor: factor(sum(&|array| totals[array].costs.source_bytes), sum(&|array| totals[array].needed)),
        read_requests: sum(&|array| totals[array].costs.read_requests),
        write_requests: sum(&|array| totals[array].costs.write_requests),
        scratch_requests: sum(&|array| totals[array].costs.scratch_requests),
        max_mem_bytes: budget.memory,
        threads,
        data_bytes: sum(&|array| whole[array].bytes(&whole[array].whole().shape())),
        files: division.whole.attachments.len() as u64,
        file_bytes: division.whole.attachments.iter().map(|file| file.size).sum(),
        arrays: (0..whole.len())
            .map(|array| array_plan(source.array(array), &division.whole.transfers[array], &totals[array]))
            .collect(),
        warnings: division.warnings.clone(),
        up_to_date: None,
    })
}

/// Steps are costed as if all of their boxes were fresh, so a revision's costs are scaled to the part that is.
fn count_changes(source: &Source, division: &Division, specs: &[ArraySpec], totals: &mut [Total]) -> Result<()> {
    for tasks in division.by_output(0..division.tasks) {
        let output = division.output(source, tasks.start)?;
        totals
            .iter_mut()
            .zip(&output.transfers)
            .for_each(|(total, transfer)| total.change.get_or_insert_default().add(transfer));
    }
    for ((total, transfer), spec) in totals.iter_mut().zip(&division.whole.transfers).zip(specs) {
        let change = total.change.get_or_insert_default();
        change.shape_before = transfer.base.as_ref().map(|base| base.shape.clone());
        let hull = transfer.fresh_hull().unwrap_or_else(|| spec.whole());
        let visited = if total.scatter.is_some() { spec.steps(&spec.whole()).len() } else { spec.steps(&hull).len() };
        let fresh = transfer.fresh_boxes().iter().map(|region| spec.steps(region).len()).sum::<u64>().min(visited);
        let scaled = |figure: u64, part: u64, all: u64| (figure as f64 * part as f64 / all.max(1) as f64).ceil() as u64;
        let (costs, written) = (&mut total.costs, change.added + change.extended + change.replaced);
        let objects =
            if total.scatter.is_some() { written + change.left } else { hull.cells_touched(spec.object()).len() };
        costs.source_bytes = scaled(costs.source_bytes, fresh, visited);
        costs.read_requests = scaled(costs.read_requests, fresh, visited) + change.extended + change.replaced;
        costs.write_requests =
            if spec.shards.is_some() { scaled(costs.write_requests, written, objects) } else { written };
        total.needed = fresh.saturating_mul(spec.bytes(&spec.source_chunk()));
    }
    Ok(())
}

fn factor(read: u64, needed: u64) -> f64 {
    if needed == 0 { 1.0 } else { read as f64 / needed as f64 }
}

fn array_plan(array: &Array, transfer: &Transfer, total: &Total) -> ArrayPlan {
    let shards = |encoding: &Encoding| encoding.shards.as_ref().map(|shards| shards.shape.clone());
    let (reading, writing) = (total.scatter.as_ref().or(total.gather.as_ref()), total.gather.as_ref());
    ArrayPlan {
        path: transfer.path.clone(),
        dims: array.dims.clone(),
        dtype: array.dtype.clone(),
        item_bytes: transfer.source.item.map(|item| item as u64),
        shape: transfer.target.shape.clone(),
        source_chunks: transfer.source.chunks.clone(),
        source_shards: shards(&transfer.source),
        chunks: transfer.target.chunks.clone(),
        shards: shards(&transfer.target),
        strategy: writing.map_or(Strategy::Direct, |step| step.strategy),
        read_block: reading.map(|step| step.read_block.clone()).unwrap_or_default(),
        write_block: writing.map(|step| step.write_block.clone()).unwrap_or_default(),
        piece: writing.and_then(|step| step.piece.clone()),
        waves: writing.map_or(0, |step| step.waves),
        source_read_factor: factor(total.costs.source_bytes, total.needed),
        read_requests: total.costs.read_requests,
        write_requests: total.costs.write_requests,
        scratch_requests: total.costs.scratch_requests,
        scratch_bytes: total.scratch,
        change: total.change.clone(),
    }
}
