//! A recorded job, seen from its target alone: how far it is, and publishing it by hand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Serialize, Serializer};

use crate::error::{Error, Result};
use crate::events::Cancel;
use crate::record::{Attempt, Done, Ledger, Record, Stage, State, Turn, Worker, resubmission, stages};
use crate::runtime::{block_on, until};
use crate::store::{Location, Policy, SMALL_REQUESTS};
use crate::target::{Claim, Clearing, Destination, Intermediate, Scope, Site, Standing, Targets};
use crate::text::{id_ranges, join};
use crate::units::{Rate, Size};

/// How far a job is. Ids are as the user counts them, with the task base added.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Whether every task is done and the target opens.
    pub complete: bool,
    /// How many tasks the job has.
    pub tasks: u32,
    /// The tasks whose chunks are all in the target.
    pub done: Vec<u32>,
    /// All the others, running or not.
    pub missing: Vec<u32>,
    /// The tasks that have yet to finish their scatter, in a job with a shared intermediate.
    pub scatter_missing: Vec<u32>,
    /// The tasks that are running now, in either stage.
    pub running: Vec<u32>,
    /// The version of rechunk that recorded the job.
    pub version: String,
    /// The recorded options, by name. A JSON object when serialised.
    #[serde(serialize_with = "as_object")]
    pub settings: Vec<(String, String)>,
    /// The scheduler's option for the tasks of the current stage that are neither done nor running. May be empty.
    pub resubmit: String,
    /// Each task in each stage.
    pub details: Vec<TaskStatus>,
}

fn as_object<S: Serializer>(pairs: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

/// One task in one stage, by its marker or its latest attempt.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TaskStatus {
    /// Its id.
    pub id: u32,
    /// Its stage, in a job with a shared intermediate.
    pub stage: Option<Stage>,
    /// Where it stands.
    pub state: TaskState,
    /// The machine that ran it.
    pub host: Option<String>,
    /// The share of its work that is done, from 0 to 1.
    pub progress: f64,
    /// The peak resident size of its process.
    pub peak_memory_bytes: Option<u64>,
    /// Why it failed.
    pub error: Option<String>,
    /// The scheduler's id of the job that ran it.
    pub scheduler_job: Option<String>,
}

/// Where a task stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TaskState {
    /// Finished, and all that it wrote is there.
    Done,
    /// Heard from within the last minute.
    Running,
    /// Silent for over a minute: killed, frozen, or cut off from the store.
    Stalled,
    /// Ended without finishing.
    Failed,
    /// Not started, or what it wrote is gone.
    Missing,
}

impl std::fmt::Display for TaskState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The job that is recorded for a target. Its source is not needed.
#[derive(Debug, Clone)]
#[must_use]
pub struct Recorded {
    target: Location,
    state: Option<Location>,
    shared_scratch: Option<Location>,
    retry_for: Option<Duration>,
    cancel: Cancel,
}

/// A record, and the stores that it is about.
struct Opened {
    record: Record,
    state: State,
    targets: Targets,
    policy: Policy,
}

/// The stores in which any task has finished.
type Sites = Vec<(Site, Standing)>;

impl Recorded {
    /// The job that writes `target`, which holds `{task}` if the job's did.
    pub fn new(target: impl Into<Location>) -> Self {
        Self { target: target.into(), state: None, shared_scratch: None, retry_for: None, cancel: Cancel::new() }
    }

    /// Where the record lives. Default: `<target>.rechunk`.
    pub fn state(self, location: impl Into<Location>) -> Self {
        Self { state: Some(location.into()), ..self }
    }

    /// The job's shared scratch. Needed only for one in the caller's own store, which a record cannot name.
    pub fn shared_scratch(self, location: impl Into<Location>) -> Self {
        Self { shared_scratch: Some(location.into()), ..self }
    }

    /// How long a store may make no progress before giving up. Default: 15 minutes.
    pub fn retry_for(self, patience: Duration) -> Self {
        Self { retry_for: Some(patience), ..self }
    }

    /// Lets another thread or task stop the call.
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// What is done, running, stalled or missing. Writes nothing.
    pub fn status(&self) -> Result<Status> {
        block_on(self.status_async())
    }

    /// Publishes the target once every task is done. The last task does this by itself, unless it is killed first.
    pub fn finalize(&self) -> Result<()> {
        block_on(self.finalize_async())
    }

    /// [`status`](Self::status) on the caller's runtime.
    pub async fn status_async(&self) -> Result<Status> {
        let status = async { self.describe(self.open("show the status").await?).await };
        until(&self.cancel, status).await.map_err(Error::into_refusal)
    }

    /// [`finalize`](Self::finalize) on the caller's runtime.
    pub async fn finalize_async(&self) -> Result<()> {
        let opened = until(&self.cancel, self.open("finalize")).await.map_err(Error::into_refusal)?;
        let claim = Claim::new(&opened.state.store, opened.targets.destination.name());
        let outcome = until(&self.cancel, self.publish(opened, &claim)).await;
        claim.lower(&outcome).await;
        outcome
    }

