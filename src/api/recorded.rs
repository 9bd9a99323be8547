//! A recorded job, seen from its target alone.

use std::time::Duration;

use crate::error::Result;
use crate::events::Cancel;
use crate::job::{self, RecordedSpec, Status};
use crate::runtime::block_on;
use crate::store::Location;

/// The job that is recorded for a target. Its source is not needed.
#[derive(Debug, Clone)]
#[must_use]
pub struct Recorded {
    spec: RecordedSpec,
}

impl Recorded {
    /// The job that writes `target`, which holds `{task}` if the job's did.
    pub fn new(target: impl Into<Location>) -> Self {
        let target = target.into();
        Self {
            spec: RecordedSpec { target, state: None, shared_scratch: None, retry_for: None, cancel: Cancel::new() },
        }
    }

    /// Where the record lives. Default: `<target>.rechunk`.
    pub fn state(self, location: impl Into<Location>) -> Self {
        Self { spec: RecordedSpec { state: Some(location.into()), ..self.spec } }
    }

    /// The job's shared scratch. Needed only for one in the caller's own store, which a record cannot name.
    pub fn shared_scratch(self, location: impl Into<Location>) -> Self {
        Self { spec: RecordedSpec { shared_scratch: Some(location.into()), ..self.spec } }
    }

    /// How long a store may make no progress before giving up. Default: 15 minutes.
    pub fn retry_for(self, patience: Duration) -> Self {
        Self { spec: RecordedSpec { retry_for: Some(patience), ..self.spec } }
    }

    /// Lets another thread or task stop the call.
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { spec: RecordedSpec { cancel, ..self.spec } }
    }

    /// What is done, running, stalled or missing. Writes nothing.
    pub fn status(&self) -> Result<Status> {
        block_on(self.status_async())
    }

    /// Publishes the target once every task is done. The last task does this by itself, unless it is killed first.
    pub fn finalize(&self) -> Result<()> {
        block_on(self.finalize_async())
    }

    /// The Slurm clusters that have been given its tasks, the latest last. `None` is the one that Slurm's commands use
    /// unless they are told another. It is empty if no job is recorded.
    pub fn clusters(&self) -> Result<Vec<Option<String>>> {
        block_on(job::clusters(&self.spec))
    }

    /// Records those clusters, so that a later submission finds the tasks that are in their queues.
    pub fn set_clusters(&self, clusters: &[Option<String>]) -> Result<()> {
        block_on(job::set_clusters(&self.spec, clusters.to_vec()))
    }

    /// [`status`](Self::status) on the caller's runtime.
    pub async fn status_async(&self) -> Result<Status> {
        job::status(&self.spec).await
    }

    /// [`finalize`](Self::finalize) on the caller's runtime.
    pub async fn finalize_async(&self) -> Result<()> {
        job::finalize(&self.spec).await
    }
}
