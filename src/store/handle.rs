//! The handle through which every kind of storage is listed, written and deleted from.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::backend::{Backend, Caching, Visit, VisitOrigin, Writing};
use super::entry::{Children, Entry};
use super::fence::Fence;
use super::local;
use super::location::Location;
use super::refusing::Refusing;
use super::temporary::is_temporary;
use super::upload::{Upload, UploadLog};
use crate::error::{Error, Result};
use crate::key;

/// How many keys are held for deleting at once.
const DELETE_BATCH: usize = 2048;

/// A folder of a disk, a bucket or an archive. Clones share one client.
#[derive(Clone)]
pub(crate) struct Store {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) root: String,
    pub(super) writing: Writing,
    /// With the root that the log's keys are relative to.
    log: Option<(Arc<dyn UploadLog>, String)>,
}

impl Store {
    pub(super) fn new(backend: Arc<dyn Backend>, root: &str) -> Self {
        let writing = Writing {
            attempt: format!("{:08x}", fastrand::u32(..)).into(),
            durable: true,
            replaces: false,
            caching: Caching::Bypassed,
            fence: None,
        };
        Self { backend, root: root.to_owned(), writing, log: None }
    }

    /// The backend's name for `key`.
    pub(super) fn resolve(&self, key: &str) -> Result<String> {
        let path = key::join(&self.root, key);
        if key::stays_inside(key) {
            return Ok(path);
        }
        Err(Error::metadata(self.backend.url(&path), "the name leads outside the store"))
    }

    /// The folder `prefix` of this store.
    pub fn sub(&self, prefix: &str) -> Self {
        let prefix = prefix.trim_matches('/');
        match self.resolve(prefix) {
            Ok(root) => Self { root, ..self.clone() },
            Err(error) => Self::new(Arc::new(Refusing(error)), ""),
        }
    }

    /// Another [`Location::path`] of the same disk or bucket.
    pub fn with_path(&self, path: &str) -> Self {
        let root = if self.backend.is_disk() { path } else { path.trim_matches('/') };
        Self { root: root.to_owned(), log: None, ..self.clone() }
    }

    /// For scratch: what is put is never synced.
    pub fn transient(&self) -> Self {
        let mut store = self.with_caching(Caching::Left);
        store.writing.durable = false;
        store
    }

    pub fn with_caching(&self, caching: Caching) -> Self {
        let mut store = self.clone();
        store.writing.caching = caching;
        store
    }

    /// Even through a power cut, a key holds either the object that is put or the one before it.
    pub fn replacing(&self) -> Self {
        let mut store = self.clone();
        store.writing.replaces = true;
        store
    }

    /// Names temporary files after the attempt `id`.
    pub fn with_attempt(&self, id: &str) -> Self {
        let mut store = self.clone();
        store.writing.attempt = id.into();
        store
    }

    /// Makes no change while `fence` has lapsed.
    pub fn with_fence(&self, fence: Arc<dyn Fence>) -> Self {
        let mut store = self.clone();
        store.writing.fence = Some(fence);
        store
    }

    /// This store's nearest folder that exists, and the way from there to its root. What is put and deleted through
    /// that folder leaves no new folder behind.
    pub fn nearest_existing(&self) -> (Self, String) {
        let Some(folder) = self.local_path().map(|_| local::nearest_existing(&self.root)) else {
            return (self.clone(), String::new());
        };
        let rest = Path::new(&self.root).strip_prefix(folder).unwrap_or(Path::new(""));
        (self.with_path(&folder.display().to_string()), rest.display().to_string())
    }

    /// Changes when the store's disk is mounted anew, which drops what had not reached it. Known on Linux.
    pub fn mount_id(&self) -> Option<u64> {
        self.local_path().and_then(|_| local::mount_id(&self.root))
    }

    /// Tells `log` of uploads, by keys relative to this store also when they are made through [`Self::sub`].
    pub fn with_upload_log(&self, log: Arc<dyn UploadLog>) -> Self {
        Self { log: Some((log, self.root.clone())), ..self.clone() }
    }

    /// What messages call `key`.
    pub fn url(&self, key: &str) -> String {
        self.backend.url(&key::join(&self.root, key))
    }

    /// Its [`Location::path`].
    pub fn root(&self) -> &str {
        &self.root
    }

    pub fn local_path(&self) -> Option<&Path> {
        self.backend.is_disk().then(|| Path::new(&self.root))
    }

    pub fn is_remote(&self) -> bool {
        self.backend.is_remote()
    }

    /// Whether it is in S3, Google's store or Azure's, where a key may take only one write a second.
    pub fn is_bucket(&self) -> bool {
        self.backend.is_bucket()
    }

    /// Whether an object may be longer than a listing or [`Self::head`] says. [`Self::length`] is always right.
    pub fn may_understate_sizes(&self) -> bool {
        self.backend.may_understate_sizes()
    }

    /// Whether a listing may lack objects that can be read, as one of the caller's that follows no links does.
    pub fn may_hide_keys(&self) -> bool {
        self.backend.may_hide_keys()
    }

