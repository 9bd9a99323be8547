//! Which options come from the record, and which task this process is.

use crate::error::Result;
use crate::record::{Options, Record, State};
use crate::request::Request;
use crate::setup::JobSpec;
use crate::target::{Targets, is_abandoned};

impl JobSpec {
    /// This job with every option that it leaves out taken from `record`, except memory and threads.
    pub(super) fn completed_from(&self, record: &Record) -> Result<Self> {
        let mut job = self.divided_like(record)?;
        let (given, recorded) = (job.options, record.options.clone());
        job.options = Options {
            request: complete_request(given.request, recorded.request),
            scratch: given.scratch.or(recorded.scratch),
            max_scratch: given.max_scratch.or(recorded.max_scratch),
            max_bandwidth: given.max_bandwidth.or(recorded.max_bandwidth),
            max_read_bandwidth: given.max_read_bandwidth.or(recorded.max_read_bandwidth),
            job_bandwidth: given.job_bandwidth.or(recorded.job_bandwidth),
            concurrent: given.concurrent.or(recorded.concurrent),
            retry_for: given.retry_for.or(recorded.retry_for),
            ..given
        };
        job.source = self.source.clone().with_access(self.source.access().clone().or(&record.source.access));
        Ok(job)
    }

    /// This job with the record's tasks, unless it has its own.
    fn divided_like(&self, record: &Record) -> Result<Self> {
        let mut job = self.clone();
        job.options.tasks = self.options.tasks.or(record.options.tasks);
        job.options.task_base = self.options.task_base.or(record.options.task_base);
        if let (None, Some(place)) = (&self.shared_scratch, &record.shared_scratch) {
            job.shared_scratch = Some(place.to_location()?);
        }
        Ok(job)
    }
}

fn complete_request(given: Request, recorded: Request) -> Request {
    fn or<T>(given: Vec<T>, recorded: Vec<T>) -> Vec<T> {
        if given.is_empty() { recorded } else { given }
    }
    Request {
        chunks: or(given.chunks, recorded.chunks),
        shards: or(given.shards, recorded.shards),
        chunk_size: given.chunk_size.or(recorded.chunk_size),
        compressor: given.compressor.or(recorded.compressor),
        format: given.format.or(recorded.format),
        vars: or(given.vars, recorded.vars),
        selections: or(given.selections, recorded.selections),
        split: given.split.or(recorded.split),
    }
}

/// The job that a run means, and the record's options if its limits apply to the run too.
pub async fn recall(
    job: &JobSpec,
    record: Record,
    state: &State,
    targets: &Targets,
    init: bool,
) -> Result<(JobSpec, Option<Options>)> {
    let join = |record: Record| Ok((job.completed_from(&record)?, Some(record.options)));
    let same_layout = job.options.request == record.options.request;
    if !job.options.has_layout() {
        return join(record);
    }
    let is_task = !init && (job.stage.is_some() || job.completed_from(&record)?.chosen_task()?.is_some());
    if is_task && same_layout {
        join(record)
    } else if is_task && !is_abandoned(&record, state, targets).await? {
        // A sibling may have replaced it meanwhile, and taken away the signs that it was abandoned.
        drop(record);
        state.read().await?.map_or_else(|| Ok((job.clone(), None)), join)
    } else if same_layout && !init && !job.overwrite {
        Ok((job.divided_like(&record)?, None))
    } else {
        Ok((job.clone(), None))
    }
}
