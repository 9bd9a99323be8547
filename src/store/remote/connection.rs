//! An object store with its retries: what every kind of request goes through.

use bytes::Bytes;
use futures::future::OptionFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt, PutPayload};

use super::client::Client;
use super::failure::Failure;
use super::retry::{GaveUp, PULSE, Pulse, Retrier};
use super::spacing::{Change, Spacing};
use crate::error::{Error, Result};
use crate::store::access::Access;
use crate::store::backend::{Writing, read_only};
use crate::store::credentials::{Identity, Variables};
use crate::store::entry::Entry;
use crate::store::location::{Cloud, Location, StoreKind};
use crate::store::policy::Policy;

pub struct Connection {
    pub(super) kind: StoreKind,
    pub(super) role: &'static str,
    pub(super) takes_whole_objects: bool,
    pub(super) client: Client,
    pub(super) retrier: Retrier,
    pub(super) policy: Policy,
    /// A bucket has one.
    pub(super) spacing: Option<Spacing>,
}

impl Connection {
    pub(super) async fn new(location: &Location, access: &Access, role: &'static str, policy: &Policy) -> Result<Self> {
        let client = match &location.kind {
            StoreKind::Custom(store) => {
                Ok(Client { bulk_delete: Some(store.clone()), ..Client::plain(store.clone(), Identity::default()) })
            }
            StoreKind::Web(origin) => Client::web(origin, &Variables::load(access)?, policy),
            StoreKind::Bucket(cloud, name) => {
                Client::bucket(*cloud, name, access, &Variables::load(access)?, policy).await
            }
            StoreKind::Disk | StoreKind::NotUnicode | StoreKind::Zarrs(_) => Err("it is not an object store".into()),
        };
        let client = client.map_err(|problem| Error::Access { location: format!("the {role} {location}"), problem })?;
        let retrier = Retrier::new(role, policy, !matches!(location.kind, StoreKind::Custom(_)));
        let retrier = retrier.with_identity(client.identity.clone());
        let spacing = match &location.kind {
            StoreKind::Bucket(cloud, name) => {
                Some(Spacing::new(&client.identity.endpoint, name, *cloud == Cloud::Google))
            }
            _ => None,
        };
        let (kind, takes_whole_objects) = (location.kind.clone(), location.takes_whole_objects());
        Ok(Self { kind, role, takes_whole_objects, client, retrier, policy: policy.clone(), spacing })
    }

    pub(super) fn error(&self, path: &str, gave_up: GaveUp) -> Error {
        self.explain(path, gave_up, false)
    }

    fn explain(&self, path: &str, GaveUp { failure, waited }: GaveUp, writing: bool) -> Error {
        let (location, problem) = (self.kind.url(path), self.client.identity.explain(self.role, &failure, writing));
        match (failure, waited) {
            (Failure::Fenced(error), _) => error,
            (Failure::Object(problem), _) => Error::Chunk { key: location, problem },
            (_, Some(waited)) => Error::Unavailable { location, waited, problem },
            (_, None) => Error::Store { location, problem },
        }
    }

    pub(super) async fn run<T, F>(&self, path: &str, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        self.retrier.run(attempt).await.map_err(|gave_up| self.error(path, gave_up))
    }

    /// [`Self::run`] for a request that changes the store.
    pub(super) async fn write<T, F>(&self, path: &str, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        if matches!(self.kind, StoreKind::Web(_)) {
            return Err(read_only(self.kind.url(path)));
        }
        self.retrier.run(attempt).await.map_err(|gave_up| self.explain(path, gave_up, true))
    }

    /// [`Self::write`] for a request that makes the objects at `paths` appear or go, once it is their turn.
    pub(super) async fn change<T, F>(
        &self,
        change: Change,
        paths: &[impl AsRef<str>],
        mut attempt: impl FnMut() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let turn = &OptionFuture::from(self.spacing.as_ref().map(|spacing| spacing.wait(change, paths))).await;
        let refused = move |failure| turn.iter().fold(failure, |failure, turn| turn.refused(failure));
        self.write(paths[0].as_ref(), || attempt().map_err(refused)).await
    }

