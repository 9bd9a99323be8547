//! One attempt at one task: taking over from earlier attempts, running the engine, and marking the task done.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::{debug, info};

use super::run::Run;
use crate::budget::lock;
use crate::engine::{self, Context, Mode, Outcome, Work};
use crate::error::{Error, Result};
use crate::grid::ChunkSet;
use crate::machine::Process;
use crate::plan::{ArraySpec, Route};
use crate::record::{Attempt, AttemptFile, Checkpoint, Done, HEARTBEAT, Heartbeat, OpenUploads, Stage, Turn};
use crate::runtime::until;
use crate::setup::{Output, TurnPlan};
use crate::store::Store;
use crate::target::{Contents, Scattered, TargetStore};

const CHECKPOINT: Duration = Duration::from_secs(30);
/// How long an attempt that is stopping tries to leave its checkpoint and its reason.
const LAST_WORDS: Duration = Duration::from_millis(1000);

/// A turn, and what was found of the stores before it.
pub struct Taking<'a> {
    pub run: &'a Run<'a>,
    pub target: &'a TargetStore,
    pub output: &'a Output,
    pub specs: &'a [ArraySpec],
    pub contents: &'a Contents,
    pub scattered: Option<&'a Scattered>,
    pub turn: Turn,
    /// Whether its marker may be the one that completes the target, and so waits for a check of the source.
    pub is_last: bool,
}

/// An attempt that is on record.
struct Begun {
    heartbeat: Arc<Heartbeat>,
    plan: TurnPlan,
    scratch: Option<Store>,
    outcomes: BTreeMap<usize, Arc<Mutex<Outcome>>>,
    blocks: BTreeMap<usize, Range<u64>>,
}

