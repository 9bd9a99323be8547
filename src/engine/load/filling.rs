//! A tile that is being loaded.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::crop::Crop;
use crate::block::{self, Layout};
use crate::budget::Buffer;
use crate::engine::array::ArrayRun;
use crate::engine::partial::Extent;
use crate::engine::tile::Tile;
use crate::error::Result;
use crate::grid::Region;
use crate::plan::Content;

pub struct Filling {
    pub array: Arc<ArrayRun>,
    pub region: Region,
    pub steps: Region,
    buffer: Buffer,
    layout: Layout,
    /// Whether each crop is one cell of the layout, and so one run of bytes.
    in_cells: bool,
    /// For chunks that stay encoded.
    spans: Vec<Option<Range<usize>>>,
    used: usize,
}

/// A crop on its way to its tile. Making it is most of the work, and does not need the tile.
pub enum Ready<'a> {
    /// From the start of its span.
    Items(&'a [u8]),
    /// A chunk that stays encoded, unless it is not to be stored.
    Chunk(Option<Bytes>),
}

impl<'a> Ready<'a> {
    pub fn new(
        array: &ArrayRun,
        crop: &Crop,
        fetched: (Option<Bytes>, &Extent),
        spare: &'a mut [u8],
        scratch: &mut [u8],
    ) -> Result<Self> {
        if array.spec().content != Content::Chunks {
            let start = crop.decode(array, fetched, spare, scratch)?;
            return Ok(Self::Items(&spare[start..]));
        }
        let Some(encoded) = fetched.0 else { return Ok(Self::Chunk(None)) };
        // Decoded only to find damage and all-fill chunks: that is quick, and encoding is not.
        array
            .transfer
            .source
            .codecs
            .decode(&encoded, spare, scratch)
            .map_err(|problem| array.source.error(&crop.chunk, problem))?;
        let is_empty = array.sparse && block::is_filled(spare, &array.transfer.target.fill);
        Ok(Self::Chunk(Some(encoded).filter(|_| !is_empty)))
    }
}

impl Filling {
    /// The length of the buffer of a tile.
    pub fn len(array: &ArrayRun, region: &Region) -> u64 {
        match array.spec().content {
            Content::Chunks => array.spec().steps(region).len() * array.source.limit(),
            _ => array.spec().bytes(&region.shape()),
        }
    }

    pub fn new(array: Arc<ArrayRun>, region: Region, buffer: Buffer) -> Self {
        let spec = array.spec();
        let steps = spec.steps(&region);
        let first = Crop::new(&array, &region, &steps.start()).region.shape();
        let in_cells = (0..first.len()).all(|axis| {
            let (source, range) = (&spec.axes[axis], &region.0[axis]);
            let crop_len =
                |step| source.positions(step).end.min(range.end) - source.positions(step).start.max(range.start);
            steps.0[axis].clone().all(|step| crop_len(step) == first[axis])
        });
        // Cutting early rules out decoding straight into the tile, and pieces for scratch are cut that way anyway.
        let by_target = array.cell_by_target(&region, &first).filter(|_| array.step.staging.is_none());
        let in_cells = in_cells && by_target.is_none();
        let cell = by_target.unwrap_or_else(|| if in_cells { first } else { region.shape() });
        let layout = Layout::cells(&region, &cell, &spec.source_order, array.item());
        let spans = vec![None; if spec.content == Content::Chunks { steps.len() as usize } else { 0 }];
        Self { array, region, steps, buffer, layout, in_cells, spans, used: 0 }
    }

    /// Whether the crop can be decoded straight into the tile.
    fn takes_in_place(&self, crop: &Crop) -> bool {
        let (decoded, spec) = (crop.to_decode(&self.array), self.array.spec());
        self.in_cells && decoded.end - decoded.start == crop.region.len() * spec.item && spec.content != Content::Chunks
    }

    /// The room that the crop is decoded into on its way to the tile, in few sizes so that buffers are reused.
    pub fn spare_len(&self, crop: &Crop) -> u64 {
        let (span, whole) = (crop.span(&self.array), self.array.chunk_len());
        match self.takes_in_place(crop) {
            true => 0,
            false if self.array.step.reads_parts => (span.end - span.start).next_power_of_two().min(whole),
            false => whole,
        }
    }

    pub fn decode(
        &mut self,
        crop: &Crop,
        fetched: (Option<Bytes>, &Extent),
        spare: &mut [u8],
        scratch: &mut [u8],
    ) -> Result<()> {
        if self.takes_in_place(crop) {
            let place = &mut self.buffer[self.layout.offset(&crop.region.start())..];
            return crop.decode(&self.array, fetched, place, scratch).map(drop);
        }
        Ready::new(&self.array, crop, fetched, spare, scratch).map(|ready| self.place(crop, ready))
    }

    pub fn place(&mut self, crop: &Crop, ready: Ready) {
        match ready {
            Ready::Items(items) => block::copy(items, &crop.layout(&self.array), &mut self.buffer, &self.layout),
            Ready::Chunk(None) => {}
            Ready::Chunk(Some(encoded)) => {
                let span = self.used..self.used + encoded.len();
                self.buffer[span.clone()].copy_from_slice(&encoded);
                self.used = span.end;
                let index = crop.region.cells_touched(&self.array.transfer.target.chunks).start();
                self.spans[self.steps.position_of(&index) as usize] = Some(span);
            }
        }
    }

    pub fn finish(self) -> Tile {
        let bytes = self.buffer.freeze();
        match self.array.spec().content {
            Content::Chunks => Tile::Chunks { indices: self.steps, spans: self.spans, bytes },
            _ => Tile::Items { layout: self.layout, bytes },
        }
    }
}
