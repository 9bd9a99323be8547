//! Lists references, each with a version that changes when the file behind it does.

use std::ops::ControlFlow;

use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexSet;
use xxhash_rust::xxh3::xxh3_64;

use super::origins::Origins;
use super::table::Reference;
use super::template::Templates;
use crate::error::{Error, Result};
use crate::store::backend::Visit;
use crate::store::entry::Entry;

/// Entries wait until this many files can be asked about at once.
const FILES_AT_ONCE: usize = 64;
const MAX_WAITING: usize = 4096;

/// The break says whether the listing holds: a reference to a whole object has no known size.
pub type Flow = ControlFlow<bool>;

pub struct Listing<'a> {
    templates: &'a Templates,
    origins: &'a Origins,
    visit: Visit<'a>,
    urls: IndexSet<String>,
    /// Each with the number of its file among `urls`.
    waiting: Vec<(Entry, usize)>,
}

impl<'a> Listing<'a> {
    pub fn new(templates: &'a Templates, origins: &'a Origins, visit: Visit<'a>) -> Self {
        Self { templates, origins, visit, urls: IndexSet::new(), waiting: Vec::new() }
    }

    pub async fn add(&mut self, key: String, reference: Reference<'_>) -> Result<Flow> {
        let entry = |size, version| Entry { key, size, version, through_link: false };
        match reference {
            Reference::Absent => {}
            Reference::Stored { range: None, .. } => return Ok(ControlFlow::Break(false)),
            Reference::Inline(bytes) => {
                let entry = entry(bytes.len() as u64, format!("{:x}", xxh3_64(bytes)));
                return Ok((self.visit)(entry).map_break(|()| true));
            }
            Reference::Stored { url, range: Some(range) } => {
                let entry = entry(range.end - range.start, format!("{:x}-{}", xxh3_64(url.as_bytes()), range.start));
                self.waiting.push((entry, self.urls.insert_full(url.into_owned()).0));
            }
        }
        let is_full = self.urls.len() >= FILES_AT_ONCE || self.waiting.len() >= MAX_WAITING;
        if is_full { self.flush().await } else { Ok(ControlFlow::Continue(())) }
    }

    pub async fn flush(&mut self) -> Result<Flow> {
        let (templates, origins) = (self.templates, self.origins);
        let version = |url: String| async move {
            let (store, key) = origins.resolve(&origins.expand(templates, &url)?).await?;
            // A file that is gone is an error when it is read, which it may never be.
            Ok::<_, Error>(store.head(&key).await?.map(|file| file.version).unwrap_or_default())
        };
        let urls = std::mem::take(&mut self.urls);
        let versions: Vec<String> = stream::iter(urls).map(version).buffered(FILES_AT_ONCE).try_collect().await?;
        let show = |(entry, file): (Entry, usize)| {
            (self.visit)(Entry { version: format!("{}-{}", entry.version, versions[file]), ..entry })
        };
        Ok(self.waiting.drain(..).try_for_each(show).map_break(|()| true))
    }
}
