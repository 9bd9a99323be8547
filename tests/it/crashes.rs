//! Small jobs that fail, and crash, at every I/O operation in turn. The target is always closed or exact.

use std::sync::Arc;

use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use rechunk::{Job, Location, Recorded, Size};

use crate::support::{Array, Fault, Faulty, Sandbox, assert_closed_or_exact, files, files_under, write_group};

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
    let faulty = |fault| Faulty::new(Arc::new(start.fork()), fault);
    let clean = faulty(None);
    let store: Shared = Arc::new(clean.clone());
    job(&store).run_async().await.unwrap();
    let operations = clean.operations();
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

/// Until an update is published, readers see the files that the target had.
#[tokio::test]
async fn copying_other_files_and_updating_them() {
    let start = Arc::new(source().await);
    let put =
        async |key: &str, text: &'static str| drop(start.put(&format!("in/{key}").into(), text.into()).await.unwrap());
    put("table/0.parquet", "old").await;
    put("table/1.parquet", "gone").await;
    let job = |store: &Shared| job(store, "out", "keep").vars(["b"]);
    survives_every_fault(start.fork(), "out", job).await;

    job(&(start.clone() as Shared)).run_async().await.unwrap();
    put("table/0.parquet", "new").await;
    start.delete(&"in/table/1.parquet".into()).await.unwrap();
    let clean = Faulty::new(Arc::new(start.fork()), None);
    job(&(Arc::new(clean.clone()) as Shared)).update(true).run_async().await.unwrap();
    let exact = files(&clean.inner, "out").await;
    assert!(exact["out/table/0.parquet"] == "new" && !exact.contains_key("out/table/1.parquet"));
    for at in 0..clean.operations() {
        let faulty = Faulty::new(Arc::new(start.fork()), Some((at, Fault::Crash)));
        job(&(Arc::new(faulty.clone()) as Shared)).update(true).run_async().await.ok();
        let record = files(&faulty.inner, "out.rechunk").await.remove("out.rechunk/job.json").unwrap();
        let is_writing =
            serde_json::from_slice::<serde_json::Value>(&record).unwrap()["revision"]["phase"] == "writing";
        assert!(!is_writing || files(&faulty.inner, "out").await["out/table/0.parquet"] == "old", "at {at}");
        job(&(faulty.inner.clone() as Shared)).update(true).run_async().await.unwrap();
        assert_eq!(files(&faulty.inner, "out").await, exact, "after a crash at operation {at}");
    }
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
