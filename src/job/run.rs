//! A run: the loop over its outputs and turns, and then publishing.

use std::ops::Range;
use std::sync::Arc;

use tracing::{info, warn};

use super::claiming::leave;
use super::prepared::Prepared;
use super::review::review;
use super::start::{Run, not_scattered};
use super::turn::TurnRunner;
use crate::error::{Error, Result};
use crate::events::{Cancel, Meter};
use crate::plan::ArraySpec;
use crate::record::{Phase, Stage, Turn};
use crate::runtime::until;
use crate::setup::{JobSpec, Output, Purpose};
use crate::target::{Contents, Intermediate, Scattered, TargetStore};
use crate::text::id_ranges;

/// A process that writes more parts than this publishes them in batches, for each check surveys the whole source.
const MOST_SOURCE_CHECKS: usize = 32;

/// Returns whether the whole target is complete.
pub async fn run(given: &JobSpec, meter: &Arc<Meter>) -> Result<bool> {
    let opening = Prepared::open(given, Purpose::Run, meter);
    let prepared = until(&given.cancel, opening).await.map_err(Error::into_refusal)?;
    if prepared.is_needless {
        prepared.division.warnings.iter().for_each(|warning| warn!("{warning}"));
        let is_append = prepared.setup.source.appending.is_some();
        info!("{}", if is_append { "the target already has these steps" } else { "the target is up to date" });
        return Ok(true);
    }
    let outcome = async { until(&given.cancel, Run::start(&prepared)).await?.finish().await }.await;
    leave(&prepared, outcome).await
}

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
enum Filled {
    Published,
    /// This process's tasks are done.
    Written,
    Scattered,
}

impl Run<'_> {
    fn cancel(&self) -> &Cancel {
        &self.prepared.setup.spec.cancel
    }

    fn meter(&self) -> &Meter {
        &self.prepared.setup.policy.meter
    }

    /// Takes this process's turns. Returns whether the whole target is complete.
    async fn finish(&self) -> Result<bool> {
        let Prepared { setup, division, claim, .. } = self.prepared;
        let outputs = division.by_output(self.prepared.tasks());
        if self.prepared.open_revision().is_some() {
            return Box::pin(self.revise(&outputs)).await;
        }
        let mut complete = true;
        for batch in outputs.chunks(outputs.len().div_ceil(MOST_SOURCE_CHECKS)) {
            complete &= self.fill_and_publish(batch).await?;
        }
        let tidy = async {
            let is_one_part = division.one_store_per_task && setup.task.is_some();
            if !complete || is_one_part && !self.are_all_marked(0..division.tasks).await? {
                return Ok(false);
            }
            self.prepared.ledger().end_overwriting().await?;
            claim.sweep().await.map(|()| true)
        };
        until(self.cancel(), tidy).await
    }

    /// All the stores of a revision are published together, by the last task to finish.
    async fn revise(&self, outputs: &[Range<u32>]) -> Result<bool> {
        let (prepared, cancel) = (self.prepared, self.cancel());
        if self.record.phase() == Some(Phase::Writing) {
            let has_work =
                |task: &u32| prepared.output(*task).is_ok_and(|output| !prepared.division.is_idle(&output, *task));
            let last = until(cancel, self.unmarked(prepared.tasks())).await?.into_iter().rfind(has_work);
            for tasks in outputs {
                self.fill(&prepared.output(tasks.start)?, tasks.clone(), last.unwrap_or(prepared.tasks().end - 1))
                    .await?;
            }
            if self.watch.is_due() {
                until(cancel, self.watch.check(&self.record)).await?;
            }
        }
        let publishing = async {
            if !self.are_all_marked(0..prepared.division.tasks).await? {
                return Ok(false);
            }
            self.meter().enter("publishing");
            let lost = prepared.publisher().publish().await?;
            if !lost.is_empty() {
                return self.report_lost(&lost, prepared.targets.destination.name(), "stays as it was").map(|()| false);
            }
            prepared.claim.sweep().await.map(|()| true)
        };
        until(cancel, publishing).await
    }

    /// Fills the store of each range of tasks, checks the source, and returns whether all of them are published.
    async fn fill_and_publish(&self, batch: &[Range<u32>]) -> Result<bool> {
        let (prepared, cancel) = (self.prepared, self.cancel());
        let tasks = batch[0].start..batch[batch.len() - 1].end;
        let last = until(cancel, self.unmarked(tasks.clone())).await?.pop().unwrap_or(tasks.end - 1);
        let mut states = Vec::new();
        for tasks in batch {
            states.push(self.fill(&prepared.output(tasks.start)?, tasks.clone(), last).await?);
        }
        if self.watch.is_due() {
            until(cancel, self.watch.check(&self.record)).await?;
        }
        let mut published = true;
        for (tasks, state) in batch.iter().zip(states) {
            published &= match state {
                Filled::Published => true,
                Filled::Written => {
                    until(cancel, self.conclude(&prepared.target(&prepared.output(tasks.start)?))).await?
                }
                Filled::Scattered => false,
            };
        }
        Ok(published)
    }

    /// Runs `tasks`, which all write to `output`.
    async fn fill(&self, output: &Arc<Output>, tasks: Range<u32>, last: u32) -> Result<Filled> {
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
        until(self.cancel(), target.conclude(contents, self.intermediate.as_ref())).await.map(|()| Filled::Published)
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

    /// Those of `tasks` that have no marker.
    async fn unmarked(&self, tasks: Range<u32>) -> Result<Vec<u32>> {
        let ledger = self.prepared.ledger();
        let mut marked = ledger.marked(|turn| turn.stage == Stage::Gather && tasks.contains(&turn.task)).await?;
        marked.sort_unstable();
        Ok(tasks.filter(|&task| marked.binary_search(&Turn::gather(task)).is_err()).collect())
    }

    async fn are_all_marked(&self, tasks: Range<u32>) -> Result<bool> {
        let missing: Vec<u32> = self.unmarked(tasks).await?.into_iter().map(|task| self.prepared.id(task)).collect();
        if !missing.is_empty() {
            info!("the target is complete once these tasks are done too: {}", id_ranges(&missing));
        }
        Ok(missing.is_empty())
    }

    /// Fails if any of the tasks whose objects are `lost` is this process's own.
    fn report_lost(&self, lost: &[u32], location: String, result: &str) -> Result<()> {
        let ids: Vec<u32> = lost.iter().map(|&task| self.prepared.id(task)).collect();
        let problem = format!("chunks that these tasks own are missing: {}. Run them again", id_ranges(&ids));
        if self.prepared.tasks().any(|task| lost.contains(&task)) {
            return Err(Error::Store { location, problem });
        }
        warn!("the target {result}, because {problem}");
        Ok(())
    }

    /// The last task to finish publishes. Each writes its marker before it looks for the others', so one always does.
    async fn conclude(&self, target: &TargetStore) -> Result<bool> {
        if !self.are_all_marked(target.tasks.clone()).await? {
            return Ok(false);
        }
        self.meter().enter("publishing");
        let contents = target.contents(&target.tasks).await?;
        target.check_no_hole(&contents)?;
        if !contents.finished {
            let lost: Vec<u32> = target.tasks.clone().filter(|task| !contents.done.contains_key(task)).collect();
            return self.report_lost(&lost, target.store.url(""), "stays closed").map(|()| false);
        }
        self.prepared.recorder().check_stands(&self.record).await?;
        target.conclude(&contents, self.intermediate.as_ref()).await?;
        Ok(true)
    }
}
