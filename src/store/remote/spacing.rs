//! A second between two writes to one key, which is all that Google's store and Cloudflare's R2 take.
//!
//! Any bucket may be one of those, so writes always keep it. Those stores count deleting too. But nearly all that a run
//! keeps in its record is deleted soon, so that waits only where the store is known, or has been seen, to mind.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use url::Url;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::failure::Failure;
use crate::budget::lock;

const SPACING: Duration = Duration::from_millis(1020);
const STRICT_HOSTS: [&str; 2] = ["storage.googleapis.com", "r2.cloudflarestorage.com"];

/// Of the whole process, which may open one bucket several times.
static RECENT: Mutex<Recent> = Mutex::new(Recent { free_at: BTreeMap::new(), pruned_at: None });

struct Recent {
    /// By a hash of the bucket and the key.
    free_at: BTreeMap<u64, Instant>,
    pruned_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Write,
    Delete,
}

pub struct Spacing {
    bucket: u64,
    counts_deleting: AtomicBool,
}

/// A change that is under way. The second starts when it is dropped.
pub struct Turn<'a> {
    spacing: &'a Spacing,
    change: Change,
    keys: Vec<u64>,
    was_refused: AtomicBool,
}

impl Spacing {
    pub fn new(endpoint: &str, bucket: &str, is_google: bool) -> Self {
        let is_strict =
            |url: Url| url.host_str().is_some_and(|host| STRICT_HOSTS.iter().any(|end| host.ends_with(end)));
        let counts_deleting = (is_google || Url::parse(endpoint).is_ok_and(is_strict)).into();
        Self { bucket: xxh3_64(format!("{endpoint} {bucket}").as_bytes()), counts_deleting }
    }

    pub async fn wait(&self, change: Change, paths: &[impl AsRef<str>]) -> Turn<'_> {
        let counts = change == Change::Write || self.counts_deleting.load(Relaxed);
        let hash = |path: &str| xxh3_64_with_seed(path.as_bytes(), self.bucket);
        let keys: Vec<u64> = paths.iter().filter(|_| counts).map(|path| hash(path.as_ref())).collect();
        let free_at = keys.iter().filter_map(|key| lock(&RECENT).free_at.get(key).copied()).max();
        if let Some(left) = free_at.and_then(|time| time.checked_duration_since(Instant::now())) {
            tokio::time::sleep(left).await;
        }
        Turn { spacing: self, change, keys, was_refused: false.into() }
    }
}

impl Turn<'_> {
    /// One 429 may be the whole store's. A second says that the key is not free, and an early retry would fail too.
    pub fn refused(&self, mut failure: Failure) -> Failure {
        if let Failure::Answer(answer) = &mut failure
            && answer.status == 429
            && self.was_refused.swap(true, Relaxed)
        {
            answer.retry_after = answer.retry_after.max(Some(SPACING));
            self.spacing.counts_deleting.fetch_or(self.change == Change::Delete, Relaxed);
        }
        failure
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (mut recent, now) = (lock(&RECENT), Instant::now());
        if recent.pruned_at.is_none_or(|time| now - time > SPACING / 4) {
            recent.free_at.retain(|_, free_at| *free_at > now);
            recent.pruned_at = Some(now);
        }
        recent.free_at.extend(self.keys.iter().map(|&key| (key, now + SPACING)));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::store::remote::answer::Answer;

    #[tokio::test]
    async fn a_second_write_waits_and_a_deletion_only_where_it_counts() {
        let waits_after_a_write = |spacing: &Spacing, written: &str, change, path: &str| {
            drop(spacing.wait(Change::Write, &[written]).now_or_never().unwrap());
            spacing.wait(change, &[path]).now_or_never().is_none()
        };
        let any = Spacing::new("https://ceph.example", "b", false);
        assert!(waits_after_a_write(&any, "a", Change::Write, "a"));
        assert!(!waits_after_a_write(&any, "b", Change::Write, "c"));
        assert!(!waits_after_a_write(&any, "d", Change::Delete, "d"));
        let (turn, busy) = (any.wait(Change::Delete, &["d"]).await, Answer { status: 429, ..Answer::default() });
        let pauses = [(); 2].map(|()| turn.refused(Failure::Answer(busy.clone())).answer().unwrap().retry_after);
        assert_eq!(pauses, [None, Some(SPACING)]);
        assert!(waits_after_a_write(&any, "e", Change::Delete, "e"));
        let r2 = Spacing::new("https://me.r2.cloudflarestorage.com", "b", false);
        assert!(waits_after_a_write(&r2, "a", Change::Delete, "a"));
    }
}
