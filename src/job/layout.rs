//! A request applied to its source, and divided among tasks. It follows from metadata alone.

use std::ops::Range;
use std::sync::Arc;

use super::Job;
use super::record::{MAX_TASKS, Manifest, Stage, Turn};
use super::resources::Resources;
use crate::engine::{Stored, describe};
use crate::error::{Error, Result};
use crate::grid::{Region, product};
use crate::plan::{self, ArraySpec, Budget, Route, Share, Staging, TaskPlan};
use crate::request::{self, Resolved};
use crate::store::{Policy, Store};
use crate::units::{KIB, MIB};
use crate::zarr::{self, Array, Choice, Compressor, Dataset, Transfer, ZarrFormat};

/// What the job keeps for each array beside its documents: its transfer, plan, fingerprint and sets.
const ARRAY_BYTES: u64 = 6 * KIB;
/// Grids with more objects than this allows for are sparse in practice, and their sets compress.
const MAX_SETS: u64 = 32 * MIB;
/// Even compressed, the sets of a target take a byte for this many objects.
const OBJECTS_PER_BYTE: u64 = 256;

/// A source, and what is wanted of it.
pub struct Source {
    pub store: Store,
    pub dataset: Dataset,
    pub resolved: Resolved,
}

impl Source {
    pub async fn open(job: &Job, parts: bool, resources: &Resources, policy: &Policy) -> Result<Self> {
        Self::open_within(job, parts, resources.for_metadata(), policy).await.map_err(|error| resources.restate(error))
    }

    pub async fn open_within(job: &Job, parts: bool, memory: u64, policy: &Policy) -> Result<Self> {
        let store = Store::open_source(&job.source, policy).await?;
        store.check_readable().await?;
        let memory = memory.saturating_sub(store.resident_bytes());
        let dataset = Dataset::open(&store, memory).await?;
        let memory = memory.saturating_sub(dataset.resident_bytes());
        let mut resolved = request::resolve(&store, &dataset, &job.options.request, parts, memory).await?;

        // The record names arrays by number, so their order must not depend on that of --vars.
        let mut order: Vec<usize> = (0..resolved.choices.len()).collect();
        order.sort_by_key(|&at| &dataset.arrays[resolved.choices[at].array].path);
        resolved.choices = order.iter().map(|&at| resolved.choices[at].clone()).collect();
        if let Some(slabs) = &mut resolved.slabs {
            slabs.axes = order.iter().map(|&at| slabs.axes[at]).collect();
        }
        Ok(Self { store, dataset, resolved })
    }

    /// The source of the array with this number.
    pub fn array(&self, number: usize) -> &Array {
        &self.dataset.arrays[self.resolved.choices[number].array]
    }

    pub fn resident_bytes(&self) -> u64 {
        self.store.resident_bytes() + self.dataset.resident_bytes()
    }
}

/// One store that the job writes: the target, or a part.
pub struct Output {
    /// The task that writes it, if it is a part.
    pub part: Option<u32>,
    pub transfers: Vec<Arc<Transfer>>,
    pub manifest: Arc<Manifest>,
}

impl Output {
    pub fn specs(&self, stored: Option<&[Arc<Stored>]>) -> Vec<ArraySpec> {
        let unknown = Stored::default();
        let spec = |(number, transfer): (usize, &Arc<Transfer>)| {
            describe(transfer, stored.map_or(&unknown, |stored| &stored[number]))
        };
        self.transfers.iter().enumerate().map(spec).collect()
    }
}

pub struct Layout {
    pub source: Source,
    /// All of the selection as one store, also where it is written as parts.
    pub whole: Arc<Output>,
    pub tasks: u32,
    pub parts: bool,
    pub warnings: Vec<String>,
    compressor: Option<Compressor>,
    /// For each task. Empty for parts, which their tasks write whole.
    shares: Vec<Vec<Share>>,
}

/// The plan of one turn, and the array that each of its steps belongs to.
pub struct TurnPlan {
    pub plan: TaskPlan,
    pub arrays: Vec<usize>,
}

