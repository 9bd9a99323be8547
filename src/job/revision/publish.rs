//! The end of a revision, which needs only its record and its target.
//!
//! One process at a time publishes. Once anything that readers see has changed there is no way back, so whoever finds
//! the record in that phase finishes the publishing first.

use std::time::Duration;

use tracing::{info, warn};

use crate::error::{Error, Result};
use crate::key;
use crate::record::{Fingerprint, Phase, Record, RecordFolder, Revised, Revision};
use crate::store::{Location, Policy, is_temporary};
use crate::target::{Claim, Contents, Intermediate, Outdated, Rules, Sharing, TargetStore, Targets};
use crate::zarr::{is_chunk_name, is_metadata_key};

/// The folder in the record's that holds the claim of the process that publishes.
const PUBLISHING: &str = "publishing";
const PAUSE: Duration = Duration::from_millis(200);

/// The process holds a claim on the target, which is the fence of these stores.
pub struct Publisher<'a> {
    pub folder: &'a RecordFolder,
    pub targets: &'a Targets,
    pub fingerprint: &'a Fingerprint,
    pub shared_scratch: Option<&'a Location>,
    pub policy: &'a Policy,
    pub memory: u64,
}

/// The tasks, counted from 0, that have to run before a revision can be published.
pub type Unpublished = Vec<u32>;

/// One store, as it was found.
struct Found {
    target: TargetStore,
    contents: Contents,
    revised: Revised,
    outdated: Outdated,
}

