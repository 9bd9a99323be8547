//! A job as plain data.

use xxhash_rust::xxh3::xxh3_64;

use crate::error::Result;
use crate::events::Cancel;
use crate::record::{Options, SchedulerTask, Stage};
use crate::store::Location;

/// What the caller said of a job.
#[derive(Clone)]
pub struct JobSpec {
    /// There is at least one.
    pub sources: Vec<Location>,
    /// What the sources read in turn, as far as the caller has said.
    pub inputs: Vec<Location>,
    pub target: Option<Location>,
    pub state: Option<Location>,
    pub shared_scratch: Option<Location>,
    pub options: Options,
    pub task_id: Option<u32>,
    pub task_id_from_scheduler: bool,
    pub stage: Option<Stage>,
    pub overwrite: bool,
    pub update: bool,
    /// Whether a plan reads a sample of the data.
    pub sample: bool,
    /// Whether a run compares the work of earlier ones with the source.
    pub recheck: bool,
    pub cancel: Cancel,
}

impl JobSpec {
    pub fn new(source: Location) -> Self {
        Self {
            sources: vec![source],
            inputs: Vec::new(),
            target: None,
            state: None,
            shared_scratch: None,
            options: Options::default(),
            task_id: None,
            task_id_from_scheduler: false,
            stage: None,
            overwrite: false,
            update: false,
            sample: false,
            recheck: false,
            cancel: Cancel::new(),
        }
    }

    /// Whether it asks to change a target that exists.
    pub fn revises(&self) -> bool {
        self.update || self.options.request.append.is_some()
    }

    /// What a fingerprint says of the source.
    pub fn source_name(&self) -> String {
        let [only] = &self.sources[..] else {
            // Their order shows in the arrays, where it matters. A shell's depends on its language.
            let digests = self.sources.iter().map(|source| xxh3_64(place_name(source).as_bytes()));
            return format!("{} locations ({:016x})", self.sources.len(), digests.fold(0, u64::wrapping_add));
        };
        place_name(only)
    }

    /// Whether any of its stores is reached over a network.
    pub fn is_remote(&self) -> bool {
        let written = [&self.target, &self.state, &self.shared_scratch].into_iter().flatten();
        written.chain(&self.sources).any(Location::is_remote)
    }

    /// The element of a scheduler's array that this process is, unless that has no say in which task runs.
    pub fn array_element(&self) -> Option<SchedulerTask> {
        SchedulerTask::current().filter(|_| self.task_id_from_scheduler && self.task_id.is_none())
    }

    /// The id of the one task to run, and the variable that gave it, if a scheduler did.
    pub fn chosen_task(&self) -> Result<Option<(u32, Option<String>)>> {
        match (self.task_id, self.array_element()) {
            (Some(id), _) => Ok(Some((id, None))),
            (None, Some(task)) if self.options.has_tasks() => Ok(Some((task.task_id()?, Some(task.variable)))),
            _ => Ok(None),
        }
    }
}

/// A path without its server, which nodes may reach by different names.
pub fn place_name(location: &Location) -> String {
    match location.local_path() {
        Some(_) => location.canonical(),
        None => location.path().trim_matches('/').to_owned(),
    }
}

/// The verb that a job is set up for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Plan,
    Init,
    Run,
    Verify,
}

impl Purpose {
    /// Whether it changes the target or the record.
    pub fn writes(self) -> bool {
        matches!(self, Self::Init | Self::Run)
    }
}
