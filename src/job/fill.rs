//! This process's turns at one store.

use std::ops::Range;
use std::sync::Arc;

use tracing::info;

use super::prepared::Prepared;
use super::recheck::Recheck;
use super::review::review;
use super::start::{Run, not_scattered};
use super::turn::TurnRunner;
use crate::error::{Error, Result};
use crate::plan::ArraySpec;
use crate::record::{Stage, Turn};
use crate::runtime::until;
use crate::setup::Output;
use crate::target::{Contents, Intermediate, Scattered, TargetStore};

/// One store of the job, as it was found before this process's turns at it.
struct Filling<'a> {
    output: &'a Output,
    specs: Vec<ArraySpec>,
    target: TargetStore,
    contents: Contents,
    /// This process's tasks that write to it.
    tasks: Range<u32>,
    /// The task that checks the source before it counts as done.
    last: u32,
}

/// How far a process has brought one store.
pub enum Filled {
    Published,
    /// This process's tasks are done.
    Written,
    Scattered,
}

impl Run<'_> {
    /// Runs `tasks`, which all write to `output`.
    pub async fn fill(&self, output: &Arc<Output>, tasks: Range<u32>, last: u32) -> Result<Filled> {
        let (prepared, stage) = (self.prepared, self.prepared.setup.spec.stage);
        let target = prepared.target(output);
        let contents = until(self.cancel(), review(prepared, &target, output, &tasks)).await?;
        let specs = output.specs(Some(&prepared.survey.stored));
        let filling = Filling { output, specs, target, contents, tasks, last };
        let Filling { target, contents, .. } = &filling;

        if !contents.finished && stage != Some(Stage::Gather) {
            self.scatter(&filling).await?;
        }
        if !contents.finished && stage == Some(Stage::Scatter) {
            if self.intermediate.is_none() {
                info!("nothing to scatter: the tasks hardly overlap, so the gather stage reads the source itself");
            }
            return Ok(Filled::Scattered);
        }
        self.gather(&filling).await?;
        if !contents.finished || target.revising.is_some() {
            return Ok(Filled::Written);
        }
        self.meter().enter("publishing");
        until(self.cancel(), self.publish(target, contents)).await.map(|()| Filled::Published)
    }

    /// Publishes a finished store, if it is not yet, and leaves nothing of the work behind.
    pub async fn publish(&self, target: &TargetStore, contents: &Contents) -> Result<()> {
        target.conclude(contents, self.intermediate.as_ref(), self.prepared.setup.spare_memory() / 2).await?;
        target.abort_left_uploads().await
    }

    async fn scatter(&self, filling: &Filling<'_>) -> Result<()> {
        let Some(intermediate) = &self.intermediate else { return Ok(()) };
        let scattered = until(self.cancel(), intermediate.scattered(|task| filling.tasks.contains(&task))).await?;
        for task in filling.tasks.clone() {
            if scattered.done.contains(&task) {
                info!("task {} has already scattered its blocks", self.prepared.id(task));
            } else {
                self.take(self.runner(filling, Turn { stage: Stage::Scatter, task }, Some(&scattered))).await?;
            }
        }
        Ok(())
    }

    async fn gather(&self, filling: &Filling<'_>) -> Result<()> {
        let mut unchecked = self.intermediate.as_ref();
        for task in filling.tasks.clone() {
            if filling.target.revising.is_some() && self.prepared.division.is_idle(filling.output, task) {
                continue;
            }
            if let Some(&objects) = filling.contents.done.get(&task) {
                if let Some(recheck) = self.recheck(filling) {
                    until(self.cancel(), recheck.of_task(task)).await?;
                }
                self.meter().resumed.add(objects);
                let what = match self.prepared.division.tasks {
                    1 => "the job".to_owned(),
                    _ => format!("task {}", self.prepared.id(task)),
                };
                info!("{what} is already done: skipping its {objects} target objects");
                continue;
            }
            let runner = self.runner(filling, Turn::gather(task), None);
            if let Some(intermediate) = unchecked.take()
                && let Err(error) = until(self.cancel(), self.check_scattered(intermediate)).await
            {
                // The intermediate is gone, too, when a twin has just finished the job.
                until(self.cancel(), runner.is_done()).await?.then_some(()).ok_or(error)?;
                continue;
            }
            self.take(runner).await?;
        }
        Ok(())
    }

    fn recheck<'a>(&'a self, Filling { output, target, contents, .. }: &'a Filling) -> Option<Recheck<'a>> {
        let (prepared, record, scratch) = (self.prepared, &self.record, &self.scratch);
        let is_wanted = prepared.setup.spec.recheck && target.revising.is_none();
        is_wanted.then_some(Recheck {
            prepared,
            record,
            scratch,
            output,
            is_finished: contents.finished && contents.published,
        })
    }

    fn runner<'a>(&'a self, filling: &'a Filling, turn: Turn, scattered: Option<&'a Scattered>) -> TurnRunner<'a> {
        let Prepared { setup, division, survey, .. } = self.prepared;
        TurnRunner {
            turn,
            is_last: turn == Turn { stage: setup.spec.stage.unwrap_or(Stage::Gather), task: filling.last },
            division,
            output: filling.output,
            specs: &filling.specs,
            source: &setup.source.store,
            stored: &survey.stored,
            watch: &self.watch,
            recheck: self.recheck(filling),
            target: &filling.target,
            contents: &filling.contents,
            intermediate: self.intermediate.as_ref(),
            scattered,
            record: &self.record,
            recorder: self.prepared.recorder(),
            budget: &self.budget,
            scratch: &self.scratch,
            policy: &setup.policy,
            cancel: self.cancel(),
        }
    }

    /// While a turn runs, the meter holds an estimate of the turns that this process has yet to take.
    async fn take(&self, runner: TurnRunner<'_>) -> Result<()> {
        let (own, Turn { stage, task }) = (self.prepared.tasks(), runner.turn);
        let gathers_next = stage == Stage::Scatter && self.prepared.setup.spec.stage.is_none();
        let turns = u64::from(own.end - task - 1) + if gathers_next { own.len() as u64 } else { 0 };
        let arrays = runner.specs.iter().zip(&runner.output.transfers);
        let data = arrays
            .filter_map(|(spec, transfer)| Some(spec.bytes(&transfer.fresh_hull()?.shape())))
            .fold(0, u64::saturating_add);
        let ahead = (data / runner.target.tasks.len() as u64).saturating_mul(turns).min(u64::MAX / 2);
        self.meter().ahead.add(ahead);
        let outcome = runner.run().await;
        self.meter().ahead.subtract(ahead);
        if let Err(Error::BudgetTooSmall { .. }) = outcome {
            // The advice must serve this process's later turns too.
            self.prepared.fit(Some(&self.record.stagings))?;
        }
        outcome
    }

    async fn check_scattered(&self, intermediate: &Intermediate) -> Result<()> {
        let division = &self.prepared.division;
        let grids = division.shared_grids(&self.record.stagings)?.into_iter().enumerate();
        let blocks: Vec<(usize, u64)> = grids.filter_map(|(array, grid)| Some((array, grid?.block_count()))).collect();
        if intermediate.is_complete(division.tasks, blocks.into_iter()).await? {
            return Ok(());
        }
        let done = intermediate.scattered(|_| true).await?.done;
        let missing = (0..division.tasks).filter(|task| !done.contains(task));
        let missing: Vec<u32> = missing.map(|task| self.prepared.id(task)).collect();
        if missing.is_empty() { Ok(()) } else { Err(not_scattered(&missing)) }
    }
}
