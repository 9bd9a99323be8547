//! How a run is watched and stopped.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::Serialize;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::budget::lock;
use crate::version::VERSION;

const NAMED: usize = 100;

/// Stops a run from another thread or task. Clones stop the same runs.
#[derive(Debug, Clone, Default)]
pub struct Cancel(pub(crate) CancellationToken);

impl Cancel {
    /// A handle that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the run return [`Error::Cancelled`](crate::Error::Cancelled) within two seconds, once the writes that
    /// were under way have ended. It can be resumed.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

/// The figures of a run, so far or in the end.
///
/// Bytes and requests count chunk data that arrived. Metadata, listings and failed attempts are left out.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of rechunk.
    pub version: &'static str,
    /// Time since the start.
    pub seconds: f64,
    /// The peak resident size of the whole process.
    pub peak_memory_bytes: u64,
    /// The most scratch space in use at once.
    pub peak_scratch_bytes: u64,
    /// Stored bytes read from the source.
    pub bytes_read: u64,
    /// Stored bytes written to the target.
    pub bytes_written: u64,
    /// Reads of the source.
    pub read_requests: u64,
    /// Writes to the target.
    pub write_requests: u64,
    /// Reads and writes of scratch.
    pub scratch_requests: u64,
    /// Attempts that failed and were made again.
    pub retries: u64,
    /// Decoded bytes of the target objects that this run finished.
    pub data_bytes: u64,
    /// Target objects (chunks, or shards) that this run wrote.
    pub objects_written: u64,
    /// Target objects that this run did not store, because they are all fill.
    pub objects_empty: u64,
    /// Target objects that an earlier run had finished.
    pub objects_resumed: u64,
    /// Target objects that an update or an append compared with the source, and did not need to write.
    pub objects_unchanged: u64,
    /// Files that are not Zarr, which this run copied or compared.
    pub files: u64,
    /// Their size.
    pub file_bytes: u64,
    /// The first hundred of the source's files and folders that the target does not get.
    pub left_out: Vec<String>,
    /// How many of those there are.
    pub left_out_count: u64,
    /// Whether the whole target is finished and opens.
    pub complete: bool,
}

/// Where a run stands.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing, in a word or two.
    pub stage: &'static str,
    /// Decoded bytes moved so far. Data that passes through scratch counts twice.
    pub done: u64,
    /// What `done` will come to, or 0 while that is not known.
    pub total: u64,
    /// How many parts of the source have been scanned.
    pub parts_scanned: u64,
    /// How many parts there are to scan: 0 for one Zarr store, and where the job's record has their index.
    pub parts: u64,
    /// What holds it up.
    pub waiting_for: String,
    /// Under a cap on uploads: about how many seconds it needs for what is still to be written.
    pub throttled_seconds: Option<f64>,
    /// The resident size of the whole process.
    pub memory_bytes: u64,
    /// The figures so far.
    pub report: Report,
}

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) -> u64 {
        self.0.fetch_add(amount, Relaxed) + amount
    }

    pub fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Relaxed);
    }

    pub fn raise_to(&self, amount: u64) {
        self.0.fetch_max(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Counts one for as long as the guard lives.
    pub fn hold(&self) -> impl Drop + Send + '_ {
        struct Guard<'a>(&'a Counter);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.subtract(1);
            }
        }
        self.add(1);
        Guard(self)
    }
}

/// Chunk data moved to or from one store.
#[derive(Debug, Default)]
pub(crate) struct Traffic {
    pub requests: Counter,
    pub bytes: Counter,
    pub waiting: Counter,
}

impl Traffic {
    pub fn count(&self, requests: u64, bytes: u64) {
        self.requests.add(requests);
        self.bytes.add(bytes);
    }
}

/// What is still to pass a cap on uploads.
#[derive(Debug, Default)]
pub(crate) struct Outflow {
    /// The cap in bytes a second, or 0.
    pub rate: Counter,
    /// Decoded bytes of the target that this run has set out to write.
    pub planned: Counter,
    /// Those of them that have no compressor.
    pub uncompressed: Counter,
    /// The chunks that are ready for the target: their decoded bytes, and their stored ones.
    pub decoded: Counter,
    pub encoded: Counter,
    /// Bytes that have gone out to any remote store, whether or not their request has ended.
    pub sent: Counter,
}

/// The live counters behind [`Progress`].
#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub source: Traffic,
    pub target: Traffic,
    pub scratch: Traffic,
    /// Attachments that were copied or compared.
    pub files: Counter,
    pub file_bytes: Counter,
    pub outflow: Outflow,
    pub scratch_in_use: Counter,
    pub peak_scratch: Counter,
    pub retries: Counter,
    pub done: Counter,
    pub total: Counter,
    /// An estimate of the work that is not in `total` yet.
    pub ahead: Counter,
    pub parts_scanned: Counter,
    pub parts: Counter,
    pub data_bytes: Counter,
    pub written: Counter,
    pub empty: Counter,
    pub resumed: Counter,
    pub unchanged: Counter,
    /// The writes that go on when their caller is dropped: on a thread, or at a server that has all of the request.
    pub writes: TaskTracker,
    left_out: Mutex<(Vec<String>, u64)>,
    stage: Mutex<&'static str>,
    trouble: Mutex<Option<(Instant, String)>>,
}

