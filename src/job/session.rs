//! Everything that is opened and checked before a job writes its first byte.

use std::ops::Range;
use std::sync::Arc;

use tracing::info;
use xxhash_rust::xxh3::xxh3_64;

use super::layout::{Layout, Output, Source};
use super::names::check_names;
use super::overhead::Purpose;
use super::prediction::{fit, predict};
use super::recall::recall;
use super::resources::{Resources, upload_rate};
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::plan::Staging;
use crate::record::{ArrayPrint, FORMAT, Fingerprint, Options, Place, Record, State};
use crate::setup::JobSpec;
use crate::store::{Location, Pacer, Policy};
use crate::target::{Claim, Destination, Recorder, Site, Targets};
use crate::units::{MIB, Rate};
use crate::version::VERSION;

pub struct Session {
    /// With what the record adds to it.
    pub job: JobSpec,
    pub resources: Resources,
    pub layout: Arc<Layout>,
    pub survey: Survey,
    pub fingerprint: Fingerprint,
    /// Not raised yet. Once it is, the stores below make no change without it.
    pub claim: Claim,
    pub state: State,
    pub targets: Targets,
    /// For the target and the shared scratch.
    pub policy: Policy,
    /// The one task to run, counted from 0.
    pub task: Option<u32>,
    init: bool,
}

impl Session {
    /// Writes nothing. With `init`, the job is to run on other machines.
    pub async fn open(given: &JobSpec, meter: &Arc<Meter>, init: bool) -> Result<Self> {
        meter.enter("opening");
        let limits = |recorded: &Options| {
            if init { Resources::anywhere(&given.options) } else { Resources::here(&given.options, recorded) }
        };
        let destination = Destination::new(given.target.as_ref(), given.state.as_ref())?;

        let own_limits = limits(&Options::default())?;
        let policy = own_limits.policy(&given.options, meter);
        let targets = destination.open(&policy).await?;
        targets.store(0).check_readable().await?;
        let state = destination.open_state(&policy).await?;
        let memory = own_limits.for_metadata(given.is_remote());
        state.check_size(memory).await.map_err(|error| own_limits.restate(error))?;
        let record = read_old(given, &state).await?;
        let unrecorded = record.is_none().then_some(&state);
        let (mut job, recorded) = match record {
            Some(record) => recall(given, record, &state, &targets, init).await?,
            None => (given.clone(), None),
        };
        let recorded = recorded.unwrap_or_default();
        check_names(&job, &destination, 0..u32::from(destination.template.is_none()))?;
        if init {
            job.options.max_mem = job.options.max_mem.or(recorded.max_mem);
            job.options.threads = job.options.threads.or(recorded.threads);
        }
        let resources = if init { Resources::anywhere(&job.options)? } else { limits(&recorded)? };
        let chosen = if init { None } else { job.chosen_task()? };
        let parts = destination.template.is_some();
        check_options(&job, chosen.is_some(), parts, unrecorded)?;
        resources.log();

        let mut policy = resources.policy(&job.options, meter);
        let source = Source::open(&job, parts, Purpose::Write, &resources, &policy).await?;
        let layout = Arc::new(Layout::new(&job, source, parts)?);
        let base = job.options.task_base.unwrap_or(0);
        let task = chosen.map(|(id, variable)| task_number(id, variable, base, layout.tasks)).transpose()?;
        check_names(&job, &destination, base..base + layout.tasks)?;
        info!("source {} ({})", job.source, layout.source.store.describe());
        if let Some(rate) = upload_rate(&job.options, if task.is_some() { layout.tasks } else { 1 }) {
            info!("uploads are held to {}", Rate(rate));
            policy.upload = Some(Pacer::new(rate));
        }
        let claim = Claim::new(&state.store, destination.name());
        let targets = destination.open(&policy).await?.with_fence(claim.fence());
        let state = State::new(state.store.with_fence(claim.fence()));
        let own = base + task.unwrap_or(0);
        info!("target {} ({}), record {}", destination.location(own), targets.store(own).describe(), state.url());

        meter.enter("surveying");
        let survey =
            Survey::take(&layout.source, &layout.whole.transfers, survey_memory(&job, &layout.source, &resources))
                .await;
        if let Err(Error::BudgetTooSmall { .. }) = survey {
            // Too little for one coordinate: the planner knows what is enough for all of the job.
            predict(&job, &layout, &resources, None)?;
        }
        let survey = survey?;
        let fingerprint = fingerprint(&job, &layout, &survey, &destination);
        Ok(Self { job, resources, layout, survey, fingerprint, claim, state, targets, policy, task, init })
    }

