//! What every store must do, on a disk and in the caller's own object store.

use std::ops::ControlFlow;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use bytes::Bytes;
use object_store::memory::InMemory;

use super::*;
use crate::budget::Pool;
use crate::error::Error;
use crate::units::MIB;

async fn open(location: impl Into<Location>) -> Store {
    Store::open(&location.into(), "target", &Policy::default()).await.unwrap()
}

async fn entries(store: &Store, prefix: &str) -> Vec<Entry> {
    let mut found = Vec::new();
    let mut visit = |entry| {
        found.push(entry);
        ControlFlow::Continue(())
    };
    assert!(store.try_list(prefix, &mut visit).await.unwrap());
    found.sort_by(|a, b| a.key.cmp(&b.key));
    found
}

async fn keys(store: &Store, prefix: &str) -> Vec<String> {
    entries(store, prefix).await.into_iter().map(|entry| entry.key).collect()
}

async fn suite(store: Store) {
    store.check_readable().await.unwrap();
    store.check_writable().await.unwrap();
    assert!(keys(&store, "").await.is_empty());

    let odd = "a b/é%20#?+/0";
    let objects = [("a/0", "0123456789"), ("a.b", ""), (odd, "x")];
    store.put_many(objects.map(|(key, text)| (key.into(), text.into())).into()).await.unwrap();
    store.sync().await.unwrap();
    assert_eq!(keys(&store, "").await, [odd, "a.b", "a/0"]);
    assert_eq!(keys(&store.sub("a"), "").await, ["0"]);
    assert_eq!(entries(&store, "a").await, [store.head("a/0").await.unwrap().unwrap()]);
    let children = Children { folders: vec!["a".into(), "a b".into()], files: vec!["a.b".into()] };
    assert_eq!(store.try_children("").await.unwrap(), Some(children));
    assert_eq!(store.get(odd, 1).await.unwrap().unwrap(), "x");
    assert_eq!((store.get("a/1", 9).await.unwrap(), store.head("a").await.unwrap()), (None, None));
    assert_eq!(store.get_part("a/0", Part::Last(3)).await.unwrap().unwrap(), "789");
    assert_eq!(store.get_part("a/0", Part::Last(30)).await.unwrap().unwrap().len(), 10);
    assert_eq!(store.get_part("a.b", Part::Last(3)).await.unwrap().unwrap(), "");
    for part in [Part::Whole { limit: 9 }, Part::Range(5..11), Part::Range(20..21)] {
        let error = store.get_part("a/0", part).await.unwrap_err();
        assert!(matches!(&error, Error::Chunk { key, .. } if key.ends_with("a/0")), "{error}");
    }
    assert!(store.put("../out", "".into()).await.is_err() && store.sub("..").get("x", 1).await.is_err());

    let (kept, dropped) = (store.upload("big/0").await.unwrap(), store.upload("big/1").await.unwrap());
    tokio::try_join!(kept.put_part(1, 2, "c".into()), kept.put_part(0, 0, "ab".into())).unwrap();
    dropped.put_part(0, 0, "z".into()).await.unwrap();
    assert_eq!(store.head("big/0").await.unwrap(), None);
    tokio::try_join!(kept.finish(), dropped.abort()).unwrap();
    assert_eq!(store.get("big/0", 3).await.unwrap().unwrap(), "abc");

    store.delete(["a/0", "a.b", odd, "never"].map(String::from).into()).await.unwrap();
    assert_eq!(keys(&store, "").await, ["big/0"]);
    assert_eq!(store.try_children("").await.unwrap().unwrap().folders, ["big"]);
}

#[tokio::test]
async fn a_disk_passes_the_suite() {
    let folder = tempfile::tempdir().unwrap();
    suite(open(folder.path().join("new/deep")).await).await;
}

#[tokio::test]
async fn the_callers_store_passes_the_suite() {
    suite(open(Location::in_store(Arc::new(InMemory::new()), "/some/prefix/")).await).await;
}

#[tokio::test]
async fn ranges_are_joined_while_there_is_room_and_always_read_right() {
    let store = open(Location::in_store(Arc::new(InMemory::new()), "")).await;
    let mut random = fastrand::Rng::with_seed(5);
    let object: Bytes = (0..300_000).map(|_| random.u8(..)).collect();
    store.put("0", object.clone()).await.unwrap();
    let read = async |ranges: &[(&str, std::ops::Range<u64>)], spare: u64| {
        let reads = ranges.iter().map(|(key, range)| Read { key: (*key).into(), part: Part::Range(range.clone()) });
        let reads: Vec<Read> = reads.collect();
        let room = reads.iter().map(|read| read.part.room()).sum::<u64>() + spare;
        let fetched = store.read(reads, Pool::new(MIB).buffer(room).await.unwrap()).await.unwrap();
        for ((key, range), part) in ranges.iter().zip(fetched.parts) {
            assert!(part == (*key == "0").then(|| object.slice(range.start as usize..range.end as usize)));
        }
        fetched.requests
    };
    let ranges = [("0", 30..40), ("0", 0..10), ("0", 10..20), ("0", 200_000..200_010)];
    assert_eq!((read(&ranges, 9).await, read(&ranges, 10).await, read(&ranges, 500_000).await), (3, 2, 2));
    for _ in 0..200 {
        let starts: Vec<u64> = (0..random.usize(..9)).map(|_| random.u64(..5000)).collect();
        let ranges = starts.iter().map(|&at| (["0", "0", "1"][random.usize(..3)], at..at + random.u64(..999)));
        read(&ranges.collect::<Vec<_>>(), random.u64(..2000)).await;
    }
}

#[tokio::test]
async fn links_are_followed_once_and_a_broken_one_is_not_fill() {
    let folder = tempfile::tempdir().unwrap();
    let (elsewhere, store) = (open(folder.path().join("other")).await, open(folder.path().join("store")).await);
    tokio::try_join!(elsewhere.put("0", "x".into()), store.put("own", "y".into())).unwrap();
    for (target, link) in [("../other", "store/a"), ("../store", "other/back"), ("gone", "store/broken")] {
        symlink(target, folder.path().join(link)).unwrap();
    }
    let found: Vec<_> = entries(&store, "").await.into_iter().map(|entry| (entry.key, entry.through_link)).collect();
    assert_eq!(found, [("a/0", true), ("a/back", true), ("broken", true), ("own", false)].map(|(k, l)| (k.into(), l)));
    assert!(matches!(store.get("broken", 9).await, Err(Error::Chunk { .. })));
}

#[tokio::test]
async fn an_unfinished_file_has_no_name_or_its_attempts_and_goes_when_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).await.with_attempt("me");
    let upload = store.upload("a/0").await.unwrap();
    upload.put_part(0, 0, vec![1; 1 << 20].into()).await.unwrap();
    assert!(keys(&store, "").await.iter().all(|key| temporary_owner(key) == Some("me")));
    drop(upload);
    assert!(keys(&store, "").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_pacer_holds_every_second_near_its_rate() {
    let (pacer, start) = (Pacer::new(8_000_000), tokio::time::Instant::now());
    let mut seconds = [0; 6];
    while let Some(bytes) = seconds.get_mut(start.elapsed().as_secs() as usize) {
        *bytes += pacer.step();
        pacer.pass(pacer.step()).await;
    }
    assert!(seconds.iter().all(|bytes| (7_600_000..8_400_000).contains(bytes)), "{seconds:?}");
}
