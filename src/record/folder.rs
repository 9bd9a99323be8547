//! The folder that holds a job's record.

use super::files::{MAX_FILE, check_size};
use super::fingerprint::Fingerprint;
use super::job::Record;
use super::ledger::Ledger;
use crate::error::{Error, Result};
use crate::key;
use crate::store::{Store, is_temporary};

const RECORD: &str = "job.json";

/// The folder of a record.
#[derive(Clone)]
pub struct RecordFolder {
    pub store: Store,
}

impl RecordFolder {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    pub fn url(&self) -> String {
        self.store.url("").trim_end_matches('/').to_owned()
    }

    pub async fn read(&self) -> Result<Option<Record>> {
        let parse =
            |bytes: bytes::Bytes| Record::parse(&bytes).map_err(|why| Error::metadata(self.store.url(RECORD), why));
        let is_whole = |bytes: &bytes::Bytes| !(self.store.writes_in_place() && is_cut_short(bytes));
        self.store.get(RECORD, MAX_FILE).await?.filter(is_whole).map(parse).transpose()
    }

    /// Refuses a record, perhaps that of a far larger job, which cannot be read within `memory`.
    pub async fn check_size(&self, memory: u64) -> Result<()> {
        check_size(&self.store, RECORD, memory).await
    }

    pub async fn write(&self, record: &Record) -> Result<()> {
        let text = serde_json::to_vec_pretty(record).map_err(|error| Error::metadata(self.store.url(RECORD), error))?;
        self.store.put(RECORD, text.into()).await
    }

    /// Puts `record` in the place of one that must not be lost.
    pub async fn rewrite(&self, record: &Record) -> Result<()> {
        Self::new(self.store.replacing()).write(record).await?;
        self.store.sync().await
    }

    /// The same for another job, or one that is done: it deletes the ledgers that `record` has no use for.
    pub async fn replace(&self, record: &Record) -> Result<()> {
        self.rewrite(record).await?;
        let origin = record.origin.iter().map(|origin| &origin.fingerprint);
        self.remove_ledgers(&origin.chain([&record.fingerprint]).collect::<Vec<_>>()).await
    }

    pub fn ledger(&self, fingerprint: &Fingerprint) -> Ledger {
        Ledger::new(self.store.sub(&fingerprint.id()))
    }

    /// Deletes the ledgers, except those of `kept`. Other files in the folder may be the user's, and stay.
    pub async fn remove_ledgers(&self, kept: &[&Fingerprint]) -> Result<()> {
        let kept: Vec<String> = kept.iter().map(|kept| kept.id()).collect();
        let is_id = |name: &str| name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let folders = self.store.children("").await?.folders;
        for folder in folders.iter().filter(|name| is_id(name) && !kept.contains(name)) {
            let doomed = |key: &str| key::relative(folder, key).is_some_and(Ledger::owns) || is_temporary(key);
            self.store.delete_where(folder, doomed).await?;
        }
        Ok(())
    }

    pub async fn remove_record(&self) -> Result<()> {
        self.store.delete(vec![RECORD.to_owned()]).await
    }
}

/// Whether `json` is what a kill leaves of a file that was being written in place.
fn is_cut_short(json: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(json).is_err_and(|error| error.is_eof())
}
