//! The shares of one array, in the order of their tasks.

use std::borrow::Cow;

use crate::grid::{Region, product};

/// None of them is empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shares {
    Listed(Vec<Region>),
    /// Every task has a slab of every array, which would be too many to list.
    Slabs {
        whole: Region,
        slab: Vec<u64>,
    },
}

impl Shares {
    pub(super) fn count(&self) -> u64 {
        match self {
            Self::Listed(regions) => regions.len() as u64,
            Self::Slabs { whole, slab } => product(&whole.split_counts(slab)),
        }
    }

    pub(super) fn get(&self, number: u64) -> Cow<'_, Region> {
        match self {
            Self::Listed(regions) => Cow::Borrowed(&regions[number as usize]),
            Self::Slabs { whole, slab } => {
                let index = Region::whole(&whole.split_counts(slab)).index_at(number);
                Cow::Owned(whole.split_at(&index, slab))
            }
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Cow<'_, Region>> {
        (0..self.count()).map(|number| self.get(number))
    }
}
