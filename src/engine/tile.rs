//! The parts of a block that is in memory.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::block::{self, Layout};
use crate::grid::{Region, Tiling};

pub enum Tile {
    Items {
        layout: Layout,
        bytes: Bytes,
    },
    /// The chunks at `indices`, still encoded. One without a span is not stored.
    Chunks {
        indices: Region,
        spans: Vec<Option<Range<usize>>>,
        bytes: Bytes,
    },
}

/// The tiles of a block. `None` stands for fill, or for something that nobody wants.
pub struct Tiles {
    pub tiling: Tiling,
    pub tiles: Vec<Option<Arc<Tile>>>,
}

/// The tiles that one batch or piece is made from.
pub struct Sources {
    pub tiles: Vec<Arc<Tile>>,
    /// Whether they leave nothing to be filled.
    complete: bool,
}

impl Tiles {
    /// The tiles that meet `part`. Parts come in order, so the last to meet a tile takes it, and frees it.
    pub fn take(&mut self, part: &Region, block: &Region) -> Sources {
        let mut sources = Sources { tiles: Vec::new(), complete: true };
        for number in self.tiling.meeting(part) {
            let tile = &mut self.tiles[number as usize];
            let is_last = self
                .tiling
                .tile(number)
                .0
                .iter()
                .zip(&block.0)
                .zip(&part.0)
                .all(|((tile, block), part)| tile.end.min(block.end) <= part.end);
            sources.complete &= tile.is_some();
            sources.tiles.extend(if is_last { tile.take() } else { tile.clone() });
        }
        sources
    }
}

impl Sources {
    /// Fills `bytes`, laid out as `layout` in cells of shape `cell`, and frees the tiles.
    pub fn gather(self, bytes: &mut [u8], layout: &Layout, cell: &[u64], fill: &[u8]) {
        if !self.complete {
            block::fill(bytes, fill);
        } else if layout.region().len() * fill.len() as u64 != layout.len() {
            // Cells at the array's edge reach past it.
            let cells = layout.region().split(cell);
            let len = crate::grid::product(cell) as usize * fill.len();
            let padded = cells.zip(bytes.chunks_exact_mut(len)).filter(|(part, _)| part.shape() != cell);
            padded.for_each(|(_, bytes)| block::fill(bytes, fill));
        }
        for tile in self.tiles {
            if let Tile::Items { layout: from, bytes: source } = &*tile {
                block::copy(source, from, bytes, layout);
            }
        }
    }

    /// The encoded chunk at `index`, if it is stored.
    pub fn encoded(&self, index: &[u64]) -> Option<&[u8]> {
        self.tiles.iter().find_map(|tile| match &**tile {
            Tile::Chunks { indices, spans, bytes } if indices.contains(index) => {
                spans[indices.position_of(index) as usize].clone().map(|span| &bytes[span])
            }
            _ => None,
        })
    }
}
