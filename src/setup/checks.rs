//! Refusals that need no store: options that conflict, names that overlap, and a task that the job does not have.

use std::ops::Range;

use tracing::{info, warn};

use super::spec::{JobSpec, Purpose};
use crate::error::{Error, Result};
use crate::formats::could_match;
use crate::key;
use crate::record::{RecordFolder, SchedulerTask};
use crate::store::Location;
use crate::target::{Destination, keep_apart};

/// Refuses places whose names overlap, for the stores of these task ids.
pub fn check_names<'a>(
    spec: &JobSpec,
    sources: impl Iterator<Item = &'a Location>,
    destination: &Destination,
    ids: Range<u32>,
) -> Result<()> {
    // A scratch folder may well contain the source, as /tmp does: only what is made inside it is written.
    let inside = |folder: &Location| folder.with_path(&key::join(folder.path(), "rechunk-"));
    let scratch = spec.options.scratch.as_deref().map(|folder| inside(&folder.into()));
    let folders = [("--scratch", scratch), ("--shared-scratch", spec.shared_scratch.as_ref().map(inside))];
    let keep_scratch_from = |(role, kept): (&str, &Location)| {
        let overlapping =
            folders.iter().find(|(_, folder)| folder.as_ref().is_some_and(|folder| folder.overlaps(kept)));
        overlapping.map_or(Ok(()), |(option, _)| {
            Err(Error::Overlap { written: format!("the folder of {option}"), kept: format!("the {role} {kept}") })
        })
    };
    // There may be thousands of sources and of tasks, so each name is made canonical once.
    let sources: Vec<(String, &Location)> = sources.map(|source| (source.canonical(), source)).collect();
    let keep_from_sources = |written: (&str, &Location)| {
        let name = written.1.canonical();
        let mut near =
            sources.iter().filter(|(source, _)| key::is_within(source, &name) || key::is_within(&name, source));
        near.try_for_each(|(_, source)| keep_apart(written, ("source", source)))
    };
    let record = ("job's record", &destination.state);
    for id in destination.distinct(ids) {
        let target = ("target", &destination.location(id));
        keep_from_sources(target).and(keep_apart(record, target)).and(keep_scratch_from(target))?;
    }
    keep_from_sources(record)?;
    if folders.iter().any(|(_, folder)| folder.is_some()) {
        sources.iter().try_for_each(|(_, source)| keep_scratch_from(("source", source)))?;
    }
    keep_scratch_from(record)
}

/// Refuses a target that a pattern would take for a part once it is there, as when the job is resumed.
pub fn check_patterns(spec: &JobSpec, destination: &Destination) -> Result<()> {
    let target = destination.location(spec.options.task_base.unwrap_or(0));
    spec.sources.iter().find(|pattern| could_match(pattern, &target)).map_or(Ok(()), |pattern| {
        Err(Error::Overlap {
            written: format!("the target {target}"),
            kept: format!("what the source {pattern} matches"),
        })
    })
}

/// Refuses options that cannot go together. `unrecorded` is the place of a record that was looked for in vain.
pub fn check_options(
    spec: &JobSpec,
    purpose: Purpose,
    is_task: bool,
    one_store_per_task: bool,
    unrecorded: Option<&RecordFolder>,
) -> Result<()> {
    let missing = |option, need: &str| {
        let recorded =
            unrecorded.map(|folder| format!(", or record the job with `rechunk init` (none is at {})", folder.url()));
        Err(Error::Missing { option, reason: format!("{need}{}", recorded.unwrap_or_default()) })
    };
    let (append, concat) = (spec.options.request.append.as_deref(), spec.options.joining.concat.as_deref());
    let lacks_tasks = !spec.options.has_tasks() && unrecorded.is_some();
    match (spec.stage, &spec.shared_scratch) {
        _ if !spec.options.has_request() && lacks_tasks && (is_task || spec.array_element().is_some()) => missing(
            "--chunks",
            "say what the target's chunks are to be, and with --tasks how many tasks there are, as in \
             `--chunks time=-1,lat=20,lon=20 --tasks 19`",
        ),
        // A plan suggests some.
        _ if !spec.options.has_request() && purpose != Purpose::Plan => {
            missing("--chunks", "say what the target's chunks are to be (`rechunk plan` suggests some)")
        }
        _ if spec.update && append.is_some() => {
            let problem = "--update takes all of the source, and --append only its new steps: give one of them";
            Err(Error::invalid("option", "--append", problem))
        }
        _ if spec.overwrite && spec.revises() => {
            let option = if spec.update { "--update" } else { "--append" };
            Err(Error::invalid(
                "option",
                "--overwrite",
                format!("it would delete the target that {option} changes: give one of them"),
            ))
        }
        _ if append.is_some() && concat.is_some() && append != concat => Err(Error::invalid(
            "--concat",
            concat.unwrap_or_default(),
            "the parts are joined along the dimension of --append: leave it out",
        )),
        _ if is_task && lacks_tasks => missing("--tasks", "with a task id, say how many tasks there are"),
        _ if spec.overwrite && (is_task || spec.stage.is_some()) => {
            let problem = "in one task it would delete the others' work: give it to `rechunk init` or `rechunk submit`";
            Err(Error::invalid("option", "--overwrite", problem))
        }
        _ if spec.options.concurrent == Some(0) => Err(Error::invalid("--concurrent", 0, "give 1 or more")),
        (Some(_), None) => missing("--shared-scratch", "only a job with a shared intermediate has stages"),
        (_, Some(location)) if one_store_per_task => {
            Err(Error::invalid("--shared-scratch", location, "{task} parts share no work: leave it out"))
        }
        _ => Ok(()),
    }
}

/// Not a refusal, because each element may well have a target of its own.
pub fn warn_of_undivided(spec: &JobSpec) {
    if let Some(SchedulerTask { variable, .. }) = spec.array_element().filter(|_| !spec.options.has_tasks()) {
        warn!(
            "this process is one of a job array ({variable} is set), but the job has no --tasks, so each one does \
             all of it. To share the work, give --tasks with the size of the array"
        );
    }
}

pub fn task_number(id: u32, variable: Option<String>, base: u32, tasks: u32) -> Result<u32> {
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
