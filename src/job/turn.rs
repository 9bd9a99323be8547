//! One attempt at one task: taking over from earlier attempts, running the engine, and marking the task done.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::{debug, info};

use super::attachments::{Attachments, Before, Copied};
use super::execute::{Execution, StepArray};
use super::explain::explain;
use super::recheck::Recheck;
use super::resume::{kept_objects, left_whole_files, settle_revision, settled_objects, skip_blocks};
use super::watch::SourceWatch;
use crate::budget::lock;
use crate::engine::{Mode, Outcome, Stored};
use crate::error::{Error, Result};
use crate::events::Cancel;
use crate::grid::ChunkSet;
use crate::plan::{ArraySpec, Budget};
use crate::record::{Attempt, Checkpoint, Done, HEARTBEAT, Heartbeat, OpenUploads, Record, Revised, Stage, Turn};
use crate::runtime::until;
use crate::setup::{Division, Output, Scratch, TurnPlan};
use crate::store::{Policy, Store};
use crate::target::{Contents, Intermediate, Recorder, Scattered, TargetStore};

const CHECKPOINT: Duration = Duration::from_secs(30);
/// An attempt's file is rewritten this often at most, if its share has grown by this much.
const PROGRESS_STEP: (Duration, f64) = (Duration::from_millis(1050), 0.01);
/// How long an attempt that is stopping tries to leave its checkpoint and its reason. A bucket may keep it waiting for
/// a second.
const LAST_WORDS: Duration = Duration::from_millis(1250);

/// A turn, and all that it needs of its run.
pub struct TurnRunner<'a> {
    pub turn: Turn,
    /// Whether its marker is this process's last, and so waits for a check of the source. No later process may see what
    /// it has read, for the marker may complete the target, and other tasks survey only their own parts.
    pub is_last: bool,
    pub division: &'a Division,
    pub output: &'a Output,
    pub specs: &'a [ArraySpec],

    pub source: &'a Store,
    pub stored: &'a [Arc<Stored>],
    pub watch: &'a SourceWatch<'a>,
    /// If the work of earlier runs counts only once it is compared with the source.
    pub recheck: Option<Recheck<'a>>,

    // The stores that it may write to, each with what was found there before it.
    pub target: &'a TargetStore,
    pub contents: &'a Contents,
    pub intermediate: Option<&'a Intermediate>,
    pub scattered: Option<&'a Scattered>,

    pub record: &'a Record,
    pub recorder: Recorder<'a>,
    pub budget: &'a Budget,
    pub scratch: &'a Scratch,
    pub policy: &'a Policy,
    pub cancel: &'a Cancel,
}

/// An attempt that is on record.
struct Begun {
    heartbeat: Arc<Heartbeat>,
    plan: TurnPlan,
    scratch: Option<Store>,
    outcomes: BTreeMap<usize, Arc<Mutex<Outcome>>>,
    blocks: BTreeMap<usize, Range<u64>>,
    doubts: bool,
}

