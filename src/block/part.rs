//! Boxes inside a decoded chunk, changed where they lie.

use smallvec::SmallVec;

use crate::grid::Picks;

/// A box of a chunk, from its first item on.
pub struct Part<'a> {
    pub shape: &'a [u64],
    /// The chunk's shape, and its axes from the slowest to the fastest.
    pub chunk: &'a [u64],
    pub order: &'a [usize],
}

impl Part<'_> {
    /// The axes from the slowest on, each with the items between neighbours along it.
    fn strides(&self) -> SmallVec<[(usize, usize); 8]> {
        let mut stride = 1;
        let mut strides: SmallVec<_> = self.order.iter().map(|&axis| (axis, 0)).collect();
        for (axis, own) in strides.iter_mut().rev() {
            (*own, stride) = (stride, stride * self.chunk[*axis] as usize);
        }
        strides
    }

    /// Moves the items that `picks` name together, so that they become the box. The first stays where it is.
    pub fn close_gaps(&self, items: &mut [u8], picks: &[Picks], item: usize) {
        let strides = self.strides();
        let Some(last) = strides.iter().rposition(|&(axis, _)| picks[axis].has_gaps()) else { return };
        let (outer, inner) = strides.split_at(last + 1);
        let row = 1 + inner.iter().map(|&(axis, stride)| (self.shape[axis] as usize - 1) * stride).sum::<usize>();
        let outer: SmallVec<[_; 8]> = outer.iter().map(|&(axis, stride)| (&picks[axis], stride * item)).collect();
        match row * item {
            1 => close(&outer, 0, 0, &mut |from, to| items[to] = items[from]),
            2 => close(&outer, 0, 0, &mut |from, to| items.copy_within(from..from + 2, to)),
            4 => close(&outer, 0, 0, &mut |from, to| items.copy_within(from..from + 4, to)),
            8 => close(&outer, 0, 0, &mut |from, to| items.copy_within(from..from + 8, to)),
            len => close(&outer, 0, 0, &mut |from, to| items.copy_within(from..from + len, to)),
        }
    }

    /// Visits the runs of neighbouring items in stored order, each by its offset and its length, in items.
    pub fn try_rows<E>(&self, visit: &mut impl FnMut(usize, usize) -> Result<(), E>) -> Result<(), E> {
        let mut axes: SmallVec<[_; 8]> =
            self.strides().into_iter().map(|(axis, stride)| (self.shape[axis] as usize, stride)).collect();
        let mut row = 1;
        while let Some(&(count, _)) = axes.last().filter(|&&(_, stride)| stride == row) {
            row *= count;
            axes.pop();
        }
        try_offsets(&axes, 0, &mut |offset| visit(offset, row))
    }

    /// The index in the box of the item at `offset`.
    pub fn index_at(&self, mut offset: usize) -> Vec<u64> {
        let mut index = vec![0; self.shape.len()];
        for (axis, stride) in self.strides() {
            (index[axis], offset) = ((offset / stride) as u64, offset % stride);
        }
        index
    }
}

/// Rows only move towards the start, and in stored order, so none is overwritten before it has moved.
fn close(axes: &[(&Picks, usize)], from: usize, mut to: usize, shift: &mut impl FnMut(usize, usize)) {
    let Some((&(picks, stride), inner)) = axes.split_first() else { return };
    let first = picks.sequences()[0].first;
    for sequence in picks.sequences() {
        let mut from = from + (sequence.first - first) as usize * stride;
        for _ in 0..sequence.count {
            if inner.is_empty() {
                shift(from, to)
            } else {
                close(inner, from, to, shift)
            }
            (from, to) = (from + sequence.stride as usize * stride, to + stride);
        }
    }
}

fn try_offsets<E>(axes: &[(usize, usize)], at: usize, visit: &mut impl FnMut(usize) -> Result<(), E>) -> Result<(), E> {
    match axes.split_first() {
        None => visit(at),
        Some((&(count, stride), inner)) => (0..count).try_for_each(|i| try_offsets(inner, at + i * stride, visit)),
    }
}
