//! Whether tasks share an intermediate, and in blocks of what size.

use super::spec::{ArraySpec, Content};
use super::staging::{LARGEST_PIECE, Staging};
use crate::units::MIB;

/// Tasks that would read the source more often than this between them share an intermediate.
const WORTH_SHARING: f64 = 1.05;
/// More blocks than about this would take more memory to keep track of than they save.
const MOST_BLOCKS: u64 = 1 << 16;

/// The grids of an intermediate that `tasks` tasks share, with blocks of at most about `limit` bytes. None unless the
/// tasks, which take `reads` source chunks between them, would otherwise read the source repeatedly.
pub fn stage(spec: &ArraySpec, reads: u64, tasks: u32, limit: u64) -> Option<Staging> {
    let whole = spec.whole();
    if spec.content != Content::Items || reads as f64 <= WORTH_SHARING * spec.steps(&whole).len() as f64 {
        return None;
    }
    let data = spec.bytes(&whole.shape());
    // Every task needs room for these blocks, so they are no larger than pieces of a good size require.
    let enough = (data as f64 * MIB as f64).sqrt().max(data as f64 / 400.0) as u64;
    let block = enough.min(data / 4 / u64::from(tasks)).min(limit.max(data / MOST_BLOCKS));
    Some(Staging::new(spec, &whole.shape(), block, (block / 32).clamp(MIB, LARGEST_PIECE)))
}

/// The limits on blocks to try under a cap of `memory`, the best first. All but the first are the same under every
/// cap, so what fits one cap fits any higher one.
pub fn block_limits(memory: u64) -> impl Iterator<Item = u64> {
    let (best, powers) = (memory / 3, (16..48).map(|exponent| 1 << exponent));
    let smaller = powers.clone().rev().filter(move |&limit| limit < best);
    [best].into_iter().chain(smaller).chain(powers.filter(move |&limit| limit > best))
}