impl Layout {
    pub fn new(job: &Job, source: Source, parts: bool) -> Result<Self> {
        let tasks = task_count(job, &source.resolved)?;
        let compressor = job.options.request.compressor.clone();
        let (whole, converting) = convert(&source, &source.resolved.choices, compressor.as_ref(), None)?;
        let shares = match &source.resolved.slabs {
            _ if parts => Vec::new(),
            Some(slabs) => (0..tasks).map(|task| slab_shares(&whole, &slabs.axes, slabs.length, task)).collect(),
            None => plan::divide(&whole.specs(None), tasks),
        };
        let mut warnings = [source.resolved.warnings.clone(), converting].concat();
        let idle = shares.iter().filter(|shares| shares.is_empty()).count();
        if idle > 0 && tasks > 1 {
            warnings
                .push(format!("{idle} of the {tasks} tasks have no chunk to write, but must still be run: use fewer"));
        }
        Ok(Self { source, whole: Arc::new(whole), tasks, parts, warnings, compressor, shares })
    }

    pub fn format(&self) -> ZarrFormat {
        self.source.resolved.format.unwrap_or(self.source.dataset.format)
    }

    /// The store that `task` writes to.
    pub fn output(&self, task: u32) -> Result<Arc<Output>> {
        if !self.parts {
            return Ok(self.whole.clone());
        }
        let choices = self.source.resolved.part(task);
        Ok(Arc::new(convert(&self.source, &choices, self.compressor.as_ref(), Some(task))?.0))
    }

    /// `tasks`, grouped by the store that they write to.
    pub fn by_output(&self, tasks: Range<u32>) -> Vec<Range<u32>> {
        if self.parts { tasks.map(|task| task..task + 1).collect() } else { vec![tasks] }
    }

    /// An estimate of the memory that the job holds beside the engine's.
    pub fn resident_bytes(&self) -> u64 {
        self.source.resident_bytes() + 4 * self.whole.manifest.text_bytes() + set_bytes(&self.whole.transfers)
    }

    /// For each array the grids of a shared intermediate, or nothing if no array gains from one.
    pub fn stagings(&self, budget: &Budget) -> Result<Vec<Option<Staging>>> {
        let mut regions = vec![Vec::new(); self.whole.transfers.len()];
        for share in self.shares.iter().flatten() {
            regions[share.array].push(share.region.clone());
        }
        let specs = self.whole.specs(None);
        let stage = |(spec, regions): (&ArraySpec, &Vec<Region>)| plan::stage(spec, regions, self.tasks, budget);
        let stagings: Vec<_> = specs.iter().zip(&regions).map(stage).collect::<Result<_>>()?;
        Ok(if stagings.iter().any(Option::is_some) { stagings } else { Vec::new() })
    }

    /// What each array of a turn goes through. A scatter covers all of the task's blocks.
    pub fn routes(&self, specs: &[ArraySpec], stagings: &[Option<Staging>], turn: Turn) -> Vec<(usize, Route)> {
        match turn.stage {
            Stage::Scatter => (specs.iter().zip(stagings).enumerate())
                .filter_map(|(array, (spec, staging))| {
                    let blocks = staging.as_ref()?.blocks_of(spec, turn.task, self.tasks);
                    (!blocks.is_empty()).then_some((array, Route::Scatter(staging.clone()?, blocks.collect())))
                })
                .collect(),
            Stage::Gather if self.parts => specs.iter().map(|spec| Route::Own(spec.whole())).enumerate().collect(),
            Stage::Gather => (self.shares[turn.task as usize].iter())
                .map(|Share { array, region }| match stagings.get(*array) {
                    Some(Some(staging)) => (*array, Route::Gather(staging.clone(), region.clone())),
                    _ => (*array, Route::Own(region.clone())),
                })
                .collect(),
        }
    }
}

