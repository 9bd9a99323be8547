//! A request applied to its source, and divided among tasks. It follows from metadata alone.

use std::ops::Range;
use std::sync::Arc;

use super::overhead::{Overhead, Purpose};
use super::resources::{Resources, index_memory};
use crate::engine::{Stored, describe};
use crate::error::{Error, Result};
use crate::grid::{Region, product};
use crate::plan::{self, ArraySpec, Budget, Route, Share, Staging, TaskPlan};
use crate::record::{Cells, MAX_TASKS, Manifest, Stage, Turn, stages};
use crate::request::{self, Resolved};
use crate::setup::JobSpec;
use crate::store::{Policy, Store};
use crate::zarr::{self, Array, Choice, Compressor, Dataset, Transfer, ZarrFormat};

/// A source, and what is wanted of it.
pub struct Source {
    pub store: Store,
    pub dataset: Dataset,
    pub resolved: Resolved,
    pub tasks: u32,
    overhead: Overhead,
}

impl Source {
    /// Refuses a job whose metadata outgrows the cap.
    pub async fn open(
        job: &JobSpec,
        parts: bool,
        purpose: Purpose,
        resources: &Resources,
        policy: &Policy,
    ) -> Result<Self> {
        let memory = resources.for_metadata(job.is_remote());
        let source =
            Self::open_within(job, parts, purpose, memory, policy).await.map_err(|error| resources.restate(error))?;
        let needed = source.overhead.of_metadata() + source.store.resident_bytes();
        if source.overhead.of_metadata() > memory {
            return Err(resources.too_small_for_metadata(needed.saturating_add(4 * source.largest_chunks())));
        }
        Ok(source)
    }

    async fn open_within(job: &JobSpec, parts: bool, purpose: Purpose, memory: u64, policy: &Policy) -> Result<Self> {
        let store = Store::open_source(&job.source, policy).await?;
        store.check_readable().await?;
        // An index may have taken its floor, and the planner then has the better advice.
        let memory = memory.saturating_sub(store.resident_bytes()).max(memory / 2);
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
        let tasks = task_count(job, &resolved)?;
        let overhead = Overhead::new(&dataset, &resolved, tasks, parts, purpose);
        Ok(Self { store, dataset, resolved, tasks, overhead })
    }

    /// The source of the array with this number.
    pub fn array(&self, number: usize) -> &Array {
        &self.dataset.arrays[self.resolved.choices[number].array]
    }

    /// The memory that the job holds beside the engine's pools, under a cap of `memory`.
    pub fn resident_bytes(&self, memory: u64) -> u64 {
        self.overhead.bytes(memory).saturating_add(self.store.resident_bytes_with(index_memory(memory)))
    }

    /// The most that a source chunk and a target chunk of one array come to.
    fn largest_chunks(&self) -> u64 {
        let chunks = self.resolved.choices.iter().map(|choice| {
            let array = &self.dataset.arrays[choice.array];
            let item = array.encoding.as_ref().ok().and_then(|encoding| encoding.item).unwrap_or(0) as u64;
            product(&array.chunks).saturating_add(product(&choice.chunks)).saturating_mul(item)
        });
        chunks.max().unwrap_or(0).min(u64::MAX / 4)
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
    /// For each task. Empty for slabs, whose shares are quickly made.
    shares: Vec<Vec<Share>>,
}

/// The plan of one turn, and the array that each of its steps belongs to.
pub struct TurnPlan {
    pub plan: TaskPlan,
    pub arrays: Vec<usize>,
}

impl Layout {
    pub fn new(job: &JobSpec, source: Source, parts: bool) -> Result<Self> {
        let (tasks, compressor) = (source.tasks, job.options.request.compressor.clone());
        let (whole, converting) = convert(&source, &source.resolved.choices, compressor.as_ref(), None)?;
        let mut shares =
            if source.resolved.slabs.is_some() { Vec::new() } else { plan::divide(&whole.specs(None), tasks) };
        shares.iter_mut().for_each(Vec::shrink_to_fit);
        let mut warnings = [source.resolved.warnings.clone(), converting].concat();
        let idle = shares.iter().filter(|shares| shares.is_empty()).count();
        if idle > 0 && tasks > 1 {
            warnings
                .push(format!("{idle} of the {tasks} tasks have no chunk to write, but must still be run: use fewer"));
        }
        Ok(Self { source, whole: Arc::new(whole), tasks, parts, warnings, compressor, shares })
    }

    /// What `task` writes of `output`.
    fn shares(&self, output: &Output, task: u32) -> Vec<Share> {
        match &self.source.resolved.slabs {
            _ if self.parts => {
                let regions = output.transfers.iter().map(|transfer| Region::whole(&transfer.target.shape));
                regions.enumerate().map(|(array, region)| Share { array, region }).collect()
            }
            Some(slabs) => slab_shares(output, &slabs.axes, slabs.length, task),
            None => self.shares[task as usize].clone(),
        }
    }

