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
    /// The arrays of the target.
    pub arrays: Vec<ArrayPlan>,
    /// What the user should know before running it.
    pub warnings: Vec<String>,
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

    let sum = |figure: &dyn Fn(usize) -> u64| (0..whole.len()).map(figure).fold(0, u64::saturating_add);
    let grids = division.shared_grids(stagings)?;
    Ok(Plan {
        tasks: division.tasks,
        stages: stages(stagings).len() as u32,
        peak_memory_bytes,
        scratch_bytes,
        shared_scratch_bytes: grids.iter().flatten().map(|grid| grid.bytes()).fold(0, u64::saturating_add),
        source_read_factor: factor(
            sum(&|array| totals[array].costs.source_bytes),
            sum(&|array| whole[array].needed_bytes()),
        ),
        read_requests: sum(&|array| totals[array].costs.read_requests),
        write_requests: sum(&|array| totals[array].costs.write_requests),
        scratch_requests: sum(&|array| totals[array].costs.scratch_requests),
        max_mem_bytes: budget.memory,
        threads,
        data_bytes: sum(&|array| whole[array].bytes(&whole[array].whole().shape())),
        arrays: (0..whole.len())
            .map(|array| {
                array_plan(source.array(array), &division.whole.transfers[array], &whole[array], &totals[array])
            })
            .collect(),
        warnings: division.warnings.clone(),
    })
}

fn factor(read: u64, needed: u64) -> f64 {
    if needed == 0 { 1.0 } else { read as f64 / needed as f64 }
}

fn array_plan(array: &Array, transfer: &Transfer, spec: &ArraySpec, total: &Total) -> ArrayPlan {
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
        source_read_factor: factor(total.costs.source_bytes, spec.needed_bytes()),
        read_requests: total.costs.read_requests,
        write_requests: total.costs.write_requests,
        scratch_requests: total.costs.scratch_requests,
        scratch_bytes: total.scratch,
    }
}
