//! The caller's zarrs storage as a source, a target and shared scratch.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use rechunk::zarrs::storage::byte_range::ByteRangeIterator;
use rechunk::zarrs::storage::store::MemoryStore;
use rechunk::zarrs::storage::{
    ListableStorageTraits, MaybeBytesIterator, OffsetBytesIterator, ReadableStorageTraits,
    ReadableWritableListableStorage as Storage, StorageError, StoreKey, StoreKeys, StoreKeysPrefixes, StorePrefix,
    WritableStorageTraits,
};
use rechunk::{Error, ErrorKind, Job, Location, Recorded, Size};
use serde_json::{Value, json};

use super::arrays::{assert_same, little_endian, on_disk, v3, write};
use crate::support::Sandbox;

fn plain() -> Value {
    v3("uint16", json!(7), json!([little_endian()]))
}

fn job(storage: &Storage) -> Job {
    let [source, target] = ["in", "out"].map(|name| Location::in_zarrs(storage.clone(), name));
    Job::new(source, target).chunks("12,5,7".parse().unwrap()).max_mem(Size(200_000_000)).threads(1)
}

#[test]
fn a_folder_takes_tasks_and_an_overwrite_and_is_told_from_the_source() {
    let sandbox = Sandbox::new();
    let storage = on_disk(sandbox.path(""));
    write(&storage, "in", &plain(), 0xff);
    let staged = job(&storage).tasks(3).shared_scratch(Location::in_zarrs(storage.clone(), "shared"));
    assert_eq!(staged.plan().unwrap().stages, 2);
    assert!(staged.run().unwrap().complete);
    assert_same(&storage, "in", "out");
    assert!(Recorded::new(Location::in_zarrs(storage.clone(), "out")).status().unwrap().complete);
    job(&storage).verify().unwrap();
    assert!(matches!(job(&storage).run(), Err(Error::Missing { option: "--shared-scratch", .. })));
    job(&storage).shards("12,10,7".parse().unwrap()).overwrite(true).run().unwrap();
    assert_same(&storage, "in", "out");

    let inside = Location::in_zarrs(storage.clone(), "in");
    for source in
        [Location::from(sandbox.path("in")), Location::in_zarrs_read_only(storage.clone().readable_listable(), "in")]
    {
        let onto_itself = Job::new(source, inside.clone()).chunks("2,2,2".parse().unwrap()).overwrite(true);
        assert!(matches!(onto_itself.run(), Err(Error::Overlap { .. })));
    }
    assert_same(&storage, "in", "out");
}

#[test]
fn a_read_only_storage_is_only_a_source() {
    let (sandbox, storage) = (Sandbox::new(), Arc::new(MemoryStore::new()) as Storage);
    write(&storage, "in", &plain(), 0xff);
    let read_only = |name| Location::in_zarrs_read_only(storage.clone().readable_listable(), name);
    let to = |target: Location| Job::new(read_only("in"), target).chunks("12,5,7".parse().unwrap());
    to(sandbox.path("out").into()).run().unwrap();
    to(sandbox.path("out").into()).verify().unwrap();
    let error = to(read_only("out")).run().unwrap_err();
    assert!(error.kind() == ErrorKind::Refused && error.to_string().contains("read-only"), "{error}");
}

#[test]
fn a_shard_is_stored_whole_and_counts_against_the_cap() {
    let storage = Arc::new(MemoryStore::new()) as Storage;
    let mut source = plain();
    source["shape"] = json!([4, 1024, 1024]);
    source["chunk_grid"]["configuration"]["chunk_shape"] = json!([1, 1024, 1024]);
    write(&storage, "in", &source, 0xff);
    let sharded = |target: Location, cap| {
        let job = Job::new(Location::in_zarrs(storage.clone(), "in"), target).max_mem(Size(cap));
        job.chunks("4,128,128".parse().unwrap()).shards("-1,-1,-1".parse().unwrap())
    };
    let least = |target: Location| match sharded(target, 1).plan() {
        Err(Error::BudgetTooSmall { smallest, .. }) => smallest,
        other => panic!("{other:?}"),
    };
    let out = Location::in_zarrs(storage.clone(), "out");
    let in_parts = Location::in_store(Arc::new(rechunk::object_store::memory::InMemory::new()), "out");
    assert!(least(out.clone()) > least(in_parts) + 8_000_000);
    let whole = Location::in_store_without_multipart(Arc::new(rechunk::object_store::memory::InMemory::new()), "out");
    assert_eq!(least(whole.clone()), least(out.clone()));
    assert_eq!(sharded(whole.clone(), least(whole)).run().unwrap().write_requests, 1);
    assert_eq!(sharded(out.clone(), least(out)).run().unwrap().write_requests, 1);
    assert_same(&storage, "in", "out");
}

