//! The grids of an intermediate: read blocks, write blocks, and the pieces that they have in common.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::search::{enlarge, multiply};
use super::spec::{ArraySpec, clip, nth};
use super::spill_grid::SpillGrid;
use super::units::tiled_memory;
use crate::grid::{Region, Tiling, product};
use crate::units::MIB;

/// Larger pieces save no time, and take output memory.
pub(super) const LARGEST_PIECE: u64 = 64 * MIB;
/// More bands than this free little more, and each takes a file for every read block.
const MOST_BANDS: u64 = 16;
/// A file costs about what a piece does, so it should hold a few.
const BLOCKS_IN_A_BAND: u64 = 4;

/// The grids of an intermediate.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Staging {
    /// A read block, in source chunks.
    read: Vec<u64>,
    /// A write block, in elements.
    write: Vec<u64>,
    /// The step at which a write block is cut further, to keep pieces small.
    cut: Vec<u64>,
}

/// The size of piece to aim for: small ones stay in cache, and large data needs few requests.
pub(super) fn piece_goal(data: u64) -> u64 {
    (data / 16_384).clamp(MIB, LARGEST_PIECE)
}

/// The shape of read blocks of about `block` bytes, in waves of shape `wave`.
pub(super) fn read_block_for(spec: &ArraySpec, wave: &[u64], block: u64) -> Vec<u64> {
    let fits = |shape: &[u64]| !spec.holds_chunks && spec.bytes(&clip(shape, wave)) <= block;
    let mut read = spec.source_chunk();
    // Whole shards take the fewest requests. Then, as a piece is what two blocks have in common, each grows towards
    // the other's shape first.
    for bounds in spec.source_shards.iter().map(Vec::as_slice).chain([&spec.chunks, wave]) {
        multiply(&mut read, &clip(bounds, wave), fits);
    }
    read
}

impl Staging {
    /// Grids for waves of shape `wave`, with blocks of about `block` bytes and pieces of at most `piece`.
    pub(super) fn new(spec: &ArraySpec, wave: &[u64], block: u64, piece: u64) -> Self {
        Self::reading(spec, wave, &read_block_for(spec, wave, block), block, piece)
    }

    /// The same with read blocks of shape `read`.
    pub(super) fn reading(spec: &ArraySpec, wave: &[u64], read: &[u64], block: u64, piece: u64) -> Self {
        let mut write = spec.chunks.clone();
        enlarge(spec, &mut write, read, wave, |shape| spec.bytes(&clip(shape, wave)) <= block);

        let mut cut = write.clone();
        loop {
            let common = clip(&clip(&cut, read), wave);
            let between_chunks = (0..cut.len()).find(|&axis| common[axis] >= 2 * spec.chunks[axis]);
            let longest = (0..cut.len()).filter(|&axis| common[axis] > 1).max_by_key(|&axis| common[axis]);
            match between_chunks.or(longest).filter(|_| spec.bytes(&common) > piece) {
                Some(axis) if between_chunks.is_some() => {
                    cut[axis] = (common[axis] / spec.chunks[axis]).div_ceil(2) * spec.chunks[axis];
                }
                Some(axis) => cut[axis] = common[axis].div_ceil(2),
                None => break,
            }
        }
        Self { read: Region::whole(read).split_counts(&spec.source_chunk()), write, cut }
    }

    /// Whether the grids can be those of this array. A damaged record could hold others.
    pub(super) fn suits(&self, spec: &ArraySpec) -> bool {
        let sound =
            |shape: &Vec<u64>| shape.len() == spec.axes.len() && shape.iter().all(|len| (1..1 << 62).contains(len));
        let whole_chunks = || self.write.iter().zip(&spec.chunks).all(|(len, &chunk)| len.is_multiple_of(chunk));
        let lengths = || self.write.iter().zip(spec.object());
        let suits_objects = || {
            lengths().all(|(len, object)| len <= object) || lengths().all(|(len, &object)| len.is_multiple_of(object))
        };
        [&self.read, &self.write, &self.cut].into_iter().all(sound) && whole_chunks() && suits_objects()
    }

    /// A read block, in source chunks.
    pub(super) fn read_steps(&self) -> &[u64] {
        &self.read
    }

    pub(super) fn read_block(&self, spec: &ArraySpec) -> Vec<u64> {
        self.read.iter().zip(&spec.axes).map(|(chunks, axis)| chunks.saturating_mul(axis.supply())).collect()
    }

    pub(super) fn write_block(&self) -> &[u64] {
        &self.write
    }

    /// The shape of the bands that waves of shape `wave` are gathered in: whole write blocks, and whole objects.
    ///
    /// Each band has its own files, which are deleted once they are read. So the target takes over their room, in the
    /// page cache and on the disk. Punching holes in one file would make most file systems write it out first.
    pub(super) fn band(&self, spec: &ArraySpec, wave: &[u64]) -> Vec<u64> {
        let mut band = spec.whole_objects(&self.write);
        let write_blocks = product(&Region::whole(wave).split_counts(&self.write));
        let mut wanted = (write_blocks / BLOCKS_IN_A_BAND).clamp(1, MOST_BANDS);
        for (len, wave) in band.iter_mut().zip(wave) {
            let count = wave.div_ceil(*len).max(1);
            let in_each = count.div_ceil(wanted);
            wanted /= count.div_ceil(in_each);
            *len *= in_each;
        }
        band
    }

