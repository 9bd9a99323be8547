//! Object stores, behind one policy for retries, concurrency and pacing.

mod answer;
mod check;
mod client;
mod diagnosis;
mod failure;
mod fetch;
mod lenient;
mod limiter;
mod list;
mod retry;
#[cfg(test)]
mod tests;
mod tls;
mod transport;
mod upload;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt, PutPayload};

use self::client::Client;
use self::failure::Failure;
use self::retry::{GaveUp, PULSE, Pulse, Retrier};
use super::backend::{Backend, Parts, UNLISTED, Visit, Writing, read_only};
use super::credentials::{Identity, Variables};
use super::location::{Cloud, Place};
use super::read::{Sink, Span};
use super::{Access, Children, Entry, Location, Policy};
use crate::error::{Error, Result};

/// The most that Azure deletes in one request.
const DELETE_BATCH: usize = 256;

pub struct Remote(Arc<Inner>);

pub struct Inner {
    place: Place,
    role: &'static str,
    client: Client,
    retrier: Retrier,
    policy: Policy,
}

impl Remote {
    pub async fn open(location: &Location, role: &'static str, policy: &Policy) -> Result<Self> {
        let mut inner = Inner::new(location, location.access(), role, policy)?;
        // AWS has an address for each region, and tells which one a bucket is in.
        let Identity { own_endpoint, region, .. } = &inner.client.identity;
        if matches!(location.place, Place::Bucket(Cloud::S3, _))
            && !own_endpoint
            && location.access().region.is_none()
            && let Some(found) = inner.true_region(location.path()).await?
            && Some(&found) != region.as_ref()
        {
            inner = Inner::new(location, &location.access().clone().region(found), role, policy)?;
        }
        Ok(Self(Arc::new(inner)))
    }
}

impl Inner {
    fn new(location: &Location, access: &Access, role: &'static str, policy: &Policy) -> Result<Self> {
        let client = match &location.place {
            Place::Custom(store) => {
                Ok(Client { bulk_delete: Some(store.clone()), ..Client::plain(store.clone(), Identity::default()) })
            }
            Place::Web(origin) => Client::web(origin, &Variables::load(access)?, policy),
            Place::Bucket(cloud, name) => Client::bucket(*cloud, name, access, &Variables::load(access)?, policy),
            Place::Disk | Place::NotUnicode => Err("it is not an object store".into()),
        };
        let client = client.map_err(|problem| Error::Access { location: format!("the {role} {location}"), problem })?;
        let retrier = Retrier::new(role, policy, !matches!(location.place, Place::Custom(_)));
        Ok(Self { place: location.place.clone(), role, client, retrier, policy: policy.clone() })
    }

    fn error(&self, path: &str, gave_up: GaveUp) -> Error {
        self.explain(path, gave_up, false)
    }

    fn explain(&self, path: &str, GaveUp { failure, waited }: GaveUp, writing: bool) -> Error {
        let (location, problem) = (self.place.url(path), self.client.identity.explain(self.role, &failure, writing));
        match (failure, waited) {
            (Failure::Fenced(error), _) => error,
            (Failure::Object(problem), _) => Error::Chunk { key: location, problem },
            (_, Some(waited)) => Error::Unavailable { location, waited, problem },
            (_, None) => Error::Store { location, problem },
        }
    }

    async fn run<T, F>(&self, path: &str, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        self.retrier.run(attempt).await.map_err(|gave_up| self.error(path, gave_up))
    }

    /// [`Self::run`] for a request that changes the store.
    async fn write<T, F>(&self, path: &str, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        if matches!(self.place, Place::Web(_)) {
            return Err(read_only(self.place.url(path)));
        }
        self.retrier.run(attempt).await.map_err(|gave_up| self.explain(path, gave_up, true))
    }

    /// Runs an upload. object_store hashes the payload when first polled, which must not hold up an I/O thread.
    async fn signed<T: Send + 'static>(
        &self,
        upload: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Result<T, Failure> {
        if !self.client.hashes_payload {
            return Ok(upload.await?);
        }
        let (mut upload, pulse) = (Box::pin(upload), Pulse::current());
        let start = move || (PULSE.sync_scope(pulse, || upload.as_mut().now_or_never()), upload);
        match tokio::task::spawn_blocking(start).await.map_err(|error| Failure::Final(error.to_string()))? {
            (Some(result), _) => Ok(result?),
            (None, upload) => Ok(upload.await?),
        }
    }

