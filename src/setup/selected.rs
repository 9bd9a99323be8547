//! Which objects of an array a selection meets.

use std::ops::Range;

use crate::grid::{ChunkSet, Picks, Region, SourceAxis, product, unravel};
use crate::zarr::Encoding;

/// The objects that a selection meets, as the steps along each axis.
pub struct Selected(Vec<SourceAxis>);

impl Selected {
    pub fn new(encoding: &Encoding, picks: &[Picks]) -> Self {
        Self(
            picks
                .iter()
                .zip(encoding.object())
                .map(|(picks, &object)| SourceAxis::new(object, &picks.sorted()))
                .collect(),
        )
    }

    pub fn len(&self) -> u64 {
        product(&self.counts())
    }

    /// The smallest box that holds them.
    pub fn hull(&self) -> Region {
        let objects: Vec<u64> = self.0.iter().map(SourceAxis::chunk).collect();
        self.0.iter().map(|axis| axis.picks().hull()).collect::<Region>().cells_touched(&objects)
    }

    /// Those whose first index lies in `rows`.
    pub fn in_rows(&self, rows: &Range<u64>) -> Self {
        let (mut axes, picks, object) = (self.0.clone(), self.0[0].picks(), self.0[0].chunk());
        let positions =
            picks.positions_of(&(rows.start.saturating_mul(object)..rows.end.saturating_mul(object))).next();
        axes[0] = SourceAxis::new(object, &picks.slice(&positions.unwrap_or(0..0)));
        Self(axes)
    }

    /// Those that are in `set`, which is of a grid of this shape.
    pub fn among(&self, set: &ChunkSet, grid: &[u64]) -> ChunkSet {
        let mut common = ChunkSet::new(grid);
        set.within(&self.hull()).filter(|index| self.contains(index)).for_each(|index| _ = common.insert(&index));
        common
    }

    fn counts(&self) -> Vec<u64> {
        self.0.iter().map(SourceAxis::step_count).collect()
    }

    pub fn contains(&self, index: &[u64]) -> bool {
        self.0.iter().zip(index).all(|(axis, &object)| axis.positions_of_chunk(object).next().is_some())
    }

    pub fn index_at(&self, position: u64) -> Vec<u64> {
        self.0.iter().zip(unravel(position, &self.counts())).map(|(axis, step)| axis.chunk_of(step)).collect()
    }
}
