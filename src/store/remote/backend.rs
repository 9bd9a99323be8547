//! The back end of an object store.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;

use super::connection::{Connection, entry, unless_absent};
use super::transport::Transport;
use super::upload;
use crate::error::{Error, Result};
use crate::store::backend::{Backend, Parts, UNLISTED, Visit, Wanted, Writing};
use crate::store::credentials::Identity;
use crate::store::entry::{Children, Entry};
use crate::store::location::{Cloud, Location, StoreKind};
use crate::store::policy::Policy;
use crate::store::span::{Sink, Span};

/// The most that Azure deletes in one request.
const DELETE_BATCH: usize = 256;

pub struct Remote(Arc<Connection>);

impl Remote {
    pub async fn open(location: &Location, role: &'static str, policy: &Policy) -> Result<Self> {
        let mut inner = Connection::new(location, location.access(), role, policy).await?;
        // AWS has an address for each region, and tells which one a bucket is in.
        let Identity { own_endpoint, region, .. } = &inner.client.identity;
        if matches!(location.kind, StoreKind::Bucket(Cloud::S3, _))
            && !own_endpoint
            && location.access().region.is_none()
            && let Some(found) = inner.true_region(location.path()).await?
            && Some(&found) != region.as_ref()
        {
            inner = Connection::new(location, &location.access().clone().region(found), role, policy).await?;
        }
        Ok(Self(Arc::new(inner)))
    }
}

#[async_trait]
impl Backend for Remote {
    fn url(&self, path: &str) -> String {
        self.0.kind.url(path)
    }

    fn describe(&self) -> String {
        self.0.client.identity.describe()
    }

    fn endpoint(&self) -> Option<&str> {
        let identity = &self.0.client.identity;
        identity.own_endpoint.then_some(&identity.endpoint)
    }

    fn is_virtual_hosted(&self) -> bool {
        let Identity { endpoint, bucket_url, .. } = &self.0.client.identity;
        bucket_url.as_ref().is_some_and(|url| !url.starts_with(endpoint))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn is_bucket(&self) -> bool {
        matches!(self.0.kind, StoreKind::Bucket(..))
    }

    fn takes_whole_objects(&self) -> bool {
        self.0.takes_whole_objects
    }

    fn may_hide_keys(&self) -> bool {
        self.0.is_custom()
    }

    fn may_understate_sizes(&self) -> bool {
        self.0.client.transport.as_ref().is_some_and(Transport::is_google)
    }

    fn why_unlisted(&self) -> String {
        let permission = match self.0.kind {
            StoreKind::Bucket(Cloud::S3, _) => "the permission s3:ListBucket",
            StoreKind::Bucket(Cloud::Google, _) => "the permission storage.objects.list",
            StoreKind::Bucket(Cloud::Azure, _) => "the permission List",
            _ => return UNLISTED.to_owned(),
        };
        format!(
            "listing it is denied: grant {permission} for this prefix. The {} is at {}",
            self.0.role,
            self.describe()
        )
    }

    async fn check_readable(&self, root: &str) -> Result<()> {
        self.0.check_readable(root).await
    }

    async fn check_writable(&self, root: &str) -> Result<()> {
        self.0.check_writable(root).await
    }

    async fn fetch(&self, spans: Vec<Span>, sink: &Sink) -> Result<Vec<Option<u64>>> {
        let mut lens = vec![None; spans.len()];
        let fetch =
            |(index, span): (usize, Span)| async move { Ok::<_, Error>((index, self.0.fetch(&span, sink).await?)) };
        let mut fetched = stream::iter(spans.into_iter().enumerate()).map(fetch).buffer_unordered(self.0.fan_out());
        while let Some((index, len)) = fetched.try_next().await? {
            lens[index] = len;
        }
        Ok(lens)
    }

    async fn head(&self, path: &str) -> Result<Option<Entry>> {
        let object = self.0.parse(path)?;
        if path.is_empty() {
            return Ok(None);
        }
        Ok(self.0.run(path, || async { unless_absent(self.0.client.objects.head(&object).await) }).await?.map(entry))
    }

    async fn length(&self, path: &str) -> Result<Option<u64>> {
        if path.is_empty() { Ok(None) } else { self.0.length(path).await }
    }

    async fn list(&self, folder: &str, visit: Visit<'_>) -> Result<bool> {
        self.0.list(folder, visit).await
    }

    async fn list_between(&self, folder: &str, paths: &Range<String>, visit: Visit<'_>) -> Result<bool> {
        self.0.list_between(folder, paths, visit).await
    }

    async fn children(&self, folder: &str) -> Result<Option<Children>> {
        self.0.children(folder).await
    }

    async fn put(&self, objects: Vec<(String, Bytes)>, writing: &Writing) -> Result<()> {
        let put = |(path, bytes): (String, Bytes)| async move { self.0.put_one(&path, bytes, writing).await };
        stream::iter(objects).map(Ok).try_for_each_concurrent(self.0.fan_out(), put).await
    }

    async fn delete(&self, paths: Vec<String>, _root: &str, writing: &Writing) -> Result<()> {
        let batches = stream::iter(paths).chunks(DELETE_BATCH).map(Ok);
        batches.try_for_each_concurrent(8, |batch| self.0.delete_batch(batch, writing)).await
    }

    async fn relocate(&self, from: &str, to: &str, writing: &Writing) -> Result<bool> {
        // Azure may answer before it has copied.
        if matches!(self.0.kind, StoreKind::Bucket(Cloud::Azure, _)) {
            return Ok(false);
        }
        match self.0.copy(from, to, writing).await {
            // Not every store copies, and S3 does so only up to 5 GB.
            Err(Error::Store { .. }) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    async fn upload(&self, path: &str, writing: &Writing) -> Result<Box<dyn Parts>> {
        let replaced = if writing.replaces { self.head(path).await?.map(|entry| entry.version) } else { None };
        upload::start(self.0.clone(), path, replaced).await
    }

    async fn open_uploads(&self, folder: &str, wanted: Wanted<'_>) -> Vec<(String, String)> {
        self.0.open_uploads(folder, wanted).await
    }

    async fn abort_upload(&self, path: &str, id: &str) -> Result<()> {
        upload::abort(&self.0, path, id).await
    }
}
