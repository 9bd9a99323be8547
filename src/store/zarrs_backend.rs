//! The back end of a zarrs storage. Its calls block, so each batch of them takes a trip to the blocking pool.

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::task::TaskTracker;
use zarrs::storage::byte_range::ByteRange;
use zarrs::storage::{ReadableListableStorage, StoreKey, StoreKeysPrefixes, StorePrefix, WritableStorage};

use super::backend::{Backend, Parts, Visit, Writing};
use super::entry::{Children, Entry};
use super::location::Location;
use super::pacer::{Pacer, pace};
use super::policy::{Policy, SMALL_REQUESTS};
use super::span::{Part, Sink, Span};
use super::temporary::temporary_name;
use super::zarrs_storage::ZarrsStorage;
use crate::error::{Error, Result};
use crate::key;

/// zarrs lists keys without their sizes, which are then asked for this many to a trip.
const SIZES_AT_ONCE: usize = 64;

pub struct ZarrsBackend {
    storage: ZarrsStorage,
    upload: Option<Pacer>,
    download: Option<Pacer>,
    writes: TaskTracker,
}

impl ZarrsBackend {
    pub fn new(storage: &ZarrsStorage, policy: &Policy) -> Self {
        Self {
            storage: storage.clone(),
            upload: policy.upload.clone(),
            download: policy.download.clone(),
            writes: policy.meter.writes.clone(),
        }
    }

    async fn reading<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ReadableListableStorage) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let storage = self.storage.readable.clone();
        tokio::task::spawn_blocking(move || work(&storage)).await?
    }

    async fn writing(&self, work: impl FnOnce(&WritableStorage) -> Result<()> + Send + 'static) -> Result<()> {
        let read_only = || failed("", "it was given as read-only: make its location with Location::in_zarrs");
        let storage = self.storage.writable.clone().ok_or_else(read_only)?;
        self.writes.spawn_blocking(move || work(&storage)).await?
    }

    async fn list_folder(&self, folder: &str) -> Result<StoreKeysPrefixes> {
        let folder = folder.to_owned();
        self.reading(move |storage| {
            let prefix = StorePrefix::new(key::prefix(&folder)).map_err(|error| failed(&folder, error))?;
            let found = storage.list_dir(&prefix).map_err(|error| failed(&folder, error))?;
            if found.keys().is_empty() && found.prefixes().is_empty() {
                check_absent(storage, &key::join(&folder, "zarr.json"))?;
            }
            Ok(found)
        })
        .await
    }
}

fn failed(path: &str, problem: impl std::fmt::Display) -> Error {
    Error::Store { location: Location::callers_url(path), problem: problem.to_string() }
}

fn store_key(path: &str) -> Result<StoreKey> {
    StoreKey::new(path).map_err(|error| failed(path, error))
}

/// zarrs's `FilesystemStore` gives no size and no members for what it may not read. Only a read tells that from fill.
fn check_absent(storage: &ReadableListableStorage, path: &str) -> Result<()> {
    let nothing = ByteRange::FromStart(0, Some(0));
    storage.get_partial(&store_key(path)?, nothing).map(drop).map_err(|error| failed(path, error))
}

/// zarrs knows no time and no tag, so an object's version is its size.
fn entry(storage: &ReadableListableStorage, path: &str) -> Result<Option<Entry>> {
    match storage.size_key(&store_key(path)?).map_err(|error| failed(path, error))? {
        Some(size) => Ok(Some(Entry { key: path.to_owned(), size, version: size.to_string(), through_link: false })),
        None => check_absent(storage, path).map(|()| None),
    }
}

fn read(storage: &ReadableListableStorage, Span { path, part, at }: &Span, sink: &Sink) -> Result<Option<u64>> {
    let Some(Entry { size, .. }) = entry(storage, path)? else { return Ok(None) };
    let range = part.within(size).map_err(|problem| Error::chunk(Location::callers_url(path), problem))?;
    // A file of the record may be replaced at any moment, and is then read as it has become.
    let is_whole = matches!(part, Part::Whole { .. });
    let wanted = ByteRange::FromStart(range.start, (!is_whole).then_some(range.end - range.start));
    let Some(bytes) = storage.get_partial(&store_key(path)?, wanted).map_err(|error| failed(path, error))? else {
        return Ok(None);
    };
    let len = bytes.len() as u64;
    if len > part.room() || !is_whole && len != range.end - range.start {
        return Err(Error::chunk(Location::callers_url(path), "it changed its size while it was read"));
    }
    sink.write(*at, &bytes);
    Ok(Some(len))
}

