//! A request applied to its source, and divided among tasks. It follows from metadata alone.

use std::ops::Range;
use std::sync::Arc;

use super::open::Setup;
use super::scratch::MANY_READS;
use super::source::Source;
use crate::engine::{Stored, describe};
use crate::error::{Error, Result};
use crate::grid::{Base, Region};
use crate::plan::{self, ArraySpec, Budget, Route, Share, SharedGrid, SharedStaging, Shares, TaskPlan};
use crate::record::{Cells, Change, Manifest, Stage, Turn, stages};
use crate::request::Slabs;
use crate::zarr::{self, Attachment, Choice, Transfer};

/// One store that the job writes: the target, or a part.
pub struct Output {
    /// The task that writes it, if it is a part.
    pub part: Option<u32>,
    pub transfers: Vec<Arc<Transfer>>,
    /// Its first task copies them.
    pub attachments: Arc<[Attachment]>,
    pub manifest: Arc<Manifest>,
}

impl Output {
    fn with_bases(&self, bases: impl Iterator<Item = Option<Base>>) -> Self {
        let based = self
            .transfers
            .iter()
            .zip(bases)
            .map(|(transfer, base)| Arc::new(Transfer { base, ..(**transfer).clone() }));
        let (attachments, manifest) = (self.attachments.clone(), self.manifest.clone());
        Self { part: self.part, transfers: based.collect(), attachments, manifest }
    }

    /// The attachments that `task` copies.
    pub fn attachments_of(&self, task: u32) -> &[Attachment] {
        if task == self.part.unwrap_or(0) { &self.attachments } else { &[] }
    }

    pub fn specs(&self, stored: Option<&[Arc<Stored>]>) -> Vec<ArraySpec> {
        let unknown = Stored::default();
        let spec = |(number, transfer): (usize, &Arc<Transfer>)| {
            describe(transfer, stored.map_or(&unknown, |stored| &stored[number]))
        };
        self.transfers.iter().enumerate().map(spec).collect()
    }
}

pub struct Division {
    /// All of the selection as one store, also where it is written as parts.
    pub whole: Arc<Output>,
    pub tasks: u32,
    pub one_store_per_task: bool,
    pub warnings: Vec<String>,
    /// How often the tasks read the source between them, if one of those says so.
    pub warned_reads: Option<f64>,
    slabs: Option<Slabs>,
    /// For each task. Empty for slabs, whose shares are quickly made.
    shares: Vec<Vec<Share>>,
    /// If the job is a revision that is yet to be published.
    change: Option<Change>,
}

/// The plan of one turn, and the array that each of its steps belongs to.
pub struct TurnPlan {
    pub plan: TaskPlan,
    pub arrays: Vec<usize>,
}

impl Division {
    pub fn new(Setup { spec, source, .. }: &Setup) -> Result<Self> {
        let tasks = source.tasks;
        let (whole, converting) = convert(source, &source.resolved.choices, None)?;
        let slabs = source.resolved.slabs.clone();
        let mut shares = if slabs.is_some() { Vec::new() } else { plan::divide(&whole.specs(None), tasks) };
        shares.iter_mut().for_each(Vec::shrink_to_fit);
        let mut warnings = [source.resolved.warnings.clone(), converting].concat();
        if let Some(task) = source.resolved.later_part().filter(|_| source.one_store_per_task) {
            let mut of_parts = convert(source, &source.resolved.part(task), Some(task))?.1;
            of_parts.retain(|warning| !warnings.contains(warning));
            warnings.extend(of_parts);
        }
        let idle = shares.iter().filter(|shares| shares.is_empty()).count();
        if idle > 0 && tasks > 1 && !spec.revises() {
            warnings
                .push(format!("{idle} of the {tasks} tasks have no chunk to write, but must still be run: use fewer"));
        }
        let (whole, one_store_per_task) = (Arc::new(whole), source.one_store_per_task);
        let mut division =
            Self { whole, tasks, one_store_per_task, warnings, warned_reads: None, slabs, shares, change: None };
        if tasks > 1 && spec.shared_scratch.is_none() && !spec.revises() {
            division.warn_of_rereading();
        }
        Ok(division)
    }

