//! A job that is on record, opened from its target alone.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use crate::error::{Error, Result};
use crate::events::Cancel;
use crate::record::{Ledger, Record, RecordFolder, Stage};
use crate::runtime::until;
use crate::setup::JobSpec;
use crate::store::{Location, Policy, SMALL_REQUESTS};
use crate::target::{Contents, Destination, Intermediate, TargetStore, Targets};

/// What the caller said of a recorded job.
#[derive(Debug, Clone)]
pub struct RecordedSpec {
    pub target: Location,
    pub state: Option<Location>,
    pub shared_scratch: Option<Location>,
    pub retry_for: Option<Duration>,
    pub cancel: Cancel,
}

impl RecordedSpec {
    /// That of the job whose record `spec` has found, and so has a target.
    pub fn of(spec: &JobSpec) -> Result<Self> {
        let (target, state) = (spec.target.clone().ok_or_else(Destination::missing)?, spec.state.clone());
        let (shared_scratch, retry_for) = (spec.shared_scratch.clone(), spec.options.retry_for);
        Ok(Self { target, state, shared_scratch, retry_for, cancel: spec.cancel.clone() })
    }
}

/// A record, and the stores that it is about.
pub struct OpenRecord<'a> {
    pub spec: &'a RecordedSpec,
    pub record: Record,
    pub folder: RecordFolder,
    pub targets: Targets,
    pub policy: Policy,
}

/// The stores in which any task has finished.
pub type TargetStores = Vec<(TargetStore, Contents)>;

impl<'a> OpenRecord<'a> {
    /// `step` is what cannot be done without a record.
    pub async fn open(spec: &'a RecordedSpec, step: &'static str) -> Result<Self> {
        let usual = Policy::default();
        let policy = Policy { retry_for: spec.retry_for.unwrap_or(usual.retry_for), ..usual };
        let destination = Destination::new(Some(&spec.target), spec.state.as_ref())?;
        let (targets, folder) = (destination.open(&policy).await?, destination.open_record(&policy).await?);
        folder.store.check_readable().await?;
        let record = folder.read().await?.ok_or_else(|| {
            let problem =
                format!("no job is recorded at {}. Check --target, and --state if the job had one", folder.url());
            Error::NotReady { step, problem }
        })?;
        Ok(Self { spec, record, folder, targets, policy })
    }

    pub async fn intermediate(&self) -> Result<Option<Intermediate>> {
        Intermediate::open(&self.record, self.ledger(), self.spec.shared_scratch.as_ref(), &self.policy).await
    }

    pub fn ledger(&self) -> Ledger {
        self.folder.ledger(&self.record.fingerprint)
    }

    pub async fn stores(&self) -> Result<TargetStores> {
        let tasks = self.record.fingerprint.tasks;
        let marked = self.ledger().marked(|turn| turn.stage == Stage::Gather && turn.task < tasks).await?;
        let template = self.targets.destination.template.as_ref();
        let mut parts: Vec<Option<u32>> = marked.into_iter().map(|turn| template.map(|_| turn.task)).collect();
        parts.dedup();
        let look = |part: Option<u32>| async move {
            let target = TargetStore::recorded(&self.record, self.ledger(), &self.targets, part).await?;
            let Some(target) = target else { return Ok(None) };
            let contents = target.contents(&target.tasks).await?;
            Ok::<_, Error>(Some((target, contents)))
        };
        let stores: Vec<_> = stream::iter(parts).map(look).buffered(SMALL_REQUESTS).try_collect().await?;
        Ok(stores.into_iter().flatten().collect())
    }
}

/// The Slurm clusters that have been given the job's tasks. A job without a sound record has none.
pub async fn clusters(spec: &RecordedSpec) -> Result<Vec<Option<String>>> {
    let reading = async {
        match OpenRecord::open(spec, "find its clusters").await {
            Err(Error::NotReady { .. } | Error::Metadata { .. }) => Ok(Vec::new()),
            opened => opened?.ledger().clusters().await,
        }
    };
    until(&spec.cancel, reading).await.map_err(Error::into_refusal)
}

pub async fn set_clusters(spec: &RecordedSpec, clusters: Vec<Option<String>>) -> Result<()> {
    let writing = async { OpenRecord::open(spec, "record its clusters").await?.ledger().put_clusters(clusters).await };
    until(&spec.cancel, writing).await
}

/// The tasks whose markers count.
pub fn done_tasks(stores: &TargetStores) -> BTreeSet<u32> {
    stores.iter().flat_map(|(_, contents)| contents.done.keys().copied()).collect()
}
