//! A recorded job, seen from its target alone: how far it is, and publishing it by hand.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Serialize, Serializer};

use super::SMALL_REQUESTS;
use super::destination::Destination;
use super::intermediate::Intermediate;
use super::record::{Attempt, Done, Ledger, Record, Stage, Turn, Worker};
use super::runtime::{block_on, until};
use super::scheduler::resubmission;
use super::standing::{Site, Standing};
use crate::error::{Error, Result};
use crate::events::Cancel;
use crate::store::{Location, Policy};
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

/// A record, and those of its stores in which any task has finished.
struct Opened {
    record: Record,
    ledger: Ledger,
    policy: Policy,
    sites: Vec<(Site, Standing)>,
}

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
        until(&self.cancel, async {
            let opened = self.open("finalize").await.map_err(Error::into_refusal)?;
            let done = opened.done();
            let base = opened.record.fingerprint.task_base;
            let missing: Vec<u32> =
                opened.record.fingerprint.ids().filter(|id| !done.contains_key(&(id - base))).collect();
            if !missing.is_empty() {
                let problem = format!("these tasks are not done: {}. Run them first", id_ranges(&missing));
                return Err(Error::NotReady { step: "finalize", problem });
            }
            let intermediate = self.intermediate(&opened).await.unwrap_or_else(|error| {
                tracing::warn!("the intermediate stays: {error}");
                None
            });
            for (site, standing) in &opened.sites {
                site.check_is_ours(standing).await?;
                site.conclude(standing, intermediate.as_ref()).await?;
            }
            Ok(())
        })
        .await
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
        let (ledger, tasks) = (state.ledger(&record.fingerprint), record.fingerprint.tasks);
        let marked = ledger.marked().await?.into_iter().filter(|turn| turn.stage == Stage::Gather && turn.task < tasks);
        let mut parts: Vec<Option<u32>> = marked.map(|turn| destination.template.as_ref().map(|_| turn.task)).collect();
        parts.dedup();
        let look = |part: Option<u32>| {
            let (ledger, store) = (ledger.clone(), targets.store(record.fingerprint.task_base + part.unwrap_or(0)));
            async move {
                let Some(manifest) = ledger.manifest(part).await? else { return Ok(None) };
                let tasks = part.map_or(0..tasks, |task| task..task + 1);
                let site = Site { store, ledger, manifest: Arc::new(manifest), tasks };
                let standing = site.standing(&site.tasks).await?;
                Ok::<_, Error>(Some((site, standing)))
            }
        };
        let sites: Vec<_> = stream::iter(parts).map(look).buffered(SMALL_REQUESTS).try_collect().await?;
        Ok(Opened { record, ledger, policy, sites: sites.into_iter().flatten().collect() })
    }

    async fn intermediate(&self, opened: &Opened) -> Result<Option<Intermediate>> {
        Intermediate::open(&opened.record, opened.ledger.clone(), self.shared_scratch.as_ref(), &opened.policy).await
    }

    async fn describe(&self, opened: Opened) -> Result<Status> {
        let Opened { record, ledger, sites, .. } = &opened;
        let (base, tasks) = (record.fingerprint.task_base, record.fingerprint.tasks);
        let mut done: BTreeMap<Turn, Done> =
            opened.done().into_iter().map(|(task, done)| (Turn::gather(task), done.clone())).collect();
        let finished = done.len() == tasks as usize;
        if finished {
            done.extend(ledger.markers(|turn| turn.stage == Stage::Scatter).await?);
        } else if let Some(intermediate) = self.intermediate(&opened).await? {
            let scattered = intermediate.scattered(|_| true).await?.done.into_iter();
            done.extend(scattered.map(|(task, done)| (Turn { stage: Stage::Scatter, task }, done)));
        }
        let mut attempts: Vec<_> = ledger
            .attempts(|_| true)
            .await?
            .into_iter()
            .filter_map(|filed| Some((filed.turn, filed.attempt?)))
            .collect();
        attempts.sort_by_key(|(_, attempt)| (attempt.seems_alive(), attempt.worker.pulse.at));
        let latest: BTreeMap<Turn, Attempt> = attempts.into_iter().collect();

        let turns = super::layout::stages(&record.stagings)
            .iter()
            .flat_map(|&stage| (0..tasks).map(move |task| Turn { stage, task }));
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
        let mut workers = latest.values().map(|attempt| &attempt.worker).chain(done.values().map(|done| &done.worker));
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
    /// The markers that count, by task.
    fn done(&self) -> BTreeMap<u32, &Done> {
        self.sites.iter().flat_map(|(_, standing)| &standing.done).map(|(&task, done)| (task, done)).collect()
    }
}

impl TaskStatus {
    fn new(id: u32, stage: Option<Stage>, done: Option<&Done>, attempt: Option<&Attempt>) -> Self {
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
        let worker: Option<&Worker> = done.map(|done| &done.worker).or(attempt.map(|attempt| &attempt.worker));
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
