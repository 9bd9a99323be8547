//! From an open session to a job that is on record: claiming the target, clearing the way, and leaving.

use tracing::{info, warn};

use super::prepared::Prepared;
use crate::error::{Error, Result};
use crate::plan::Staging;
use crate::record::{Record, Stage};
use crate::setup::read_replaceable;
use crate::store::Store;
use crate::target::{Clearing, Found, Intermediate, Sharing, check_outside};

/// What stands between a session and its record.
pub enum Way {
    Recorded(Record),
    /// An empty target, and perhaps a stale record.
    Clear(Option<Record>),
    Overwrite(Clearing, Option<Record>),
}

/// What is seen of the way before the target is claimed. It is enough to plan by.
pub struct Outlook {
    /// The grids of the intermediate, if this job is on record.
    pub recorded: Option<Vec<Option<Staging>>>,
    may_delete: bool,
}

impl Prepared {
    /// Writes nothing: refuses a target that is plainly in the way.
    pub async fn outlook(&self) -> Result<Outlook> {
        if self.setup.spec.overwrite {
            let recorded = self.unfinished_overwrite().await?.map(|record| record.stagings);
            return Ok(Outlook { recorded, may_delete: true });
        }
        Ok(match self.find_way().await? {
            Way::Recorded(record) => Outlook { recorded: Some(record.stagings), may_delete: false },
            way => Outlook { recorded: None, may_delete: matches!(way, Way::Overwrite(..)) },
        })
    }

    /// Claims the target, and finds the way as it is now that no other job can change it. Leaves only the claim.
    pub async fn claim_way(&self, outlook: &Outlook) -> Result<Way> {
        self.check_places(outlook.recorded.is_none()).await?;
        self.claim.raise(&if outlook.may_delete { Sharing::Alone } else { self.sharing() }).await?;
        match self.find_way().await? {
            Way::Overwrite(..) if !outlook.may_delete => Err(Clearing::unfinished(self.targets.destination.name())),
            way => Ok(way),
        }
    }

    /// Clears the way and records the job. Returns the record that stands, which may be a sibling's.
    pub async fn record(&self, outlook: &Outlook, way: Way, stagings: Vec<Option<Staging>>) -> Result<Record> {
        let record = match way {
            Way::Recorded(record) => record,
            Way::Clear(stale) => {
                self.release(stale).await?;
                self.recorder().take(self.new_record(stagings)).await?
            }
            Way::Overwrite(clearing, old) => {
                self.release(old).await?;
                clearing.carry_out(&self.folder, &self.targets).await?;
                if self.setup.spec.overwrite {
                    self.ledger().begin_overwriting().await?;
                }
                self.recorder().take(self.new_record(stagings)).await?
            }
        };
        if outlook.may_delete {
            self.claim.share(&self.sharing()).await?;
        }
        // An equal fingerprint, but not a second copy.
        Ok(Record { fingerprint: self.fingerprint.clone(), ..record })
    }

    /// Gives up the claim. A failed write-back is reported only once, so the record has to remember it.
    pub async fn leave<T>(&self, outcome: Result<T>) -> Result<T> {
        if let Err(Error::WriteBack { .. }) = outcome {
            self.ledger().doubt_attempts().await.unwrap_or_else(|error| {
                warn!("the failure could not be recorded, so check the finished target with `rechunk verify`: {error}");
            });
        }
        self.claim.lower(&outcome).await;
        outcome
    }

    fn sharing(&self) -> Sharing {
        Sharing::Job(self.fingerprint.id())
    }

    /// Checks that each place can be written, and for a new job that none is the source. Leaves nothing behind.
    async fn check_places(&self, is_new: bool) -> Result<()> {
        let target = self.targets.store(self.id(self.tasks().start));
        let mut places = vec![("target", target), ("job's record", self.folder.store.clone())];
        if let Some(location) = &self.setup.spec.shared_scratch {
            places.push(("shared scratch", Store::open(location, "shared scratch", &self.setup.policy).await?));
        }
        for (role, store) in places {
            store.check_writable().await?;
            if is_new {
                check_outside(role, &store, &self.setup.source.store).await?;
            }
        }
        Ok(())
    }

