//! Which options come from the record.

use super::spec::{JobSpec, Purpose};
use crate::error::Result;
use crate::record::{Options, Record};
use crate::request::Request;
use crate::store::Location;

pub struct Merged {
    pub spec: JobSpec,
    /// The record's options, if a run is to take its memory and threads from them as far as this machine allows.
    pub recorded: Options,
}

/// The job that `given` means beside `record`.
pub fn merge(given: &JobSpec, record: Option<&Record>, purpose: Purpose) -> Result<Merged> {
    let own_limits = |spec| Merged { spec, recorded: Options::default() };
    let Some(record) = record.and_then(|record| meant(given, record)) else { return Ok(own_limits(given.clone())) };
    let stands_alone = given.options.has_request();
    Ok(match purpose {
        Purpose::Plan | Purpose::Init if stands_alone => own_limits(given.clone()),
        Purpose::Plan | Purpose::Init => {
            let mut spec = with_recorded_scratch(completed(given, record), record)?;
            spec.options.max_mem = spec.options.max_mem.or(record.options.max_mem);
            spec.options.threads = spec.options.threads.or(record.options.threads);
            own_limits(spec)
        }
        Purpose::Run if stands_alone && !is_task(given, record)? => {
            let resumes = (given.options.request == record.options.request || given.update) && !given.overwrite;
            own_limits(if resumes {
                with_recorded_scratch(with_recorded_tasks(given, record), record)?
            } else {
                given.clone()
            })
        }
        Purpose::Run => {
            Merged { spec: with_recorded_scratch(completed(given, record), record)?, recorded: record.options.clone() }
        }
        Purpose::Verify => {
            let mut spec = completed(given, record);
            // The recorded scratch folder is that of the compute nodes.
            spec.options.scratch.clone_from(&given.options.scratch);
            // And so were the caps on bandwidth meant for them.
            let Options { max_bandwidth, max_read_bandwidth, job_bandwidth, .. } = given.options;
            spec.options = Options { max_bandwidth, max_read_bandwidth, job_bandwidth, ..spec.options };
            own_limits(spec)
        }
    })
}

/// The job in `record` that `given` repeats, if any: an append only lends its options to the same append.
pub fn meant<'a>(given: &JobSpec, record: &'a Record) -> Option<&'a Record> {
    let dim = &given.options.request.append;
    if !record.is_append() {
        return dim.is_none().then_some(record);
    }
    let asks_for_another = given.update || given.overwrite || dim.is_some() && *dim != record.options.request.append;
    let (source, full_job) = (given.source_name(), record.full_job().filter(|_| dim.is_none()));
    // All of a source may be appended with --overlap first. Afterwards its name means all of it again.
    let means_all = record.open_revision().is_none() && full_job.is_some_and(|job| job.fingerprint.source == source);
    if !asks_for_another && !means_all && source == record.fingerprint.source { Some(record) } else { full_job }
}

/// Whether `given` runs one task, or one stage, of the job in `record`.
pub fn is_task(given: &JobSpec, record: &Record) -> Result<bool> {
    Ok(given.stage.is_some() || completed(given, record).chosen_task()?.is_some())
}

/// `given` with every option that it leaves out taken from `record`, except memory, threads and the shared scratch.
fn completed(given: &JobSpec, record: &Record) -> JobSpec {
    let mut spec = with_recorded_tasks(given, record);
    let (own, recorded) = (spec.options, record.options.clone());
    spec.options = Options {
        request: complete_request(own.request, recorded.request),
        joining: own.joining.or(recorded.joining),
        scratch: own.scratch.or(recorded.scratch),
        max_scratch: own.max_scratch.or(recorded.max_scratch),
        max_bandwidth: own.max_bandwidth.or(recorded.max_bandwidth),
        max_read_bandwidth: own.max_read_bandwidth.or(recorded.max_read_bandwidth),
        job_bandwidth: own.job_bandwidth.or(recorded.job_bandwidth),
        concurrent: own.concurrent.or(recorded.concurrent),
        retry_for: own.retry_for.or(recorded.retry_for),
        ..own
    };
    let with_recorded_access =
        |source: &Location| source.clone().with_access(source.access().clone().or(&record.source.access));
    spec.sources = given.sources.iter().map(with_recorded_access).collect();
    spec
}

/// `given` with the record's tasks, unless it has its own.
fn with_recorded_tasks(given: &JobSpec, record: &Record) -> JobSpec {
    let mut spec = given.clone();
    // Slabs count themselves, and there are more once the source has grown.
    spec.options.tasks =
        given.options.tasks.or(record.options.tasks.filter(|_| record.options.request.split.is_none()));
    spec.options.task_base = given.options.task_base.or(record.options.task_base);
    spec
}

/// Fails for a shared scratch in the caller's own store, which a record cannot name.
fn with_recorded_scratch(mut spec: JobSpec, record: &Record) -> Result<JobSpec> {
    if let (None, Some(stored)) = (&spec.shared_scratch, &record.shared_scratch) {
        spec.shared_scratch = Some(stored.to_location()?);
    }
    Ok(spec)
}

fn complete_request(given: Request, recorded: Request) -> Request {
    fn or<T>(given: Vec<T>, recorded: Vec<T>) -> Vec<T> {
        if given.is_empty() { recorded } else { given }
    }
    Request {
        chunks: or(given.chunks, recorded.chunks),
        shards: or(given.shards, recorded.shards),
        chunk_size: given.chunk_size.or(recorded.chunk_size),
        encodings: given.encodings.or(recorded.encodings),
        format: given.format.or(recorded.format),
        vars: or(given.vars, recorded.vars),
        drop: or(given.drop, recorded.drop),
        selections: or(given.selections, recorded.selections),
        split: given.split.or(recorded.split),
        append: given.append.or(recorded.append),
    }
}