    async fn publish(&self, seen: Opened, claim: &Claim) -> Result<()> {
        let checks = async {
            claim.raise(&Scope::Job(seen.record.fingerprint.id())).await?;
            // Only now can no other job change what is seen.
            let record = seen.state.read().await?.filter(|now| now.fingerprint == seen.record.fingerprint);
            let not_ready = |problem: String| Error::NotReady { step: "finalize", problem };
            let record = record.ok_or_else(|| not_ready("its record has just been replaced".to_owned()))?;
            if let Some(array) = record.spoiled_by {
                return Err(not_ready(format!(
                    "the source of '{array}' changed while it ran. Start afresh with --overwrite"
                )));
            }
            if Clearing::interrupted(&seen.state).await?.is_some() {
                return Err(Clearing::unfinished(seen.targets.destination.name()));
            }
            let opened = Opened { record, targets: seen.targets.with_fence(claim.fence()), ..seen };
            let sites = opened.sites().await?;
            sites.iter().try_for_each(|(site, standing)| site.check_no_hole(standing))?;
            let (done, base) = (done_tasks(&sites), opened.record.fingerprint.task_base);
            let missing: Vec<u32> = opened.record.fingerprint.ids().filter(|id| !done.contains(&(id - base))).collect();
            if !missing.is_empty() {
                return Err(not_ready(format!("these tasks are not done: {}. Run them first", id_ranges(&missing))));
            }
            Ok((opened, sites))
        };
        let (opened, sites) = checks.await.map_err(Error::into_refusal)?;
        let intermediate = self.intermediate(&opened).await.unwrap_or_else(|error| {
            tracing::warn!("the intermediate stays: {error}");
            None
        });
        let intermediate = intermediate.map(|intermediate| intermediate.with_fence(claim.fence()));
        for (site, standing) in &sites {
            site.check_is_ours(standing).await?;
            site.conclude(standing, intermediate.as_ref()).await?;
        }
        opened.ledger().end_overwriting().await?;
        claim.sweep().await
    }

    async fn open(&self, step: &'static str) -> Result<Opened> {
        let usual = Policy::default();
        let policy = Policy { retry_for: self.retry_for.unwrap_or(usual.retry_for), ..usual };
        let destination = Destination::new(Some(&self.target), self.state.as_ref())?;
        let (targets, state) = (destination.open(&policy).await?, destination.open_state(&policy).await?);
        state.store.check_readable().await?;
        let record = state.read().await?.ok_or_else(|| {
            let problem =
                format!("no job is recorded at {}. Check --target, and --state if the job had one", state.url());
            Error::NotReady { step, problem }
        })?;
        Ok(Opened { record, state, targets, policy })
    }

    async fn intermediate(&self, opened: &Opened) -> Result<Option<Intermediate>> {
        Intermediate::open(&opened.record, opened.ledger(), self.shared_scratch.as_ref(), &opened.policy).await
    }

    async fn describe(&self, opened: Opened) -> Result<Status> {
        let (record, ledger, sites) = (&opened.record, opened.ledger(), opened.sites().await?);
        let (base, tasks) = (record.fingerprint.task_base, record.fingerprint.tasks);
        let mut counting: Vec<Turn> = done_tasks(&sites).into_iter().map(Turn::gather).collect();
        let finished = counting.len() == tasks as usize;
        if finished {
            counting.extend(ledger.marked(|turn| turn.stage == Stage::Scatter).await?);
        } else if let Some(intermediate) = self.intermediate(&opened).await? {
            let scattered = intermediate.scattered(|_| true).await?.done.into_iter();
            counting.extend(scattered.map(|task| Turn { stage: Stage::Scatter, task }));
        }
        let mut done = BTreeMap::new();
        ledger.visit_markers(counting, |turn, Done { worker, .. }| drop(done.insert(turn, worker))).await?;
        let mut attempts: Vec<_> = ledger
            .attempts(|_| true)
            .await?
            .into_iter()
            .filter_map(|filed| Some((filed.turn, filed.attempt?)))
            .collect();
        attempts.sort_by_key(|(_, attempt)| (attempt.seems_alive(), attempt.worker.pulse.at));
        let latest: BTreeMap<Turn, Attempt> = attempts.into_iter().collect();

        let turns = stages(&record.stagings).iter().flat_map(|&stage| (0..tasks).map(move |task| Turn { stage, task }));
        let details: Vec<TaskStatus> = turns
            .map(|turn| {
                let stage = record.is_staged().then_some(turn.stage);
                TaskStatus::new(base + turn.task, stage, done.get(&turn), latest.get(&turn))
            })
            .collect();
        let ids = |scatter: bool, wanted: fn(TaskState) -> bool| -> Vec<u32> {
            let in_stage = details.iter().filter(|task| (task.stage == Some(Stage::Scatter)) == scatter);
            in_stage.filter(|task| wanted(task.state)).map(|task| task.id).collect()
        };
        let scatter_missing = if finished { Vec::new() } else { ids(true, |state| state != TaskState::Done) };
        let mut running = [true, false].map(|scatter| ids(scatter, |state| state == TaskState::Running)).concat();
        running.sort_unstable();
        running.dedup();
        let idle = ids(!scatter_missing.is_empty(), |state| !matches!(state, TaskState::Done | TaskState::Running));
        let mut workers = latest.values().map(|attempt| &attempt.worker).chain(done.values());
        let scheduler = workers.find_map(|worker| worker.element.as_ref()).map(|element| element.scheduler.as_str());
        Ok(Status {
            complete: finished && sites.iter().all(|(_, standing)| standing.published),
            tasks,
            done: ids(false, |state| state == TaskState::Done),
            missing: ids(false, |state| state != TaskState::Done),
            scatter_missing,
            running,
            version: record.version.clone(),
            settings: settings(record),
            resubmit: resubmission(scheduler, &idle),
            details,
        })
    }
}

