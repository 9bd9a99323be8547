//! Whether tasks share an intermediate, and in blocks of what size.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::shares::Shares;
use super::spec::{ArraySpec, Content};
use super::spill_grid::SpillGrid;
use super::staging::{LARGEST_PIECE, Staging, read_block_for};
use crate::units::MIB;

/// Tasks that would read the source more often than this between them share an intermediate.
const WORTH_SHARING: f64 = 1.05;
/// More blocks than about this would take more memory to keep track of than they save.
const MOST_BLOCKS: u64 = 1 << 16;

/// The grids of a shared intermediate. A job's record holds them, so that every task cuts the same pieces.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SharedStaging {
    /// Each task's share has write blocks of its own, so no piece serves two tasks. All have the same read blocks.
    ByShare { shares: Vec<ShareStaging> },
    /// One grid for all of the array, as a record in format 1 has it.
    Whole(Staging),
}

/// The grids of the shares of one shape.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ShareStaging {
    pub(super) shape: Vec<u64>,
    #[serde(flatten)]
    pub(super) staging: Staging,
}

/// The grids of an intermediate that `tasks` tasks share, with blocks of at most about `limit` bytes. None unless the
/// tasks, which write these `shares`, would otherwise read the source repeatedly.
pub fn stage(spec: &ArraySpec, shares: &Shares, tasks: u32, limit: u64) -> Option<SharedStaging> {
    let whole = spec.whole();
    let reads: f64 = shares.iter().map(|share| spec.steps(&share).len() as f64).sum();
    if spec.content != Content::Items || reads <= WORTH_SHARING * spec.steps(&whole).len() as f64 {
        return None;
    }
    let data = spec.bytes(&whole.shape());
    // Every task needs room for these blocks, so they are no larger than pieces of a good size require.
    let enough = (data as f64 * MIB as f64).sqrt().max(data as f64 / 400.0) as u64;
    let block = enough.min(limit.max(data / MOST_BLOCKS));
    // Every task may read from every file, so there are no more files than it takes to give each task one to write.
    let for_each_task = (data / u64::from(tasks)).saturating_add(spec.bytes(&spec.source_chunk()) - 1);
    // Nor so many that a task would read more of a file's footer than of its pieces.
    let worth_a_footer = 2 * SpillGrid::footer_bytes(0, shares.count()) * shares.count();
    let read = read_block_for(spec, &whole.shape(), block.min(for_each_task.max(worth_a_footer)));

    let piece = (block / 32).clamp(MIB, LARGEST_PIECE);
    let shapes: BTreeSet<Vec<u64>> = shares.iter().map(|share| share.shape()).collect();
    let of_shape =
        |shape: Vec<u64>| ShareStaging { staging: Staging::reading(spec, &shape, &read, block, piece), shape };
    Some(SharedStaging::ByShare { shares: shapes.into_iter().map(of_shape).collect() })
}

/// The limits on blocks to try under a cap of `memory`, the best first. All but the first are the same under every
/// cap, so what fits one cap fits any higher one.
pub fn block_limits(memory: u64) -> impl Iterator<Item = u64> {
    let (best, powers) = (memory / 3, (16..48).map(|exponent| 1 << exponent));
    let smaller = powers.clone().rev().filter(move |&limit| limit < best);
    [best].into_iter().chain(smaller).chain(powers.filter(move |&limit| limit > best))
}
