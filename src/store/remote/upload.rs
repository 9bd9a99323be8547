//! Objects written in parts.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt};
use tokio::sync::watch;

use super::connection::{Connection, entry, unless_absent};
use super::failure::Failure;
use super::retry::GaveUp;
use super::spacing::Change;
use crate::budget::lock;
use crate::error::{Error, Result};
use crate::store::backend::Parts;
use crate::store::entry::Entry;

/// `replaced` is the version of the object that is there now.
pub async fn start(remote: Arc<Connection>, path: &str, replaced: Option<String>) -> Result<Box<dyn Parts>> {
    let object = remote.parse(path)?;
    let Some(store) = remote.client.multipart.clone() else {
        let upload = remote.write(path, || async { Ok(remote.client.objects.put_multipart(&object).await?) }).await?;
        return Ok(Box::new(InOrder { remote, object, upload: upload.into(), next: watch::Sender::new(0) }));
    };
    let id = remote.write(path, || async { Ok(store.create_multipart(&object).await?) }).await?;
    Ok(Box::new(Numbered { remote, store, object, id, replaced, parts: Mutex::default() }))
}

pub async fn abort(remote: &Connection, path: &str, id: &str) -> Result<()> {
    let Some(store) = &remote.client.multipart else { return Ok(()) };
    let (object, id) = (remote.parse(path)?, id.to_owned());
    remote.write(path, || async { unless_absent(store.abort_multipart(&object, &id).await) }).await.map(drop)
}

/// An upload whose parts can be sent in any order, and sent again.
struct Numbered {
    remote: Arc<Connection>,
    store: Arc<dyn MultipartStore>,
    object: Path,
    id: String,
    replaced: Option<String>,
    parts: Mutex<BTreeMap<usize, (PartId, u64)>>,
}

#[async_trait]
impl Parts for Numbered {
    fn id(&self) -> Option<&str> {
        // Azure has no ids, and expires unfinished blocks by itself.
        Some(self.id.as_str()).filter(|id| !id.is_empty())
    }

    async fn put(&self, number: usize, _offset: u64, bytes: Bytes) -> Result<()> {
        let send = || {
            let (store, object, id, bytes) = (self.store.clone(), self.object.clone(), self.id.clone(), bytes.clone());
            self.remote.signed(async move { store.put_part(&object, &id, number, bytes.into()).await })
        };
        let part = self.remote.write(self.object.as_ref(), send).await?;
        lock(&self.parts).insert(number, (part, bytes.len() as u64));
        Ok(())
    }

    async fn finish(&self) -> Result<()> {
        let parts = std::mem::take(&mut *lock(&self.parts));
        if !parts.keys().copied().eq(0..parts.len()) {
            return Err(Error::system("finish an upload", "a part is missing (a bug in rechunk)"));
        }
        let size: u64 = parts.values().map(|(_, len)| len).sum();
        let parts: Vec<PartId> = parts.into_values().map(|(part, _)| part).collect();
        let is_ours = |found: Entry| found.size == size && Some(found.version) != self.replaced;
        let complete = || async {
            let failure = match self.store.complete_multipart(&self.object, &self.id, parts.clone()).await {
                Ok(_) => return Ok(()),
                Err(error) => Failure::from(error),
            };
            // When the answer to an attempt that worked is lost, the next one finds no upload.
            if !failure.is_transient()
                && unless_absent(self.remote.client.objects.head(&self.object).await)?.map(entry).is_some_and(is_ours)
            {
                return Ok(());
            }
            Err(failure)
        };
        self.remote.change(Change::Write, &[&self.object], complete).await
    }

    async fn abort(&self) -> Result<()> {
        abort(&self.remote, self.object.as_ref(), &self.id).await
    }
}

/// An upload to the caller's store, which numbers parts in the order of the calls and does its own retrying.
struct InOrder {
    remote: Arc<Connection>,
    object: Path,
    upload: tokio::sync::Mutex<Box<dyn MultipartUpload>>,
    next: watch::Sender<usize>,
}

impl InOrder {
    fn failed(&self, error: object_store::Error) -> Error {
        self.remote.error(self.object.as_ref(), GaveUp::at_once(error.into()))
    }
}

#[async_trait]
impl Parts for InOrder {
    async fn put(&self, number: usize, _offset: u64, bytes: Bytes) -> Result<()> {
        self.next.subscribe().wait_for(|&next| next >= number).await.map_err(|_| Error::Cancelled)?;
        let payload = self.remote.payload(&bytes).await;
        let sent = self.upload.lock().await.put_part(payload);
        self.next.send_replace(number + 1);
        sent.await.map_err(|error| self.failed(error))
    }

    async fn finish(&self) -> Result<()> {
        self.upload.lock().await.complete().await.map(drop).map_err(|error| self.failed(error))
    }

    async fn abort(&self) -> Result<()> {
        self.upload.lock().await.abort().await.map_err(|error| self.failed(error))
    }
}
