//! Making a job the recorded one. The process holds a [`Claim`](super::claim::Claim), so only its own job's are near.

use std::time::Duration;

use super::destination::Targets;
use crate::error::{Error, Result};
use crate::record::{Attempt, Fingerprint, Options, Record, RecordFolder};

/// How long tasks that may each have recorded their own intermediate wait for the last to land.
const SETTLING_TIME: Duration = Duration::from_secs(1);

pub struct Recorder<'a> {
    pub folder: &'a RecordFolder,
    pub targets: &'a Targets,
    pub fingerprint: &'a Fingerprint,
    pub options: &'a Options,
    /// Whether the source is of many parts, whose names may change as it grows.
    pub is_archive: bool,
    /// Whether this is one task of several, which has less right to replace a record.
    pub is_task: bool,
}

pub enum Found {
    /// This job's own record.
    Ours(Record),
    /// Nothing in the way, except perhaps a stale record.
    Vacant(Option<Record>),
}

impl Recorder<'_> {
    fn changed(&self, difference: String) -> Error {
        Error::job_changed(self.folder.url(), difference)
    }

    fn updatable(&self, difference: String) -> Error {
        let remedy = "Add --update to bring the target up to date, or start afresh with --overwrite";
        Error::JobChanged { state: self.folder.url(), difference, remedy }
    }

    /// Why `record` is not this job's. The source is to blame if the options are the same.
    fn refusal(&self, record: &Record) -> Error {
        let is_same_command = |job: &&Record| {
            (&job.options.request, &job.options.joining) == (&self.options.request, &self.options.joining)
                && (self.is_archive || job.fingerprint.source == self.fingerprint.source)
        };
        let Some(job) = [Some(record), record.full_job()].into_iter().flatten().find(is_same_command) else {
            return self.changed(record.fingerprint.difference(self.fingerprint).unwrap_or_default());
        };
        match (job.fingerprint.source_change(self.fingerprint), job.fingerprint.loss(self.fingerprint)) {
            (Some(change), _) => self.updatable(change),
            (_, Some(loss)) => {
                let difference = format!("the source shrank, which --update does not follow: {loss}");
                Error::JobChanged {
                    state: self.folder.url(),
                    difference,
                    remedy: "Mend it, or start afresh with --overwrite",
                }
            }
            _ if !std::ptr::eq(job, record) => {
                self.updatable("an update or an append has worked on the target since".to_owned())
            }
            _ => self.changed(record.fingerprint.difference(self.fingerprint).unwrap_or_default()),
        }
    }

    /// Reads only.
    pub async fn look(&self) -> Result<Found> {
        match self.find().await? {
            Found::Ours(Record { spoiled_by: Some(array), .. }) => {
                Err(self.updatable(format!("the source changed while it ran, in '{array}', so it cannot resume")))
            }
            found => Ok(found),
        }
    }

    /// The target is listed before the record is read: a sibling records its job before it writes a chunk.
    async fn find(&self) -> Result<Found> {
        let is_ours = |record: &Record| record.fingerprint == *self.fingerprint;
        if let Some(record) = self.folder.read().await?.filter(is_ours) {
            return Ok(Found::Ours(record));
        }
        let occupant = self.targets.occupant(self.fingerprint.ids()).await?;
        let record = match (self.folder.read().await?, &occupant) {
            (Some(record), _) if is_ours(&record) => return Ok(Found::Ours(record)),
            (Some(record), _) => record,
            (None, None) => return Ok(Found::Vacant(None)),
            (None, Some((target, key))) => {
                let problem = format!(
                    "it holds {key}, and no job is recorded at {}. Choose another target, or replace a Zarr store \
                     with --overwrite",
                    self.folder.url()
                );
                return Err(Error::TargetInTheWay { target: target.to_string(), problem });
            }
        };
        if occupant.is_none() && self.may_replace(&record).await? {
            return Ok(Found::Vacant(Some(record)));
        }
        // A sibling may have replaced it meanwhile, and taken away the signs that it was stale.
        match self.folder.read().await?.filter(is_ours) {
            Some(record) => Ok(Found::Ours(record)),
            None => Err(self.refusal(&record)),
        }
    }

    async fn may_replace(&self, record: &Record) -> Result<bool> {
        if self.is_task {
            return is_abandoned(record, self.folder, self.targets).await;
        }
        Ok(self.folder.ledger(&record.fingerprint).live_attempt(|_| true).await?.is_none()
            && self.targets.occupant(record.fingerprint.ids()).await?.is_none())
    }

    /// Records `record`, unless a sibling has recorded the same job. Returns the one that stands.
    pub async fn take(&self, record: Record) -> Result<Record> {
        if let Found::Ours(siblings) = self.look().await? {
            return Ok(siblings);
        }
        self.folder.write(&record).await?;
        self.folder.remove_ledgers(&[self.fingerprint]).await?;
        self.settled(record).await
    }

    /// The record that stands once `record` has been written.
    pub async fn settled(&self, record: Record) -> Result<Record> {
        if !(self.is_task && record.is_staged()) {
            return Ok(record);
        }
        tokio::time::sleep(SETTLING_TIME).await;
        Ok(self.folder.read().await?.filter(|last| last.fingerprint == record.fingerprint).unwrap_or(record))
    }

    /// Fails if `record` has been removed or replaced since it was read.
    pub async fn check_stands(&self, record: &Record) -> Result<()> {
        let now = self.folder.read().await?;
        let difference = match &now {
            None => "the record was deleted during this run".to_owned(),
            Some(now @ Record { spoiled_by: Some(array), .. }) => {
                return Err(Error::SourceChanged { array: array.clone(), is_revision: now.open_revision().is_some() });
            }
            Some(now) => match now.fingerprint.difference(self.fingerprint) {
                Some(difference) => format!("the record was replaced during this run, and {difference}"),
                None if now.stagings != record.stagings => {
                    "another task recorded its intermediate at the same moment, so run this one again".to_owned()
                }
                None if now.phase() != record.phase() => "another process has begun to publish it".to_owned(),
                None => return Ok(()),
            },
        };
        Err(self.changed(difference))
    }
}

/// Whether even a single task may replace `record`: its objects were deleted, or all that it ever did was fail.
///
/// An empty target is not enough, for that is also how a job looks whose tasks are about to start.
pub async fn is_abandoned(record: &Record, folder: &RecordFolder, targets: &Targets) -> Result<bool> {
    let ledger = folder.ledger(&record.fingerprint);
    let attempts: Vec<Attempt> = ledger.attempts(|_| true).await?.into_iter().filter_map(|file| file.attempt).collect();
    let had_objects =
        attempts.iter().any(|attempt| attempt.has_written) || !ledger.marked_with_objects().await?.is_empty();
    let only_failed = !record.by_init && !attempts.is_empty() && ledger.marked(|_| true).await?.is_empty();
    Ok((had_objects || only_failed)
        && !attempts.iter().any(Attempt::seems_alive)
        && targets.occupant(record.fingerprint.ids()).await?.is_none())
}