    /// Keeps the text as it is, where `Path::from` would percent-encode it.
    fn parse(&self, path: &str) -> Result<Path> {
        Path::parse(path).map_err(|error| Error::Store { location: self.place.url(path), problem: error.to_string() })
    }

    fn is_custom(&self) -> bool {
        matches!(self.place, Place::Custom(_))
    }

    /// What an upload is given. The caller's store can only be paced a whole request at a time, and gets a copy,
    /// because it may keep the bytes, which would then never return to their pool.
    async fn payload(&self, bytes: &Bytes) -> PutPayload {
        if !self.is_custom() {
            return bytes.clone().into();
        }
        if let Some(pacer) = &self.policy.upload {
            pacer.pass(bytes.len()).await;
        }
        bytes.to_vec().into()
    }

    async fn put_one(&self, path: &str, bytes: Bytes, writing: &Writing) -> Result<()> {
        let object = self.parse(path)?;
        self.write(path, || async {
            let (store, object, payload) = (self.client.objects.clone(), object.clone(), self.payload(&bytes).await);
            writing.check_fence().map_err(Failure::Fenced)?;
            self.signed(async move { store.put(&object, payload).await.map(drop) }).await
        })
        .await
    }

    async fn delete_one(&self, path: &str, writing: &Writing) -> Result<()> {
        let object = self.parse(path)?;
        let delete = || async {
            writing.check_fence().map_err(Failure::Fenced)?;
            unless_absent(self.client.objects.delete(&object).await)
        };
        self.write(path, delete).await.map(drop)
    }

    async fn delete_batch(&self, paths: Vec<String>, writing: &Writing) -> Result<()> {
        if let (Some(store), [first, _, ..]) = (&self.client.bulk_delete, paths.as_slice()) {
            let objects = paths.iter().map(|path| self.parse(path)).collect::<Result<Vec<_>>>()?;
            let in_bulk = || async {
                writing.check_fence().map_err(Failure::Fenced)?;
                let mut deleted = store.delete_stream(stream::iter(objects.clone()).map(Ok).boxed());
                while let Some(result) = deleted.next().await {
                    unless_absent(result)?;
                }
                Ok(())
            };
            match self.write(first, in_bulk).await {
                // Not every store has bulk deletion, and one by one a refusal names its key.
                Err(Error::Store { .. }) => {}
                result => return result,
            }
        }
        let one = |path: String| async move { self.delete_one(&path, writing).await };
        stream::iter(paths).map(Ok).try_for_each_concurrent(self.fan_out(), one).await
    }

    /// Requests started at once by one call. The limiter decides how many of them run.
    fn fan_out(&self) -> usize {
        self.policy.max_requests.max(1) * 2
    }
}

fn unless_absent<T>(result: Result<T, impl Into<Failure>>) -> Result<Option<T>, Failure> {
    result.map(Some).map_err(Into::into).or_else(|failure| if failure.is_absent() { Ok(None) } else { Err(failure) })
}

fn entry(meta: ObjectMeta) -> Entry {
    // A listing and a HEAD quote ETags differently on some stores.
    let tag = meta.e_tag.as_deref().map(|tag| tag.trim_matches('"').to_owned());
    let version = tag.unwrap_or_else(|| format!("{}-{}", meta.size, meta.last_modified.timestamp()));
    Entry { key: meta.location.into(), size: meta.size, version, through_link: false }
}

#[async_trait]
impl Backend for Remote {
    fn url(&self, path: &str) -> String {
        self.0.place.url(path)
    }

    fn describe(&self) -> String {
        self.0.client.identity.describe()
    }

    fn endpoint(&self) -> Option<&str> {
        let identity = &self.0.client.identity;
        identity.own_endpoint.then_some(&identity.endpoint)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn why_unlisted(&self) -> String {
        let permission = match self.0.place {
            Place::Bucket(Cloud::S3, _) => "the permission s3:ListBucket",
            Place::Bucket(Cloud::Google, _) => "the permission storage.objects.list",
            Place::Bucket(Cloud::Azure, _) => "the permission List",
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

    async fn list(&self, folder: &str, visit: Visit<'_>) -> Result<bool> {
        self.0.list(folder, visit).await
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

    async fn upload(&self, path: &str, _writing: &Writing) -> Result<Box<dyn Parts>> {
        upload::start(self.0.clone(), path).await
    }

    async fn abort_upload(&self, path: &str, id: &str) -> Result<()> {
        upload::abort(&self.0, path, id).await
    }
}
