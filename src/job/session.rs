//! Everything that is opened and checked before a job writes its first byte.

use std::ops::Range;
use std::sync::Arc;

use tracing::{info, warn};
use xxhash_rust::xxh3::xxh3_64;

use super::claim::{Claim, Found};
use super::destination::{Destination, Targets, keep_apart};
use super::fingerprint::{ArrayPrint, Fingerprint};
use super::intermediate::Intermediate;
use super::layout::{Layout, Output, Source};
use super::options::{Job, Options};
use super::overwrite::Clearing;
use super::prediction::predict;
use super::publish::abort_uploads;
use super::recall::recall;
use super::record::{FORMAT, Place, Record, Stage, State};
use super::resources::{Resources, upload_rate};
use super::standing::Site;
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::key;
use crate::plan::Staging;
use crate::store::{Location, Pacer, Policy, Store};
use crate::units::Rate;

pub struct Session {
    /// With what the record adds to it.
    pub job: Job,
    pub resources: Resources,
    pub layout: Layout,
    pub survey: Survey,
    pub fingerprint: Fingerprint,
    pub state: State,
    pub targets: Targets,
    /// For the target and the shared scratch.
    pub policy: Policy,
    /// The one task to run, counted from 0.
    pub task: Option<u32>,
    init: bool,
}

/// What stands between a session and its record.
pub enum Way {
    Recorded(Record),
    /// An empty target, and perhaps a stale record.
    Clear(Option<Record>),
    Overwrite(Clearing, Option<Record>),
}

impl Session {
    /// Writes nothing. With `init`, the job is to run on other machines.
    pub async fn open(given: &Job, meter: &Arc<Meter>, init: bool) -> Result<Self> {
        meter.enter("opening");
        let limits = |recorded: &Options| {
            if init { Resources::anywhere(&given.options) } else { Resources::here(&given.options, recorded) }
        };
        let destination = Destination::new(given.target.as_ref(), given.state.as_ref())?;
        check_apart(given, &destination, 0..u32::from(destination.template.is_none()))?;

        let policy = limits(&Options::default())?.policy(&given.options, meter);
        let targets = destination.open(&policy).await?;
        targets.store(0).check_readable().await?;
        let state = destination.open_state(&policy).await?;
        let record = read_old(given, &state).await?;
        let (mut job, recalled) = match &record {
            Some(record) => recall(given, record, &state, &targets, init).await?,
            None => (given.clone(), false),
        };
        let recorded = record.as_ref().filter(|_| recalled).map(|record| record.options.clone()).unwrap_or_default();
        if init {
            job.options.max_mem = job.options.max_mem.or(recorded.max_mem);
            job.options.threads = job.options.threads.or(recorded.threads);
        }
        let resources = if init { Resources::anywhere(&job.options)? } else { limits(&recorded)? };
        let chosen = if init { None } else { job.chosen_task()? };
        let parts = destination.template.is_some();
        check_options(&job, chosen.is_some(), parts, record.is_none().then_some(&state))?;
        resources.log();

        let mut policy = resources.policy(&job.options, meter);
        let layout = Layout::new(&job, Source::open(&job, parts, &resources, &policy).await?, parts)?;
        let base = job.options.task_base.unwrap_or(0);
        let task = chosen.map(|(id, variable)| task_number(id, variable, base, layout.tasks)).transpose()?;
        check_apart(&job, &destination, base..base + layout.tasks)?;
        info!("source {} ({})", job.source, layout.source.store.describe());
        if let Some(rate) = upload_rate(&job.options, if task.is_some() { layout.tasks } else { 1 }) {
            info!("uploads are held to {}", Rate(rate));
            policy.upload = Some(Pacer::new(rate));
        }
        let targets = destination.open(&policy).await?;
        let own = base + task.unwrap_or(0);
        info!("target {} ({}), record {}", destination.location(own), targets.store(own).describe(), state.url());

        meter.enter("surveying");
        let survey = Survey::take(&layout.source, &layout.whole.transfers, resources.for_metadata()).await;
        if let Err(Error::BudgetTooSmall { .. }) = survey {
            // Too little for one coordinate: the planner knows what is enough for all of the job.
            predict(&job, &layout, &resources, None)?;
        }
        let survey = survey?;
        let fingerprint = fingerprint(&job, &layout, &survey, &destination);
        Ok(Self { job, resources, layout, survey, fingerprint, state, targets, policy, task, init })
    }

