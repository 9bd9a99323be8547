//! Made-up chunks for a variable that is stored in one piece, or in records. One large chunk would break the cap.

use crate::grid::product;
use crate::units::{KIB, MIB};

const CHUNK_BYTES: u64 = 2 * MIB;
/// Records with no more than this between them are read in runs, together with what lies between.
const MAX_GAP: u64 = 16 * KIB;

/// The bytes at one index of the first axis.
pub fn row_bytes(shape: &[u64], item: usize) -> u64 {
    product(shape.get(1..).unwrap_or_default()).saturating_mul(item as u64)
}

/// Chunks that are each one range of the file, where rows lie `stride` bytes apart.
pub fn chunks(shape: &[u64], item: usize, stride: u64) -> Vec<u64> {
    let mut chunks = vec![1; shape.len()];
    let mut step = item as u64;
    for axis in (0..shape.len()).rev() {
        if axis == 0 && stride.saturating_sub(step) > MAX_GAP {
            break;
        }
        let (len, most) = (shape[axis].max(1), CHUNK_BYTES / if axis == 0 { stride } else { step }.max(1));
        chunks[axis] = len.div_ceil(len.div_ceil(most.max(1)));
        if chunks[axis] < len {
            break;
        }
        step = step.saturating_mul(len);
    }
    chunks
}