    /// Whether a write that is cut off may leave the start of an object under its key.
    pub fn writes_in_place(&self) -> bool {
        self.backend.writes_in_place()
    }

    /// Whether an object can only be written in one piece.
    pub fn takes_whole_objects(&self) -> bool {
        self.backend.takes_whole_objects()
    }

    /// Memory held for as long as the store is open.
    pub fn resident_bytes(&self) -> u64 {
        self.backend.resident_bytes()
    }

    /// The same, had the store been opened with this [`Policy::index_memory`] or more.
    pub fn resident_bytes_with(&self, index_memory: u64) -> u64 {
        self.backend.most_resident_bytes().min(index_memory).max(self.resident_bytes())
    }

    /// The endpoint, and where the key came from.
    pub fn describe(&self) -> String {
        self.backend.describe()
    }

    /// The endpoint, unless it is the provider's own.
    pub fn endpoint(&self) -> Option<&str> {
        self.backend.endpoint()
    }

    /// Whether an S3 bucket's name is put before the endpoint's host.
    pub fn is_virtual_hosted(&self) -> bool {
        self.backend.is_virtual_hosted()
    }

    /// Whether all parts of an upload but the last must have one size, of at least 5 MiB.
    pub fn needs_equal_parts(&self) -> bool {
        !self.backend.is_disk()
    }

    /// Fails with [`Error::Access`] and the likely cause unless the store answers reads. It may be empty.
    pub async fn check_readable(&self) -> Result<()> {
        self.backend.check_readable(&self.root).await.map_err(Error::into_refusal)
    }

    /// The same for writes. It leaves nothing behind.
    pub async fn check_writable(&self) -> Result<()> {
        self.backend.check_writable(&self.root).await.map_err(Error::into_refusal)
    }

    pub async fn head(&self, key: &str) -> Result<Option<Entry>> {
        let entry = self.backend.head(&self.resolve(key)?).await?;
        Ok(entry.map(|entry| Entry { key: key.to_owned(), ..entry }))
    }

    /// Visits every object under the folder `prefix`, in no fixed order, with keys relative to the store's root.
    pub async fn list(&self, prefix: &str, visit: Visit<'_>) -> Result<()> {
        self.try_list(prefix, visit).await?.then_some(()).ok_or_else(|| self.unlisted(prefix))
    }

    /// A folder that does not exist is empty.
    pub async fn children(&self, prefix: &str) -> Result<Children> {
        self.try_children(prefix).await?.ok_or_else(|| self.unlisted(prefix))
    }

    /// Any key in this store, temporary files apart.
    pub async fn first_key(&self) -> Result<Option<String>> {
        let mut found = None;
        let mut visit = |entry: Entry| {
            if is_temporary(&entry.key) {
                return ControlFlow::Continue(());
            }
            found = Some(entry.key);
            ControlFlow::Break(())
        };
        self.list("", &mut visit).await?;
        Ok(found)
    }

    fn unlisted(&self, prefix: &str) -> Error {
        Error::Store { location: self.url(prefix), problem: self.backend.why_unlisted() }
    }

    /// [`Self::list`] for a store that is only read, and may decline: then `false`, which does not mean empty.
    pub async fn try_list(&self, prefix: &str, visit: Visit<'_>) -> Result<bool> {
        self.backend.list(&self.resolve(prefix.trim_end_matches('/'))?, &mut |entry| self.relative(entry, visit)).await
    }

    /// The same for the keys that sort after the start of `keys` and before their end, and perhaps some others. A store
    /// that does not list in order may leave some out.
    pub async fn try_list_between(&self, prefix: &str, keys: &Range<String>, visit: Visit<'_>) -> Result<bool> {
        let paths = self.resolve(&keys.start)?..self.resolve(&keys.end)?;
        self.backend.list_between(&self.resolve(prefix)?, &paths, &mut |entry| self.relative(entry, visit)).await
    }

    fn relative(&self, entry: Entry, visit: Visit<'_>) -> ControlFlow<()> {
        match key::relative(&self.root, &entry.key) {
            Some(key) => visit(Entry { key: key.to_owned(), ..entry }),
            None => ControlFlow::Continue(()),
        }
    }

    /// [`Self::children`] for a store that is only read, and may decline.
    pub async fn try_children(&self, prefix: &str) -> Result<Option<Children>> {
        let mut children = self.backend.children(&self.resolve(prefix.trim_end_matches('/'))?).await?;
        for names in children.iter_mut().flat_map(|children| [&mut children.folders, &mut children.files]) {
            names.sort_unstable();
            names.dedup();
        }
        Ok(children)
    }

