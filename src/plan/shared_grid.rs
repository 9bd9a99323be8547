//! Where the pieces of a shared intermediate lie.
//!
//! Each read block is one file. It holds a *section* for each task's share, in the order of the tasks, and a section
//! holds its pieces in C order. In format 1 all of the array is one section.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use super::shared::{ShareStaging, SharedStaging};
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
    /// Each with the number of its staging.
    sections: Vec<(Region, usize)>,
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
    /// `shares` are those of all tasks, in their order, and none is empty.
    pub fn new(spec: &ArraySpec, staging: &SharedStaging, shares: &[Region]) -> Result<Arc<Self>> {
        let damaged = || {
            Error::metadata(
                "the job's record",
                "its intermediate does not suit the array; start afresh with --overwrite",
            )
        };
        let whole = [spec.whole()];
        let (stagings, regions) = match staging {
            SharedStaging::ByShare { shares: stagings } => (stagings.clone(), shares),
            SharedStaging::Whole(staging) => {
                (vec![ShareStaging { shape: whole[0].shape(), staging: staging.clone() }], &whole[..])
            }
        };
        let first = &stagings.first().ok_or_else(damaged)?.staging;
        let is_sound = |ShareStaging { shape, staging }: &ShareStaging| {
            staging.suits(spec) && staging.read_steps() == first.read_steps() && shape.len() == spec.axes.len()
        };
        let section = |region: &Region| {
            let shape = region.shape();
            Some((region.clone(), stagings.iter().position(|known| known.shape == shape)?))
        };
        let sections: Option<Vec<_>> = regions.iter().map(section).collect();
        let sections = sections.filter(|_| stagings.iter().all(is_sound)).ok_or_else(damaged)?;

        let in_file = |ShareStaging { shape, staging }: &ShareStaging| {
            staging.most_pieces(spec, &clip(&staging.read_block(spec), shape))
        };
        let in_file: Vec<u64> = stagings.iter().map(in_file).collect();
        let most_in_file = sections.iter().map(|&(_, number)| in_file[number]).fold(0, u64::saturating_add);
        let is_by_share = matches!(staging, SharedStaging::ByShare { .. });
        Ok(Arc::new(Self { spec: spec.clone(), stagings, sections, is_by_share, most_in_file }))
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
        let shape = section.shape();
        let known = self.stagings.iter().find(|known| known.shape == shape);
        (section, known.map_or(self.any_staging(), |known| &known.staging))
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
        let tilings = (0..self.sections.len()).filter_map(move |number| {
            let (section, staging) = &self.sections[number];
            let cuts = |axis| self.stagings[*staging].staging.write_cuts(&self.spec, axis, &section.0[axis]);
            Some(block.intersect(section)).filter(|common| !common.is_empty()).map(|common| Tiling::new(&common, cuts))
        });
        tilings.flat_map(Tiling::into_tiles)
    }

    /// How many of them each section has, by arithmetic: this runs for every pair of a file and a task.
    fn counts<'a>(&'a self, block: &'a Region) -> impl Iterator<Item = u64> + 'a {
        self.sections.iter().map(move |(section, staging)| {
            let along = section.0.iter().zip(&block.0).enumerate().map(|(axis, (section, block))| {
                let (start, end) = (section.start.max(block.start), section.end.min(block.end));
                let cuts_before =
                    |at| self.stagings[*staging].staging.write_cuts_in(&self.spec, axis, at - section.start);
                if start < end { 1 + cuts_before(end) - cuts_before(start + 1) } else { 0 }
            });
            along.product()
        })
    }

    pub fn piece_count(&self, block: &Region) -> u64 {
        self.counts(block).sum()
    }

    /// The places, among the pieces of the file of `block`, of those in the section that holds `share`.
    pub fn places(&self, block: &Region, share: &Region) -> Range<u64> {
        let mut places = 0..0;
        for ((section, _), count) in self.sections.iter().zip(self.counts(block)) {
            places = places.end..places.end + count;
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
        let in_section = |(section, number): &(Region, usize)| {
            self.stagings[*number].staging.most_pieces(&self.spec, &section.shape())
        };
        let pieces = self.sections.iter().map(in_section).fold(0, u64::saturating_add);
        self.spec.bytes(&self.spec.whole().shape()).saturating_add(SpillGrid::footer_bytes(self.block_count(), pieces))
    }
}
