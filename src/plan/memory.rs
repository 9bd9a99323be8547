//! Where the memory cap goes: a fixed part, and four pools of buffers.

use crate::units::{KIB, MIB};

/// The pages of the program's code that a run touches, the I/O threads and the small change of the heap.
const PROCESS: u64 = if cfg!(debug_assertions) { 38 * MIB } else { 15 * MIB };
/// This share of the cap is left unplanned, up to the size of all the code that `PROCESS` does not count.
const MARGIN: (u64, u64) = (20, 18 * MIB);
/// The HTTP client, TLS and its certificates.
const NETWORK: u64 = 6 * MIB;
/// A worker's stack and its share of the allocator.
const THREAD: u64 = 512 * KIB;
/// The buffers of one connection, and the requests that queue behind it.
const CONNECTION: u64 = 512 * KIB;
/// The heap behind a tile: its place, its layout and the task that loads it.
pub(super) const TILE_HEAP: u64 = 768;
/// The heap behind a spill file: its number, its footer's place, and the listing that finds it.
pub(super) const FILE_HEAP: u64 = 256;

/// What a task may use.
#[derive(Debug, Clone)]
pub struct Budget {
    pub memory: u64,
    pub threads: usize,
    /// The cap on local scratch, if there is one.
    pub scratch: Option<u64>,
    /// Memory that is already taken, by metadata and indexes.
    pub resident: u64,
    pub remote_source: bool,
    /// Whether a range of a source object costs no more than its share: true of plain files.
    pub cheap_ranges: bool,
    pub remote_target: bool,
    pub remote_scratch: bool,
    /// Whether uploads are copied on their way out, and so take twice their size.
    pub copies_uploads: bool,
    /// Whether a shard or a shared spill file has to be uploaded in one piece.
    pub whole_uploads: bool,
}

/// What a process takes of a cap of `memory` before it has read anything, with the margin.
pub fn baseline(memory: u64, is_remote: bool) -> u64 {
    PROCESS + (memory / MARGIN.0).min(MARGIN.1) + if is_remote { NETWORK } else { 0 }
}

/// The most requests in flight to one store.
pub fn max_requests(memory: u64) -> usize {
    (memory / 16 / CONNECTION).clamp(4, 256) as usize
}

impl Budget {
    /// The bytes that a load or a batch aims for.
    pub(super) fn unit(&self) -> u64 {
        // Many threads make do with fewer units each, for small ones cost more in copying than they save in memory.
        let threads = self.threads as u64;
        (self.memory / (64 * threads).min(1024).max(16 * threads)).clamp(64 * KIB, 2 * MIB)
    }

    /// The memory outside the pools, when each worker keeps `workspace` bytes for its codecs.
    pub(super) fn fixed(&self, workspace: u64) -> u64 {
        let stores = [self.remote_source, self.remote_target, self.remote_scratch].map(u64::from).iter().sum::<u64>();
        let connections = stores * max_requests(self.memory) as u64 * CONNECTION;
        let threads = per_thread(workspace).saturating_mul(self.threads as u64);
        (baseline(self.memory, stores > 0) + connections).saturating_add(self.resident).saturating_add(threads)
    }

    /// The bytes of shard indexes that a reader keeps, if each has `index`.
    pub(super) fn index_cache(&self, index: u64) -> u64 {
        (self.memory / 128).clamp(index, index.saturating_mul(256))
    }

    /// The memory of the copies of the uploads that `pools` can hold.
    pub(super) fn upload_copies(&self, pools: Pools) -> u64 {
        if self.copies_uploads { pools.output.saturating_add(pools.parts) } else { 0 }
    }

    /// The length of the parts of an upload of at most `limit` bytes. A smaller object is one part.
    pub(super) fn part_len(&self, limit: u64) -> u64 {
        // S3 wants at most 10,000 parts, of at least 5 MiB.
        let shortest = limit.div_ceil(9_900).max(5 * MIB);
        // Longer ones save requests, as long as there is room for many, and an object has enough to send side by side.
        let affordable = (self.memory / 1024).min(limit / 16).min(64 * MIB);
        let longest = if self.whole_uploads { limit } else { shortest.max(affordable) };
        limit.min(longest).max(1)
    }

    /// How many units to keep in flight to a store: enough for the threads, and to hide a network.
    pub(super) fn depth(&self, for_each_thread: u64, remote: bool) -> u64 {
        for_each_thread * self.threads as u64 + if remote { max_requests(self.memory) as u64 } else { 1 }
    }
}

pub(super) fn per_thread(workspace: u64) -> u64 {
    THREAD.saturating_add(workspace)
}

/// The capacities of the pools. Each serves one stage, so no stage can starve the next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Pools {
    /// Encoded source chunks, and room to decode them.
    pub input: u64,
    /// Blocks.
    pub hold: u64,
    /// Batches and pieces on their way out.
    pub output: u64,
    /// The parts of multipart uploads.
    pub parts: u64,
}

impl Pools {
    pub fn total(&self) -> u64 {
        [self.input, self.hold, self.output, self.parts].into_iter().fold(0, u64::saturating_add)
    }

    pub(super) fn zip(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            input: join(self.input, other.input),
            hold: join(self.hold, other.hold),
            output: join(self.output, other.output),
            parts: join(self.parts, other.parts),
        }
    }
}

/// The requests that store `bytes` in parts: one, or the parts with a start and an end.
pub(super) fn upload_requests(bytes: u64, part: u64) -> u64 {
    if bytes <= part { 1 } else { bytes.div_ceil(part) + 2 }
}