impl Publisher<'_> {
    /// Publishes the revision, unless that is done, or tasks are missing.
    pub async fn publish(&self) -> Result<Unpublished> {
        self.alone(false).await
    }

    /// Ends a publishing that was cut off: takes it back if readers have seen nothing of it, and else finishes it.
    pub async fn settle(&self) -> Result<()> {
        self.alone(true).await.map(drop)
    }

    async fn alone(&self, only_settles: bool) -> Result<Unpublished> {
        loop {
            let claim = Claim::new(&self.folder.store.sub(PUBLISHING), self.targets.destination.name());
            let outcome = match claim.raise(&Sharing::Alone).await {
                Err(Error::TargetInTheWay { .. }) => Ok(None),
                Err(error) => Err(error),
                Ok(()) => Box::pin(self.go_on(only_settles)).await.map(Some),
            };
            claim.lower(&outcome).await;
            match outcome? {
                Some(missing) => return Ok(missing),
                None => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    async fn go_on(&self, only_settles: bool) -> Result<Unpublished> {
        let record = self.folder.read().await?.filter(|record| record.fingerprint == *self.fingerprint);
        let mut record = record.ok_or_else(|| {
            Error::job_changed(self.folder.url(), "the record was replaced during this run".to_owned())
        })?;
        let Some(revision) = record.open_revision().cloned() else { return Ok(Vec::new()) };
        if let Some(array) = record.spoiled_by {
            return Err(Error::SourceChanged { array, is_revision: true });
        }
        let mut only = None;
        match revision.phase {
            Phase::Publishing { part, documents } if only_settles => {
                if self.find(&record, part).await?.is_some_and(|found| Some(found.outdated.digest) == documents) {
                    return self.enter(&mut record, Phase::Writing).await.map(|()| Vec::new());
                }
                info!("finishing an earlier update or append, which was stopped while it was being published");
            }
            Phase::Writing if only_settles => return Ok(Vec::new()),
            Phase::Writing => match self.check(&record).await? {
                Ok((phase, found)) => {
                    self.enter(&mut record, phase).await?;
                    only = found;
                }
                Err(missing) => return Ok(missing),
            },
            _ => {}
        }

        let (rules, mut has_replaced) = (Rules { abandoned: &revision.leftovers.arrays, memory: self.memory }, false);
        for part in self.parts() {
            let found = if only.is_some() { only.take() } else { self.find(&record, part).await? };
            let found = found.filter(|found| found.contents.finished).ok_or_else(|| self.damaged())?;
            let Found { target, contents, revised, mut outdated } = found;
            let is_closed = target.close_for(&contents, &revised, &mut outdated, self.memory).await?;
            if is_closed && matches!(record.phase(), Some(Phase::Publishing { documents: Some(_), .. })) {
                self.enter(&mut record, Phase::Publishing { part, documents: None }).await?;
            }
            target.publish_revision(&contents, &revised, outdated, &rules).await?;
            has_replaced |= !revised.replaced.is_empty();
        }
        self.tidy(&record, &revision).await?;
        let origin = record.origin.filter(|_| revision.append.is_some());
        self.folder.replace(&Record { revision: Some(revision.finished(has_replaced)), origin, ..record }).await?;
        Ok(Vec::new())
    }

    fn parts(&self) -> Vec<Option<u32>> {
        if self.fingerprint.parts.is_some() { (0..self.fingerprint.tasks).map(Some).collect() } else { vec![None] }
    }

    fn damaged(&self) -> Error {
        Error::metadata(
            self.folder.url(),
            "chunks or documents that were to be published are gone. Start afresh with --overwrite",
        )
    }

    async fn enter(&self, record: &mut Record, phase: Phase) -> Result<()> {
        record.revision.iter_mut().for_each(|revision| revision.phase = phase);
        self.folder.rewrite(record).await
    }

    /// If every task is done, the phase that is next, and the store if there is only one.
    async fn check(&self, record: &Record) -> Result<Result<(Phase, Option<Found>), Unpublished>> {
        let (parts, mut missing, mut phase, mut only) = (self.parts(), Vec::new(), None, None);
        for &part in &parts {
            let Some(found) = self.find(record, part).await? else {
                missing.extend(self.fingerprint.writers_of(part));
                continue;
            };
            found.target.check_no_hole(&found.contents)?;
            missing.extend(found.target.tasks.clone().filter(|task| !found.contents.done.contains_key(task)));
            // No digest of the documents would show that this has begun.
            let changes_attachments = !found.outdated.attachments.is_empty() || !found.revised.attachments.is_empty();
            if !found.outdated.is_empty() || !found.revised.replaced.is_empty() || changes_attachments {
                let documents = (!changes_attachments).then_some(found.outdated.digest);
                phase.get_or_insert(Phase::Publishing { part, documents });
            }
            only = (parts.len() == 1).then_some(found);
        }
        let phase = phase.unwrap_or(Phase::Publishing { part: parts[0], documents: None });
        Ok(if missing.is_empty() { Ok((phase, only)) } else { Err(missing) })
    }

    /// `None` if no task has begun it.
    async fn find(&self, record: &Record, part: Option<u32>) -> Result<Option<Found>> {
        let ledger = self.folder.ledger(self.fingerprint);
        let Some(mut target) = TargetStore::recorded(record, ledger, self.targets, part).await? else {
            return Ok(None);
        };
        target.store = target.store.replacing();
        let contents = target.contents(&target.tasks).await?;
        let revised = target.revised().await?;
        let mut outdated = target.outdated(&contents, !record.is_append(), self.memory).await?;
        if let Some(origin) = record.origin.as_ref().filter(|_| !record.is_append()) {
            let earlier = self.folder.ledger(&origin.fingerprint).attachments(part).await?;
            outdated.attachments = target.obsolete_attachments(earlier.into_keys()).await?;
        }
        Ok(Some(Found { revised, outdated, contents, target }))
    }

    /// Removes the intermediate, and the `{task}` parts that abandoned revisions began and this one does not have.
    async fn tidy(&self, record: &Record, revision: &Revision) -> Result<()> {
        let is_array =
            |path: &str| revision.leftovers.arrays.contains(path) || self.fingerprint.arrays.contains_key(path);
        for task in self.fingerprint.tasks..revision.leftovers.parts {
            let store = self.targets.store(self.fingerprint.task_base + task);
            if !store.children("").await?.files.iter().any(|name| is_metadata_key(name)) {
                let is_ours = |key: &str| {
                    is_temporary(key) || key::splits(key).any(|(path, rest)| is_chunk_name(rest) && is_array(path))
                };
                store.delete_where("", is_ours).await?;
            }
        }
        match Intermediate::open(record, self.folder.ledger(self.fingerprint), self.shared_scratch, self.policy).await {
            Ok(Some(intermediate)) => intermediate.remove().await?,
            Ok(None) => {}
            Err(error) => warn!("the intermediate stays: {error}"),
        }
        Ok(())
    }
}
