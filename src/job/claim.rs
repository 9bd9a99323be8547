//! Making a job the recorded one, among processes that share only storage and have no conditional writes.
//!
//! A process that wants to write `job.json` first raises a flag that names its job, then looks for other jobs' flags.
//! Of two that disagree at least one sees the other and gives up. Tasks of one job do not mind each other.

use std::time::Duration;

use super::destination::Targets;
use super::fingerprint::Fingerprint;
use super::recall::is_abandoned;
use super::record::{Presence, Pulse, Record, State, read_json, write_json};
use crate::error::{Error, Result};

const FLAG: &str = "claim.";
/// How long tasks that may each have recorded their own intermediate wait for the last to land.
const SETTLING_TIME: Duration = Duration::from_secs(1);

pub struct Claim<'a> {
    pub state: &'a State,
    pub targets: &'a Targets,
    pub fingerprint: &'a Fingerprint,
    /// Whether this is one task of several, which has less right to replace a record.
    pub is_task: bool,
}

pub enum Found {
    /// This job's own record.
    Ours(Record),
    /// Nothing in the way, except perhaps a stale record.
    Vacant(Option<Record>),
}

impl Claim<'_> {
    fn changed(&self, difference: String) -> Error {
        Error::JobChanged { state: self.state.url(), difference }
    }

    /// Reads only. The target is listed before the record is read: a sibling records its job before it writes a chunk.
    pub async fn look(&self) -> Result<Found> {
        let is_ours = |record: &Record| record.fingerprint == *self.fingerprint;
        if let Some(record) = self.state.read().await?.filter(is_ours) {
            return Ok(Found::Ours(record));
        }
        let occupant = self.targets.occupant(self.fingerprint.ids()).await?;
        let record = match (self.state.read().await?, &occupant) {
            (Some(record), _) if is_ours(&record) => return Ok(Found::Ours(record)),
            (Some(record), _) => record,
            (None, None) => return Ok(Found::Vacant(None)),
            (None, Some((target, key))) => {
                let problem = format!(
                    "it holds {key}, and no job is recorded at {}. Choose another target, or replace a Zarr store \
                     with --overwrite",
                    self.state.url()
                );
                return Err(Error::TargetInTheWay { target: target.to_string(), problem });
            }
        };
        if occupant.is_none() && self.may_replace(&record).await? {
            return Ok(Found::Vacant(Some(record)));
        }
        // A sibling may have replaced it meanwhile, and taken away the signs that it was stale.
        match self.state.read().await?.filter(is_ours) {
            Some(record) => Ok(Found::Ours(record)),
            None => Err(self.changed(record.fingerprint.difference(self.fingerprint).unwrap_or_default())),
        }
    }

    async fn may_replace(&self, record: &Record) -> Result<bool> {
        if self.is_task {
            return is_abandoned(record, self.state, self.targets).await;
        }
        Ok(self.state.ledger(&record.fingerprint).live_host().await?.is_none()
            && self.targets.occupant(record.fingerprint.ids()).await?.is_none())
    }

    /// Records `record`, unless a sibling has recorded the same job. Returns the one that stands.
    pub async fn take(&self, record: Record) -> Result<Record> {
        let presence = Presence::new();
        let flag = format!("{FLAG}{}.{}.json", self.fingerprint.id(), presence.id);
        write_json(&self.state.store, &flag, &presence.pulse()).await?;
        let outcome = self.write_under_flag(record).await;
        let lowered = self.state.store.delete(vec![flag]).await;
        outcome.and_then(|record| lowered.map(|()| record))
    }

    async fn write_under_flag(&self, record: Record) -> Result<Record> {
        self.check_no_rival().await?;
        if let Found::Ours(siblings) = self.look().await? {
            return Ok(siblings);
        }
        self.state.write(&record).await?;
        self.state.remove_ledgers(Some(self.fingerprint)).await?;
        if !(self.is_task && record.is_staged()) {
            return Ok(record);
        }
        tokio::time::sleep(SETTLING_TIME).await;
        Ok(self.state.read().await?.filter(|last| last.fingerprint == record.fingerprint).unwrap_or(record))
    }

    /// Also lowers the flags of dead processes.
    pub async fn check_no_rival(&self) -> Result<()> {
        let store = &self.state.store;
        let files = store.children("").await?.map(|children| children.files).unwrap_or_default();
        let ours = format!("{FLAG}{}.", self.fingerprint.id());
        for flag in files {
            if !flag.starts_with(FLAG) || !flag.ends_with(".json") {
                continue;
            }
            match read_json::<Pulse>(store, &flag).await?.flatten() {
                Some(pulse) if !pulse.seems_alive() => store.delete(vec![flag]).await?,
                Some(Pulse { process, .. }) if !flag.starts_with(&ours) => {
                    return Err(self.changed(format!("a job with other options is just starting on {}", process.host)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Fails if `record` has been removed or replaced since it was read.
    pub async fn check_stands(&self, record: &Record) -> Result<()> {
        let now = self.state.read().await?;
        let difference = match &now {
            None => "the record was deleted during this run".to_owned(),
            Some(now) => match now.fingerprint.difference(self.fingerprint) {
                Some(difference) => format!("the record was replaced during this run, and {difference}"),
                None if now.stagings != record.stagings => {
                    "another task recorded its intermediate at the same moment, so run this one again".to_owned()
                }
                None => return Ok(()),
            },
        };
        Err(self.changed(difference))
    }
}
