//! Where the elements of a region lie in a buffer, and the copy between two such layouts.

use smallvec::{SmallVec, smallvec};

use super::rows::Axis;
use super::strided;
use crate::grid::{Region, product};

/// A region stored as whole cells, one after another in C order.
///
/// With one cell this is an ordinary array. With many it is a row of chunks, each ready for its codec.
#[derive(Debug, Clone)]
pub struct Layout {
    region: Region,
    axes: Vec<LayoutAxis>,
    item: usize,
    len: u64,
}

#[derive(Debug, Clone, Default)]
struct LayoutAxis {
    start: u64,
    cell: u64,
    /// Bytes between neighbours inside a cell, and between neighbouring cells.
    stride: usize,
    cell_stride: usize,
}

impl LayoutAxis {
    fn offset(&self, position: u64) -> usize {
        let within = position - self.start;
        (within / self.cell) as usize * self.cell_stride + (within % self.cell) as usize * self.stride
    }

    fn left_in_cell(&self, position: u64) -> u64 {
        self.cell - (position - self.start) % self.cell
    }
}

impl Layout {
    /// `order` lists the axes of a cell from the slowest to the fastest.
    pub fn cells(region: &Region, cell: &[u64], order: &[usize], item: usize) -> Self {
        let mut axes = vec![LayoutAxis::default(); cell.len()];
        let mut stride = item;
        for &axis in order.iter().rev() {
            axes[axis] = LayoutAxis { start: region.0[axis].start, cell: cell[axis], stride, cell_stride: 0 };
            stride *= cell[axis] as usize;
        }
        let counts = region.split_counts(cell);
        for (axis, &count) in axes.iter_mut().zip(&counts).rev() {
            axis.cell_stride = stride;
            stride *= count as usize;
        }
        Self { region: region.clone(), axes, item, len: product(&counts) * product(cell) * item as u64 }
    }

    /// One cell.
    pub fn plain(region: &Region, order: &[usize], item: usize) -> Self {
        Self::cells(region, &region.shape(), order, item)
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    /// The length of the buffer.
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn offset(&self, index: &[u64]) -> usize {
        self.axes.iter().zip(index).map(|(axis, &position)| axis.offset(position)).sum()
    }
}

/// Evenly spaced stretches of one axis, none of which crosses a cell boundary on either side.
struct Run {
    from: usize,
    to: usize,
    length: usize,
    repeat: Axis,
}

/// On the stack: a batch may take a few bytes from each of thousands of tiles.
type Runs = SmallVec<[Run; 3]>;

fn runs(from: &LayoutAxis, to: &LayoutAxis, mut position: u64, end: u64) -> Runs {
    let mut runs = Runs::new();
    // Where one side has a cell for each position, its cells are that side's steps.
    let even = |axis: &LayoutAxis| match axis.cell {
        1 => Some(axis.cell_stride),
        _ => (axis.left_in_cell(position) >= end.saturating_sub(position)).then_some(axis.stride),
    };
    if position < end
        && (from.cell == 1 || to.cell == 1)
        && let Some((from_step, to_step)) = even(from).zip(even(to))
    {
        let repeat = Axis { count: (end - position) as usize, from: from_step, to: to_step };
        return smallvec![Run { from: from.offset(position), to: to.offset(position), length: 1, repeat }];
    }
    while position < end {
        let length = from.left_in_cell(position).min(to.left_in_cell(position)).min(end - position) as usize;
        let (from, to) = (from.offset(position), to.offset(position));
        position += length as u64;
        if let Some(run) = runs.last_mut().filter(|run| run.length == length && from > run.from && to > run.to) {
            if run.repeat.count == 1 {
                (run.repeat.from, run.repeat.to) = (from - run.from, to - run.to);
            }
            let Axis { count, .. } = run.repeat;
            if (from, to) == (run.from + count * run.repeat.from, run.to + count * run.repeat.to) {
                run.repeat.count += 1;
                continue;
            }
        }
        runs.push(Run { from, to, length, repeat: Axis { count: 1, from: 0, to: 0 } });
    }
    runs
}

/// Copies the elements that the two layouts have in common.
pub fn copy(source: &[u8], from: &Layout, target: &mut [u8], to: &Layout) {
    let common = from.region.0.iter().zip(&to.region.0).map(|(a, b)| (a.start.max(b.start), a.end.min(b.end)));
    let runs: SmallVec<[Runs; 4]> =
        common.enumerate().map(|(axis, (start, end))| runs(&from.axes[axis], &to.axes[axis], start, end)).collect();
    for mut choice in 0..runs.iter().map(Runs::len).product() {
        let (mut source_start, mut target_start) = (0, 0);
        let mut axes = strided::Axes::new();
        for (axis, runs) in runs.iter().enumerate().rev() {
            let run = &runs[choice % runs.len()];
            choice /= runs.len();
            source_start += run.from;
            target_start += run.to;
            let along = Axis { count: run.length, from: from.axes[axis].stride, to: to.axes[axis].stride };
            axes.extend([run.repeat, along].into_iter().filter(|axis| axis.count > 1));
        }
        strided::copy(&source[source_start..], &mut target[target_start..], axes, from.item);
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn random_layout(random: &mut Rng, rank: usize, item: usize) -> Layout {
        let longest = [1, 300, 70, 18, 9, 6][rank];
        let region: Region = (0..rank)
            .map(|_| {
                let start = random.u64(..3);
                start..start + random.u64(1..=longest)
            })
            .collect();
        let mut cell = region.shape();
        for length in &mut cell {
            *length = [1, *length, *length, random.u64(1..=*length)][random.usize(..4)];
        }
        let mut order: Vec<usize> = (0..rank).collect();
        if random.bool() {
            random.shuffle(&mut order);
        }
        Layout::cells(&region, &cell, &order, item)
    }

    #[test]
    fn copy_equals_moving_one_element_at_a_time() {
        let mut random = Rng::with_seed(11);
        for _ in 0..3000 {
            let (rank, item) = (random.usize(..=5), [1, 2, 3, 4, 8, 16, 20][random.usize(..7)]);
            let (from, to) = (random_layout(&mut random, rank, item), random_layout(&mut random, rank, item));
            let mut source = vec![0; from.len() as usize];
            random.fill(&mut source);
            let mut expected = vec![0xee; to.len() as usize];
            let mut copied = expected.clone();
            for index in from.region().intersect(to.region()).indices() {
                expected[to.offset(&index)..][..item].copy_from_slice(&source[from.offset(&index)..][..item]);
            }
            copy(&source, &from, &mut copied, &to);
            assert!(copied == expected, "{from:?} to {to:?}");
        }
    }
}
