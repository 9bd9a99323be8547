//! What each kind of storage provides. Paths here are whole: a store's root is already joined to them.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::entry::{Children, Entry};
use super::fence::Fence;
use super::location::Location;
use super::span::{Sink, Span};
use crate::error::{Error, Result};

pub const UNLISTED: &str = "it cannot be listed, so it can only be a source: write to a path, s3://, gs:// or az://";

/// Receives the entries of a listing, and may stop it.
pub type Visit<'a> = &'a mut (dyn FnMut(Entry) -> ControlFlow<()> + Send);

/// Receives the places that an index points at, and may refuse one.
pub type VisitOrigin<'a> = &'a mut (dyn FnMut(Location) -> Result<()> + Send);

/// Picks among paths.
pub type Wanted<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// Where the bytes of an object of an index are.
pub enum Whereabouts {
    Inline(Bytes),
    /// A back end and a path, with the range unless it is all of that object.
    Stored(Arc<dyn Backend>, String, Option<Range<u64>>),
}

/// What becomes of the pages that a file is written to.
#[derive(Clone, Copy, PartialEq)]
pub enum Caching {
    /// They are given back once they are on the disk. Linux answers that by writing out the oldest data that waits for
    /// the same disk, so it does not suit a target beside scratch that could stay in the cache.
    Bypassed,
    /// They stay, and start on their way to the disk, so that the system need not stop all writing to catch up.
    WrittenBack,
    /// They stay, and reach the disk only if the system wants their room.
    Left,
}

#[derive(Clone)]
pub struct Writing {
    pub attempt: Arc<str>,
    pub durable: bool,
    /// Whether an object may take the place of one that must not be lost.
    pub replaces: bool,
    pub caching: Caching,
    pub fence: Option<Arc<dyn Fence>>,
}

impl Writing {
    /// Comes right before each change to a store.
    pub fn check_fence(&self) -> Result<()> {
        self.fence.as_ref().map_or(Ok(()), |fence| fence.check())
    }

    /// Makes a change that is safe to repeat, and repeats it if the fence stopped it but can be renewed.
    pub async fn within_fence<F: Future<Output = Result<()>>>(&self, mut change: impl FnMut() -> F) -> Result<()> {
        loop {
            match (change().await, &self.fence) {
                (Err(Error::Displaced { .. }), Some(fence)) => fence.renew().await?,
                (outcome, _) => return outcome,
            }
        }
    }
}

/// Only reading is required: the methods that write refuse by default.
#[async_trait]
pub trait Backend: Send + Sync {
    fn url(&self, path: &str) -> String;

    fn describe(&self) -> String;

    fn is_remote(&self) -> bool;

    /// Whether paths are paths of the file system.
    fn is_disk(&self) -> bool {
        false
    }

    fn is_bucket(&self) -> bool {
        false
    }

    /// Whether an object may be longer than its [`Entry`] says.
    fn may_understate_sizes(&self) -> bool {
        false
    }

    /// Whether a listing may lack objects that can be read.
    fn may_hide_keys(&self) -> bool {
        false
    }

    /// Whether a write that is cut off may leave the start of an object under its key.
    fn writes_in_place(&self) -> bool {
        false
    }

    /// Whether an object can only be written in one piece.
    fn takes_whole_objects(&self) -> bool {
        false
    }

    fn endpoint(&self) -> Option<&str> {
        None
    }

    /// Whether an S3 bucket's name is put before the endpoint's host.
    fn is_virtual_hosted(&self) -> bool {
        false
    }

    /// Whether its objects lie inside others.
    fn is_indexed(&self) -> bool {
        false
    }

    /// Where such an object is, if it exists.
    async fn whereabouts(&self, _path: &str) -> Result<Option<Whereabouts>> {
        Ok(None)
    }

    fn resident_bytes(&self) -> u64 {
        0
    }

    /// What [`resident_bytes`](Self::resident_bytes) grows to under a cap that is high enough.
    fn most_resident_bytes(&self) -> u64 {
        self.resident_bytes()
    }

    async fn check_readable(&self, _root: &str) -> Result<()> {
        Ok(())
    }

    /// Copies each span to its place in `sink`, and gives its length, or `None` if the object does not exist.
    async fn fetch(&self, spans: Vec<Span>, sink: &Sink) -> Result<Vec<Option<u64>>>;

    async fn head(&self, path: &str) -> Result<Option<Entry>>;

    /// How many bytes a read of the whole object gives.
    async fn length(&self, path: &str) -> Result<Option<u64>> {
        Ok(self.head(path).await?.map(|entry| entry.size))
    }

    async fn list(&self, folder: &str, visit: Visit<'_>) -> Result<bool>;

    /// Lists `folder` from after the start of `paths` until it meets their end. `false`: this store cannot.
    async fn list_between(&self, _folder: &str, _paths: &Range<String>, _visit: Visit<'_>) -> Result<bool> {
        Ok(false)
    }

    async fn children(&self, folder: &str) -> Result<Option<Children>>;

    async fn origins(&self, _visit: VisitOrigin<'_>) -> Result<()> {
        Ok(())
    }

    /// The back end and the root of one of the [`origins`](Self::origins), unless its server is down.
    async fn open_origin(&self, _origin: &Location) -> Result<Option<(Arc<dyn Backend>, String)>> {
        Ok(None)
    }

    /// Why [`list`](Self::list) declines, and the remedy.
    fn why_unlisted(&self) -> String {
        UNLISTED.to_owned()
    }

    async fn check_writable(&self, root: &str) -> Result<()> {
        Err(read_only(self.url(root)))
    }

    async fn put(&self, _objects: Vec<(String, Bytes)>, _writing: &Writing) -> Result<()> {
        Err(read_only(self.url("")))
    }

    async fn delete(&self, _paths: Vec<String>, root: &str, _writing: &Writing) -> Result<()> {
        Err(read_only(self.url(root)))
    }

    /// Gives the object at `from` the path `to` as well, or instead, without its bytes passing through this process.
    /// `false`: this store cannot.
    async fn relocate(&self, _from: &str, _to: &str, _writing: &Writing) -> Result<bool> {
        Ok(false)
    }

    async fn sync(&self, _root: &str) -> Result<()> {
        Ok(())
    }

    async fn upload(&self, path: &str, _writing: &Writing) -> Result<Box<dyn Parts>> {
        Err(read_only(self.url(path)))
    }

    /// The path and the id of each upload under `folder` that is open, as far as the store lists them.
    async fn open_uploads(&self, _folder: &str, _wanted: Wanted<'_>) -> Vec<(String, String)> {
        Vec::new()
    }

    async fn abort_upload(&self, _path: &str, _id: &str) -> Result<()> {
        Ok(())
    }
}

/// An upload in progress.
#[async_trait]
pub trait Parts: Send + Sync {
    /// What another process needs to abort it, if the store keeps anything for it.
    fn id(&self) -> Option<&str> {
        None
    }

    async fn put(&self, number: usize, offset: u64, bytes: Bytes) -> Result<()>;

    async fn finish(&self) -> Result<()>;

    async fn abort(&self) -> Result<()>;
}

pub fn read_only(location: String) -> Error {
    Error::Store { location, problem: "it can only be read; write to a folder, s3://, gs:// or az://".into() }
}
