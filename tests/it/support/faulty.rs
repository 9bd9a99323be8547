//! A store in memory that fails, or dies, at a chosen operation.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::Files;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// One operation fails. It may have taken effect.
    Failure,
    /// Nothing reaches the store from that operation on, as when the process is killed.
    Crash,
}

#[derive(Debug, Clone)]
pub struct Faulty {
    pub inner: Arc<InMemory>,
    count: Arc<AtomicUsize>,
    fault: Option<(usize, Fault)>,
}

impl Faulty {
    /// `fault` comes with the number of its operation.
    pub fn new(inner: Arc<InMemory>, fault: Option<(usize, Fault)>) -> Self {
        Self { inner, count: Arc::default(), fault }
    }

    pub fn operations(&self) -> usize {
        self.count.load(SeqCst)
    }

    async fn operation<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let number = self.count.fetch_add(1, SeqCst);
        match self.fault {
            Some((at, Fault::Failure)) if number == at => {
                if fastrand::Rng::with_seed(at as u64).bool() {
                    work.await.ok();
                }
            }
            Some((at, Fault::Crash)) if number >= at => {}
            _ => return work.await,
        }
        Err(object_store::Error::Generic { store: "faulty", source: "an injected fault".into() })
    }
}

impl std::fmt::Display for Faulty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("faulty")
    }
}

#[async_trait]
impl ObjectStore for Faulty {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.operation(self.inner.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.operation(self.inner.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.operation(self.inner.get_opts(path, options)).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = move |path: Path| {
            let this = this.clone();
            async move { this.operation(this.inner.delete(&path)).await.map(|()| path) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, prefix) = (self.clone(), prefix.cloned());
        stream::once(async move { this.operation(async { Ok(this.inner.list(prefix.as_ref())) }).await })
            .try_flatten()
            .boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.operation(self.inner.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.operation(self.inner.copy_opts(from, to, options)).await
    }
}

/// The objects under `prefix`, without the record of parts, which lies among them.
pub async fn files(store: &InMemory, prefix: &str) -> Files {
    let mut files = Files::new();
    for object in store.list(Some(&prefix.into())).try_collect::<Vec<_>>().await.unwrap() {
        if !object.location.as_ref().contains("/.rechunk-") || object.location.as_ref().contains("-tmp.") {
            let bytes = store.get(&object.location).await.unwrap().bytes().await.unwrap();
            files.insert(object.location.to_string(), bytes);
        }
    }
    files
}
