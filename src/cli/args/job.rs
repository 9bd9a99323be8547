//! The options that describe a job, and the [`Job`] that they come to.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueHint};
use rechunk::{Access, Cancel, Chunks, Job, Location, Rate, Recorded, Selection, Size, Split, Stage, ZarrFormat};
use tracing::warn;

use super::encoding::EncodingArgs;
use super::source::{ArraysArgs, PartsArgs, Sources, UnpackArgs, dimension};
use super::store::{Shared, Source, StoreArgs, Target, location};
use super::values::{count, duration, problem, set, stage, task_id, value};
use crate::cli::failure::Result;

pub const EMPTY_TASK_ID: &str = "--task-id is empty. If it came from a variable such as $ARRAY_ID, that variable is \
    not set here. Slurm's is $SLURM_ARRAY_TASK_ID, and only inside a job array (sbatch --array); without --task-id, \
    rechunk finds the scheduler's variable by itself";

#[derive(Debug, Args)]
pub struct JobArgs {
    #[command(flatten)]
    source: Sources,

    /// Where to write: a path, s3://, gs:// or az://
    ///
    /// With --split, {task} or {task:02} in it gives each task a store of its own.
    #[arg(long, value_name = "STORE", required = true, value_hint = ValueHint::DirPath)]
    pub target: Option<OsString>,

    /// The new chunks: time=-1,lat=20 or 744,24,24
    ///
    /// -1 is the whole axis, and `auto` fills up to --chunk-size. A dimension left out keeps its chunk length. Repeat
    /// it as ARRAY:SPEC for one array.
    #[arg(long, value_name = "SPEC", allow_hyphen_values = true, value_parser = value::<Chunks>)]
    chunks: Vec<Chunks>,

    /// The cap on the whole process's memory: 500MB, 20GiB
    ///
    /// The default is a share of what the allocation, cgroup, rlimit and machine allow; the log states it.
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, value_parser = value::<Size>)]
    pub max_mem: Option<Size>,

    #[command(flatten, next_help_heading = "Many files as one source")]
    pub parts: PartsArgs,

    #[command(flatten)]
    unpack: UnpackArgs,

    #[command(flatten, next_help_heading = "Layout")]
    layout: LayoutArgs,
    #[command(
        flatten,
        next_help_heading = "Encoding (ARRAY= is for one array, group or pattern, and may be repeated)"
    )]
    encoding: EncodingArgs,
    #[command(flatten, next_help_heading = "Selection")]
    selection: SelectionArgs,
    #[command(flatten, next_help_heading = "Resources")]
    pub resources: ResourceArgs,
    #[command(flatten, next_help_heading = "Job arrays")]
    pub array: ArrayArgs,
    #[command(flatten, next_help_heading = "Resuming")]
    pub resume: ResumeArgs,

    /// Start afresh: delete the target and its record first. Only Zarr is deleted. Repeated before it has finished, it resumes
    #[arg(long, hide_short_help = true)]
    pub overwrite: bool,

    #[command(flatten, next_help_heading = "Changing a finished target")]
    revision: RevisionArgs,

    #[command(flatten, next_help_heading = "Both stores (secrets are never arguments)")]
    stores: StoreArgs<Shared>,
    #[command(flatten, next_help_heading = "One store (before the options for both)")]
    source_store: StoreArgs<Source>,
    #[command(flatten)]
    target_store: StoreArgs<Target>,

    /// Write the run's figures as JSON, also when it fails
    #[arg(long, value_name = "FILE", help_heading = "Output", hide_short_help = true)]
    pub report: Option<PathBuf>,
}

#[derive(Debug, Args)]
struct RevisionArgs {
    /// Bring the target up to date, reading and writing only what has changed. Without a target, a plain run
    #[arg(long, hide_short_help = true)]
    update: bool,

    /// Add the source's steps along this dimension to any Zarr store, in its own chunks and codecs
    #[arg(long, value_name = "DIM", hide_short_help = true, value_parser = dimension)]
    append: Option<String>,
}

#[derive(Debug, Args)]
struct LayoutArgs {
    /// The chunks as JSON, in the form of rechunker's target_chunks
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    chunks_file: Option<PathBuf>,

    /// The decoded size that `auto` fills a chunk to [default: 16MB]
    #[arg(long, value_name = "SIZE", hide_short_help = true, value_parser = value::<Size>)]
    chunk_size: Option<Size>,

