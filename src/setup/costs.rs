//! What a job is going to cost, from metadata alone.

use std::sync::Arc;

use super::division::{Division, TurnPlan};
use super::fit::fit;
use super::limits::upload_rate;
use super::open::Setup;
use super::plan::{ArrayChange, ArrayPlan, Plan};
use super::scratch::MANY_READS;
use super::source::Source;
use super::weight::Weight;
use crate::error::{Error, Result};
use crate::grid::{Region, cells_met, product};
use crate::plan::{ArraySpec, Budget, Costs, SharedStaging, Step, Strategy};
use crate::record::{Stage, stages};
use crate::request::names::Names;
use crate::request::suggest;
use crate::units::Size;
use crate::zarr::{Encoding, Transfer};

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
    let at_once = u64::from(spec.options.concurrent.unwrap_or(plan.tasks).clamp(1, plan.tasks));
    plan.upload_rate = upload_rate(&spec.options, plan.tasks).map(|rate| rate.saturating_mul(at_once));
    plan.download_rate = spec.options.max_read_bandwidth.map(|rate| rate.saturating_mul(at_once));
    advise(&mut plan, setup, division);
    Ok((plan, stagings))
}

/// Adds what follows from the `weights` of the arrays.
pub fn add_download(plan: &mut Plan, division: &Division, weights: &[Option<Weight>]) {
    let download = |number: usize| Some(plan.arrays[number].fetched_bytes as f64 * weights[number].as_ref()?.ratio);
    let upload = |number: usize| match (&plan.arrays[number], &division.whole.transfers[number].target) {
        (array, _) if array.strategy == Strategy::Copy => download(number),
        (array, target) => target.codecs.codecs().is_empty().then_some(array.moved_bytes as f64),
    };
    let sum = |figure: &dyn Fn(usize) -> Option<f64>| {
        (0..weights.len()).map(figure).sum::<Option<f64>>().map(|sum| sum.round() as u64)
    };
    // Coordinates are compressed as a rule, and weigh nothing beside an array that is not.
    let known_uploads = sum(&|number| upload(number).or(Some(0.0))).filter(|&known| known > 0);
    plan.download_bytes = sum(&download);
    plan.set_least_seconds(known_uploads);
}

fn advise(plan: &mut Plan, Setup { spec, limits, source, .. }: &Setup, division: &Division) {
    if plan.max_mem_bytes > limits.memory.amount {
        let (needed, here) = (Size(plan.max_mem_bytes), Size(limits.memory.amount));
        plan.warnings.push(format!("the job needs at least {needed} of memory, and would get {here} on this machine"));
    }
    // The division has its own warning, for the part that is due to the tasks.
    let factor = plan.source_read_factor / division.warned_reads.unwrap_or(1.0);
    if factor > MANY_READS {
        let options = if spec.options.max_scratch.is_some() { "--max-scratch or --max-mem" } else { "--max-mem" };
        let cannot_share_more = plan.tasks == 1
            || spec.shared_scratch.is_some()
            || division.warned_reads.is_some()
            || division.one_store_per_task;
        let sharing =
            if cannot_share_more { "" } else { ", or let the tasks read it once between them with --shared-scratch" };
        let reader = if division.warned_reads.is_some() { "each task's part of the source" } else { "the source" };
        plan.warnings.push(format!("{reader} is read {factor:.1} times: raise {options}{sharing}"));
    }
    let request = &spec.options.request;
    if request.chunks.is_empty() && request.shards.is_empty() && request.chunk_size.is_none() && !spec.revises() {
        plan.suggestions = suggest(&Names::new(&source.dataset), &source.resolved.choices);
    }
}

/// The costs of one array over all turns, and the weightiest step of each stage.
#[derive(Default, Clone)]
struct Total {
    costs: Costs,
    scratch: u64,
    /// The decoded size of the source chunks that it needs.
    needed: u64,
    /// That of what is written.
    moved: u64,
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

    for (total, spec) in totals.iter_mut().zip(&whole) {
        (total.needed, total.moved) = (spec.needed_bytes(), spec.bytes(&spec.whole().shape()));
    }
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
        fetched_bytes: sum(&|array| totals[array].costs.source_bytes),
        download_bytes: None,
        download_rate: None,
        upload_rate: None,
        least_seconds: None,
        files: division.whole.attachments.len() as u64,
        file_bytes: division.whole.attachments.iter().map(|file| file.size).sum(),
        arrays: (0..whole.len())
            .map(|array| array_plan(source, array, &division.whole.transfers[array], &totals[array]))
            .collect(),
        warnings: division.warnings.clone(),
        up_to_date: None,
        suggestions: Vec::new(),
        forecast: None,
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
        total.moved = scaled(total.moved, written, written + change.left);
        total.needed = fresh.saturating_mul(spec.source_chunk_bytes());
    }
    Ok(())
}

fn factor(read: u64, needed: u64) -> f64 {
    if needed == 0 { 1.0 } else { read as f64 / needed as f64 }
}

fn array_plan(source: &Source, number: usize, transfer: &Transfer, total: &Total) -> ArrayPlan {
    let (array, rounding) = (source.array(number), transfer.rounding.as_deref());
    let shards = |encoding: &Encoding| encoding.shards.as_ref().map(|shards| shards.shape.clone());
    let (reading, writing) = (total.scatter.as_ref().or(total.gather.as_ref()), total.gather.as_ref());
    ArrayPlan {
        path: transfer.path.clone(),
        dims: array.dims.clone(),
        dtype: rounding.map_or_else(|| array.dtype.clone(), |rounding| rounding.to.to_string()),
        item_bytes: transfer.target.item.map(|item| item as u64),
        source_dtype: rounding.map_or_else(|| array.dtype.clone(), |rounding| rounding.from.to_string()),
        source_item_bytes: transfer.source.item.map(|item| item as u64),
        keepbits: rounding.and_then(|rounding| rounding.keepbits),
        compressor: source.resolved.choices[number].compressor.clone(),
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
        moved_bytes: total.moved,
        fetched_bytes: total.costs.source_bytes,
        read_requests: total.costs.read_requests,
        write_requests: total.costs.write_requests,
        scratch_requests: total.costs.scratch_requests,
        scratch_bytes: total.scratch,
        change: total.change.clone(),
    }
}