impl Taking<'_> {
    pub async fn take(&self) -> Result<()> {
        let cancel = &self.run.prepared.setup.spec.cancel;
        let begun = until(cancel, self.begin()).await?;
        let Err(mut error) = until(cancel, self.work(&begun)).await else { return Ok(()) };
        // A chunk that is rewritten or removed under a reader looks damaged.
        if let Error::Chunk { .. } = error
            && let Err(changed @ Error::SourceChanged { .. }) = until(cancel, self.run.check_source()).await
        {
            error = changed;
        }
        let heartbeat = &begun.heartbeat;
        // A twin that finishes first takes away this attempt's temporary files, or the intermediate.
        let may_be_done = matches!(error, Error::Store { .. } | Error::Chunk { .. } | Error::WriteBack { .. });
        if may_be_done && matches!(until(cancel, self.is_done()).await, Ok(true)) {
            if !matches!(error, Error::WriteBack { .. }) {
                info!("another attempt finished this task meanwhile");
                return until(cancel, self.target.clear_attempt(&heartbeat.file(), Some(self.store()), &[])).await;
            }
            // The files that were lost may have replaced the twin's.
            self.target.ledger.remove_markers(&[self.turn]).await.and(self.target.unpublish().await).ok();
        }
        if !matches!(error, Error::JobChanged { .. }) {
            heartbeat.update(|attempt| attempt.error = Some(error.to_string()));
            let file = heartbeat.file();
            // A sync may push all of scratch to the disk too, and no process can end before it returns.
            let is_quick = begun.scratch.is_none() || self.store().local_path().is_none();
            let checkpoint = async {
                if is_quick {
                    self.checkpoint(&begun).await.ok();
                    heartbeat.beat().await.ok();
                }
            };
            let last_words = async { tokio::join!(heartbeat.beat(), checkpoint, file.abort_uploads(self.store())) };
            timeout(LAST_WORDS, last_words).await.ok();
        }
        Err(error)
    }

    /// The store that this turn writes to.
    fn store(&self) -> &Store {
        let intermediate = self.run.intermediate.as_ref().filter(|_| self.turn.stage == Stage::Scatter);
        intermediate.map_or(&self.target.store, |intermediate| &intermediate.store)
    }

    fn temporaries(&self) -> &[String] {
        self.scattered.map_or(&self.contents.temporaries, |scattered| &scattered.temporaries)
    }

    /// Whether a marker that counts has appeared.
    pub async fn is_done(&self) -> Result<bool> {
        let task = self.turn.task;
        if let Some(intermediate) = self.run.intermediate.as_ref().filter(|_| self.turn.stage == Stage::Scatter)
            && intermediate.scattered(|other| other == task).await?.done.contains(&task)
        {
            return Ok(true);
        }
        let needed = if self.turn.stage == Stage::Scatter { self.target.tasks.clone() } else { task..task + 1 };
        if self.target.ledger.marked(|turn| turn == Turn::gather(task)).await?.is_empty() {
            return Ok(false);
        }
        let done = self.target.contents(&needed).await?.done;
        Ok(needed.into_iter().all(|task| done.contains_key(&task)))
    }

    async fn begin(&self) -> Result<Begun> {
        let (prepared, ledger) = (&self.run.prepared, &self.target.ledger);
        let earlier = ledger.attempts(|turn| turn == self.turn).await?;
        let (is_local, mount) = (self.store().local_path().is_some(), self.store().mount_id());
        let doubts = is_local && !earlier.iter().all(|file| left_whole_files(file, mount));
        if doubts {
            info!("an earlier attempt's last files may not have reached the disk, so only its checkpoint counts");
        } else if !earlier.is_empty() {
            // This attempt's checkpoint is about to vouch for them.
            self.store().sync().await?;
        }
        let mut routes = prepared.division.routes(self.output, self.specs, &self.run.record.stagings, self.turn);
        let blocks = self.skip_blocks(&mut routes, doubts);
        let checkpoint = self.take_over(&routes, &earlier, doubts);
        let outcome = |(&array, written): (&usize, &ChunkSet)| {
            (array, Arc::new(Mutex::new(Outcome { written: written.clone(), empty: checkpoint.empty[&array].clone() })))
        };
        let outcomes = checkpoint.written.iter().map(outcome).collect();
        let plan = TurnPlan::new(self.specs, routes, &self.run.budget)?;
        let scratch = self.run.scratch.store_for(plan.plan.scratch, &prepared.setup.policy).await?;
        self.run.explain(self.output, &plan);

        // The attempt is on disk before its first chunk, and before anything that it takes over is removed.
        let meter = prepared.setup.policy.meter.clone();
        let heartbeat = Arc::new(Heartbeat::new(ledger.clone(), self.turn, checkpoint, doubts, mount, meter));
        heartbeat.beat().await?;
        if let Err(error) = prepared.recorder().check_stands(&self.run.record).await {
            ledger.remove_attempt(self.turn, heartbeat.id()).await?;
            return Err(error);
        }
        if self.contents.stale.contains(&self.turn)
            || self.scattered.is_some_and(|found| found.stale.contains(&self.turn))
        {
            ledger.remove_markers(&[self.turn]).await?;
        }
        ledger.sync().await?;
        for file in earlier.iter().filter(|file| file.attempt.as_ref().is_none_or(Attempt::is_dead)).collect::<Vec<_>>()
        {
            self.target.clear_attempt(file, Some(self.store()), self.temporaries()).await?;
        }
        Ok(Begun { heartbeat, plan, scratch, outcomes, blocks })
    }

    /// Takes the blocks that exist out of a scatter, and returns all that it is answerable for.
    fn skip_blocks(&self, routes: &mut Vec<(usize, Route)>, doubts: bool) -> BTreeMap<usize, Range<u64>> {
        let (mut all, mut skipped) = (BTreeMap::new(), 0);
        routes.retain_mut(|(array, route)| {
            let (Route::Scatter(_, blocks), Some(scattered)) = (route, self.scattered) else { return true };
            let count = blocks.len();
            all.insert(*array, blocks[0]..blocks[count - 1] + 1);
            blocks.retain(|&block| doubts || !scattered.holds(*array, block));
            skipped += count - blocks.len();
            !blocks.is_empty()
        });
        if skipped > 0 {
            info!("resuming: skipping {skipped} blocks of the intermediate that an earlier run wrote");
        }
        all
    }

    /// The objects of this turn that need no more work, with an entry for each of its arrays.
    fn take_over(&self, routes: &[(usize, Route)], earlier: &[AttemptFile], doubts: bool) -> Checkpoint {
        let (mut settled, mut owned) = (Checkpoint::default(), 0u64);
        for (array, route) in routes {
            let encoding = &self.output.transfers[*array].target;
            let none = || ChunkSet::new(&encoding.objects());
            let written = settled.written.entry(*array).or_insert_with(none);
            let empty = settled.empty.entry(*array).or_insert_with(none);
            let (Route::Own(region) | Route::Gather(_, region)) = route else { continue };
            let cells = region.cells_touched(encoding.object());
            owned = owned.saturating_add(cells.len());
            let mut vouched = none();
            for Attempt { checkpoint, .. } in earlier.iter().filter_map(|file| file.attempt.as_ref()) {
                checkpoint.written.get(array).inspect(|set| vouched.add(set));
                checkpoint.empty.get(array).inspect(|set| empty.add(set));
            }
            for index in self.contents.objects[*array].within(&cells).filter(|index| !doubts || vouched.contains(index))
            {
                written.insert(&index);
            }
        }
        let skipped: u64 = settled.written.values().chain(settled.empty.values()).map(ChunkSet::len).sum();
        if skipped > 0 {
            info!("resuming: skipping {skipped} of {owned} target objects that an earlier run finished");
            self.run.prepared.setup.policy.meter.resumed.add(skipped);
        }
        settled
    }

    async fn work(&self, begun: &Begun) -> Result<()> {
        let (prepared, ledger, heartbeat) = (&self.run.prepared, &self.target.ledger, &begun.heartbeat);
        let moving = async {
            self.run.has_read_unchecked.store(true, Relaxed);
            self.run_engine(begun).await?;
            prepared.setup.policy.meter.enter("syncing");
            self.store().sync().await?;
            if self.is_last { self.run.check_source().await } else { Ok(()) }
        };
        tokio::select! {
            outcome = moving => outcome?,
            replaced = self.keep_beating(heartbeat) => return Err(replaced),
            failure = self.keep_checkpoints(begun) => return Err(failure),
        }
        prepared.recorder().check_stands(&self.run.record).await?;
        ledger.put_marker(self.turn, &self.marker(begun)?).await?;

        // A twin elsewhere that loses its files now finds the task done.
        for file in ledger.attempts(|turn| turn == self.turn).await? {
            if file.id != heartbeat.id() && !file.attempt.as_ref().is_some_and(Attempt::is_surely_alive) {
                self.target.clear_attempt(&file, Some(self.store()), self.temporaries()).await?;
            }
        }
        ledger.remove_attempt(self.turn, heartbeat.id()).await
    }

    /// The marker of this turn, once every object that it owns is settled.
    fn marker(&self, Begun { heartbeat, outcomes, blocks, .. }: &Begun) -> Result<Done> {
        let covers =
            (self.turn.stage == Stage::Gather).then(|| self.run.prepared.division.owned(self.output, self.turn.task));
        for (array, cells) in covers.iter().flatten() {
            let (grid, outcome) = (&self.output.manifest.arrays[*array], lock(&outcomes[array]));
            let mut unsettled = ChunkSet::new(&grid.grid);
            unsettled.insert_all(cells);
            unsettled.remove(&outcome.written);
            unsettled.remove(&outcome.empty);
            if let Some(index) = unsettled.into_indices().next() {
                return Err(Error::system(
                    "go on (this is a bug in rechunk)",
                    format!("{} was passed over", grid.key(&index)),
                ));
            }
        }
        let written = outcomes.iter().map(|(&array, outcome)| (array, lock(outcome).written.clone())).collect();
        Ok(Done { worker: heartbeat.worker(), written, covers, blocks: blocks.clone() })
    }

    async fn run_engine(&self, Begun { heartbeat, plan, scratch, outcomes, .. }: &Begun) -> Result<()> {
        let prepared = &self.run.prepared;
        let uploads = Arc::new(OpenUploads(Arc::downgrade(heartbeat)));
        let own = |store: &Store| store.with_attempt(heartbeat.id()).with_upload_log(uploads.clone());
        let target = own(&self.target.store);
        let work = |&array: &usize| {
            let outcome = outcomes[&array].clone();
            let mut finished = lock(&outcome).written.clone();
            finished.add(&lock(&outcome).empty);
            Work {
                array,
                transfer: self.output.transfers[array].clone(),
                stored: prepared.survey.stored[array].clone(),
                source: prepared.setup.source.store.clone(),
                target: target.clone(),
                finished: Arc::new(finished),
                outcome,
            }
        };
        let work = plan.arrays.iter().map(work).collect();
        let context = Context {
            meter: prepared.setup.policy.meter.clone(),
            mode: Mode::Write,
            scratch: scratch.clone(),
            compress_scratch: crate::spill::outgrows_page_cache(plan.plan.scratch),
            shared_scratch: self.run.intermediate.as_ref().map(|intermediate| own(&intermediate.store)),
        };
        engine::run(&plan.plan, work, &context).await
    }

    /// Returns only if the job is no longer the recorded one. A missed beat is no reason to stop the work.
    async fn keep_beating(&self, heartbeat: &Heartbeat) -> Error {
        loop {
            sleep(HEARTBEAT).await;
            match self.run.prepared.recorder().check_stands(&self.run.record).await {
                Err(replaced @ (Error::JobChanged { .. } | Error::SourceChanged { .. })) => return replaced,
                _ => heartbeat.beat().await.unwrap_or_else(|error| debug!("missed a heartbeat: {error}")),
            }
        }
    }

    /// Returns only if a sync fails.
    async fn keep_checkpoints(&self, begun: &Begun) -> Error {
        let meter = &self.run.prepared.setup.policy.meter;
        let mut settled = 0;
        loop {
            sleep(CHECKPOINT).await;
            let now = meter.written.get() + meter.empty.get();
            if std::mem::replace(&mut settled, now) != now
                && let Err(failure) = self.checkpoint(begun).await
            {
                return failure;
            }
        }
    }

    /// Gives the next heartbeat what has been settled so far, once it is on disk.
    async fn checkpoint(&self, begun: &Begun) -> Result<()> {
        let mut checkpoint = Checkpoint::default();
        for (&array, outcome) in &begun.outcomes {
            let outcome = lock(outcome);
            checkpoint.written.insert(array, outcome.written.clone());
            checkpoint.empty.insert(array, outcome.empty.clone());
        }
        self.store().sync().await.inspect_err(|_| begun.heartbeat.update(|attempt| attempt.doubts = true))?;
        begun.heartbeat.update(|attempt| attempt.checkpoint = checkpoint);
        Ok(())
    }
}

/// Whether every local file that an attempt gave its name is whole. Under one running kernel and one mount it is,
/// synced or not, unless a write-back failed.
fn left_whole_files(file: &AttemptFile, mount: Option<u64>) -> bool {
    file.attempt.as_ref().is_some_and(|attempt| {
        !attempt.doubts
            && Process::current().shares_kernel_with(&attempt.worker.pulse.process)
            && attempt.mount.is_none_or(|was| Some(was) == mount)
    })
}