    /// Pack the chunks into shards of this shape, written as for --chunks. Implies Zarr v3
    #[arg(long, value_name = "SPEC", allow_hyphen_values = true, hide_short_help = true, value_parser = value::<Chunks>)]
    shards: Vec<Chunks>,

    /// The target's Zarr format [default: as the source; for NetCDF, 3]
    #[arg(long, value_name = "2|3", hide_short_help = true, value_parser = value::<ZarrFormat>)]
    zarr_format: Option<ZarrFormat>,
}

#[derive(Debug, Args)]
struct SelectionArgs {
    #[command(flatten)]
    arrays: ArraysArgs,

    /// Select by index, half-open: time=0:34560, time=::6, level=[0,5,9]
    #[arg(long, value_name = "RANGES", allow_hyphen_values = true, hide_short_help = true)]
    #[arg(value_parser = |text: &str| Selection::by_index(text).map_err(problem))]
    isel: Vec<Selection>,

    /// Select by label, both ends included, in either order: time=1950..2022,latitude=65..25,level=[500,850]
    #[arg(long, value_name = "RANGES", allow_hyphen_values = true, hide_short_help = true)]
    #[arg(value_parser = |text: &str| Selection::by_label(text).map_err(problem))]
    sel: Vec<Selection>,
}

#[derive(Debug, Args)]
pub struct ResourceArgs {
    /// Threads for codecs and copies [default: the CPUs that this process was given]
    #[arg(long, value_name = "N", allow_negative_numbers = true, hide_short_help = true, value_parser = count)]
    pub threads: Option<u32>,

    /// The folder for the intermediate [default: the job's or the system's temporary folder]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, hide_short_help = true)]
    pub scratch: Option<PathBuf>,

    /// The cap on scratch space, 0 for none. With too little, the source is read more than once
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, hide_short_help = true, value_parser = value::<Size>)]
    max_scratch: Option<Size>,

    /// The cap on this process's uploads: 50MB/s, 400Mbit
    #[arg(long, value_name = "RATE", allow_hyphen_values = true, hide_short_help = true, value_parser = value::<Rate>)]
    max_bandwidth: Option<Rate>,

    /// The cap on this process's downloads
    #[arg(long, value_name = "RATE", allow_hyphen_values = true, hide_short_help = true, value_parser = value::<Rate>)]
    max_read_bandwidth: Option<Rate>,
}

#[derive(Debug, Args)]
pub struct ArrayArgs {
    /// Divide the job into this many tasks
    #[arg(long, value_name = "N", allow_negative_numbers = true, hide_short_help = true, value_parser = count)]
    tasks: Option<u32>,

    /// Divide the job into one task for each slab of this length: time=34560
    #[arg(long, value_name = "DIM=LEN", hide_short_help = true, value_parser = value::<Split>)]
    split: Option<Split>,

    /// Run only this task [default: the scheduler's task id, or else every task in turn]
    #[arg(long, value_name = "ID", allow_negative_numbers = true, hide_short_help = true, value_parser = task_id)]
    pub task_id: Option<u32>,

    /// The id of the first task [default: 0]
    #[arg(long, value_name = "ID", allow_negative_numbers = true, hide_short_help = true, value_parser = task_id)]
    pub task_base: Option<u32>,

    /// Run in two rounds, through storage that every task reaches, so that the tasks read the source once between them
    #[arg(long, value_name = "STORE", value_hint = ValueHint::DirPath, hide_short_help = true)]
    shared_scratch: Option<OsString>,

    /// Run only this round of a job with --shared-scratch
    #[arg(long, value_name = "ROUND", hide_short_help = true, value_parser = stage())]
    pub stage: Option<Stage>,

    /// The cap on all the tasks' uploads together, divided among those that run at once
    #[arg(long, value_name = "RATE", allow_hyphen_values = true, hide_short_help = true, value_parser = value::<Rate>)]
    job_bandwidth: Option<Rate>,

    /// How many tasks run at once [default: all of them]
    #[arg(long, value_name = "N", allow_negative_numbers = true, hide_short_help = true, value_parser = count)]
    pub concurrent: Option<u32>,
}

#[derive(Debug, Args)]
pub struct ResumeArgs {
    /// Where the job's record lives [default: TARGET.rechunk, beside the target]
    #[arg(long, value_name = "STORE", value_hint = ValueHint::DirPath, hide_short_help = true)]
    state: Option<OsString>,

