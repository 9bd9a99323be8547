//! The stored record of a job: `job.json`, and a ledger of attempts and finished tasks.

mod attempt;
mod claim;
mod ledger;
mod manifest;
mod pulse;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::options::Options;
use crate::error::{Error, Result};
use crate::key;
use crate::plan::Staging;
use crate::store::{Access, Location, Store, is_temporary};
use crate::units::MIB;
use crate::version::VERSION;
pub use attempt::{Attempt, Cells, Checkpoint, Done, Stage, Turn, Worker};
pub use claim::{Claim, Scope, in_use};
pub use ledger::{Filed, Ledger};
pub use manifest::Manifest;
pub use pulse::{HEARTBEAT, Presence, Pulse};

/// The version of everything in the record's folder.
pub const FORMAT: u32 = 1;
pub const MAX_TASKS: u32 = 100_000;
const RECORD: &str = "job.json";
/// A file of the record, with what is parsed from it, takes this many times its size.
const PARSED_COPIES: u64 = 4;
const MAX_FILE: u64 = 1024 * MIB;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    /// The version of rechunk that wrote it.
    pub version: String,
    /// Whether `init` wrote it, for tasks that are yet to start.
    pub by_init: bool,
    pub source: Place,
    pub shared_scratch: Option<Place>,
    pub options: Options,
    pub fingerprint: Fingerprint,
    /// For each array, the grids of its shared intermediate. Empty if the job has none.
    pub stagings: Vec<Option<Staging>>,
    /// Tells this job's intermediate from that of any other in the same shared scratch.
    pub intermediate: u64,
    /// An array whose source changed during a run. What was written may mix old and new, so the job cannot go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spoiled_by: Option<String>,
}

/// A location and the way to reach it, without secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub location: String,
    pub access: Access,
}

impl Place {
    pub fn of(location: &Location) -> Self {
        let location_text = if location.local_path().is_some() { location.canonical() } else { location.to_string() };
        Self { location: location_text, access: location.access().clone() }
    }

    pub fn to_location(&self) -> Result<Location> {
        Ok(self.location.parse::<Location>()?.with_access(self.access.clone()))
    }
}

impl Record {
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            format: u64,
            version: Option<String>,
        }
        let damaged = |problem: &dyn std::fmt::Display| {
            format!("it is not a job's record, or is damaged ({problem}). Start afresh with --overwrite")
        };
        let head: Head = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        if head.format > u64::from(FORMAT) {
            return Err(format!(
                "the record is in format {}, from a newer rechunk ({}), and this one ({}) reads format {FORMAT}: \
                 upgrade rechunk here",
                head.format,
                head.version.as_deref().unwrap_or("version unknown"),
                VERSION
            ));
        }
        let record: Self = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        let Fingerprint { tasks, task_base, arrays, .. } = &record.fingerprint;
        let sound = (1..=MAX_TASKS).contains(tasks)
            && task_base.checked_add(*tasks).is_some()
            && (record.stagings.is_empty() || record.stagings.len() == arrays.len());
        if sound { Ok(record) } else { Err(damaged(&"its counts disagree")) }
    }

    pub fn is_staged(&self) -> bool {
        !self.stagings.is_empty()
    }
}

/// The folder of a record.
#[derive(Clone)]
pub struct State {
    pub store: Store,
}

impl State {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    pub fn url(&self) -> String {
        self.store.url("").trim_end_matches('/').to_owned()
    }

    pub async fn read(&self) -> Result<Option<Record>> {
        let parse =
            |bytes: bytes::Bytes| Record::parse(&bytes).map_err(|why| Error::metadata(self.store.url(RECORD), why));
        self.store.get(RECORD, MAX_FILE).await?.map(parse).transpose()
    }

    /// Refuses a record, perhaps that of a far larger job, which cannot be read within `memory`.
    pub async fn check_size(&self, memory: u64) -> Result<()> {
        check_size(&self.store, RECORD, memory).await
    }

    pub async fn write(&self, record: &Record) -> Result<()> {
        let text = serde_json::to_vec_pretty(record).map_err(|error| Error::metadata(self.store.url(RECORD), error))?;
        self.store.put(RECORD, text.into()).await
    }

    pub fn ledger(&self, fingerprint: &Fingerprint) -> Ledger {
        Ledger::new(self.store.sub(&fingerprint.id()))
    }

    /// Deletes the ledgers, except the one of `kept`. Other files in the folder may be the user's, and stay.
    pub async fn remove_ledgers(&self, kept: Option<&Fingerprint>) -> Result<()> {
        let kept = kept.map(Fingerprint::id);
        let is_id = |name: &str| name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let folders = self.store.children("").await?.folders;
        for folder in folders.iter().filter(|name| is_id(name) && Some(*name) != kept.as_ref()) {
            let doomed = |key: &str| key::relative(folder, key).is_some_and(Ledger::owns) || is_temporary(key);
            self.store.delete_where(folder, doomed).await?;
        }
        Ok(())
    }

    pub async fn remove_record(&self) -> Result<()> {
        self.store.delete(vec![RECORD.to_owned()]).await
    }
}

async fn check_size(store: &Store, key: &str, memory: u64) -> Result<()> {
    let smallest = store.head(key).await?.map_or(0, |entry| entry.size.saturating_mul(PARSED_COPIES));
    if smallest > memory { Err(Error::BudgetTooSmall { given: memory, smallest }) } else { Ok(()) }
}

/// Reads one of the record's smaller files. One that a crash left unreadable is `Some(None)`.
pub async fn read_json<T: DeserializeOwned>(store: &Store, key: &str) -> Result<Option<Option<T>>> {
    Ok(store.get(key, MAX_FILE).await?.map(|bytes| serde_json::from_slice(&bytes).ok()))
}

pub async fn write_json(store: &Store, key: &str, value: &(impl Serialize + Sync)) -> Result<()> {
    let text = serde_json::to_vec(value).map_err(|error| Error::metadata(store.url(key), error))?;
    store.put(key, text.into()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored() -> Vec<u8> {
        let fingerprint = r#"{"source":"a","zarr_format":"3","tasks":5,"task_base":1,"arrays":{}}"#;
        let record = Record {
            format: FORMAT,
            version: VERSION.to_owned(),
            by_init: true,
            source: Place { location: "a".to_owned(), access: Access::default() },
            shared_scratch: None,
            options: Options::default(),
            fingerprint: serde_json::from_str(fingerprint).unwrap(),
            stagings: Vec::new(),
            intermediate: 0,
            spoiled_by: None,
        };
        serde_json::to_vec(&record).unwrap()
    }

    #[test]
    fn damaged_records_are_errors() {
        crate::testing::fuzz(&[&stored()], |bytes| Record::parse(bytes).map(|record| record.fingerprint.ids()).is_ok());
    }

    #[test]
    fn a_newer_format_is_named_whatever_else_it_holds() {
        let problem = Record::parse(br#"{"format": 2, "version": "9.0.0", "other": []}"#).err().unwrap();
        assert!(problem.contains("newer rechunk (9.0.0)"), "{problem}");
    }
}
