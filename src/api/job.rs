//! The description of a job, and the calls that act on it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::error::Result;
use crate::events::{Cancel, Meter, Progress, Report};
use crate::job;
use crate::record::Stage;
use crate::request::{Chunks, FloatType, Keepbits, Mismatch, Overlap, Selection, Split};
use crate::runtime::{Observer, block_on, block_on_job, observed};
use crate::setup::{JobSpec, Plan, blame_default};
use crate::store::Location;
use crate::units::{Rate, Size};
use crate::zarr::{Compressor, Info, ZarrFormat};

/// A rechunking job. Each builder is the command-line option of the same name.
///
/// Nothing is read or written before [`plan`](Self::plan), [`init`](Self::init), [`run`](Self::run) or
/// [`verify`](Self::verify). Each of these blocks, also inside a tokio runtime, and has an `_async` twin that
/// uses the caller's runtime, which needs its time and I/O drivers.
#[derive(Clone)]
#[must_use]
pub struct Job {
    spec: JobSpec,
    observer: Option<Observer>,
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let JobSpec { sources, target, .. } = &self.spec;
        f.debug_struct("Job").field("sources", sources).field("target", target).finish_non_exhaustive()
    }
}

impl Job {
    /// A job that rewrites `source` into `target`. That is a Zarr array or group, references, a NetCDF or HDF5 file, a
    /// folder of such files, or a pattern with `*`, `?`, `[…]` or `**` that matches any of these.
    pub fn new(source: impl Into<Location>, target: impl Into<Location>) -> Self {
        Self::from_source(source).with(|job| job.target = Some(target.into()))
    }

    /// A job with no target, which can only be planned.
    pub fn from_source(source: impl Into<Location>) -> Self {
        Self { spec: JobSpec::new(source.into()), observer: None }
    }

    fn with(mut self, change: impl FnOnce(&mut JobSpec)) -> Self {
        change(&mut self.spec);
        self
    }

    /// Adds further parts to the source.
    pub fn add_sources(self, sources: impl IntoIterator<Item = impl Into<Location>>) -> Self {
        self.with(|job| job.sources.extend(sources.into_iter().map(Into::into)))
    }

    /// Names the arrays or groups that a source in your own store reads to make its objects.
    /// [`overwrite`](Self::overwrite) refuses a target that holds any of them, under whatever name.
    pub fn add_inputs(self, inputs: impl IntoIterator<Item = impl Into<Location>>) -> Self {
        self.with(|job| job.inputs.extend(inputs.into_iter().map(Into::into)))
    }

    /// The dimension to join the parts along, or the name of a new one. Default: the only one whose coordinate differs
    /// between them, or else the unlimited one.
    pub fn concat(self, dim: impl Into<String>) -> Self {
        self.with(|job| job.options.joining.concat = Some(dim.into()))
    }

    /// What to do where parts share labels. Default: refuse.
    pub fn overlap(self, rule: Overlap) -> Self {
        self.with(|job| job.options.joining.overlap = Some(rule))
    }

    /// What to do with an array that is kept once, and differs between parts. Default: refuse.
    pub fn mismatch(self, rule: Mismatch) -> Self {
        self.with(|job| job.options.joining.mismatch = Some(rule))
    }

    /// Whether to apply each part's own packing and marks of missing data, and store the floats that xarray shows.
    pub fn unpack(self, unpack: bool) -> Self {
        self.with(|job| job.options.joining.unpack = unpack)
    }

    /// The target's chunks. Repeat it to give single arrays their own.
    pub fn chunks(self, chunks: Chunks) -> Self {
        self.with(|job| job.options.request.chunks.push(chunks))
    }

    /// The target's shards, which implies Zarr v3. Repeatable, like [`chunks`](Self::chunks).
    pub fn shards(self, shards: Chunks) -> Self {
        self.with(|job| job.options.request.shards.push(shards))
    }

    /// Takes only a part of the source. Repeat it for more dimensions.
    pub fn select(self, selection: Selection) -> Self {
        self.with(|job| job.options.request.selections.push(selection))
    }

    /// The size that `auto` chunk lengths fill up to.
    pub fn chunk_size(self, size: Size) -> Self {
        self.with(|job| job.options.request.chunk_size = Some(size.0))
    }

    /// The target's compressor. Default: the source's.
    pub fn compressor(self, compressor: Compressor) -> Self {
        self.with(|job| job.options.request.encodings.compressor = Some(compressor))
    }

    /// The compressor of one array, or of those in a group or of a pattern.
    pub fn compressor_for(self, name: impl Into<String>, compressor: Compressor) -> Self {
        self.with(|job| job.options.request.encodings.compressor_for.push((name.into(), compressor)))
    }