    /// How long a store may make no progress before the run gives up: 90s, 2h [default: 15m]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, hide_short_help = true, value_parser = duration)]
    retry_for: Option<Duration>,
}

impl JobArgs {
    pub fn to_job(&self, cancel: &Cancel) -> Result<Job> {
        let Self { layout, selection, resources, array, resume, .. } = self;
        let target_access = self.target_access();
        let near_target = |option, text: &Option<OsString>| optional(option, text, &target_access);
        let source_access = self.source_store.access().or(&self.stores.access());
        let (given, is_any_passed_over) = self.source.counting(self.parts.concat.is_some());
        if is_any_passed_over {
            warn!("only the last --source counts. To join several, write them after one --source, or give --concat");
        }
        let sources = self.parts.locations("--source", &given, &source_access)?;
        let chunks_from_file = layout.chunks_file.as_deref().map(Chunks::from_file).transpose()?;
        let target = near_target("--target", &self.target)?;
        let mut job = self.parts.job(sources, &selection.arrays, &self.unpack, |source| match target {
            Some(target) => Job::new(source, target),
            None => Job::from_source(source),
        });
        set!(job;
            chunks: chunks_from_file.unwrap_or_default(),
            chunks: self.chunks.clone(),
            chunk_size: layout.chunk_size,
            shards: layout.shards.clone(),
            zarr_format: layout.zarr_format,
            select: selection.isel.clone(),
            select: selection.sel.clone(),
            max_mem: self.max_mem,
            threads: resources.threads.map(|threads| threads as usize),
            scratch: resources.scratch.clone(),
            max_scratch: resources.max_scratch,
            max_bandwidth: resources.max_bandwidth,
            max_read_bandwidth: resources.max_read_bandwidth,
            tasks: array.tasks,
            split: array.split.clone(),
            task_id: array.task_id,
            task_base: array.task_base,
            shared_scratch: near_target("--shared-scratch", &array.shared_scratch)?,
            stage: array.stage,
            job_bandwidth: array.job_bandwidth,
            concurrent: array.concurrent,
            state: near_target("--state", &resume.state)?,
            retry_for: resume.retry_for,
            append: self.revision.append.clone(),
        );
        Ok(self.encoding.apply(job).overwrite(self.overwrite).update(self.revision.update).cancel(cancel.clone()))
    }

    /// The values of `--source` that count.
    pub fn sources(&self) -> Vec<OsString> {
        self.source.counting(self.parts.concat.is_some()).0
    }

    pub fn to_recorded(&self, cancel: &Cancel) -> Result<Recorded> {
        self.resume.to_recorded(self.target.as_ref().unwrap_or(&OsString::new()), &self.target_access(), cancel)
    }

    /// The real paths of the stores and files that the options name, if they are on a disk and exist.
    pub fn local_paths(&self) -> Vec<(&'static str, PathBuf)> {
        let beside = self.target.iter().map(|target| Path::new(target).with_added_extension("rechunk"));
        let record = self.resume.state.iter().map(PathBuf::from).chain(beside);
        let key_files = [&self.stores.env_file, &self.source_store.env_file, &self.target_store.env_file];
        let paths = (self.sources().into_iter().map(|source| ("the source", source.into())))
            .chain(self.target.iter().map(|target| ("the target", target.into())))
            .chain(record.map(|folder| ("the job's record", folder)))
            .chain(self.parts.source_list.iter().map(|file| ("--source-list", file.clone())))
            .chain(self.layout.chunks_file.iter().map(|file| ("--chunks-file", file.clone())))
            .chain(key_files.into_iter().flatten().map(|file| ("the key file", file.clone())));
        paths.filter_map(|(role, path): (_, PathBuf)| Some((role, path.canonicalize().ok()?))).collect()
    }

    fn target_access(&self) -> Access {
        self.target_store.access().or(&self.stores.access())
    }
}

impl ResumeArgs {
    pub fn to_recorded(&self, target: &OsString, access: &Access, cancel: &Cancel) -> Result<Recorded> {
        let mut recorded = Recorded::new(location("--target", target, access)?);
        set!(recorded; state: optional("--state", &self.state, access)?, retry_for: self.retry_for);
        Ok(recorded.cancel(cancel.clone()))
    }
}

fn optional(option: &str, text: &Option<OsString>, access: &Access) -> Result<Option<Location>> {
    text.as_ref().map(|text| location(option, text, access)).transpose()
}
