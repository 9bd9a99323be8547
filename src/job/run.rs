//! A run: the loop over its outputs, and then publishing.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use super::claiming::leave;
use super::fill::Filled;
use super::prepared::Prepared;
use super::review::{rewritten_attachments, warn_of_rewritten};
use super::start::Run;
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::record::{Phase, Stage, Turn};
use crate::runtime::until;
use crate::setup::{JobSpec, Output, Purpose};
use crate::text::id_ranges;
use crate::workers::Spawned;

/// A process that writes more parts than this publishes them in batches, for each check surveys the whole source.
const MOST_SOURCE_CHECKS: usize = 32;
/// How long after it was cancelled a run still waits for the writes that it cannot recall.
const STOPPING: Duration = Duration::from_millis(1700);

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
    let cancel = given.cancel.clone();
    let out_of_patience = Spawned::new(async move {
        cancel.0.cancelled().await;
        tokio::time::sleep(STOPPING).await;
        Ok(())
    });
    // It has the scratch folder, which a late write would bring back.
    let run = until(&given.cancel, Run::start(&prepared)).await;
    let outcome = match &run {
        Ok(run) => run.finish().await,
        Err(error) => Err(error.clone()),
    };
    let outcome = leave(&prepared, outcome).await;
    // A library's process lives on, and its caller may look at the target, or delete it.
    meter.writes.close();
    if outcome.is_err() {
        tokio::select! {
            () = meter.writes.wait() => {}
            _ = out_of_patience.join() => {}
        }
    }
    outcome
}

impl Run<'_> {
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
                return self
                    .report_lost("chunks or files", &lost, prepared.targets.destination.name(), "stays as it was")
                    .map(|()| false);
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
                Filled::Written => until(cancel, self.conclude(&prepared.output(tasks.start)?)).await?,
                Filled::Scattered => false,
            };
        }
        Ok(published)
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
    fn report_lost(&self, what: &str, lost: &[u32], location: String, result: &str) -> Result<()> {
        let ids: Vec<u32> = lost.iter().map(|&task| self.prepared.id(task)).collect();
        let problem = format!("{what} that these tasks own are missing: {}. Run them again", id_ranges(&ids));
        if self.prepared.tasks().any(|task| lost.contains(&task)) {
            return Err(Error::Store { location, problem });
        }
        warn!("the target {result}, because {problem}");
        Ok(())
    }

    /// The last task to finish publishes. Each writes its marker before it looks for the others', so one always does.
    async fn conclude(&self, output: &Arc<Output>) -> Result<bool> {
        let target = &self.prepared.target(output);
        if !self.are_all_marked(target.tasks.clone()).await? {
            return Ok(false);
        }
        self.meter().enter("publishing");
        if let Some(last) = target.manifest.documents.last().filter(|_| target.tasks.len() > 1) {
            self.prepared
                .give_way(&target.store, || async { Ok(target.store.head(&last.key).await?.is_some()) })
                .await?;
        }
        let contents = target.contents(&target.tasks).await?;
        target.check_no_hole(&contents)?;
        if !contents.finished {
            let lost: Vec<u32> = target.tasks.clone().filter(|task| !contents.done.contains_key(task)).collect();
            return self.report_lost(&contents.loss(), &lost, target.store.url(""), "stays closed").map(|()| false);
        }
        self.prepared.recorder().check_stands(&self.record).await?;
        if !self.prepared.tasks().contains(&target.tasks.start) {
            warn_of_rewritten(&rewritten_attachments(target, output).await?);
        }
        self.publish(target, &contents).await?;
        Ok(true)
    }
}