#[async_trait]
impl Backend for ZarrsBackend {
    fn takes_whole_objects(&self) -> bool {
        true
    }

    fn url(&self, path: &str) -> String {
        Location::callers_url(path)
    }

    fn describe(&self) -> String {
        "the caller's zarrs storage".to_owned()
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn writes_in_place(&self) -> bool {
        true
    }

    async fn fetch(&self, spans: Vec<Span>, sink: &Sink) -> Result<Vec<Option<u64>>> {
        let sink = sink.clone();
        let lens: Vec<Option<u64>> =
            self.reading(move |storage| spans.iter().map(|span| read(storage, span, &sink)).collect()).await?;
        pace(self.download.as_ref(), lens.iter().flatten().sum::<u64>() as usize).await;
        Ok(lens)
    }

    async fn head(&self, path: &str) -> Result<Option<Entry>> {
        let path = path.to_owned();
        self.reading(move |storage| if path.is_empty() { Ok(None) } else { entry(storage, &path) }).await
    }

    /// A folder at a time, because zarrs holds all the keys of a listing at once.
    async fn list(&self, folder: &str, visit: Visit<'_>) -> Result<bool> {
        let mut folders = vec![folder.to_owned()];
        while let Some(folder) = folders.pop() {
            let found = self.list_folder(&folder).await?;
            folders.extend(found.prefixes().iter().map(|prefix| prefix.as_str().trim_end_matches('/').to_owned()));
            let sizes = |keys: Vec<StoreKey>| {
                self.reading(move |storage| {
                    keys.iter().map(|key| entry(storage, key.as_str())).collect::<Result<Vec<_>>>()
                })
            };
            let mut batches =
                stream::iter(found.keys().clone()).chunks(SIZES_AT_ONCE).map(sizes).buffered(SMALL_REQUESTS);
            while let Some(entries) = batches.try_next().await? {
                if entries.into_iter().flatten().try_for_each(&mut *visit).is_break() {
                    return Ok(true);
                }
            }
        }
        Ok(true)
    }

    async fn children(&self, folder: &str) -> Result<Option<Children>> {
        let (found, name) =
            (self.list_folder(folder).await?, |path: &str| key::base_name(path.trim_end_matches('/')).to_owned());
        let folders = found.prefixes().iter().map(|prefix| name(prefix.as_str())).collect();
        Ok(Some(Children { folders, files: found.keys().iter().map(|key| name(key.as_str())).collect() }))
    }

    async fn check_writable(&self, root: &str) -> Result<()> {
        let path = key::join(root, &temporary_name("check", 0));
        self.writing(move |storage| {
            let key = store_key(&path)?;
            storage.set(&key, Bytes::new()).and_then(|()| storage.erase(&key)).map_err(|error| failed(&path, error))
        })
        .await
    }

    async fn put(&self, objects: Vec<(String, Bytes)>, writing: &Writing) -> Result<()> {
        pace(self.upload.as_ref(), objects.iter().map(|(_, bytes)| bytes.len()).sum()).await;
        let writing = writing.clone();
        self.writing(move |storage| {
            objects.into_iter().try_for_each(|(path, bytes)| {
                writing.check_fence()?;
                // The storage may keep what it is given, which would then never return to its pool.
                storage.set(&store_key(&path)?, Bytes::copy_from_slice(&bytes)).map_err(|error| failed(&path, error))
            })
        })
        .await
    }

    async fn delete(&self, paths: Vec<String>, _root: &str, writing: &Writing) -> Result<()> {
        let writing = writing.clone();
        self.writing(move |storage| {
            paths.iter().try_for_each(|path| {
                writing.check_fence()?;
                storage.erase(&store_key(path)?).map_err(|error| failed(path, error))
            })
        })
        .await
    }

    /// The plan leaves room for whole objects, which only a shard of strings can outgrow.
    async fn upload(&self, path: &str, _writing: &Writing) -> Result<Box<dyn Parts>> {
        Err(failed(path, "zarrs storage takes an object whole, and this one outgrew its room: raise --max-mem"))
    }
}
