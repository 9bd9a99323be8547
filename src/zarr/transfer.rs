//! The move of one array's items.

use std::fmt;
use std::sync::Arc;

use super::choice::Rewrite;
use super::conversion::Rounding;
use super::data_type::DataType;
use super::encoding::Encoding;
use super::members::Members;
use crate::grid::{Base, ChunkSet, Picked, Picks, Region, SourceAxis, cells_met};

/// The items are the same bytes on both sides, unless they are rewritten or rounded.
#[derive(Clone)]
pub struct Transfer {
    pub path: String,
    pub source: Encoding,
    pub target: Encoding,
    /// The type of the target's items, which is the packed one if they stay packed.
    pub items: DataType,
    pub picks: Vec<Picks>,
    pub rewrite: Option<Rewrite>,
    pub rounding: Option<Arc<Rounding>>,
    /// Where the items really are, if `source` is only the grid that the planner sees.
    pub members: Option<Arc<Members>>,
    /// What the target already holds of it, if this is a revision.
    pub base: Option<Base>,
}

impl Transfer {
    /// The boxes of the target whose values come from the source.
    pub fn fresh_boxes(&self) -> Vec<Region> {
        let shape = &self.target.shape;
        self.base.as_ref().map_or_else(|| vec![Region::whole(shape)], |base| base.fresh_boxes(shape))
    }

    /// The target objects that they meet.
    pub fn fresh_objects(&self) -> ChunkSet {
        cells_met(&self.fresh_boxes(), &self.target.shape, self.target.object())
    }

    /// The smallest box of whole objects that holds them, if there are any.
    pub fn fresh_hull(&self) -> Option<Region> {
        self.target.objects_around(self.fresh_boxes().into_iter())
    }

    /// The selection on a source whose cells have this shape.
    pub fn axes(&self, cell: &[u64]) -> Vec<SourceAxis> {
        // Strings are gathered into whole chunks, wherever their members end.
        let members = self.members.as_ref().filter(|_| self.source.item.is_some());
        let along = |(axis, picks): (usize, &Picks)| match members {
            Some(members) => SourceAxis::new(cell[axis], &members.padded(axis, picks)),
            None => SourceAxis::new(cell[axis], picks),
        };
        self.picks.iter().enumerate().map(along).collect()
    }

    /// What `region` of the target is made of.
    pub fn picked(&self, region: &Region) -> Vec<Picked> {
        Picked::all_in(&self.picks, region)
    }

    /// Whether the source's fill value arrives as the target's.
    pub fn keeps_fill(&self) -> bool {
        match &self.rounding {
            Some(rounding) => rounding.of_item(&self.source.fill).as_ref() == Some(&self.target.fill),
            None => self.source.fill == self.target.fill,
        }
    }
}

impl fmt::Debug for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, source, target, picks, .. } = self;
        write!(f, "'{path}', {picks:?}, from {source:?} to {target:?}")
    }
}