impl Meter {
    pub fn enter(&self, stage: &'static str) {
        *lock(&self.stage) = stage;
    }

    pub fn leave_out<'a>(&self, paths: impl Iterator<Item = &'a String> + Clone) {
        *lock(&self.left_out) = (paths.clone().take(NAMED).cloned().collect(), paths.count() as u64);
    }

    /// Counts a retry, and shows its cause until shortly after `pause` has passed.
    pub fn retrying(&self, cause: String, pause: Duration) {
        self.retries.add(1);
        *lock(&self.trouble) = Some((Instant::now() + pause + Duration::from_secs(2), cause));
    }

    fn waiting_for(&self) -> String {
        if let Some((_, cause)) = lock(&self.trouble).as_ref().filter(|(until, _)| Instant::now() < *until) {
            return format!("a retry ({cause})");
        }
        let stores = [("source", &self.source), ("scratch", &self.scratch), ("target", &self.target)];
        match stores.map(|(name, traffic)| (traffic.waiting.get(), name)).into_iter().max() {
            Some((waiting @ 1.., name)) => format!("the {name} ({waiting} pending)"),
            _ if self.done.get() < self.total.get() => "the processors".to_owned(),
            _ => "the stores".to_owned(),
        }
    }

    /// Reading and scratch run far ahead of a throttled target, so the pace so far says little of the time left.
    fn throttled_seconds(&self) -> Option<f64> {
        let Outflow { rate, planned, uncompressed, decoded, encoded, sent } = &self.outflow;
        let [rate, planned, decoded, encoded, sent, ahead, done, read, written] =
            [rate, planned, decoded, encoded, sent, &self.ahead, &self.done, &self.source.bytes, &self.target.bytes]
                .map(|counter| counter.get() as f64);
        let [read, written] = [read, written].map(|bytes| bytes + self.file_bytes.get() as f64);
        // Until a hundredth is encoded, the target is taken to shrink much as the source has.
        let shrinking = if done > 0.0 { (read / done).min(1.0) } else { 1.0 };
        let guess = shrinking + (1.0 - shrinking) * uncompressed.get() as f64 / planned;
        let weight = (planned / 100.0 - decoded).max(0.0);
        let ratio = (encoded + guess * weight) / (decoded + weight);
        let left = ((planned - decoded).max(0.0) + ahead) * ratio + (encoded - sent.max(written)).max(0.0);
        (rate > 0.0 && planned > 0.0).then(|| left / rate)
    }

    pub fn progress(&self, started: Instant) -> Progress {
        let (memory_bytes, peak_memory_bytes) = crate::machine::resident_memory();
        let (left_out, left_out_count) = lock(&self.left_out).clone();
        Progress {
            stage: *lock(&self.stage),
            done: self.done.get(),
            total: self.total.get().saturating_add(self.ahead.get()),
            parts_scanned: self.parts_scanned.get(),
            parts: self.parts.get(),
            waiting_for: self.waiting_for(),
            throttled_seconds: self.throttled_seconds(),
            memory_bytes,
            report: Report {
                version: VERSION,
                seconds: started.elapsed().as_secs_f64(),
                peak_memory_bytes,
                peak_scratch_bytes: self.peak_scratch.get(),
                bytes_read: self.source.bytes.get(),
                bytes_written: self.target.bytes.get(),
                read_requests: self.source.requests.get(),
                write_requests: self.target.requests.get(),
                scratch_requests: self.scratch.requests.get(),
                retries: self.retries.get(),
                data_bytes: self.data_bytes.get(),
                objects_written: self.written.get(),
                objects_empty: self.empty.get(),
                objects_resumed: self.resumed.get(),
                objects_unchanged: self.unchanged.get(),
                files: self.files.get(),
                file_bytes: self.file_bytes.get(),
                left_out,
                left_out_count,
                complete: false,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_without_a_compressor_does_not_shrink_as_its_source_has() {
        let meter = Meter::default();
        let Outflow { rate, planned, uncompressed, .. } = &meter.outflow;
        for (counter, amount) in [(rate, 10), (planned, 1000), (&meter.done, 400), (&meter.source.bytes, 100)] {
            counter.add(amount);
        }
        assert_eq!(meter.throttled_seconds(), Some(25.0));
        uncompressed.add(1000);
        assert_eq!(meter.throttled_seconds(), Some(100.0));
    }
}