    /// The objects of `output` that `task` writes.
    pub fn owned(&self, output: &Output, task: u32) -> Cells {
        let objects = |Share { array, region }| (array, region.cells_touched(output.transfers[array].target.object()));
        self.shares(output, task).into_iter().map(objects).collect()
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

    /// For each array the grids of a shared intermediate, or nothing if no array gains from one. They are the best
    /// with which every turn fits the budget.
    pub fn stagings(&self, budget: &Budget) -> Result<Vec<Option<Staging>>> {
        let (specs, mut reads) = (self.whole.specs(None), vec![0u64; self.whole.transfers.len()]);
        for Share { array, region } in (0..self.tasks).flat_map(|task| self.shares(&self.whole, task)) {
            reads[array] = reads[array].saturating_add(specs[array].steps(&region).len());
        }
        let (mut tried, mut least) = (None, u64::MAX);
        for limit in plan::block_limits(budget.memory) {
            let staged = specs.iter().zip(&reads).map(|(spec, &reads)| plan::stage(spec, reads, self.tasks, limit));
            let mut stagings: Vec<_> = staged.collect();
            if stagings.iter().all(Option::is_none) {
                stagings.clear();
            }
            if tried.as_ref() != Some(&stagings) {
                match self.check(0..self.tasks, &stagings, budget) {
                    Err(Error::BudgetTooSmall { smallest, .. }) => least = least.min(smallest),
                    outcome => return outcome.map(|()| stagings),
                }
                tried = Some(stagings);
            }
        }
        Err(Error::BudgetTooSmall { given: budget.memory, smallest: least })
    }

    /// Refuses a budget that any turn of `tasks` does not fit, with the advice that serves them all.
    pub fn check(&self, tasks: Range<u32>, stagings: &[Option<Staging>], budget: &Budget) -> Result<()> {
        let mut needed = None;
        self.visit_turns(tasks, stagings, None, |_, specs, routes| {
            let steps: Vec<_> = routes.into_iter().map(|(array, route)| (specs[array].clone(), route)).collect();
            match TaskPlan::check(&steps, budget) {
                Err(Error::BudgetTooSmall { smallest, .. }) => needed = needed.max(Some(smallest)),
                Err(error) => return Err(error),
                Ok(_) => {}
            }
            Ok(())
        })?;
        needed.map_or(Ok(()), |smallest| Err(Error::BudgetTooSmall { given: budget.memory, smallest }))
    }

    /// Visits each turn of `tasks`, with the arrays of its output and their routes.
    pub fn visit_turns(
        &self,
        tasks: Range<u32>,
        stagings: &[Option<Staging>],
        stored: Option<&[Arc<Stored>]>,
        mut visit: impl FnMut(Turn, &[ArraySpec], Vec<(usize, Route)>) -> Result<()>,
    ) -> Result<()> {
        for tasks in self.by_output(tasks) {
            let output = self.output(tasks.start)?;
            let specs = output.specs(stored);
            for turn in tasks.flat_map(|task| stages(stagings).iter().map(move |&stage| Turn { stage, task })) {
                visit(turn, &specs, self.routes(&output, &specs, stagings, turn))?;
            }
        }
        Ok(())
    }

    /// What each array of a turn goes through. A scatter covers all of the task's blocks.
    pub fn routes(
        &self,
        output: &Output,
        specs: &[ArraySpec],
        stagings: &[Option<Staging>],
        turn: Turn,
    ) -> Vec<(usize, Route)> {
        match turn.stage {
            Stage::Scatter => (specs.iter().zip(stagings).enumerate())
                .filter_map(|(array, (spec, staging))| {
                    let blocks = staging.as_ref()?.blocks_of(spec, turn.task, self.tasks);
                    (!blocks.is_empty()).then_some((array, Route::Scatter(staging.clone()?, blocks.collect())))
                })
                .collect(),
            Stage::Gather => (self.shares(output, turn.task).into_iter())
                .map(|Share { array, region }| match stagings.get(array) {
                    Some(Some(staging)) => (array, Route::Gather(staging.clone(), region)),
                    _ => (array, Route::Own(region)),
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

fn convert(
    source: &Source,
    choices: &[Choice],
    compressor: Option<&Compressor>,
    part: Option<u32>,
) -> Result<(Output, Vec<String>)> {
    let target = zarr::convert(&source.dataset, choices, source.resolved.format, compressor)?;
    let manifest = Arc::new(Manifest::new(&target.transfers, target.documents));
    Ok((Output { part, manifest, transfers: target.transfers }, target.warnings))
}

fn task_count(job: &JobSpec, resolved: &Resolved) -> Result<u32> {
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