    /// Narrows wider floats to this type, as NumPy's `astype` does. It spares coordinates and their bounds.
    pub fn dtype(self, dtype: FloatType) -> Self {
        self.with(|job| job.options.request.encodings.dtype = Some(dtype))
    }

    /// The same for one array, which may be a coordinate, or for those in a group or of a pattern.
    pub fn dtype_for(self, name: impl Into<String>, dtype: FloatType) -> Self {
        self.with(|job| job.options.request.encodings.dtype_for.push((name.into(), dtype)))
    }

    /// Rounds floats to so many bits of mantissa, as numcodecs' `BitRound` does. It spares coordinates and their bounds.
    pub fn keepbits(self, bits: impl Into<Keepbits>) -> Self {
        self.with(|job| job.options.request.encodings.keepbits = Some(bits.into()))
    }

    /// The same for one array, which may be a coordinate, or for those in a group or of a pattern.
    pub fn keepbits_for(self, name: impl Into<String>, bits: impl Into<Keepbits>) -> Self {
        self.with(|job| job.options.request.encodings.keepbits_for.push((name.into(), bits.into())))
    }

    /// The target's Zarr version. Default: the source's.
    pub fn zarr_format(self, format: ZarrFormat) -> Self {
        self.with(|job| job.options.request.format = Some(format))
    }