    /// Each task reads all source chunks that its shares meet.
    fn warn_of_rereading(&mut self) {
        let mut regions = vec![Vec::new(); self.whole.transfers.len()];
        self.shares.iter().flatten().for_each(|share| regions[share.array].push(&share.region));
        let (mut read, mut needed) = (0.0, 0.0);
        for (number, transfer) in self.whole.transfers.iter().enumerate() {
            let spec = describe(transfer, &Stored::default());
            let (steps, chunk) = (spec.steps(&spec.whole()).len() as f64, spec.source_chunk_bytes() as f64);
            let reads = match &self.slabs {
                Some(Slabs { axes, length, .. }) => match axes[number].map(|axis| &spec.axes[axis]) {
                    Some(axis) => {
                        steps * axis.reads(&(0..axis.len()), *length) as f64 / axis.step_count().max(1) as f64
                    }
                    // What each part has a copy of is not the data that is divided.
                    None => steps,
                },
                None => regions[number].iter().map(|region| spec.steps(region).len() as f64).sum(),
            };
            (read, needed) = (read + reads * chunk, needed + steps * chunk);
        }
        self.warned_reads = Some(read / needed).filter(|&factor| factor > MANY_READS);
        self.warnings.extend(self.warned_reads.map(|factor| {
            let one_store =
                if self.one_store_per_task { "with one store for a target in place of {task}, and " } else { "" };
            format!(
                "the source is read {factor:.1} times, because each of the {} tasks needs much of it: {one_store}with \
                 --shared-scratch they read it once between them",
                self.tasks
            )
        }));
    }

    /// The division of a revision: the tasks share what is fresh. Once it is `published`, they own the same objects
    /// still, but what they write again comes from the source alone.
    pub fn revised(mut self, change: &Change, is_published: bool) -> Self {
        let based = self.whole.with_bases(change.bases.iter().cloned());
        if self.slabs.is_none() {
            let hulls: Vec<_> = based.transfers.iter().map(|transfer| transfer.fresh_hull()).collect();
            self.shares = plan::divide_work(&self.whole.specs(None), &hulls, self.tasks);
        }
        if is_published { self } else { Self { whole: Arc::new(based), change: Some(change.clone()), ..self } }
    }

    pub fn is_revising(&self) -> bool {
        self.change.is_some()
    }

    /// Whether `task` has nothing fresh to write to `output`.
    pub fn is_idle(&self, output: &Output, task: u32) -> bool {
        let has_work = |share: &Share| work_in(&output.transfers[share.array], &share.region).is_some();
        output.attachments_of(task).is_empty() && !self.shares(output, task).iter().any(has_work)
    }

