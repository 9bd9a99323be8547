//! The grids of an intermediate: read blocks, write blocks, and the pieces that they have in common.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::search::{enlarge, multiply};
use super::spec::{ArraySpec, clip};
use super::units::tiled_memory;
use crate::error::{Error, Result};
use crate::grid::{Region, Tiling, product};
use crate::units::MIB;

/// Larger pieces save no time, and take output memory.
pub(super) const LARGEST_PIECE: u64 = 64 * MIB;
/// More bands than this free little more, and each takes a file for every read block.
const MOST_BANDS: u64 = 16;
/// A file costs about what a piece does, so it should hold a few.
const BLOCKS_IN_A_BAND: u64 = 4;

/// The grids of an intermediate. A job's record holds them, so that every task cuts the same pieces.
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

impl Staging {
    /// Grids for waves of shape `wave`, with blocks of about `block` bytes and pieces of at most `piece`.
    pub(super) fn new(spec: &ArraySpec, wave: &[u64], block: u64, piece: u64) -> Self {
        let fits = |shape: &[u64]| spec.bytes(&clip(shape, wave)) <= block;
        // A piece is what two blocks have in common, so each grows towards the other's shape first.
        let source_chunk = spec.source_chunk();
        let mut read = source_chunk.clone();
        multiply(&mut read, &clip(&spec.chunks, wave), fits);
        multiply(&mut read, wave, fits);
        let mut write = spec.chunks.clone();
        enlarge(spec, &mut write, &read, wave, fits);

        let mut cut = write.clone();
        loop {
            let common = clip(&clip(&cut, &read), wave);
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
        Self { read: Region::whole(&read).split_counts(&source_chunk), write, cut }
    }

    /// Refuses grids that do not belong to this array, as a damaged record could hold.
    pub(super) fn check(&self, spec: &ArraySpec) -> Result<()> {
        let sound =
            |shape: &Vec<u64>| shape.len() == spec.axes.len() && shape.iter().all(|len| (1..1 << 62).contains(len));
        let whole_chunks = || self.write.iter().zip(&spec.chunks).all(|(len, &chunk)| len.is_multiple_of(chunk));
        if [&self.read, &self.write, &self.cut].into_iter().all(sound) && whole_chunks() {
            return Ok(());
        }
        Err(Error::metadata(
            "the job's record",
            "its intermediate does not suit the array; start afresh with --overwrite",
        ))
    }

    pub(super) fn read_block(&self, spec: &ArraySpec) -> Vec<u64> {
        self.read.iter().zip(&spec.axes).map(|(chunks, axis)| chunks.saturating_mul(axis.chunk())).collect()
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

    /// At most how many pieces a box of shape `shape` holds, if it starts where a write block does.
    pub(super) fn most_pieces(&self, spec: &ArraySpec, shape: &[u64]) -> u64 {
        let (read, all) = (self.read_block(spec), spec.steps(&spec.whole()).shape());
        let along = |axis: usize| {
            let by_write =
                shape[axis].div_ceil(self.write[axis]) * self.write[axis].min(shape[axis]).div_ceil(self.cut[axis]);
            let by_parts = spec.axes[axis].steps_added_by_parts(shape[axis]).div_ceil(self.read[axis]);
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

    fn read_cuts(&self, spec: &ArraySpec, axis: usize, wave: &Range<u64>) -> Vec<u64> {
        spec.axes[axis].cuts(wave, self.read[axis])
    }

    fn file_cuts(&self, spec: &ArraySpec, axis: usize, wave: &Range<u64>, band: u64) -> Vec<u64> {
        wave.clone().step_by(band.max(1) as usize).chain(self.read_cuts(spec, axis, wave)).collect()
    }

    fn piece_cuts(&self, spec: &ArraySpec, axis: usize, wave: &Range<u64>, band: u64) -> Vec<u64> {
        let (write, cut) = (self.write[axis], self.cut[axis]);
        let blocks = wave.clone().step_by(write as usize);
        let within = blocks.flat_map(|start| (start..wave.end.min(start + write)).step_by(cut as usize));
        within.chain(self.file_cuts(spec, axis, wave, band)).collect()
    }

    /// The grid of a shared intermediate. Its files outlive their readers, so it is one wave, and one band.
    pub fn shared_grid(&self, spec: &ArraySpec) -> SpillGrid {
        self.grid(spec, &spec.whole(), &spec.whole().shape())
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

    /// How many read blocks, and so shared spill files, the whole array has.
    pub fn blocks(&self, spec: &ArraySpec) -> u64 {
        product(&spec.steps(&spec.whole()).split_counts(&self.read))
    }

    /// The read blocks that one task scatters.
    pub fn blocks_of(&self, spec: &ArraySpec, task: u32, tasks: u32) -> Range<u64> {
        let edge = |task: u32| (u128::from(self.blocks(spec)) * u128::from(task)).div_ceil(tasks.into()) as u64;
        edge(task)..edge(task + 1)
    }

    /// The most that the whole array's spill files come to.
    pub fn bytes(&self, spec: &ArraySpec) -> u64 {
        let shape = spec.whole().shape();
        let (files, pieces) = self.count(spec, &spec.whole(), &shape, &shape);
        spec.bytes(&shape).saturating_add(SpillGrid::footer_bytes(files, pieces))
    }
}

/// One wave, cut into read blocks, into files and into pieces.
pub struct SpillGrid {
    pub blocks: Tiling,
    /// What a read block and a band have in common.
    pub files: Tiling,
    pub pieces: Tiling,
}

impl SpillGrid {
    /// The bytes of a footer for each piece, and at its end.
    pub const ENTRY: u64 = 16;

    pub fn footer_bytes(files: u64, pieces: u64) -> u64 {
        files.saturating_add(pieces).saturating_mul(Self::ENTRY)
    }

    /// The indices of the pieces of a file. It holds them in C order.
    pub fn pieces_of(&self, file: u64) -> Region {
        self.pieces.span(&self.files.tile(file))
    }

    /// The file that holds the piece at `index`, and the piece's place in it.
    pub fn locate(&self, index: &[u64]) -> (u64, u64) {
        let file = self.files.meeting(&self.pieces.tile_at(index)).next().unwrap_or(0);
        (file, self.pieces_of(file).position_of(index))
    }
}
