//! Reading and writing the record's files.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::store::Store;
use crate::units::MIB;

/// A file of the record, with what is parsed from it, takes this many times its size.
const PARSED_COPIES: u64 = 4;
pub const MAX_FILE: u64 = 1024 * MIB;

pub async fn check_size(store: &Store, key: &str, memory: u64) -> Result<()> {
    let smallest = store.head(key).await?.map_or(0, |entry| entry.size.saturating_mul(PARSED_COPIES));
    if smallest > memory { Err(Error::budget_too_small(memory, smallest)) } else { Ok(()) }
}

/// Reads one of the record's smaller files. One that a crash left unreadable is `Some(None)`.
pub async fn read_json<T: DeserializeOwned>(store: &Store, key: &str) -> Result<Option<Option<T>>> {
    Ok(store.get(key, MAX_FILE).await?.map(|bytes| serde_json::from_slice(&bytes).ok()))
}

pub async fn write_json(store: &Store, key: &str, value: &(impl Serialize + Sync)) -> Result<()> {
    let text = serde_json::to_vec(value).map_err(|error| Error::metadata(store.url(key), error))?;
    store.put(key, text.into()).await
}