impl TurnRunner<'_> {
    pub async fn run(&self) -> Result<()> {
        let cancel = self.cancel;
        let begun = until(cancel, self.begin()).await?;
        let Err(mut error) = until(cancel, self.work(&begun)).await else { return Ok(()) };
        // A chunk that is rewritten or removed under a reader looks damaged.
        if let Error::Chunk { .. } = error
            && let Err(changed @ Error::SourceChanged { .. }) = until(cancel, self.watch.check(self.record)).await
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
            self.target.ledger.remove_markers(&[self.turn]).await.ok();
            if self.target.revising.is_none() {
                self.target.unpublish().await.ok();
            }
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
            // The reason does not wait for a disk's sync.
            let reason = async {
                if self.store().local_path().is_some() {
                    heartbeat.beat().await.ok();
                }
            };
            let last_words = async { tokio::join!(reason, checkpoint, file.abort_uploads(self.store())) };
            timeout(LAST_WORDS, last_words).await.ok();
        }
        Err(error)
    }

    /// The store that this turn writes to.
    fn store(&self) -> &Store {
        let intermediate = self.intermediate.filter(|_| self.turn.stage == Stage::Scatter);
        intermediate.map_or(&self.target.store, |intermediate| &intermediate.store)
    }

    fn temporaries(&self) -> &[String] {
        self.scattered.map_or(&self.contents.temporaries, |scattered| &scattered.temporaries)
    }

    /// Whether a marker that counts has appeared.
    pub async fn is_done(&self) -> Result<bool> {
        let task = self.turn.task;
        if let Some(intermediate) = self.intermediate.filter(|_| self.turn.stage == Stage::Scatter)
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
        let ledger = &self.target.ledger;
        let earlier = ledger.attempts(|turn| turn == self.turn).await?;
        let (is_local, mount) = (self.store().local_path().is_some(), self.store().mount_id());
        let may_be_torn = self.store().writes_in_place() && !earlier.is_empty();
        let doubts = may_be_torn || is_local && !earlier.iter().all(|file| left_whole_files(file, mount));
        if doubts {
            info!("an earlier attempt's last files may not have reached the disk, so only its checkpoint counts");
        } else if !earlier.is_empty() {
            // This attempt's checkpoint is about to vouch for them.
            self.store().sync().await?;
        }
        let grids = self.division.shared_grids(&self.record.stagings)?;
        let mut routes = self.division.routes(self.output, &grids, self.turn);
        let blocks = self.scattered.map(|scattered| skip_blocks(&mut routes, scattered, doubts)).unwrap_or_default();
        // An object that a revision finds may be the old one, so only checkpoints count there.
        let revision = self.record.open_revision();
        let mut checkpoint =
            settled_objects(self.output, &routes, self.contents, &earlier, doubts || revision.is_some());
        self.policy.meter.resumed.add(checkpoint.len());
        if let Some(revision) = revision.filter(|_| self.turn.stage == Stage::Gather) {
            let kept =
                kept_objects(self.output, &self.division.owned(self.output, self.turn.task), self.contents, revision);
            settle_revision(&mut checkpoint, &kept, self.contents, &earlier);
        }
        let outcome = |(&array, written): (&usize, &ChunkSet)| {
            let Revised { pending, replaced, .. } = &checkpoint.revised;
            let pending =
                pending.get(&array).cloned().unwrap_or_else(|| ChunkSet::new(&self.output.manifest.arrays[array].grid));
            let (written, empty, replaces) =
                (written.clone(), checkpoint.empty[&array].clone(), replaced.contains(&array));
            (array, Arc::new(Mutex::new(Outcome { written, empty, pending, replaces })))
        };
        let outcomes = checkpoint.written.iter().map(outcome).collect();
        let plan = TurnPlan::new(self.specs, routes, self.budget)?;
        let scratch = self.scratch.store_for(plan.plan.scratch, self.policy).await?;
        explain(self.output, &plan, self.scratch);

        // The attempt is on disk before its first chunk, and before anything that it takes over is removed.
        let meter = self.policy.meter.clone();
        let heartbeat = Arc::new(Heartbeat::new(ledger.clone(), self.turn, checkpoint, doubts, mount, meter));
        heartbeat.beat().await?;
        if let Err(error) = self.recorder.check_stands(self.record).await {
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
        Ok(Begun { heartbeat, plan, scratch, outcomes, blocks, doubts })
    }

    async fn work(&self, begun: &Begun) -> Result<()> {
        let (ledger, heartbeat) = (&self.target.ledger, &begun.heartbeat);
        let moving = async {
            self.watch.note_reading();
            if let Some(recheck) = self.recheck.as_ref().filter(|_| self.turn.stage == Stage::Gather) {
                let Checkpoint { mut written, empty, .. } = settled(&begun.outcomes);
                written.iter_mut().for_each(|(array, objects)| objects.add(&empty[array]));
                Box::pin(recheck.of(written)).await?;
            }
            let copied = Box::pin(self.copy_attachments(begun)).await?;
            self.run_engine(begun).await?;
            self.policy.meter.enter("syncing");
            self.store().sync().await?;
            if self.is_last {
                self.watch.check(self.record).await?;
            }
            // A write that was dropped half way could bring the attempt's file back after its removal.
            heartbeat.rest().await;
            Ok::<_, Error>(copied)
        };
        let copied = tokio::select! {
            outcome = moving => outcome?,
            replaced = self.keep_beating(heartbeat) => return Err(replaced),
            never = Self::keep_showing_progress(heartbeat) => match never {},
            failure = self.keep_checkpoints(begun) => return Err(failure),
        };
        self.recorder.check_stands(self.record).await?;
        ledger.put_marker(self.turn, &self.marker(begun, copied)?).await?;

        // A twin elsewhere that loses its files now finds the task done.
        for file in ledger.attempts(|turn| turn == self.turn).await? {
            if file.id != heartbeat.id() && !file.attempt.as_ref().is_some_and(Attempt::is_surely_alive) {
                self.target.clear_attempt(&file, Some(self.store()), self.temporaries()).await?;
            }
        }
        heartbeat.drop_all_notes().await?;
        ledger.remove_attempt(self.turn, heartbeat.id()).await
    }

    /// The marker of this turn, once every object that it owns is settled.
    fn marker(&self, Begun { heartbeat, outcomes, blocks, .. }: &Begun, copied: Copied) -> Result<Done> {
        let covers = (self.turn.stage == Stage::Gather).then(|| self.division.owned(self.output, self.turn.task));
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
        let Checkpoint { written, empty, mut revised } = settled(outcomes);
        for (array, mut emptied) in empty.into_iter().filter(|_| self.target.revising.is_some()) {
            emptied.keep_only(&self.output.transfers[array].fresh_objects());
            revised.emptied.extend((!emptied.is_empty()).then_some((array, emptied)));
        }
        revised.attachments = copied.waiting;
        let (blocks, attachments) = (blocks.clone(), copied.versions);
        Ok(Done { worker: heartbeat.worker(), written, covers, blocks, attachments, revised })
    }

    /// Comes before the engine, whose pools then have the memory.
    async fn copy_attachments(&self, Begun { heartbeat, doubts, .. }: &Begun) -> Result<Copied> {
        let files = self.output.attachments_of(self.turn.task);
        if files.is_empty() || self.turn.stage == Stage::Scatter {
            return Ok(Copied::default());
        }
        let revising = self.target.revising.as_ref();
        let versions = match self.record.origin.as_ref().filter(|_| revising.is_some()) {
            Some(origin) => self.recorder.folder.ledger(&origin.fingerprint).attachments(self.output.part).await?,
            None => BTreeMap::new(),
        };
        let target = for_attempt(&self.target.store, heartbeat);
        let attachments = Attachments::new(files, self.source, &target, &self.policy.meter);
        // The chunks are not in the meter's total yet.
        let data = self.specs.iter().map(|spec| spec.bytes(&spec.whole().shape())).fold(0, u64::saturating_add);
        let ahead = (data / self.target.tasks.len() as u64).min(u64::MAX / 4);
        self.policy.meter.ahead.add(ahead);
        let copied = attachments.copy(&Before { revising, versions, doubts: *doubts }).await;
        self.policy.meter.ahead.subtract(ahead);
        copied
    }

    async fn run_engine(&self, Begun { heartbeat, plan, scratch, outcomes, .. }: &Begun) -> Result<()> {
        let own = |store: &Store| for_attempt(store, heartbeat);
        let step_array = |&number: &usize| StepArray {
            number,
            transfer: self.output.transfers[number].clone(),
            stored: self.stored[number].clone(),
            outcome: outcomes[&number].clone(),
        };
        let execution = Execution {
            mode: Mode::Write,
            revision: self.target.revising.as_ref().map(|revising| revising.owner.clone()),
            meter: &self.policy.meter,
            source: self.source,
            target: own(&self.target.store),
            scratch: scratch.clone(),
            shared_scratch: self.intermediate.map(|intermediate| own(&intermediate.store)),
        };
        execution.run(&plan.plan, plan.arrays.iter().map(step_array).collect()).await
    }

    /// Returns only if the job is no longer the recorded one. A missed beat is no reason to stop the work.
    async fn keep_beating(&self, heartbeat: &Heartbeat) -> Error {
        loop {
            sleep(HEARTBEAT).await;
            match self.recorder.check_stands(self.record).await {
                Err(replaced @ (Error::JobChanged { .. } | Error::SourceChanged { .. })) => return replaced,
                _ => heartbeat.beat_and_tidy().await.unwrap_or_else(|error| debug!("missed a heartbeat: {error}")),
            }
        }
    }

    /// Lets `status` keep up with the run, in at most a hundred writes.
    async fn keep_showing_progress(heartbeat: &Heartbeat) -> Infallible {
        let mut shown = 0.0;
        loop {
            sleep(PROGRESS_STEP.0).await;
            let progress = heartbeat.progress();
            if progress >= shown + PROGRESS_STEP.1 && heartbeat.beat().await.is_ok() {
                shown = progress;
            }
        }
    }

    /// Returns only if a sync fails.
    async fn keep_checkpoints(&self, begun: &Begun) -> Error {
        let meter = &self.policy.meter;
        let mut counted = 0;
        loop {
            sleep(CHECKPOINT).await;
            let now = meter.written.get() + meter.empty.get() + meter.unchanged.get();
            if std::mem::replace(&mut counted, now) != now
                && let Err(failure) = self.checkpoint(begun).await
            {
                return failure;
            }
        }
    }

    /// Gives the next heartbeat what has been settled so far, once it is on disk.
    async fn checkpoint(&self, begun: &Begun) -> Result<()> {
        let checkpoint = settled(&begun.outcomes);
        self.store().sync().await.inspect_err(|_| begun.heartbeat.update(|attempt| attempt.doubts = true))?;
        begun.heartbeat.update(|attempt| attempt.checkpoint = checkpoint);
        Ok(())
    }
}

/// `store`, with its temporary files and open uploads known as this attempt's.
fn for_attempt(store: &Store, heartbeat: &Arc<Heartbeat>) -> Store {
    store.with_attempt(heartbeat.id()).with_upload_log(Arc::new(OpenUploads(Arc::downgrade(heartbeat))))
}

/// What the engine has settled so far.
fn settled(outcomes: &BTreeMap<usize, Arc<Mutex<Outcome>>>) -> Checkpoint {
    let mut checkpoint = Checkpoint::default();
    for (&array, outcome) in outcomes {
        let Outcome { written, empty, pending, replaces } = lock(outcome).clone();
        checkpoint.written.insert(array, written);
        checkpoint.empty.insert(array, empty);
        checkpoint.revised.pending.extend((!pending.is_empty()).then_some((array, pending)));
        checkpoint.revised.replaced.extend(replaces.then_some(array));
    }
    checkpoint
}