impl TurnPlan {
    pub fn new(specs: &[ArraySpec], routes: Vec<(usize, Route)>, budget: &Budget) -> Result<Self> {
        let (arrays, steps) = routes.into_iter().map(|(array, route)| (array, (specs[array].clone(), route))).unzip();
        Ok(Self { plan: TaskPlan::new(steps, budget)?, arrays })
    }
}

/// An estimate of what is held for these arrays. A set costs a bit an object: one of the source, several of the target.
pub fn set_bytes(transfers: &[Arc<Transfer>]) -> u64 {
    let sets = |transfer: &Arc<Transfer>| {
        product(&transfer.target.objects()).min(MAX_SETS) + (product(&transfer.source.objects()) / 8).min(MAX_SETS)
    };
    let runs = transfers.iter().map(|transfer| product(&transfer.target.objects()) / OBJECTS_PER_BYTE);
    transfers.iter().map(sets).sum::<u64>().min(MAX_SETS).max(runs.fold(0, u64::saturating_add))
        + transfers.len() as u64 * ARRAY_BYTES
}

/// The stages of a job with these stagings.
pub fn stages(stagings: &[Option<Staging>]) -> &'static [Stage] {
    if stagings.is_empty() { &[Stage::Gather] } else { &[Stage::Scatter, Stage::Gather] }
}

/// Gathers results, and of several budgets that are too small keeps the one whose advice serves them all.
pub fn fit_all<T>(outcomes: impl Iterator<Item = Result<T>>, mut each: impl FnMut(T)) -> Result<()> {
    let mut worst = None;
    for outcome in outcomes {
        match outcome {
            Ok(value) => each(value),
            Err(Error::BudgetTooSmall { given, smallest }) => worst = worst.max(Some((smallest, given))),
            Err(other) => return Err(other),
        }
    }
    worst.map_or(Ok(()), |(smallest, given)| Err(Error::BudgetTooSmall { given, smallest }))
}

fn convert(
    source: &Source,
    choices: &[Choice],
    compressor: Option<&Compressor>,
    part: Option<u32>,
) -> Result<(Output, Vec<String>)> {
    let target = zarr::convert(&source.dataset, choices, source.resolved.format, compressor)?;
    let manifest = Arc::new(Manifest::new(&target));
    Ok((Output { part, manifest, transfers: target.transfers }, target.warnings))
}

pub fn task_count(job: &Job, resolved: &Resolved) -> Result<u32> {
    let (option, tasks) = match (&resolved.slabs, job.options.tasks) {
        (Some(slabs), Some(tasks)) if tasks != slabs.count => {
            let problem =
                format!("--split {}={} makes {} tasks: leave --tasks out", slabs.dim, slabs.length, slabs.count);
            return Err(Error::invalid("--tasks", tasks, problem));
        }
        (Some(slabs), _) => ("number of slabs", slabs.count),
        (None, tasks) => ("--tasks", tasks.unwrap_or(1)),
    };
    if !(1..=MAX_TASKS).contains(&tasks) {
        return Err(Error::invalid(option, tasks, format!("a job has from 1 to {MAX_TASKS} tasks")));
    }
    match job.options.task_base.filter(|base| base.checked_add(tasks).is_none()) {
        Some(base) => Err(Error::invalid("--task-base", base, "it is too large: ids usually start at 0 or 1")),
        None => Ok(tasks),
    }
}

/// One slab of each array that is cut. The first task also writes those that are not.
fn slab_shares(whole: &Output, axes: &[Option<usize>], length: u64, task: u32) -> Vec<Share> {
    let share = |(array, (transfer, axis)): (usize, (&Arc<Transfer>, &Option<usize>))| {
        let mut region = Region::whole(&transfer.target.shape);
        match *axis {
            Some(axis) => {
                let end = region.0[axis].end;
                let edge = |task: u32| length.saturating_mul(task.into()).min(end);
                region.0[axis] = edge(task)..edge(task + 1);
            }
            None if task > 0 => return None,
            None => {}
        }
        Some(Share { array, region })
    };
    whole.transfers.iter().zip(axes).enumerate().filter_map(share).collect()
}
