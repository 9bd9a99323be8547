//! The kernel for single items where an axis is too short for vectors, as the channels of an image are.

use super::rows::Axis;

/// Items along the longer axis that are copied for each step of the shorter, so that their lines stay in L1.
const STRETCH: usize = 256;

/// Copies items of `N` bytes, with the longer axis in the inner loop.
pub fn items<const N: usize>(source: &[u8], target: &mut [u8], one: Axis, other: Axis, _: usize) {
    let (long, short) = if one.count >= other.count { (one, other) } else { (other, one) };
    let stretch = if short.count > 1 { STRETCH } else { long.count.max(1) };
    for start in (0..long.count).step_by(stretch) {
        let along = Axis { count: stretch.min(long.count - start), ..long };
        for step in 0..short.count {
            let (from, to) = (start * long.from + step * short.from, start * long.to + step * short.to);
            line::<N>(&source[from..], &mut target[to..], along);
        }
    }
}

fn line<const N: usize>(source: &[u8], target: &mut [u8], Axis { count, from, to }: Axis) {
    // The last item may lie closer to the end than a whole step.
    let last = count - 1;
    let (source, last_from) = source.split_at(last * from);
    let (target, last_to) = target.split_at_mut(last * to);
    last_to[..N].copy_from_slice(&last_from[..N]);
    if from >= N && to >= N {
        for (to, from) in target.chunks_exact_mut(to).zip(source.chunks_exact(from)) {
            to[..N].copy_from_slice(&from[..N]);
        }
    }
}
