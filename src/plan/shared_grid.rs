//! Where the pieces of a shared intermediate lie.
//!
//! Each read block is one file. It holds a *section* for each task's share, in the order of the tasks, and a section
//! holds its pieces in C order. In format 1 all of the array is one section.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use super::shared::{ShareStaging, SharedStaging};
use super::shares::Shares;
use super::spec::{ArraySpec, clip};
use super::spill_grid::SpillGrid;
use super::staging::Staging;
use crate::budget::footprint;
use crate::error::{Error, Result};
use crate::grid::{Region, Tiling, product};

#[derive(Debug, PartialEq, Eq)]
pub struct SharedGrid {
    spec: ArraySpec,
    /// There is at least one.
    stagings: Vec<ShareStaging>,
    sections: Shares,
    is_by_share: bool,
    /// At most how many pieces a file holds.
    most_in_file: u64,
}

/// Without the sections, of which there may be many thousands.
impl Hash for SharedGrid {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.stagings.hash(state);
    }
}

impl SharedGrid {
    pub fn new(spec: &ArraySpec, staging: &SharedStaging, shares: Shares) -> Result<Arc<Self>> {
        let (stagings, sections) = match staging {
            SharedStaging::ByShare { shares: stagings } => (stagings.clone(), shares),
            SharedStaging::Whole(staging) => {
                let only = ShareStaging { shape: spec.whole().shape(), staging: staging.clone() };
                (vec![only], Shares::Listed(vec![spec.whole()]))
            }
        };
        let is_by_share = matches!(staging, SharedStaging::ByShare { .. });
        let mut grid = Self { spec: spec.clone(), stagings, sections, is_by_share, most_in_file: 0 };
        if !grid.is_sound() {
            let problem = "its intermediate does not suit the array; start afresh with --overwrite";
            return Err(Error::metadata("the job's record", problem));
        }
        let read_block = grid.any_staging().read_block(spec);
        grid.most_in_file = grid.most_pieces(&read_block);
        Ok(Arc::new(grid))
    }

    /// A damaged record could hold any grids.
    fn is_sound(&self) -> bool {
        let suits = |ShareStaging { shape, staging }: &ShareStaging| {
            let has_same_blocks = staging.read_steps() == self.any_staging().read_steps();
            staging.suits(&self.spec) && has_same_blocks && shape.len() == self.spec.axes.len()
        };
        !self.stagings.is_empty()
            && self.stagings.iter().all(suits)
            && self.sections.iter().all(|section| self.find_staging(&section).is_some())
    }

    fn find_staging(&self, section: &Region) -> Option<&Staging> {
        let lengths = || section.0.iter().map(|range| range.end - range.start);
        self.stagings.iter().find(|known| known.shape.iter().copied().eq(lengths())).map(|known| &known.staging)
    }

    fn staging(&self, section: &Region) -> &Staging {
        self.find_staging(section).expect("each section has one, as checked when the grid was made")
    }

    /// At most how many pieces all sections have in a box of whole read blocks of this `shape`.
    fn most_pieces(&self, shape: &[u64]) -> u64 {
        let in_section =
            |section: &Region| self.staging(section).most_pieces(&self.spec, &clip(shape, &section.shape()));
        self.sections.iter().map(|section| in_section(&section)).fold(0, u64::saturating_add)
    }

    /// Whether files are written in long parts even to a disk. Format 1 set no memory aside for that.
    pub fn is_written_in_parts(&self) -> bool {
        self.is_by_share
    }

    /// The grids of any section. Their read blocks are those of all.
    pub(super) fn any_staging(&self) -> &Staging {
        &self.stagings[0].staging
    }

    /// The section that holds a task's share, and its grids.
    pub fn section(&self, share: &Region) -> (Region, &Staging) {
        let section = if self.is_by_share { share.clone() } else { self.spec.whole() };
        let staging = self.staging(&section);
        (section, staging)
    }

    fn read_cuts(&self, axis: usize) -> Vec<u64> {
        self.any_staging().read_cuts(&self.spec, axis, &(0..self.spec.axes[axis].len()))
    }

    pub fn blocks(&self) -> Tiling {
        Tiling::new(&self.spec.whole(), |axis| self.read_cuts(axis))
    }

    pub fn block_count(&self) -> u64 {
        product(&self.spec.steps(&self.spec.whole()).split_counts(self.any_staging().read_steps()))
    }

    /// The read blocks that one task scatters.
    pub fn blocks_of(&self, task: u32, tasks: u32) -> Range<u64> {
        let edge = |task: u32| (u128::from(self.block_count()) * u128::from(task)).div_ceil(tasks.into()) as u64;
        edge(task)..edge(task + 1)
    }

    /// All files, and the pieces of the section that holds `share`.
    pub fn of_share(&self, share: &Region) -> SpillGrid {
        let (section, staging) = self.section(share);
        let cuts = |axis| [staging.write_cuts(&self.spec, axis, &section.0[axis]), self.read_cuts(axis)].concat();
        SpillGrid { blocks: self.blocks(), files: self.blocks(), pieces: Tiling::new(&section, cuts) }
    }

    /// The pieces of the file of `block`, in their order.
    pub fn pieces(self: Arc<Self>, block: Region) -> impl Iterator<Item = Region> + Send {
        let tilings = (0..self.sections.count()).filter_map(move |number| {
            let section = self.sections.get(number);
            let cuts = |axis| self.staging(&section).write_cuts(&self.spec, axis, &section.0[axis]);
            Some(block.intersect(&section)).filter(|common| !common.is_empty()).map(|common| Tiling::new(&common, cuts))
        });
        tilings.flat_map(Tiling::into_tiles)
    }

    /// How many of them a section has, by arithmetic: this runs for every pair of a file and a task.
    fn count(&self, block: &Region, section: &Region) -> u64 {
        let staging = self.staging(section);
        let along = section.0.iter().zip(&block.0).enumerate().map(|(axis, (section, block))| {
            let (start, end) = (section.start.max(block.start), section.end.min(block.end));
            let cuts_before = |at| staging.write_cuts_in(&self.spec, axis, at - section.start);
            if start < end { 1 + cuts_before(end) - cuts_before(start + 1) } else { 0 }
        });
        along.product()
    }

    pub fn piece_count(&self, block: &Region) -> u64 {
        self.sections.iter().map(|section| self.count(block, &section)).sum()
    }

    /// The places, among the pieces of the file of `block`, of those in the section that holds `share`.
    pub fn places(&self, block: &Region, share: &Region) -> Range<u64> {
        let mut places = 0..0;
        for section in self.sections.iter() {
            places = places.end..places.end + self.count(block, &section);
            if section.encloses(share) {
                break;
            }
        }
        places
    }

    /// The size of the largest piece.
    pub(super) fn largest_piece(&self) -> u64 {
        let pieces = self.stagings.iter().map(|known| self.spec.bytes(&known.staging.piece(&self.spec, &known.shape)));
        pieces.max().unwrap_or(0)
    }

    /// The memory of the footers that are being read or written, beside the entries of a task's own section.
    pub(super) fn footer_memory(&self) -> u64 {
        let footer = footprint(SpillGrid::footer_bytes(1, self.most_in_file));
        if self.is_by_share { footer.saturating_mul(SpillGrid::FOOTERS_AT_ONCE) } else { 0 }
    }

    /// The most that all files come to.
    pub fn bytes(&self) -> u64 {
        let shape = self.spec.whole().shape();
        self.spec.bytes(&shape).saturating_add(SpillGrid::footer_bytes(self.block_count(), self.most_pieces(&shape)))
    }
}
