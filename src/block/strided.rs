//! A copy between two strided views: merge what is contiguous, then pick a kernel.

use smallvec::SmallVec;

use super::items::items;
use super::rows::{Axis, rows};
use super::transpose::transpose;

const ONCE: Axis = Axis { count: 1, from: 0, to: 0 };

/// Each of more than one step.
pub type Axes = SmallVec<[Axis; 8]>;

pub fn copy(source: &[u8], target: &mut [u8], mut axes: Axes, item: usize) {
    axes.sort_unstable_by_key(|axis| axis.to);
    axes.dedup_by(|outer, inner| {
        let adjoining = (outer.from, outer.to) == (inner.from * inner.count, inner.to * inner.count);
        inner.count *= if adjoining { outer.count } else { 1 };
        adjoining
    });
    let contiguous = axes.first().is_some_and(|axis| (axis.from, axis.to) == (item, item));
    let row = if contiguous { item * axes.remove(0).count } else { item };

    // The kernel takes the axis that is fastest in the target and the one that is fastest in the source.
    let along_target = if axes.is_empty() { ONCE } else { axes.remove(0) };
    let fastest = (0..axes.len()).min_by_key(|&axis| axes[axis].from);
    let along_source = fastest.map_or(ONCE, |axis| axes.remove(axis));
    let transposing = along_target.to == row && along_source.from == row;
    let kernel = match row {
        1 if transposing => transpose::<1>,
        2 if transposing => transpose::<2>,
        4 if transposing => transpose::<4>,
        8 if transposing => transpose::<8>,
        1 => items::<1>,
        2 => items::<2>,
        4 => items::<4>,
        8 => items::<8>,
        3 => rows::<2>,
        5..8 => rows::<4>,
        9..16 => rows::<8>,
        16..32 => rows::<16>,
        32..64 => rows::<32>,
        64..=128 => rows::<64>,
        _ => rows::<0>,
    };
    for_each_offset(&axes, 0, 0, &mut |from, to| {
        kernel(&source[from..], &mut target[to..], along_target, along_source, row);
    });
}

fn for_each_offset(axes: &[Axis], from: usize, to: usize, visit: &mut impl FnMut(usize, usize)) {
    match axes.split_last() {
        None => visit(from, to),
        Some((outer, inner)) => {
            (0..outer.count).for_each(|i| for_each_offset(inner, from + i * outer.from, to + i * outer.to, visit));
        }
    }
}
