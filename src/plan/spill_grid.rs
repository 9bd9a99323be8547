//! Which piece of an intermediate lies in which file.

use crate::grid::{Region, Tiling};

/// One wave or section, cut into read blocks, into files and into pieces.
pub struct SpillGrid {
    pub blocks: Tiling,
    /// What a read block and a band have in common.
    pub files: Tiling,
    pub pieces: Tiling,
}

impl SpillGrid {
    /// The bytes of a footer for each piece, and at its end.
    pub const ENTRY: u64 = 16;
    /// How many footers are read side by side.
    pub const FOOTERS_AT_ONCE: u64 = 16;

    pub fn footer_bytes(files: u64, pieces: u64) -> u64 {
        files.saturating_add(pieces).saturating_mul(Self::ENTRY)
    }

    /// The indices of the pieces of a file. Within a section, it holds them in C order.
    pub fn pieces_of(&self, file: u64) -> Region {
        self.pieces.span(&self.files.tile(file))
    }

    /// The file that holds the piece at `index`, and the piece's place among [`Self::pieces_of`] it.
    pub fn locate(&self, index: &[u64]) -> (u64, u64) {
        let file = self.files.meeting(&self.pieces.tile_at(index)).next().unwrap_or(0);
        (file, self.pieces_of(file).position_of(index))
    }
}