    pub fn recorder(&self) -> Recorder<'_> {
        let is_task = self.task.is_some() || self.job.stage.is_some();
        Recorder { state: &self.state, targets: &self.targets, fingerprint: &self.fingerprint, is_task }
    }

    /// The memory in which the source is surveyed and an old target is examined, while no pool is in use.
    pub fn spare_memory(&self) -> u64 {
        survey_memory(&self.job, &self.layout.source, &self.resources)
    }

    /// See [`fit`].
    pub fn fit(&self, recorded: Option<&[Option<Staging>]>) -> Result<Vec<Option<Staging>>> {
        fit(&self.job, &self.layout, &self.resources, self.resources.memory.amount, self.tasks(), recorded)
    }

    /// The tasks that this process runs, counted from 0.
    pub fn tasks(&self) -> Range<u32> {
        self.task.map_or(0..self.layout.tasks, |task| task..task + 1)
    }

    /// A task's id, as the user counts.
    pub fn id(&self, task: u32) -> u32 {
        self.fingerprint.task_base + task
    }

    pub fn site(&self, output: &Arc<Output>) -> Site {
        let (layout, whole) = (self.layout.clone(), output.clone());
        Site {
            store: self.targets.store(self.id(output.part.unwrap_or(0))),
            ledger: self.state.ledger(&self.fingerprint),
            manifest: output.manifest.clone(),
            tasks: output.part.map_or(0..self.layout.tasks, |task| task..task + 1),
            owned: Some(Arc::new(move |task| layout.owned(&whole, task))),
        }
    }

    pub fn new_record(&self, stagings: Vec<Option<Staging>>) -> Record {
        let target = Place::of(&self.targets.destination.location(0)).location;
        let identity = serde_json::json!([self.fingerprint.id(), stagings, target]).to_string();
        Record {
            format: FORMAT,
            version: VERSION.to_owned(),
            by_init: self.init,
            source: Place::of(&self.job.source),
            shared_scratch: self.job.shared_scratch.as_ref().map(Place::of),
            options: self.job.options.clone(),
            fingerprint: self.fingerprint.clone(),
            stagings,
            intermediate: xxh3_64(identity.as_bytes()),
            spoiled_by: None,
        }
    }
}

fn survey_memory(job: &JobSpec, source: &Source, resources: &Resources) -> u64 {
    let room = resources.for_metadata(job.is_remote());
    // Where the job does not fit, the planner is about to say so, and has the better advice.
    room.saturating_sub(source.resident_bytes(resources.memory.amount)).max(2 * MIB)
}

/// The record that is there. `--overwrite` passes over a damaged one, but only in the folder that is this tool's by name.
pub async fn read_old(job: &JobSpec, state: &State) -> Result<Option<Record>> {
    match state.read().await {
        Err(Error::Metadata { .. }) if job.overwrite && job.state.is_none() => Ok(None),
        other => other,
    }
}

/// Refuses options that cannot go together. `unrecorded` is the place of a record that was looked for in vain.
pub fn check_options(job: &JobSpec, is_task: bool, parts: bool, unrecorded: Option<&State>) -> Result<()> {
    let missing = |option, need: &str| {
        let recorded =
            unrecorded.map(|state| format!(", or record the job with `rechunk init` (none is at {})", state.url()));
        Err(Error::Missing { option, reason: format!("{need}{}", recorded.unwrap_or_default()) })
    };
    match (job.stage, &job.shared_scratch) {
        _ if !job.options.has_layout() => missing("--chunks", "say what the target's chunks are to be"),
        _ if is_task && !job.options.has_tasks() && unrecorded.is_some() => {
            missing("--tasks", "with a task id, say how many tasks there are")
        }
        _ if job.overwrite && (is_task || job.stage.is_some()) => {
            let problem = "in one task it would delete the others' work: give it to `rechunk init` or `rechunk submit`";
            Err(Error::invalid("option", "--overwrite", problem))
        }
        _ if job.options.concurrent == Some(0) => Err(Error::invalid("--concurrent", 0, "give 1 or more")),
        (Some(_), None) => missing("--shared-scratch", "only a job with a shared intermediate has stages"),
        (_, Some(location)) if parts => {
            Err(Error::invalid("--shared-scratch", location, "{task} parts share no work: leave it out"))
        }
        _ => Ok(()),
    }
}

fn task_number(id: u32, variable: Option<String>, base: u32, tasks: u32) -> Result<u32> {
    let last = base + (tasks - 1);
    if (base..=last).contains(&id) {
        let origin = variable.unwrap_or_else(|| "--task-id".to_owned());
        info!("task {id} ({origin}) of the tasks {base} to {last}");
        return Ok(id - base);
    }
    let remedy = if base == 0 && id == tasks {
        "If the array is numbered from 1, task 0 has not run: run it with --task-id 0, and give --task-base 1 next time"
    } else {
        "Correct the array's range, --tasks or --task-base"
    };
    let origin = variable.map(|variable| format!("it comes from {variable}, and ")).unwrap_or_default();
    Err(Error::invalid("--task-id", id, format!("{origin}this job's tasks are {base} to {last}. {remedy}")))
}

fn fingerprint(job: &JobSpec, layout: &Layout, survey: &Survey, destination: &Destination) -> Fingerprint {
    let place = |location: &Location| match location.local_path() {
        Some(_) => location.canonical(),
        None => location.path().trim_matches('/').to_owned(),
    };
    let arrays = layout.whole.transfers.iter().enumerate().map(|(number, transfer)| {
        (transfer.path.clone(), ArrayPrint::new(layout.source.array(number), transfer, survey.digests[number].versions))
    });
    Fingerprint {
        source: place(&job.source),
        zarr_format: layout.format().to_string(),
        tasks: layout.tasks,
        task_base: job.options.task_base.unwrap_or(0),
        split: layout.source.resolved.slabs.as_ref().map(|slabs| format!("{}={}", slabs.dim, slabs.length)),
        parts: destination.template.as_ref().map(|template| template.text().to_owned()),
        shared_scratch: job.shared_scratch.as_ref().map(place),
        arrays: Arc::new(arrays.collect()),
    }
}