    pub fn claim(&self) -> Claim<'_> {
        let is_task = self.task.is_some() || self.job.stage.is_some();
        Claim { state: &self.state, targets: &self.targets, fingerprint: &self.fingerprint, is_task }
    }

    /// The tasks that this process runs, counted from 0.
    pub fn tasks(&self) -> Range<u32> {
        self.task.map_or(0..self.layout.tasks, |task| task..task + 1)
    }

    /// A task's id, as the user counts.
    pub fn id(&self, task: u32) -> u32 {
        self.fingerprint.task_base + task
    }

    pub fn site(&self, output: &Output) -> Site {
        Site {
            store: self.targets.store(self.id(output.part.unwrap_or(0))),
            ledger: self.state.ledger(&self.fingerprint),
            manifest: output.manifest.clone(),
            tasks: output.part.map_or(0..self.layout.tasks, |task| task..task + 1),
        }
    }

    /// Writes nothing: refuses a target that is in the way.
    pub async fn find_way(&self) -> Result<Way> {
        if self.job.overwrite {
            let old = read_old(&self.job, &self.state).await?;
            let (ids, memory) = (self.fingerprint.ids(), self.resources.for_metadata());
            // A record that cannot be read no longer says which arrays are its own: they are taken to be this job's.
            let is_damaged = old.is_none() && self.state.read().await.is_err();
            let arrays = self.fingerprint.arrays.keys().filter(|_| is_damaged).cloned().collect();
            let clearing = Clearing::prepare(&self.state, old.as_ref(), arrays, &self.targets, ids, memory).await?;
            clearing.check_source(&self.layout.source, &self.targets).await?;
            return Ok(Way::Overwrite(clearing, old));
        }
        if let Some(clearing) = Clearing::check_none(&self.state, &self.targets, self.claim().is_task).await? {
            return Ok(Way::Overwrite(clearing, self.state.read().await?));
        }
        Ok(match self.claim().look().await? {
            Found::Ours(record) => Way::Recorded(record),
            Found::Vacant(stale) => Way::Clear(stale),
        })
    }

    /// Leaves nothing behind.
    pub async fn check_writable(&self) -> Result<()> {
        self.targets.store(self.id(self.tasks().start)).check_writable().await?;
        self.state.store.check_writable().await?;
        match &self.job.shared_scratch {
            Some(location) => Store::open(location, "shared scratch", &self.policy).await?.check_writable().await,
            None => Ok(()),
        }
    }

    /// Clears the way and records the job. Returns the record that stands, which may be a sibling's.
    pub async fn record(&self, way: Way, stagings: Vec<Option<Staging>>) -> Result<Record> {
        match way {
            Way::Recorded(record) => return Ok(record),
            Way::Clear(stale) => self.release(stale.as_ref()).await?,
            Way::Overwrite(clearing, old) => {
                self.release(old.as_ref()).await?;
                clearing.carry_out(&self.state, &self.targets).await?;
            }
        }
        self.claim().take(self.new_record(stagings)).await
    }

    pub fn new_record(&self, stagings: Vec<Option<Staging>>) -> Record {
        let target = Place::of(&self.targets.destination.location(0)).location;
        let identity = serde_json::json!([self.fingerprint.id(), stagings, target]).to_string();
        Record {
            format: FORMAT,
            version: crate::VERSION.to_owned(),
            by_init: self.init,
            source: Place::of(&self.job.source),
            shared_scratch: self.job.shared_scratch.as_ref().map(Place::of),
            options: self.job.options.clone(),
            fingerprint: self.fingerprint.clone(),
            stagings,
            intermediate: xxh3_64(identity.as_bytes()),
        }
    }

    /// Frees what a job that is being replaced holds outside its target's keys: uploads and an intermediate.
    async fn release(&self, old: Option<&Record>) -> Result<()> {
        let Some(old) = old else { return Ok(()) };
        let ledger = self.state.ledger(&old.fingerprint);
        for filed in ledger.attempts(|turn| turn.stage == Stage::Gather).await? {
            abort_uploads(&filed, &self.targets.store(old.fingerprint.task_base.saturating_add(filed.turn.task))).await;
        }
        let same_place = old.fingerprint.shared_scratch == self.fingerprint.shared_scratch;
        let given = self.job.shared_scratch.as_ref().filter(|_| same_place);
        let removal = async {
            match Intermediate::open(old, ledger, given, &self.policy).await? {
                Some(intermediate) => intermediate.remove().await,
                None => Ok(()),
            }
        };
        removal.await.unwrap_or_else(|error| warn!("the earlier job's intermediate stays: {error}"));
        Ok(())
    }
}

