//! Small jobs that fail, and crash, at every I/O operation in turn. The target is always closed or exact.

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
use rechunk::{Job, Location, Recorded, Size};

use crate::support::{Array, Files, Sandbox, assert_closed_or_exact, files_under, write_group};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// One operation fails. It may have taken effect.
    Failure,
    /// Nothing reaches the store from that operation on, as when the process is killed.
    Crash,
}

#[derive(Debug, Clone)]
struct Faulty {
    inner: Arc<InMemory>,
    count: Arc<AtomicUsize>,
    fault: Option<(usize, Fault)>,
}

impl Faulty {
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
async fn files(store: &InMemory, prefix: &str) -> Files {
    let mut files = Files::new();
    for object in store.list(Some(&prefix.into())).try_collect::<Vec<_>>().await.unwrap() {
        if !object.location.as_ref().contains("/.rechunk-") || object.location.as_ref().contains("-tmp.") {
            let bytes = store.get(&object.location).await.unwrap().bytes().await.unwrap();
            files.insert(object.location.to_string(), bytes);
        }
    }
    files
}

/// A group of two arrays at `in`.
async fn source() -> InMemory {
    let (sandbox, store) = (Sandbox::new(), InMemory::new());
    let (a, b) = (Array::new(&[4, 6], &[1, 6]).dims(&["t", "x"]), Array::new(&[6], &[6]).dims(&["x"]));
    write_group(sandbox.path("in"), &[("a", &a), ("b", &b)]);
    for key in files_under(sandbox.path("in")) {
        let bytes = std::fs::read(sandbox.path("in").join(&key)).unwrap();
        store.put(&format!("in/{key}").into(), bytes.into()).await.unwrap();
    }
    store
}

type Shared = Arc<dyn ObjectStore>;

fn job(store: &Shared, target: &str, chunks: &str) -> Job {
    Job::new(Location::in_store(store.clone(), "in"), Location::in_store(store.clone(), target))
        .chunks(chunks.parse().unwrap())
        .max_mem(Size(128_000_000))
        .threads(1)
}

/// Injects both faults at every operation of `job`, each time on a copy of `start`.
async fn survives_every_fault(start: InMemory, target: &str, job: impl Fn(&Shared) -> Job) {
    let faulty = |fault| Faulty { inner: Arc::new(start.fork()), count: Arc::default(), fault };
    let clean = faulty(None);
    let store: Shared = Arc::new(clean.clone());
    job(&store).run_async().await.unwrap();
    let operations = clean.count.load(SeqCst);
    job(&store).verify_async().await.unwrap();
    let (before, exact) = (files(&start, "out").await, files(&clean.inner, "out").await);
    assert!(operations > 30, "only {operations} operations");

    for fault in [Fault::Failure, Fault::Crash] {
        for at in 0..operations {
            let (faulty, when) = (faulty(Some((at, fault))), format!("after a {fault:?} at operation {at}"));
            let outcome = job(&(Arc::new(faulty.clone()) as Shared)).run_async().await;
            let found = files(&faulty.inner, "out").await;
            assert_closed_or_exact(&found, &[&exact, &before], &when);
            assert!(outcome.is_err() || exact.iter().all(|(key, bytes)| found.get(key) == Some(bytes)), "{when}");

            let store: Shared = faulty.inner.clone();
            let report = job(&store).run_async().await.unwrap_or_else(|error| panic!("{when}: {error}"));
            assert!(report.complete, "{when}");
            assert_eq!(files(&faulty.inner, "out").await, exact, "{when}");
            let left = files(&faulty.inner, "shared").await;
            assert!(left.keys().all(|key| !key.contains("rechunk-shared")), "{when}, {left:?} is left");
            assert!(Recorded::new(Location::in_store(store, target)).status_async().await.unwrap().complete, "{when}");
        }
    }
}

#[tokio::test]
async fn a_plain_job() {
    survives_every_fault(source().await, "out", |store| job(store, "out", "t=-1,x=2")).await;
}

#[tokio::test]
async fn tasks_with_a_shared_intermediate_writing_shards() {
    let staged = |store: &Shared| {
        let shared = Location::in_store(store.clone(), "shared");
        job(store, "out", "t=-1,x=1").shards("t=-1,x=3".parse().unwrap()).tasks(3).shared_scratch(shared)
    };
    let start = source().await;
    assert_eq!(staged(&(Arc::new(start.fork()) as Shared)).plan_async().await.unwrap().stages, 2);
    survives_every_fault(start, "out", staged).await;
}

#[tokio::test]
async fn a_part_for_each_task() {
    let parts = |store: &Shared| job(store, "out/{task}", "t=-1,x=3").split("t=2".parse().unwrap());
    survives_every_fault(source().await, "out/{task}", parts).await;
}

#[tokio::test]
async fn overwriting_another_job() {
    let start = Arc::new(source().await);
    job(&(start.clone() as Shared), "out", "t=2,x=2").run_async().await.unwrap();
    survives_every_fault(start.fork(), "out", |store| job(store, "out", "t=-1,x=3").overwrite(true)).await;
}

#[tokio::test]
async fn repairing_a_published_target() {
    let start = Arc::new(source().await);
    job(&(start.clone() as Shared), "out", "t=-1,x=2").run_async().await.unwrap();
    start.delete(&"out/a/0.1".into()).await.unwrap();
    survives_every_fault(start.fork(), "out", |store| job(store, "out", "t=-1,x=2")).await;
}
