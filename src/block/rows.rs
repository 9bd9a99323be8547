//! The plain kernel, which copies a row at a time.

/// `count` steps, of `from` bytes in the source and `to` bytes in the target.
#[derive(Debug, Clone, Copy)]
pub struct Axis {
    pub count: usize,
    pub from: usize,
    pub to: usize,
}

/// Rows are visited in squares of this side, so that short rows use whole cache lines on both sides.
const SQUARE: usize = 32;

/// Copies rows of `N` to `2 * N` bytes as two moves of `N`, which beats calling `memcpy`. `N = 0` calls it.
pub(super) fn rows<const N: usize>(source: &[u8], target: &mut [u8], inner: Axis, outer: Axis, row: usize) {
    for outer_start in (0..outer.count).step_by(SQUARE) {
        for inner_start in (0..inner.count).step_by(SQUARE) {
            for j in outer_start..outer.count.min(outer_start + SQUARE) {
                for i in inner_start..inner.count.min(inner_start + SQUARE) {
                    let from = &source[i * inner.from + j * outer.from..][..row];
                    let to = &mut target[i * inner.to + j * outer.to..][..row];
                    if N == 0 {
                        to.copy_from_slice(from);
                    } else {
                        to[..N].copy_from_slice(&from[..N]);
                        to[row - N..].copy_from_slice(&from[row - N..]);
                    }
                }
            }
        }
    }
}