/// The record that is there. `--overwrite` passes over a damaged one, but only in the folder that is this tool's by name.
async fn read_old(job: &Job, state: &State) -> Result<Option<Record>> {
    match state.read().await {
        Err(Error::Metadata { .. }) if job.overwrite && job.state.is_none() => Ok(None),
        other => other,
    }
}

/// Refuses options that cannot go together. `unrecorded` is the place of a record that was looked for in vain.
pub fn check_options(job: &Job, is_task: bool, parts: bool, unrecorded: Option<&State>) -> Result<()> {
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

/// Refuses places that overlap, for the stores of these task ids.
fn check_apart(job: &Job, destination: &Destination, ids: Range<u32>) -> Result<()> {
    // A scratch folder may well contain the source, as /tmp does: only what is made inside it is written.
    let inside = |folder: &Location| folder.with_path(&key::join(folder.path(), "rechunk-"));
    let scratch = job.options.scratch.as_deref().map(|folder| inside(&folder.into()));
    let shared = job.shared_scratch.as_ref().map(inside);
    let mut others = vec![("source", &job.source), ("job's record", &destination.state)];
    let targets: Vec<Location> = destination.distinct(ids).into_iter().map(|id| destination.location(id)).collect();
    for target in &targets {
        keep_apart(("target", target), others[0])?;
        keep_apart(others[1], ("target", target))?;
    }
    keep_apart(others[1], others[0])?;
    others.extend(targets.iter().map(|target| ("target", target)));
    let folders = [("--scratch", &scratch), ("--shared-scratch", &shared)];
    for (option, folder) in folders.into_iter().filter_map(|(option, folder)| Some((option, folder.as_ref()?))) {
        if let Some((role, kept)) = others.iter().find(|(_, kept)| folder.overlaps(kept)) {
            return Err(Error::Overlap {
                written: format!("the folder of {option}"),
                kept: format!("the {role} {kept}"),
            });
        }
    }
    Ok(())
}

fn fingerprint(job: &Job, layout: &Layout, survey: &Survey, destination: &Destination) -> Fingerprint {
    let place = |location: &Location| match location.local_path() {
        Some(_) => location.canonical(),
        None => location.path().trim_matches('/').to_owned(),
    };
    let arrays = layout.whole.transfers.iter().enumerate().map(|(number, transfer)| {
        (transfer.path.clone(), ArrayPrint::new(layout.source.array(number), transfer, survey.digests[number]))
    });
    Fingerprint {
        source: place(&job.source),
        zarr_format: layout.format().to_string(),
        tasks: layout.tasks,
        task_base: job.options.task_base.unwrap_or(0),
        split: layout.source.resolved.slabs.as_ref().map(|slabs| format!("{}={}", slabs.dim, slabs.length)),
        parts: destination.template.as_ref().map(|template| template.text().to_owned()),
        shared_scratch: job.shared_scratch.as_ref().map(place),
        arrays: arrays.collect(),
    }
}