    /// What `task` writes of `output`.
    fn shares(&self, output: &Output, task: u32) -> Vec<Share> {
        match &self.slabs {
            _ if self.one_store_per_task => {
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

    /// The store that `task` writes to.
    pub fn output(&self, source: &Source, task: u32) -> Result<Arc<Output>> {
        if !self.one_store_per_task {
            return Ok(self.whole.clone());
        }
        let choices = source.resolved.part(task);
        let part = convert(source, &choices, Some(task))?.0;
        let Some((change, slabs)) = self.change.as_ref().zip(self.slabs.as_ref()) else { return Ok(Arc::new(part)) };
        Ok(Arc::new(part.with_bases(
            (0..choices.len()).map(|array| change.base_in_part(array, slabs.axes[array], slabs.length, task)),
        )))
    }

    /// `tasks`, grouped by the store that they write to.
    pub fn by_output(&self, tasks: Range<u32>) -> Vec<Range<u32>> {
        if self.one_store_per_task { tasks.map(|task| task..task + 1).collect() } else { vec![tasks] }
    }

    fn shares_by_array(&self) -> Vec<Shares> {
        let Some(slabs) = &self.slabs else {
            let mut regions = vec![Vec::new(); self.whole.transfers.len()];
            let shares = self.shares.iter().flatten().filter(|share| !share.region.is_empty());
            shares.for_each(|share| regions[share.array].push(share.region.clone()));
            return regions.into_iter().map(Shares::Listed).collect();
        };
        let in_slabs = |(transfer, &cut): (&Arc<Transfer>, &Option<usize>)| {
            let along = |(axis, &len): (usize, &u64)| if cut == Some(axis) { slabs.length } else { len.max(1) };
            let shape = &transfer.target.shape;
            Shares::Slabs { whole: Region::whole(shape), slab: shape.iter().enumerate().map(along).collect() }
        };
        self.whole.transfers.iter().zip(&slabs.axes).map(in_slabs).collect()
    }

    /// For each of `stagings`, where its pieces lie.
    pub fn shared_grids(&self, stagings: &[Option<SharedStaging>]) -> Result<Vec<Option<Arc<SharedGrid>>>> {
        if stagings.is_empty() {
            return Ok(Vec::new());
        }
        let arrays = stagings.iter().zip(self.whole.specs(None)).zip(self.shares_by_array());
        let grids = arrays.map(|((staging, spec), shares)| Some(SharedGrid::new(&spec, staging.as_ref()?, shares)));
        grids.map(Option::transpose).collect()
    }

    /// For each array the grids of a shared intermediate, or nothing if no array gains from one. They are the best
    /// with which every turn fits the budget.
    pub fn stagings(&self, source: &Source, budget: &Budget) -> Result<Vec<Option<SharedStaging>>> {
        let (specs, shares) = (self.whole.specs(None), self.shares_by_array());
        let (mut tried, mut least) = (None, u64::MAX);
        for limit in plan::block_limits(budget.memory) {
            let staged = specs.iter().zip(&shares).zip(&self.whole.transfers).map(|((spec, shares), transfer)| {
                transfer.fresh_hull().and_then(|_| plan::stage(spec, shares, self.tasks, limit))
            });
            let mut stagings: Vec<_> = staged.collect();
            if stagings.iter().all(Option::is_none) {
                stagings.clear();
            }
            if tried.as_ref() != Some(&stagings) {
                match self.check(source, 0..self.tasks, &stagings, budget) {
                    Err(Error::BudgetTooSmall { smallest, .. }) => least = least.min(smallest),
                    outcome => return outcome.map(|()| stagings),
                }
                tried = Some(stagings);
            }
        }
        Err(Error::budget_too_small(budget.memory, least))
    }

    /// Refuses a budget that any turn of `tasks` does not fit, with the advice that serves them all.
    pub fn check(
        &self,
        source: &Source,
        tasks: Range<u32>,
        stagings: &[Option<SharedStaging>],
        budget: &Budget,
    ) -> Result<()> {
        let mut needed = None;
        self.visit_turns(source, tasks, stagings, None, |_, specs, routes| {
            let steps: Vec<_> = routes.into_iter().map(|(array, route)| (specs[array].clone(), route)).collect();
            match TaskPlan::check(&steps, budget) {
                Err(Error::BudgetTooSmall { smallest, .. }) => needed = needed.max(Some(smallest)),
                Err(error) => return Err(error),
                Ok(_) => {}
            }
            Ok(())
        })?;
        needed.map_or(Ok(()), |smallest| Err(Error::budget_too_small(budget.memory, smallest)))
    }

    /// Visits each turn of `tasks`, with the arrays of its output and their routes.
    pub fn visit_turns(
        &self,
        source: &Source,
        tasks: Range<u32>,
        stagings: &[Option<SharedStaging>],
        stored: Option<&[Arc<Stored>]>,
        mut visit: impl FnMut(Turn, &[ArraySpec], Vec<(usize, Route)>) -> Result<()>,
    ) -> Result<()> {
        let grids = self.shared_grids(stagings)?;
        for tasks in self.by_output(tasks) {
            let output = self.output(source, tasks.start)?;
            let specs = output.specs(stored);
            for turn in tasks.flat_map(|task| stages(stagings).iter().map(move |&stage| Turn { stage, task })) {
                visit(turn, &specs, self.routes(&output, &grids, turn))?;
            }
        }
        Ok(())
    }

    /// What each array of a turn goes through. A scatter covers all of the task's blocks.
    pub fn routes(&self, output: &Output, grids: &[Option<Arc<SharedGrid>>], turn: Turn) -> Vec<(usize, Route)> {
        match turn.stage {
            Stage::Scatter => (grids.iter().enumerate())
                .filter_map(|(array, grid)| {
                    let blocks = grid.as_ref()?.blocks_of(turn.task, self.tasks);
                    (!blocks.is_empty()).then_some((array, Route::Scatter(grid.clone()?, blocks.collect())))
                })
                .collect(),
            Stage::Gather => (self.shares(output, turn.task).into_iter())
                .map(|Share { array, region }| match (grids.get(array), work_in(&output.transfers[array], &region)) {
                    (Some(Some(grid)), Some(_)) if !region.is_empty() => (array, Route::Gather(grid.clone(), region)),
                    (_, Some(work)) => (array, Route::Own(work)),
                    (_, None) => (array, Route::Own(Region::whole(&vec![0; region.0.len()]))),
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

fn convert(source: &Source, choices: &[Choice], part: Option<u32>) -> Result<(Output, Vec<String>)> {
    let target = match source.appending {
        Some(_) => zarr::extend(&source.dataset, choices)?,
        None => zarr::convert(&source.dataset, choices, source.resolved.format)?,
    };
    let attachments: Arc<[Attachment]> = source.dataset.attachments[..].into();
    let manifest = Arc::new(Manifest::new(&target.transfers, target.documents, &attachments));
    Ok((Output { part, manifest, attachments, transfers: target.transfers }, target.warnings))
}

/// The smallest box of whole objects that holds what is fresh in a share, if anything is.
fn work_in(transfer: &Transfer, share: &Region) -> Option<Region> {
    if transfer.base.is_none() {
        return Some(share.clone());
    }
    let fresh = transfer.fresh_boxes().into_iter().map(|region| region.intersect(share));
    transfer.target.objects_around(fresh)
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