impl Opened {
    fn ledger(&self) -> Ledger {
        self.state.ledger(&self.record.fingerprint)
    }

    async fn sites(&self) -> Result<Sites> {
        let (base, tasks) = (self.record.fingerprint.task_base, self.record.fingerprint.tasks);
        let marked = self.ledger().marked(|turn| turn.stage == Stage::Gather && turn.task < tasks).await?;
        let template = self.targets.destination.template.as_ref();
        let mut parts: Vec<Option<u32>> = marked.into_iter().map(|turn| template.map(|_| turn.task)).collect();
        parts.dedup();
        let look = |part: Option<u32>| async move {
            let (ledger, store) = (self.ledger(), self.targets.store(base + part.unwrap_or(0)));
            let Some(manifest) = ledger.manifest(part).await? else { return Ok(None) };
            let tasks = part.map_or(0..tasks, |task| task..task + 1);
            let site = Site { store, ledger, manifest: Arc::new(manifest), tasks, owned: None };
            let standing = site.standing(&site.tasks).await?;
            Ok::<_, Error>(Some((site, standing)))
        };
        let sites: Vec<_> = stream::iter(parts).map(look).buffered(SMALL_REQUESTS).try_collect().await?;
        Ok(sites.into_iter().flatten().collect())
    }
}

/// The tasks whose markers count.
fn done_tasks(sites: &Sites) -> BTreeSet<u32> {
    sites.iter().flat_map(|(_, standing)| standing.done.keys().copied()).collect()
}

impl TaskStatus {
    fn new(id: u32, stage: Option<Stage>, done: Option<&Worker>, attempt: Option<&Attempt>) -> Self {
        let (state, error) = match attempt {
            _ if done.is_some() => (TaskState::Done, None),
            None => (TaskState::Missing, None),
            Some(Attempt { error: Some(error), .. }) => (TaskState::Failed, Some(error.clone())),
            Some(attempt) if attempt.worker.pulse.is_alive() == Some(false) => {
                (TaskState::Failed, Some("its process ended without a word, as when it is killed".to_owned()))
            }
            Some(attempt) if attempt.worker.pulse.is_stalled() => (TaskState::Stalled, None),
            Some(_) => (TaskState::Running, None),
        };
        let worker: Option<&Worker> = done.or(attempt.map(|attempt| &attempt.worker));
        Self {
            id,
            stage,
            state,
            host: worker.map(|worker| worker.pulse.process.host.clone()),
            progress: if done.is_some() { 1.0 } else { attempt.map_or(0.0, |attempt| attempt.progress) },
            peak_memory_bytes: worker.map(|worker| worker.peak_memory_bytes),
            error,
            scheduler_job: worker.and_then(|worker| worker.element.as_ref()?.job.clone()),
        }
    }
}

fn settings(record: &Record) -> Vec<(String, String)> {
    fn all(values: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
        join(values, " ")
    }
    let (options, request) = (&record.options, &record.options.request);
    let settings = [
        ("source", record.source.location.clone()),
        ("vars", request.vars.join(",")),
        ("selection", all(&request.selections)),
        ("chunks", all(&request.chunks)),
        ("shards", all(&request.shards)),
        ("chunk-size", all(request.chunk_size.map(Size))),
        ("compressor", all(&request.compressor)),
        ("zarr-format", all(request.format)),
        ("split", all(&request.split)),
        ("tasks", all(options.tasks)),
        ("task-base", all(options.task_base)),
        ("shared-scratch", all(record.shared_scratch.iter().map(|place| &place.location))),
        ("max-mem", all(options.max_mem.map(Size))),
        ("threads", all(options.threads)),
        ("scratch", all(options.scratch.iter().map(|folder| folder.display()))),
        ("max-scratch", all(options.max_scratch.map(Size))),
        ("max-bandwidth", all(options.max_bandwidth.map(Rate))),
        ("max-read-bandwidth", all(options.max_read_bandwidth.map(Rate))),
        ("job-bandwidth", all(options.job_bandwidth.map(Rate))),
        ("concurrent", all(options.concurrent)),
        ("retry-for", all(options.retry_for.map(humantime::format_duration))),
    ];
    settings.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.to_owned(), value)).collect()
}
