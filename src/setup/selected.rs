//! Which objects of an array a selection meets.

use std::ops::Range;

use crate::grid::{ChunkSet, Region, product, unravel};
use crate::zarr::Encoding;

/// The objects that a selection meets, as disjoint ranges along each axis.
pub struct Selected(Vec<Vec<Range<u64>>>);

impl Selected {
    pub fn new(encoding: &Encoding, ranges: &[Vec<Range<u64>>]) -> Self {
        let along = |(ranges, &object): (&Vec<Range<u64>>, &u64)| {
            let cells = ranges.iter().filter(|range| !range.is_empty());
            let mut cells: Vec<_> = cells.map(|range| range.start / object..range.end.div_ceil(object)).collect();
            cells.sort_by_key(|range| range.start);
            cells.dedup_by(|next, kept| {
                let touches = next.start <= kept.end;
                kept.end = if touches { kept.end.max(next.end) } else { kept.end };
                touches
            });
            cells
        };
        Self(ranges.iter().zip(encoding.object()).map(along).collect())
    }

    pub fn len(&self) -> u64 {
        product(&self.counts())
    }

    /// The smallest box that holds them.
    pub fn hull(&self) -> Region {
        let ends = |ranges: &Vec<Range<u64>>| Some(ranges.first()?.start..ranges.last()?.end);
        self.0.iter().map(|ranges| ends(ranges).unwrap_or(0..0)).collect()
    }

    /// Those whose first index lies in `rows`.
    pub fn in_rows(&self, rows: &Range<u64>) -> Self {
        let mut axes = self.0.clone();
        let common = axes[0].iter().map(|range| range.start.max(rows.start)..range.end.min(rows.end));
        axes[0] = common.filter(|range| !range.is_empty()).collect();
        Self(axes)
    }

    /// Those that are in `set`, which is of a grid of this shape.
    pub fn among(&self, set: &ChunkSet, grid: &[u64]) -> ChunkSet {
        let mut common = ChunkSet::new(grid);
        set.within(&self.hull()).filter(|index| self.contains(index)).for_each(|index| _ = common.insert(&index));
        common
    }

    fn counts(&self) -> Vec<u64> {
        self.0.iter().map(|ranges| ranges.iter().map(|range| range.end - range.start).sum()).collect()
    }

    pub fn contains(&self, index: &[u64]) -> bool {
        self.0.iter().zip(index).all(|(ranges, i)| ranges.iter().any(|range| range.contains(i)))
    }

    pub fn index_at(&self, position: u64) -> Vec<u64> {
        let along = |(ranges, step): (&Vec<Range<u64>>, u64)| ranges.iter().cloned().flatten().nth(step as usize);
        self.0.iter().zip(unravel(position, &self.counts())).filter_map(along).collect()
    }
}
