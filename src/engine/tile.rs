//! The parts of a block that is in memory.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::scope::Pending;
use crate::block::{self, Layout};
use crate::error::Result;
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

/// The tiles of a block, once they are all there.
pub type Loading = BoxFuture<'static, Result<Vec<Option<Tile>>>>;

pub fn each_loading(pending: Vec<Option<Pending<Tile>>>) -> Loading {
    let all = async move {
        let mut tiles = Vec::with_capacity(pending.len());
        for tile in pending {
            tiles.push(if let Some(tile) = tile { Some(tile.get().await?) } else { None });
        }
        Ok(tiles)
    };
    all.boxed()
}

/// The tiles of a block.
pub struct Tiles {
    block: Region,
    tiling: Tiling,
    /// `None` stands for fill, or for something that nobody wants.
    tiles: Vec<Option<Arc<Tile>>>,
    /// The indices of the tiles that the last part met, and those tiles. In a transposition every part meets the same
    /// thousands, and the one thread that admits all work must not count them out each time.
    last: Option<(Region, Sources)>,
}

/// The tiles that one batch or piece is made from.
#[derive(Clone)]
pub struct Sources {
    tiles: Arc<[Arc<Tile>]>,
    /// Whether they leave nothing to be filled.
    complete: bool,
}

impl Tiles {
    pub fn new(block: Region, tiling: Tiling, tiles: Vec<Option<Tile>>) -> Self {
        Self { block, tiling, tiles: tiles.into_iter().map(|tile| tile.map(Arc::new)).collect(), last: None }
    }

    /// The tiles that meet `part`. Parts come in order, so the last to meet a tile takes it, and frees it.
    pub fn take(&mut self, part: &Region) -> Sources {
        let span = self.tiling.span(part);
        let sources = match self.last.take() {
            Some((same, sources)) if same == span => sources,
            _ => {
                let met = self.tiling.numbers(&span).filter_map(|number| self.tiles[number as usize].clone());
                let tiles: Arc<[_]> = met.collect();
                Sources { complete: tiles.len() as u64 == span.len(), tiles }
            }
        };
        let spent = self.spent(&span, part);
        self.tiling.numbers(&spent).for_each(|number| self.tiles[number as usize] = None);
        self.last = spent.is_empty().then(|| (span, sources.clone()));
        sources
    }

    /// Those of the tiles at `span` that do not reach beyond `part`.
    fn spent(&self, span: &Region, part: &Region) -> Region {
        let covered = self.tiling.covered(span).intersect(&self.block);
        let axes = span.0.iter().zip(&covered.0).zip(&part.0);
        axes.map(|((span, covered), part)| span.start..span.end - u64::from(covered.end > part.end)).collect()
    }
}

impl Sources {
    pub fn is_empty(&self) -> bool {
        self.tiles.is_empty()
    }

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
        self.copy_to(bytes, layout);
    }

    /// Copies what they hold of `layout` into `bytes`, and frees the tiles.
    pub fn copy_to(self, bytes: &mut [u8], layout: &Layout) {
        for tile in &*self.tiles {
            if let Tile::Items { layout: from, bytes: source } = &**tile {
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