    async fn find_way(&self) -> Result<Way> {
        if self.setup.spec.overwrite {
            return self.way_to_overwrite().await;
        }
        if let Some(clearing) = Clearing::check_none(&self.folder, &self.targets, self.recorder().is_task).await? {
            return Ok(Way::Overwrite(clearing, self.folder.read().await?));
        }
        Ok(match self.recorder().look().await? {
            Found::Ours(record) => Way::Recorded(record),
            Found::Vacant(stale) => Way::Clear(stale),
        })
    }

    async fn way_to_overwrite(&self) -> Result<Way> {
        if let Some(record) = self.unfinished_overwrite().await?
            && self.holds_only_own_work().await?
        {
            info!("this job has overwritten the target already and did not finish, so it goes on where it stopped");
            return Ok(Way::Recorded(record));
        }
        let old = read_replaceable(&self.setup.spec, &self.folder).await?;
        let (ids, own) = (self.fingerprint.ids(), &self.division.whole.manifest);
        let memory = self.setup.limits.for_metadata(self.setup.spec.is_remote());
        // A record that cannot be read no longer says which arrays are its own: they are taken to be this job's.
        let is_damaged = old.is_none() && self.folder.read().await.is_err();
        let arrays = self.fingerprint.arrays.keys().filter(|_| is_damaged).cloned().collect();
        let clearing = Clearing::prepare(&self.folder, old.as_ref(), arrays, own, &self.targets, ids, memory).await;
        let clearing = clearing.map_err(|error| self.setup.limits.restate(error))?;
        clearing
            .check_source(
                &self.setup.source.store,
                &self.setup.source.dataset,
                &self.targets,
                old.is_some(),
                self.setup.spare_memory() / 2,
            )
            .await?;
        Ok(Way::Overwrite(clearing, old))
    }

    /// The record of this very job, if it began by overwriting, has not finished, and can go on.
    async fn unfinished_overwrite(&self) -> Result<Option<Record>> {
        let is_ours = |record: &Record| record.fingerprint == self.fingerprint && record.spoiled_by.is_none();
        let Some(record) = read_replaceable(&self.setup.spec, &self.folder).await?.filter(is_ours) else {
            return Ok(None);
        };
        let suits = match self.fit(Some(&record.stagings)) {
            // A lower cap asks for another intermediate. The same command on a smaller node must not lose its work.
            Err(Error::BudgetTooSmall { .. }) => record.options.max_mem == self.setup.spec.options.max_mem,
            outcome => outcome.is_ok(),
        };
        let is_unfinished = self.ledger().is_overwriting().await?;
        Ok((suits && is_unfinished && Clearing::interrupted(&self.folder).await?.is_none()).then_some(record))
    }

    async fn holds_only_own_work(&self) -> Result<bool> {
        for tasks in self.division.by_output(0..self.division.tasks) {
            let target = self.target(&self.output(tasks.start)?);
            match target.check_is_ours(&target.contents(&tasks).await?).await {
                Err(Error::TargetInTheWay { .. }) => return Ok(false),
                outcome => outcome?,
            }
        }
        Ok(true)
    }

    /// Frees what a job that is being replaced holds outside its target's keys: uploads and an intermediate.
    async fn release(&self, old: Option<Record>) -> Result<()> {
        let Some(old) = old else { return Ok(()) };
        let ledger = self.folder.ledger(&old.fingerprint);
        for file in ledger.attempts(|turn| turn.stage == Stage::Gather).await? {
            file.abort_uploads(&self.targets.store(old.fingerprint.task_base.saturating_add(file.turn.task))).await;
        }
        let same_place = old.fingerprint.shared_scratch == self.fingerprint.shared_scratch;
        let given = self.setup.spec.shared_scratch.as_ref().filter(|_| same_place);
        let removal = async {
            match Intermediate::open(&old, ledger, given, &self.setup.policy).await? {
                Some(intermediate) => intermediate.with_fence(self.claim.fence()).remove().await,
                None => Ok(()),
            }
        };
        removal.await.unwrap_or_else(|error| warn!("the earlier job's intermediate stays: {error}"));
        Ok(())
    }
}