    /// Runs an upload. object_store hashes the payload when first polled, which must not hold up an I/O thread.
    pub(super) async fn signed<T: Send + 'static>(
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
    pub(super) fn parse(&self, path: &str) -> Result<Path> {
        Path::parse(path).map_err(|error| Error::Store { location: self.kind.url(path), problem: error.to_string() })
    }

    pub(super) fn is_custom(&self) -> bool {
        matches!(self.kind, StoreKind::Custom(_))
    }

    /// What an upload is given. The caller's store can only be paced a whole request at a time, and gets a copy,
    /// because it may keep the bytes, which would then never return to their pool.
    pub(super) async fn payload(&self, bytes: &Bytes) -> PutPayload {
        if !self.is_custom() {
            return bytes.clone().into();
        }
        if let Some(pacer) = &self.policy.upload {
            pacer.pass(bytes.len()).await;
        }
        bytes.to_vec().into()
    }

    pub(super) async fn put_one(&self, path: &str, bytes: Bytes, writing: &Writing) -> Result<()> {
        let object = self.parse(path)?;
        self.change(Change::Write, &[path], || async {
            let (store, object, payload) = (self.client.objects.clone(), object.clone(), self.payload(&bytes).await);
            writing.check_fence().map_err(Failure::Fenced)?;
            self.signed(async move { store.put(&object, payload).await.map(drop) }).await
        })
        .await
    }

    pub(super) async fn copy(&self, from: &str, to: &str, writing: &Writing) -> Result<()> {
        let (source, target) = (self.parse(from)?, self.parse(to)?);
        let copy = || async {
            writing.check_fence().map_err(Failure::Fenced)?;
            Ok(self.client.objects.copy(&source, &target).await?)
        };
        self.change(Change::Write, &[to], copy).await
    }

    async fn delete_one(&self, path: &str, writing: &Writing) -> Result<()> {
        let object = self.parse(path)?;
        let delete = || async {
            writing.check_fence().map_err(Failure::Fenced)?;
            unless_absent(self.client.objects.delete(&object).await)
        };
        self.change(Change::Delete, &[path], delete).await.map(drop)
    }

    pub(super) async fn delete_batch(&self, paths: Vec<String>, writing: &Writing) -> Result<()> {
        if let (Some(store), [_, _, ..]) = (&self.client.bulk_delete, paths.as_slice()) {
            let objects = paths.iter().map(|path| self.parse(path)).collect::<Result<Vec<_>>>()?;
            let in_bulk = || async {
                writing.check_fence().map_err(Failure::Fenced)?;
                let mut deleted = store.delete_stream(stream::iter(objects.clone()).map(Ok).boxed());
                while let Some(result) = deleted.next().await {
                    unless_absent(result)?;
                }
                Ok(())
            };
            match self.change(Change::Delete, &paths, in_bulk).await {
                // Not every store has bulk deletion, and one by one a refusal names its key.
                Err(Error::Store { .. }) => {}
                result => return result,
            }
        }
        let one = |path: String| async move { self.delete_one(&path, writing).await };
        stream::iter(paths).map(Ok).try_for_each_concurrent(self.fan_out(), one).await
    }

    /// Requests started at once by one call. The limiter decides how many of them run.
    pub(super) fn fan_out(&self) -> usize {
        self.policy.max_requests.max(1) * 2
    }
}

pub fn unless_absent<T>(result: Result<T, impl Into<Failure>>) -> Result<Option<T>, Failure> {
    result.map(Some).map_err(Into::into).or_else(|failure| if failure.is_absent() { Ok(None) } else { Err(failure) })
}

pub fn entry(meta: ObjectMeta) -> Entry {
    // A listing and a HEAD quote ETags differently on some stores.
    let tag = meta.e_tag.as_deref().map(|tag| tag.trim_matches('"').to_owned());
    let version = tag.unwrap_or_else(|| format!("{}-{}", meta.size, meta.last_modified.timestamp()));
    Entry { key: meta.location.into(), size: meta.size, version, through_link: false }
}