    /// The shape of the largest piece in waves of shape `wave`.
    pub(super) fn piece(&self, spec: &ArraySpec, wave: &[u64]) -> Vec<u64> {
        clip(&clip(&self.cut, &self.read_block(spec)), wave)
    }

    /// At most how many pieces a box of shape `shape` holds, if it is a wave or a write block.
    pub(super) fn most_pieces(&self, spec: &ArraySpec, shape: &[u64]) -> u64 {
        let (read, all) = (self.read_block(spec), spec.steps(&spec.whole()).shape());
        let along = |axis: usize| {
            let by_write = self.write_cuts_in(spec, axis, shape[axis]);
            let by_parts = spec.axes[axis].added_steps(shape[axis]).div_ceil(self.read[axis]);
            let read_cuts =
                if self.read[axis] >= all[axis] { 0 } else { shape[axis].div_ceil(read[axis]) + 1 + by_parts };
            (by_write + read_cuts).min(shape[axis])
        };
        (0..shape.len()).map(along).fold(1, u64::saturating_mul)
    }

    /// The memory of a write block in waves of shape `wave`.
    pub(super) fn write_memory(&self, spec: &ArraySpec, wave: &[u64]) -> u64 {
        let block = clip(&self.write, wave);
        tiled_memory(spec.bytes(&block), self.most_pieces(spec, &block))
    }

    pub(super) fn read_cuts(&self, spec: &ArraySpec, axis: usize, wave: &Range<u64>) -> Vec<u64> {
        spec.axes[axis].cuts(wave, self.read[axis])
    }

    fn file_cuts(&self, spec: &ArraySpec, axis: usize, wave: &Range<u64>, band: u64) -> Vec<u64> {
        wave.clone().step_by(band.max(1) as usize).chain(self.read_cuts(spec, axis, wave)).collect()
    }

    /// Where a piece starts, whatever the read blocks. Write blocks start anew in each shard, and cuts in each block.
    pub(super) fn write_cuts(&self, spec: &ArraySpec, axis: usize, wave: &Range<u64>) -> Vec<u64> {
        let (write, cut) = (self.write[axis], self.cut[axis]);
        let blocks = split(wave.clone(), write.max(spec.object()[axis])).flat_map(|objects| split(objects, write));
        blocks.flat_map(|block| split(block, cut)).map(|piece| piece.start).collect()
    }

    /// How many of those lie in the first `len` positions of a wave.
    pub(super) fn write_cuts_in(&self, spec: &ArraySpec, axis: usize, len: u64) -> u64 {
        let (write, cut) = (self.write[axis], self.cut[axis]);
        let in_blocks = |len: u64| len / write * write.div_ceil(cut) + (len % write).div_ceil(cut);
        let objects = write.max(spec.object()[axis]);
        len / objects * in_blocks(objects) + in_blocks(len % objects)
    }

    fn piece_cuts(&self, spec: &ArraySpec, axis: usize, wave: &Range<u64>, band: u64) -> Vec<u64> {
        [self.write_cuts(spec, axis, wave), self.file_cuts(spec, axis, wave, band)].concat()
    }

    pub fn grid(&self, spec: &ArraySpec, wave: &Region, band: &[u64]) -> SpillGrid {
        SpillGrid {
            blocks: Tiling::new(wave, |axis| self.read_cuts(spec, axis, &wave.0[axis])),
            files: Tiling::new(wave, |axis| self.file_cuts(spec, axis, &wave.0[axis], band[axis])),
            pieces: Tiling::new(wave, |axis| self.piece_cuts(spec, axis, &wave.0[axis], band[axis])),
        }
    }

    /// The files and the pieces of `region` in waves of shape `wave`, counted an axis at a time.
    pub(super) fn count(&self, spec: &ArraySpec, region: &Region, wave: &[u64], band: &[u64]) -> (u64, u64) {
        let along = |cuts: fn(&Self, &ArraySpec, usize, &Range<u64>, u64) -> Vec<u64>| {
            let counts = region.0.iter().enumerate().map(|(axis, range)| {
                let waves = Region(vec![range.clone()]).split(&wave[axis..=axis]);
                waves.map(|wave| Tiling::new(&wave, |_| cuts(self, spec, axis, &wave.0[0], band[axis])).len()).sum()
            });
            product(&counts.collect::<Vec<u64>>())
        };
        (along(Self::file_cuts), along(Self::piece_cuts))
    }

    /// The scratch that a wave of shape `wave` takes at most.
    pub(super) fn scratch_bytes(&self, spec: &ArraySpec, wave: &[u64]) -> u64 {
        let pieces = self.most_pieces(spec, wave);
        let sparse =
            spec.present.map_or(u64::MAX, |present| present.saturating_mul(self.spilled_per_chunk(spec, wave)));
        spec.bytes(wave).min(sparse).saturating_add(SpillGrid::footer_bytes(pieces, pieces))
    }

    /// The bytes of the pieces that one source chunk can meet. Pieces of nothing but fill are not stored.
    pub(super) fn spilled_per_chunk(&self, spec: &ArraySpec, wave: &[u64]) -> u64 {
        let piece = self.piece(spec, wave);
        let met: Vec<u64> = spec.source_chunk().iter().zip(piece).map(|(chunk, piece)| chunk + 2 * piece).collect();
        spec.bytes(&clip(&clip(&met, &self.read_block(spec)), wave))
    }
}

fn split(range: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> {
    (0..(range.end - range.start).div_ceil(step)).map(move |number| nth(&range, step, number))
}
