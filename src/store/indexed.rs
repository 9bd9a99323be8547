//! A read-only store whose objects lie inside other objects.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use super::backend::{Backend, Visit, VisitOrigin, Whereabouts};
use super::entry::{Children, Entry};
use super::gather::{Member, gather};
use super::handle::Store;
use super::location::Location;
use super::span::{Sink, Span};
use crate::error::Result;
use crate::key;

/// Members looked up at once, which in a zip takes a read. The stores behind them have limits of their own.
const FAN_OUT: usize = 256;

/// A read-only map from keys to members. Keys are relative to the index's root.
#[async_trait]
pub(crate) trait Index: Send + Sync {
    async fn find(&self, key: &str) -> Result<Option<Member>>;

    /// Visits every key under `folder`, which has no `/` at its end and is empty for the root.
    /// `false`: the sizes are not known, so it cannot list.
    async fn list(&self, folder: &str, visit: Visit<'_>) -> Result<bool>;

    /// The names directly under `folder`. They may repeat.
    async fn children(&self, folder: &str) -> Result<Option<Children>>;

    /// Visits an object of each folder that members lie in, outside the index's own file.
    async fn origins(&self, _visit: VisitOrigin<'_>) -> Result<()> {
        Ok(())
    }

    /// See [`Store::open_origin`].
    async fn open_origin(&self, origin: &Location) -> Result<Option<Store>>;

    /// The most memory that it holds.
    fn resident_bytes(&self) -> u64;

    /// What that grows to under a cap that is high enough.
    fn most_resident_bytes(&self) -> u64;

    /// Whether any member is in a remote store.
    fn is_remote(&self) -> bool;
}

pub struct Indexed {
    index: Arc<dyn Index>,
    url: String,
    description: String,
    /// Whether it has passed on a size that may be too small.
    has_understated: AtomicBool,
}

impl Store {
    /// The store that `index` describes. Messages call it `url`.
    pub fn indexed(index: Arc<dyn Index>, url: String, description: String) -> Self {
        Self::new(Arc::new(Indexed { index, url, description, has_understated: false.into() }), "")
    }

    /// Whether it is a zip or references.
    pub fn is_indexed(&self) -> bool {
        self.backend.is_indexed()
    }

    /// Where the bytes of `key` are, in a store that [is indexed](Self::is_indexed). The key of the result is empty.
    pub async fn member(&self, key: &str) -> Result<Option<Member>> {
        Ok(self.backend.whereabouts(&self.resolve(key)?).await?.map(|found| match found {
            Whereabouts::Inline(bytes) => Member::Inline(bytes),
            Whereabouts::Stored(backend, path, range) => {
                Member::Stored { store: Self::new(backend, &path), key: String::new(), range }
            }
        }))
    }
}

#[async_trait]
impl Backend for Indexed {
    fn url(&self, path: &str) -> String {
        key::join(&self.url, path)
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn is_remote(&self) -> bool {
        self.index.is_remote()
    }

    fn is_indexed(&self) -> bool {
        true
    }

    fn may_understate_sizes(&self) -> bool {
        self.has_understated.load(Relaxed)
    }

    async fn whereabouts(&self, path: &str) -> Result<Option<Whereabouts>> {
        Ok(match self.index.find(path).await? {
            Some(Member::Inline(bytes)) => Some(Whereabouts::Inline(bytes)),
            Some(Member::Stored { store, key, range }) => {
                Some(Whereabouts::Stored(store.backend.clone(), store.resolve(&key)?, range))
            }
            None => None,
        })
    }

    fn resident_bytes(&self) -> u64 {
        self.index.resident_bytes()
    }

    fn most_resident_bytes(&self) -> u64 {
        self.index.most_resident_bytes()
    }

    async fn open_origin(&self, origin: &Location) -> Result<Option<(Arc<dyn Backend>, String)>> {
        Ok(self.index.open_origin(origin).await?.map(|store| (store.backend, store.root)))
    }

    async fn fetch(&self, spans: Vec<Span>, sink: &Sink) -> Result<Vec<Option<u64>>> {
        let finding: Vec<_> = spans.iter().map(|span| self.index.find(&span.path)).collect();
        let members = stream::iter(finding).buffered(if self.is_remote() { FAN_OUT } else { 1 }).try_collect().await?;
        gather(&spans, members, sink, &|path| self.url(path)).await
    }

    async fn head(&self, path: &str) -> Result<Option<Entry>> {
        let (size, version) = match self.index.find(path).await? {
            None => return Ok(None),
            Some(Member::Stored { store, key, range: None }) => {
                let entry = store.head(&key).await;
                self.has_understated.fetch_or(store.may_understate_sizes(), Relaxed);
                return entry;
            }
            Some(Member::Stored { store, key, range: Some(range) }) => {
                let file = store.head(&key).await?.map(|file| file.version).unwrap_or_default();
                (range.end.saturating_sub(range.start), format!("{key}:{range:?}:{file}"))
            }
            Some(Member::Inline(bytes)) => (bytes.len() as u64, format!("{:x}", xxhash_rust::xxh3::xxh3_64(&bytes))),
        };
        Ok(Some(Entry { key: path.to_owned(), size, version, through_link: false }))
    }

    async fn length(&self, path: &str) -> Result<Option<u64>> {
        match self.index.find(path).await? {
            Some(Member::Stored { store, key, range: None }) => store.length(&key).await,
            _ => Ok(self.head(path).await?.map(|entry| entry.size)),
        }
    }

    async fn list(&self, folder: &str, visit: Visit<'_>) -> Result<bool> {
        self.index.list(folder, visit).await
    }

    async fn children(&self, folder: &str) -> Result<Option<Children>> {
        self.index.children(folder).await
    }

    async fn origins(&self, visit: VisitOrigin<'_>) -> Result<()> {
        self.index.origins(visit).await
    }
}
