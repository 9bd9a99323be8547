//! A set of cells of a grid, small whether it is nearly empty or nearly full.

use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::region::{Region, product, ravel, unravel};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct ChunkSet {
    grid: Vec<u64>,
    /// Shared by clones until one of them changes: checkpoints and markers copy the sets of every array.
    members: Arc<RoaringTreemap>,
}

impl ChunkSet {
    /// An empty set over a grid with this many cells along each axis.
    pub fn new(grid: &[u64]) -> Self {
        Self { grid: grid.to_vec(), members: Arc::default() }
    }

    pub fn len(&self) -> u64 {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Returns whether the cell is new.
    pub fn insert(&mut self, index: &[u64]) -> bool {
        Arc::make_mut(&mut self.members).insert(ravel(index, &self.grid))
    }

    pub fn insert_all(&mut self, cells: &Region) {
        let members = Arc::make_mut(&mut self.members);
        for run in runs(cells, &self.grid) {
            members.insert_range(run);
        }
    }

    pub fn contains(&self, index: &[u64]) -> bool {
        self.members.contains(ravel(index, &self.grid))
    }

    pub fn iter(&self) -> impl Iterator<Item = Vec<u64>> + Send + '_ {
        self.members.iter().map(|position| unravel(position, &self.grid))
    }

    pub fn into_indices(self) -> impl Iterator<Item = Vec<u64>> + Send {
        Arc::unwrap_or_clone(self.members).into_iter().map(move |position| unravel(position, &self.grid))
    }

    pub fn add(&mut self, other: &Self) {
        if !other.is_empty() {
            *Arc::make_mut(&mut self.members) |= &*other.members;
        }
    }

    pub fn remove(&mut self, other: &Self) {
        *Arc::make_mut(&mut self.members) -= &*other.members;
    }

    pub fn keep_only(&mut self, other: &Self) {
        *Arc::make_mut(&mut self.members) &= &*other.members;
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.members.is_subset(&other.members)
    }

    /// The first cell of the grid that is not a member.
    pub fn first_missing(&self) -> Option<Vec<u64>> {
        if self.len() == product(&self.grid) {
            return None;
        }
        // The members up to the first gap are the only ones that equal their rank.
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low + (high - low) / 2;
            if self.members.select(middle) == Some(middle) { low = middle + 1 } else { high = middle }
        }
        Some(unravel(low, &self.grid))
    }

    /// The members inside `cells`, in time that follows the smaller of the two.
    pub fn within<'a>(&'a self, cells: &'a Region) -> Box<dyn Iterator<Item = Vec<u64>> + Send + 'a> {
        if cells.len() <= self.len() {
            Box::new(cells.indices().filter(|index| self.contains(index)))
        } else {
            Box::new(self.iter().filter(|index| cells.contains(index)))
        }
    }

    pub fn meets(&self, cells: &Region) -> bool {
        self.within(cells).next().is_some()
    }
}

/// The runs of consecutive positions that `cells` covers.
fn runs(cells: &Region, grid: &[u64]) -> impl Iterator<Item = Range<u64>> + use<> {
    let partial = (0..grid.len()).rfind(|&axis| cells.0[axis] != (0..grid[axis])).unwrap_or(0);
    let mut starts = cells.clone();
    for range in &mut starts.0[partial..] {
        range.end = range.end.min(range.start + 1);
    }
    let (length, grid) = (product(&cells.shape()[partial..]), grid.to_vec());
    starts.indices().map(move |index| ravel(&index, &grid)).map(move |start| start..start + length)
}

/// The members are in the portable 64-bit Roaring format, in Base64.
#[derive(Serialize, Deserialize)]
struct Stored {
    grid: Vec<u64>,
    members: String,
}

impl From<ChunkSet> for Stored {
    fn from(set: ChunkSet) -> Self {
        let (mut bytes, mut members) = (Vec::new(), Arc::unwrap_or_clone(set.members));
        members.optimize();
        members.serialize_into(&mut bytes).expect("writing to a Vec cannot fail");
        Self { grid: set.grid, members: BASE64_STANDARD.encode(bytes) }
    }
}

impl TryFrom<Stored> for ChunkSet {
    type Error = &'static str;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD.decode(stored.members).ok();
        let members = bytes.and_then(|bytes| RoaringTreemap::deserialize_from(&bytes[..]).ok());
        let members = members.filter(|members| members.max().is_none_or(|last| last < product(&stored.grid)));
        Ok(Self { members: Arc::new(members.ok_or("a damaged set of chunks")?), grid: stored.grid })
    }
}