    /// Visits where the bytes of this store really are, wherever references or symbolic links lead out of it.
    pub async fn origins(&self, visit: VisitOrigin<'_>) -> Result<()> {
        let Some(root) = self.local_path() else { return self.backend.origins(visit).await };
        let mut outcome = Ok(());
        let mut follow = |entry: Entry| {
            if entry.through_link {
                outcome = visit(root.join(&entry.key).into());
            }
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        self.list("", &mut follow).await?;
        outcome
    }

    /// The store at one of the [`origins`](Self::origins). `None` if nothing has needed its server, which is down.
    pub async fn open_origin(&self, origin: &Location) -> Result<Option<Self>> {
        if self.backend.is_disk() {
            return Ok(Some(self.with_path(origin.path())));
        }
        Ok(self.backend.open_origin(origin).await?.map(|(backend, root)| Self::new(backend, &root)))
    }

    /// A reader sees all of the object or none of it, unless the store [`writes_in_place`](Self::writes_in_place).
    pub async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        self.put_many(vec![(key.to_owned(), bytes)]).await
    }

    /// Like [`Self::put`], but on a disk the object is safe before it takes the place of an older one.
    pub async fn replace(&self, key: &str, bytes: Bytes) -> Result<()> {
        if self.local_path().is_none() {
            return self.put(key, bytes).await;
        }
        let upload = self.upload(key).await?;
        upload.put_part(0, 0, bytes).await?;
        self.sync().await?;
        upload.finish().await?;
        self.sync().await
    }

    pub async fn put_many(&self, objects: Vec<(String, Bytes)>) -> Result<()> {
        let objects = objects.into_iter().map(|(key, bytes)| Ok((self.resolve(&key)?, bytes)));
        let objects: Vec<_> = objects.collect::<Result<_>>()?;
        self.writing.within_fence(|| self.backend.put(objects.clone(), &self.writing)).await
    }

    /// Absent keys are fine. Local folders that end up empty go too, but for the root.
    pub async fn delete(&self, keys: Vec<String>) -> Result<()> {
        for batch in keys.chunks(DELETE_BATCH) {
            let delete = || async {
                let paths = batch.iter().map(|key| self.resolve(key)).collect::<Result<_>>()?;
                self.backend.delete(paths, &self.root, &self.writing).await
            };
            self.writing.within_fence(delete).await?;
        }
        Ok(())
    }

    /// Deletes the keys in `folder` that `doomed` picks, a bounded number at a time, and never through a symbolic link.
    pub async fn delete_where(&self, folder: &str, doomed: impl Fn(&str) -> bool + Sync) -> Result<()> {
        loop {
            let mut keys = Vec::new();
            let mut visit = |entry: Entry| {
                if !entry.through_link && doomed(&entry.key) {
                    keys.push(entry.key);
                }
                if keys.len() < DELETE_BATCH { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            self.list(folder, &mut visit).await?;
            let last = keys.len() < DELETE_BATCH;
            self.delete(keys).await?;
            if last {
                return Ok(());
            }
        }
    }

    /// Makes two folders trade places in one step, which only some local disks can. `false`: nothing has changed.
    pub async fn exchange(&self, one: &str, other: &str) -> Result<bool> {
        if self.local_path().is_none() {
            return Ok(false);
        }
        let (one, other) = (self.resolve(one)?, self.resolve(other)?);
        self.writing.within_fence(|| async { self.writing.check_fence() }).await?;
        tokio::task::spawn_blocking(move || local::exchange(&one, &other)).await?
    }

    /// Returns once all that was put would survive a power cut. After one [`Error::WriteBack`] it always fails.
    pub async fn sync(&self) -> Result<()> {
        if self.writing.durable { self.backend.sync(&self.root).await } else { Ok(()) }
    }

    /// Starts an object that is written in parts, and appears only when it is finished.
    pub async fn upload(&self, key: &str) -> Result<Upload> {
        let path = self.resolve(key)?;
        let mut upload = Upload {
            parts: self.backend.upload(&path, &self.writing).await?,
            writing: self.writing.clone(),
            logged: None,
        };
        if let (Some((log, root)), Some(id)) = (&self.log, upload.parts.id()) {
            let key = key::relative(root, &path).unwrap_or(key);
            if let Err(error) = log.opened(key, id).await {
                upload.parts.abort().await.ok();
                return Err(error);
            }
            upload.logged = Some((log.clone(), key.to_owned()));
        }
        Ok(upload)
    }

    /// The key and the id of each open upload whose key is `wanted`, as far as the store lists them.
    pub async fn open_uploads(&self, wanted: impl Fn(&str) -> bool + Sync) -> Vec<(String, String)> {
        let relative = |path: &str| key::relative(&self.root, path).map(str::to_owned);
        let uploads =
            self.backend.open_uploads(&self.root, &|path| relative(path).is_some_and(|key| wanted(&key))).await;
        uploads.into_iter().filter_map(|(path, id)| Some((relative(&path)?, id))).collect()
    }

    /// Aborts uploads by their keys and ids. One that is already closed is fine. One that stays costs space but harms
    /// no result, so a refusal is only a warning.
    pub async fn abort_uploads(&self, uploads: impl IntoIterator<Item = (String, String)>) {
        for (key, id) in uploads.into_iter().collect::<Vec<_>>() {
            if let Err(error) = async { self.backend.abort_upload(&self.resolve(&key)?, &id).await }.await {
                tracing::warn!("an unfinished upload stays: {error}");
            }
        }
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Store").field(&self.url("")).finish()
    }
}
