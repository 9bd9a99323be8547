//! Object stores, behind one policy for retries, concurrency and pacing.

mod failure;
mod fetch;
mod limiter;
mod list;
mod retry;
mod upload;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use self::failure::Failure;
use self::retry::{GaveUp, Retrier};
use super::backend::{Backend, Parts, Visit, Writing};
use super::location::Place;
use super::read::{Sink, Span};
use super::{Children, Entry, Location, Policy, key};
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Remote(Arc<Inner>);

pub struct Inner {
    place: Place,
    client: Client,
    retrier: Retrier,
    policy: Policy,
}

/// One store under each of the traits that it has.
struct Client {
    objects: Arc<dyn ObjectStore>,
    pages: Option<Arc<dyn PaginatedListStore>>,
    multipart: Option<Arc<dyn MultipartStore>>,
}

impl Remote {
    pub async fn open(location: &Location, role: &'static str, policy: &Policy) -> Result<Self> {
        let Place::Custom(store) = &location.place else {
            return Err(Error::invalid("location", location, "this kind of store is not supported"));
        };
        let client = Client { objects: store.clone(), pages: None, multipart: None };
        let retrier = Retrier::new(role, policy, false);
        Ok(Self(Arc::new(Inner { place: location.place.clone(), client, retrier, policy: policy.clone() })))
    }
}

impl Inner {
    fn error(&self, path: &str, GaveUp { failure, waited }: GaveUp) -> Error {
        let location = self.place.url(path);
        match (failure, waited) {
            (Failure::Object(problem), _) => Error::Chunk { key: location, problem },
            (failure, Some(waited)) => Error::Unavailable { location, waited, problem: failure.to_string() },
            (failure, None) => Error::Store { location, problem: failure.to_string() },
        }
    }

    async fn run<T, F>(&self, path: &str, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        self.retrier.run(attempt).await.map_err(|gave_up| self.error(path, gave_up))
    }

    /// Keeps the text as it is, where `Path::from` would percent-encode it.
    fn parse(&self, path: &str) -> Result<Path> {
        Path::parse(path).map_err(|error| Error::Store { location: self.place.url(path), problem: error.to_string() })
    }

    fn is_custom(&self) -> bool {
        matches!(self.place, Place::Custom(_))
    }

    /// Our HTTP client paces bytes as they go. The caller's store can only be paced a whole request at a time.
    async fn pace_custom_upload(&self, bytes: usize) {
        if let Some(pacer) = self.policy.upload.as_ref().filter(|_| self.is_custom()) {
            pacer.pass(bytes).await;
        }
    }

    async fn put_one(&self, path: &str, bytes: Bytes) -> Result<()> {
        let object = self.parse(path)?;
        self.run(path, || async {
            self.pace_custom_upload(bytes.len()).await;
            Ok(self.client.objects.put(&object, bytes.clone().into()).await.map(drop)?)
        })
        .await
    }

    async fn delete_batch(&self, paths: &[String]) -> Result<()> {
        let objects = paths.iter().map(|path| self.parse(path)).collect::<Result<Vec<_>>>()?;
        self.run(&paths[0], || async {
            let mut deleted = self.client.objects.delete_stream(stream::iter(objects.clone()).map(Ok).boxed());
            while let Some(result) = deleted.next().await {
                unless_absent(result)?;
            }
            Ok(())
        })
        .await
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
        "the caller's object store".into()
    }

    fn is_remote(&self) -> bool {
        true
    }

    async fn check_writable(&self, root: &str) -> Result<()> {
        // Always the same name, so that the next run removes what a killed one left.
        let probe = key::join(root, &key::temporary_name("check", 0));
        self.0.put_one(&probe, Bytes::new()).await?;
        self.0.delete_batch(&[probe]).await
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

    async fn put(&self, objects: Vec<(String, Bytes)>, _writing: &Writing) -> Result<()> {
        let put = |(path, bytes): (String, Bytes)| async move { self.0.put_one(&path, bytes).await };
        stream::iter(objects).map(Ok).try_for_each_concurrent(self.0.fan_out(), put).await
    }

    async fn delete(&self, paths: Vec<String>, _root: &str) -> Result<()> {
        let batches = stream::iter(paths).chunks(256).map(Ok);
        batches
            .try_for_each_concurrent(self.0.fan_out(), |batch| async move { self.0.delete_batch(&batch).await })
            .await
    }

    async fn upload(&self, path: &str, _writing: &Writing) -> Result<Box<dyn Parts>> {
        upload::start(self.0.clone(), path).await
    }

    async fn abort_upload(&self, path: &str, id: &str) -> Result<()> {
        upload::abort(&self.0, path, id).await
    }
}
