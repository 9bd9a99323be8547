//! The sizes and versions of many files, in few requests.

use std::collections::HashMap;
use std::ops::ControlFlow;

use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::key;
use crate::store::{Entry, SMALL_REQUESTS, Store};

/// A folder of a bucket is listed for this many files or more. A page of a listing has a thousand entries.
const WORTH_LISTING: usize = 16;
/// A listing is given up when it has shown this many entries for each file that is wanted.
const ENTRIES_PER_FILE: usize = 100;

/// What changes when a file is rewritten.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub version: String,
}

impl From<Entry> for Stamp {
    fn from(entry: Entry) -> Self {
        // Some stores quote a version in a header but not in a listing.
        Self { size: entry.size, version: entry.version.trim_matches('"').to_owned() }
    }
}

/// `None` for each of `files` that is a folder, or nothing. A file that the store denies has its error.
pub async fn stamps(files: &[Store]) -> Result<Vec<Result<Option<Stamp>>>> {
    let mut folders: IndexMap<String, Vec<usize>> = IndexMap::new();
    for (number, file) in files.iter().enumerate().filter(|(_, file)| file.is_remote()) {
        folders.entry(key::parent(&file.url("")).to_owned()).or_default().push(number);
    }
    let mut listed = vec![None; files.len()];
    for numbers in folders.values().filter(|numbers| numbers.len() >= WORTH_LISTING) {
        let mut wanted: HashMap<&str, usize> =
            numbers.iter().map(|&at| (key::base_name(files[at].root()), at)).collect();
        let (first, mut entries) = (&files[numbers[0]], 0..numbers.len() * ENTRIES_PER_FILE);
        let mut visit = |entry: Entry| {
            if let Some(number) = wanted.remove(entry.key.as_str()) {
                listed[number] = Some(entry);
            }
            if wanted.is_empty() || entries.next().is_none() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        first.with_path(key::parent(first.root())).try_list("", &mut visit).await?;
    }
    let stamp = |(number, entry): (usize, Option<Entry>)| async move {
        match if entry.is_some() { Ok(entry) } else { files[number].head("").await } {
            Err(error @ (Error::Unavailable { .. } | Error::Cancelled)) => Err(error),
            found => Ok(found.map(|entry| entry.map(Stamp::from))),
        }
    };
    stream::iter(listed.into_iter().enumerate()).map(stamp).buffered(2 * SMALL_REQUESTS).try_collect().await
}
