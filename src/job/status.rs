//! A recorded job, seen from its target alone: how far it is, and publishing it by hand.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::recorded::{OpenRecord, RecordedSpec, done_tasks};
use crate::error::{Error, Result};
use crate::record::{Attempt, Done, Record, Stage, Turn, Worker, resubmission, stages};
use crate::runtime::until;
use crate::text::join;
use crate::units::{Rate, Size};

/// How far a job is. Ids are as the user counts them, with the task base added.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Whether every task is done and the target opens, with all that the job adds to it.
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

pub async fn status(spec: &RecordedSpec) -> Result<Status> {
    let status = async { describe(OpenRecord::open(spec, "show the status").await?).await };
    until(&spec.cancel, status).await.map_err(Error::into_refusal)
}

async fn describe(opened: OpenRecord<'_>) -> Result<Status> {
    let (record, ledger, stores) = (&opened.record, opened.ledger(), opened.stores().await?);
    let (base, tasks) = (record.fingerprint.task_base, record.fingerprint.tasks);
    let mut counting: Vec<Turn> = done_tasks(&stores).into_iter().map(Turn::gather).collect();
    let finished = counting.len() == tasks as usize;
    if finished {
        counting.extend(ledger.marked(|turn| turn.stage == Stage::Scatter).await?);
    } else if let Some(intermediate) = opened.intermediate().await? {
        let scattered = intermediate.scattered(|_| true).await?.done.into_iter();
        counting.extend(scattered.map(|task| Turn { stage: Stage::Scatter, task }));
    }
    let mut done = BTreeMap::new();
    ledger.visit_markers(counting, |turn, Done { worker, .. }| drop(done.insert(turn, worker))).await?;
    let mut attempts: Vec<_> =
        ledger.attempts(|_| true).await?.into_iter().filter_map(|file| Some((file.turn, file.attempt?))).collect();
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
    let clusters = ledger.clusters().await?;
    let cluster = clusters.last().and_then(Option::as_deref);
    let mut settings = settings(record);
    settings.extend(cluster.map(|name| ("cluster".to_owned(), name.to_owned())));
    Ok(Status {
        complete: finished && record.open_revision().is_none() && stores.iter().all(|(_, contents)| contents.published),
        tasks,
        done: ids(false, |state| state == TaskState::Done),
        missing: ids(false, |state| state != TaskState::Done),
        scatter_missing,
        running,
        version: record.version.clone(),
        settings,
        resubmit: resubmission(scheduler, cluster, &idle),
        details,
    })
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

pub fn settings(record: &Record) -> Vec<(String, String)> {
    fn all(values: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
        join(values, " ")
    }
    fn by_array<T: ToString>(general: &Option<T>, named: &[(String, T)]) -> String {
        let named = named.iter().map(|(name, value)| format!("{name}={}", value.to_string()));
        all(general.iter().map(T::to_string).chain(named))
    }
    let (options, request) = (&record.options, &record.options.request);
    let encodings = &request.encodings;
    let settings = [
        ("source", record.source.location.clone()),
        ("further-sources", all(record.further_sources)),
        ("concat", all(&options.joining.concat)),
        ("overlap", all(options.joining.overlap)),
        ("mismatch", all(options.joining.mismatch)),
        ("unpack", all(options.joining.unpack.then_some(true))),
        ("update", all(record.revision.as_ref().filter(|revision| revision.append.is_none()).map(|_| true))),
        ("append", all(&request.append)),
        ("vars", request.vars.join(",")),
        ("drop", request.drop.join(",")),
        ("selection", all(&request.selections)),
        ("chunks", all(&request.chunks)),
        ("shards", all(&request.shards)),
        ("chunk-size", all(request.chunk_size.map(Size))),
        ("compressor", by_array(&encodings.compressor, &encodings.compressor_for)),
        ("dtype", by_array(&encodings.dtype, &encodings.dtype_for)),
        ("keepbits", by_array(&encodings.keepbits, &encodings.keepbits_for)),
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