#[test]
fn a_recheck_finds_a_rewrite_that_kept_every_size() {
    let storage = Arc::new(MemoryStore::new()) as Storage;
    let at = |name| Location::in_zarrs(storage.clone(), name);
    let job = |target| Job::new(at("in"), at(target)).chunks("-1,2".parse().unwrap()).tasks(2).recheck(true);
    let mut source = plain();
    source["shape"] = json!([4, 8]);
    source["chunk_grid"]["configuration"]["chunk_shape"] = json!([1, 8]);
    write(&storage, "in", &source, 0xff);
    job("finished").run().unwrap();
    assert!(!job("half").task_id(0).run().unwrap().complete);
    let again = job("finished").run().unwrap();
    assert_eq!((again.objects_resumed, again.bytes_written, again.data_bytes), (4, 0, 0));

    write(&storage, "in", &source, 0x0f);
    for target in ["finished", "half"] {
        assert!(matches!(job(target).run(), Err(Error::JobChanged { .. })), "{target}");
    }
    assert!(rechunk::info(at("finished")).is_ok() && rechunk::info(at("half")).is_err());
    job("half").overwrite(true).run().unwrap();
    assert_same(&storage, "in", "half");
}

/// Writes in place, as zarrs's `FilesystemStore` does, until its process is killed in the middle of a write.
struct Killed {
    inner: Storage,
    /// How many more changes succeed.
    left: AtomicUsize,
    is_dead: AtomicUsize,
    /// How many halves of the last object arrive.
    halves: usize,
}

impl Killed {
    fn change(
        &self,
        whole: impl FnOnce() -> Result<(), StorageError>,
        torn: impl FnOnce(),
    ) -> Result<(), StorageError> {
        if self.left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            return whole();
        }
        if self.is_dead.fetch_add(1, SeqCst) == 0 {
            torn();
        }
        Err("killed".into())
    }
}

impl WritableStorageTraits for Killed {
    fn set(&self, key: &StoreKey, value: Bytes) -> Result<(), StorageError> {
        let len = value.len() / 2 * self.halves;
        self.change(|| self.inner.set(key, value.clone()), || self.inner.set(key, value.slice(..len)).unwrap())
    }

    fn set_partial_many(&self, _: &StoreKey, _: OffsetBytesIterator) -> Result<(), StorageError> {
        Err("objects are written whole".into())
    }

    fn erase(&self, key: &StoreKey) -> Result<(), StorageError> {
        self.change(|| self.inner.erase(key), || ())
    }

    fn erase_prefix(&self, _: &StorePrefix) -> Result<(), StorageError> {
        Err("objects are erased by name".into())
    }

    fn supports_set_partial(&self) -> bool {
        false
    }
}

impl ReadableStorageTraits for Killed {
    fn get_partial_many<'a>(
        &'a self,
        key: &StoreKey,
        ranges: ByteRangeIterator<'a>,
    ) -> Result<MaybeBytesIterator<'a>, StorageError> {
        self.inner.get_partial_many(key, ranges)
    }

    fn size_key(&self, key: &StoreKey) -> Result<Option<u64>, StorageError> {
        self.inner.size_key(key)
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}

impl ListableStorageTraits for Killed {
    fn list(&self) -> Result<StoreKeys, StorageError> {
        self.inner.list()
    }

    fn list_prefix(&self, prefix: &StorePrefix) -> Result<StoreKeys, StorageError> {
        self.inner.list_prefix(prefix)
    }

    fn list_dir(&self, prefix: &StorePrefix) -> Result<StoreKeysPrefixes, StorageError> {
        self.inner.list_dir(prefix)
    }

    fn size_prefix(&self, prefix: &StorePrefix) -> Result<u64, StorageError> {
        self.inner.size_prefix(prefix)
    }
}

#[test]
fn a_kill_in_the_middle_of_any_write_resumes_to_the_exact_target() {
    for halves in [0, 1] {
        let survives = |changes: usize| {
            let inner = Arc::new(MemoryStore::new()) as Storage;
            write(&inner, "in", &plain(), 0xff);
            let killed = Arc::new(Killed { inner: inner.clone(), left: changes.into(), is_dead: 0.into(), halves });
            job(&(killed.clone() as Storage)).run().ok();
            let report = job(&inner).run().unwrap_or_else(|error| panic!("killed after {changes} changes: {error}"));
            assert!(report.complete);
            assert_same(&inner, "in", "out");
            killed.is_dead.load(SeqCst) == 0
        };
        let changes = (0..).find(|&changes| survives(changes)).unwrap();
        assert!(changes > 15, "only {changes} changes");
    }
}