    /// Takes only these arrays, with their coordinates and bounds. A name may be a pattern.
    pub fn vars(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|job| job.options.request.vars.extend(names.into_iter().map(Into::into)))
    }

    /// Leaves out these arrays. A name may be a pattern.
    pub fn drop(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|job| job.options.request.drop.extend(names.into_iter().map(Into::into)))
    }

    /// The cap on the memory that the job uses. Default: 70% of what this process is allowed.
    pub fn max_mem(self, size: Size) -> Self {
        self.with(|job| job.options.max_mem = Some(size.0))
    }

    /// How many threads code and copy. Default: the CPUs that this process was given.
    pub fn threads(self, threads: usize) -> Self {
        self.with(|job| job.options.threads = Some(threads))
    }

    /// The folder under which the intermediate goes. Default: a temporary folder that is on a disk.
    pub fn scratch(self, folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        self.with(|job| job.options.scratch = Some(std::path::absolute(&folder).unwrap_or(folder)))
    }

    /// The cap on scratch space. Under it the source may be read several times.
    pub fn max_scratch(self, size: Size) -> Self {
        self.with(|job| job.options.max_scratch = Some(size.0))
    }

    /// Divides the job into this many tasks, which may run at once on different machines.
    pub fn tasks(self, tasks: u32) -> Self {
        self.with(|job| job.options.tasks = Some(tasks))
    }

    /// The id of the first task. Default: 0.
    pub fn task_base(self, first: u32) -> Self {
        self.with(|job| job.options.task_base = Some(first))
    }

    /// Makes one task of each slab. With `{task}` in the target, each writes a store of its own.
    pub fn split(self, split: Split) -> Self {
        self.with(|job| job.options.request.split = Some(split))
    }

    /// Runs only this task, taking the options that are not given from the record. Default: all tasks in turn.
    pub fn task_id(self, id: u32) -> Self {
        self.with(|job| job.task_id = Some(id))
    }

    /// Whether a job that has tasks, and no [`task_id`](Self::task_id), takes it from the scheduler's variables.
    pub fn task_id_from_scheduler(self, enabled: bool) -> Self {
        self.with(|job| job.task_id_from_scheduler = enabled)
    }

    /// Storage that every task reaches. The job then runs in two [`Stage`]s and reads the source once.
    pub fn shared_scratch(self, location: impl Into<Location>) -> Self {
        self.with(|job| job.shared_scratch = Some(location.into()))
    }

    /// Runs only this stage of a job with [`shared_scratch`](Self::shared_scratch).
    pub fn stage(self, stage: Stage) -> Self {
        self.with(|job| job.stage = Some(stage))
    }

    /// Where the job's record lives. Default: `<target>.rechunk`.
    pub fn state(self, location: impl Into<Location>) -> Self {
        self.with(|job| job.state = Some(location.into()))
    }

    /// The cap on this process's uploads.
    pub fn max_bandwidth(self, rate: Rate) -> Self {
        self.with(|job| job.options.max_bandwidth = Some(rate.0))
    }

    /// The cap on this process's downloads.
    pub fn max_read_bandwidth(self, rate: Rate) -> Self {
        self.with(|job| job.options.max_read_bandwidth = Some(rate.0))
    }

    /// The cap on the uploads of all tasks together, divided among those that run at once.
    pub fn job_bandwidth(self, rate: Rate) -> Self {
        self.with(|job| job.options.job_bandwidth = Some(rate.0))
    }

    /// How many tasks run at once. Default: all of them.
    pub fn concurrent(self, tasks: u32) -> Self {
        self.with(|job| job.options.concurrent = Some(tasks))
    }

    /// How long a store may make no progress before the run gives up. Default: 15 minutes.
    pub fn retry_for(self, patience: Duration) -> Self {
        self.with(|job| job.options.retry_for = Some(patience))
    }

    /// Whether to delete the Zarr store at the target first. A target that holds any other file is refused. If
    /// the same job began by overwriting and has not finished, it is resumed instead.
    pub fn overwrite(self, overwrite: bool) -> Self {
        self.with(|job| job.overwrite = overwrite)
    }

    /// Whether to bring a target that this job wrote earlier up to date with its source. Only what has changed is read
    /// and written, and the target keeps its chunks. Without a target it is a plain run.
    pub fn update(self, update: bool) -> Self {
        self.with(|job| job.update = update)
    }

    /// Adds the source's steps along `dim` to a Zarr store that exists, in that store's chunks and codecs. Labels that
    /// it already has are refused, unless [`overlap`](Self::overlap) settles them.
    pub fn append(self, dim: impl Into<String>) -> Self {
        self.with(|job| job.options.request.append = Some(dim.into()))
    }

    /// Whether [`plan`](Self::plan) reads a little of the data, and so has a [`Forecast`](crate::Forecast).
    pub fn sample(self, sample: bool) -> Self {
        self.with(|job| job.sample = sample)
    }

    /// Whether a run compares the objects that earlier runs wrote with the source, before it counts them as done. It is
    /// for a source whose sizes and versions do not show a rewrite, or a target that may be rolled back. An update then
    /// compares everything, and one that was stopped starts again, as does an append. It does not cover a shared
    /// intermediate.
    pub fn recheck(self, recheck: bool) -> Self {
        self.with(|job| job.recheck = recheck)
    }

    /// Lets another thread or task stop the job.
    pub fn cancel(self, cancel: Cancel) -> Self {
        self.with(|job| job.cancel = cancel)
    }

    /// Calls `observer` about ten times a second, and once at the end, also on failure. It should return quickly.
    pub fn observe(self, observer: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Describes the source, with its parts joined and its arrays chosen. Writes nothing.
    pub fn info(&self) -> Result<Info> {
        block_on(self.info_async())
    }

    /// Predicts what the job costs, from metadata and a listing, unless it has a [`sample`](Self::sample). Writes nothing.
    pub fn plan(&self) -> Result<Plan> {
        block_on(self.plan_async())
    }

    /// Checks the source, the credentials and the target, and records the job for its tasks.
    pub fn init(&self) -> Result<Plan> {
        block_on(self.init_async())
    }

    /// Runs the job, or its one task, and continues where an earlier run stopped.
    pub fn run(&self) -> Result<Report> {
        block_on_job(self.spec.options.threads, self.spec.options.max_mem, self.run_async())
    }

    /// Compares every value and attribute of the target with the source. [`Error::Different`](crate::Error::Different)
    /// names the first difference.
    pub fn verify(&self) -> Result<Report> {
        block_on_job(self.spec.options.threads, self.spec.options.max_mem, self.verify_async())
    }

    /// [`info`](Self::info) on the caller's runtime.
    pub async fn info_async(&self) -> Result<Info> {
        job::info(&self.spec).await
    }

    /// [`plan`](Self::plan) on the caller's runtime.
    pub async fn plan_async(&self) -> Result<Plan> {
        job::plan(&self.spec).await
    }

    /// [`init`](Self::init) on the caller's runtime.
    pub async fn init_async(&self) -> Result<Plan> {
        job::init(&self.spec).await
    }

    /// [`run`](Self::run) on the caller's runtime. Dropping the future stops the run, which can be resumed.
    pub async fn run_async(&self) -> Result<Report> {
        let meter = Arc::new(Meter::default());
        observed(&meter, self.observer.as_ref(), job::run(&self.spec, &meter))
            .await
            .map_err(|error| blame_default(error, &self.spec.options))
    }

    /// [`verify`](Self::verify) on the caller's runtime.
    pub async fn verify_async(&self) -> Result<Report> {
        let meter = Arc::new(Meter::default());
        let verified = async { job::verify(&self.spec, &meter).await.map(|()| true) };
        observed(&meter, self.observer.as_ref(), verified)
            .await
            .map_err(|error| blame_default(error, &self.spec.options))
    }
}
