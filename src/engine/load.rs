//! Fills a tile from the source: fetch, decode, and keep the part that the block wants.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::array::ArrayRun;
use super::load_members;
use super::partial::Extent;
use super::scope::Pending;
use super::shared::Shared;
use super::tile::Tile;
use crate::block::{self, Layout};
use crate::budget::Buffer;
use crate::error::Result;
use crate::grid::{Region, Tiling, product};
use crate::plan::Content;

/// The tiles that a block of the source is loaded as.
pub fn tiling(array: &ArrayRun, block: &Region) -> Tiling {
    Tiling::new(block, |axis| {
        let mut cuts = array.spec().axes[axis].cuts(&block.0[axis], array.step.units.tile[axis]);
        load_members::keep_chunks_whole(array, block, axis, &mut cuts);
        cuts
    })
}

/// Waits for room for the tile, and starts to load it.
pub async fn start(shared: &Arc<Shared>, array: &Arc<ArrayRun>, region: Region) -> Result<Pending<Tile>> {
    if let Some(members) = &array.transfer.members {
        return load_members::start(shared, array, members.clone(), region).await;
    }
    let steps = array.spec().steps(&region);
    let copies = array.spec().content == Content::Chunks;
    let len = if copies { steps.len() * array.source.limit() } else { array.spec().bytes(&region.shape()) };
    let slots = shared.reads.take(array.source.requests(product(&array.step.units.load))).await?;
    let mut room = shared.hold.reserve(&[len]).await?;
    let (owned, array) = (shared.clone(), array.clone());
    Ok(shared.scope.spawn(async move {
        let mut tile = Filling::new(array, region, steps, room.take(len)?);
        for load in loads(&tile.array, &tile.steps).tiles() {
            tile = fill(&owned, tile, load).await?;
        }
        drop(slots);
        Ok(tile.finish())
    }))
}

/// Cuts a tile's steps into loads, none of which spans two shards.
fn loads(array: &ArrayRun, steps: &Region) -> Tiling {
    Tiling::new(steps, |axis| {
        let (source, range) = (&array.spec().axes[axis], steps.0[axis].clone());
        let mut cuts: Vec<u64> = range.clone().step_by(array.step.units.load[axis] as usize).collect();
        if let Some(shard) = &array.spec().source_shards {
            let shard_of = |step| source.chunk_of(step) * source.chunk() / shard[axis];
            cuts.extend(range.skip(1).filter(|&step| shard_of(step) != shard_of(step - 1)));
        }
        cuts
    })
}

async fn fill(shared: &Shared, mut tile: Filling, load: Region) -> Result<Filling> {
    let (array, meter) = (tile.array.clone(), &*shared.meter);
    let crops: Vec<Crop> = load.indices().map(|step| Crop::new(&array, &tile.region, &step)).collect();
    let chunks: Vec<Vec<u64>> = crops.iter().map(|crop| crop.chunk.clone()).collect();
    let (located, extents) = if array.step.reads_parts {
        let spans: Vec<Range<u64>> = crops.iter().map(|crop| crop.span(&array)).collect();
        array.source.locate_parts(&chunks, &spans, &shared.input, meter).await?
    } else {
        let located = array.source.locate(&chunks, array.source.limit(), &shared.input, meter).await?;
        (located, chunks.iter().map(|_| Extent::Whole).collect())
    };
    let spare_len = crops.iter().map(|crop| tile.spare_len(crop)).max().unwrap_or(0);
    let scratch_len = array.spec().decode.scratch;
    let mut room = shared.input.reserve(&[located.len, spare_len, scratch_len]).await?;
    let buffer = room.take(located.len)?;
    let encoded = array.source.fetch(located, buffer, meter).await?;
    shared
        .workers
        .run(move || {
            let (mut spare, mut scratch) = (room.take(spare_len)?, room.take(scratch_len)?);
            for ((crop, encoded), extent) in crops.iter().zip(encoded).zip(&extents) {
                let placed = tile.place(crop, encoded, extent, &mut spare, &mut scratch);
                placed.map_err(|problem| array.source.error(&crop.chunk, problem))?;
            }
            Ok(tile)
        })
        .await
}

/// The part of one source chunk that a tile takes.
pub struct Crop {
    /// The chunk's index in the source.
    pub chunk: Vec<u64>,
    /// In the target's positions.
    pub region: Region,
    /// The same, counted from the chunk's start.
    pub within: Region,
}

impl Crop {
    pub fn new(array: &ArrayRun, tile: &Region, step: &[u64]) -> Self {
        let along = || array.spec().axes.iter().zip(step);
        let region = along().map(|(axis, &step)| axis.positions(step)).collect::<Region>().intersect(tile);
        let within = array.spec().axes.iter().zip(&region.0).map(|(axis, range)| {
            let start = axis.source_of(range.start) % axis.chunk();
            start..start + range.end - range.start
        });
        Self { chunk: along().map(|(axis, &step)| axis.chunk_of(step)).collect(), within: within.collect(), region }
    }

    /// The bytes of the decoded chunk from the crop's first item to its last.
    fn span(&self, array: &ArrayRun) -> Range<u64> {
        let source = &array.transfer.source;
        let offset = |at: fn(&Range<u64>) -> u64| {
            source.order.iter().fold(0, |offset, &axis| offset * source.chunks[axis] + at(&self.within.0[axis]))
        };
        offset(|range| range.start) * array.spec().item..(offset(|range| range.end - 1) + 1) * array.spec().item
    }
}

/// A tile that is being loaded.
struct Filling {
    array: Arc<ArrayRun>,
    region: Region,
    steps: Region,
    buffer: Buffer,
    chunk_len: u64,
    layout: Layout,
    /// Whether each crop is one cell of the layout, and so one run of bytes.
    in_cells: bool,
    /// For chunks that stay encoded.
    spans: Vec<Option<Range<usize>>>,
    used: usize,
}

impl Filling {
    fn new(array: Arc<ArrayRun>, region: Region, steps: Region, buffer: Buffer) -> Self {
        let spec = array.spec();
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
        let chunk_len = spec.bytes(&spec.source_chunk());
        Self { array, region, steps, buffer, chunk_len, layout, in_cells, spans, used: 0 }
    }

    fn decodes_ranges(&self) -> bool {
        self.array.transfer.source.codecs.decodes_ranges() && self.array.transfer.rewrite.is_none()
    }

    /// Whether the crop can be decoded straight into the tile.
    fn takes_in_place(&self, crop: &Crop) -> bool {
        let (span, len) = (crop.span(&self.array), crop.region.len() * self.array.spec().item);
        let one_run = span.end - span.start == len && (len == self.chunk_len || self.decodes_ranges());
        self.in_cells && one_run && self.array.spec().content != Content::Chunks
    }

    /// The room that the crop is decoded into on its way to the tile, in few sizes so that buffers are reused.
    fn spare_len(&self, crop: &Crop) -> u64 {
        let span = crop.span(&self.array);
        match self.takes_in_place(crop) {
            true => 0,
            false if self.array.step.reads_parts => (span.end - span.start).next_power_of_two().min(self.chunk_len),
            false => self.chunk_len,
        }
    }

    fn place(
        &mut self,
        crop: &Crop,
        encoded: Option<Bytes>,
        extent: &Extent,
        spare: &mut [u8],
        scratch: &mut [u8],
    ) -> Result<(), String> {
        let array = self.array.clone();
        let (source, span) = (&array.transfer.source, crop.span(&array));
        if array.spec().content == Content::Chunks {
            return encoded.map_or(Ok(()), |encoded| self.keep_encoded(crop, &encoded, spare, scratch));
        }
        let (in_place, whole) = (self.takes_in_place(crop), 0..self.chunk_len);
        let range = if self.decodes_ranges() { span.clone() } else { whole.clone() };
        let decoded = if in_place { &mut self.buffer[self.layout.offset(&crop.region.start())..] } else { &mut *spare };
        let decoded = &mut decoded[..(range.end - range.start) as usize];
        match (encoded, extent) {
            (None, _) => block::fill(decoded, &source.fill),
            (Some(bytes), Extent::Plain) => decoded.copy_from_slice(&bytes),
            (Some(blocks), Extent::Blocks(table)) => table.decode(&blocks, range.clone(), decoded)?,
            (Some(encoded), Extent::Whole) if range == whole => source.codecs.decode(&encoded, decoded, scratch)?,
            (Some(encoded), Extent::Whole) => {
                source.codecs.decode_range(&encoded, self.chunk_len, range.clone(), decoded, scratch)?;
            }
        }
        if let Some(rewrite) = &array.transfer.rewrite {
            rewrite(&Region::cell(&crop.chunk, &source.chunks).start(), &source.chunks, &source.order, decoded);
        }
        if !in_place {
            let from = Layout::cells(&crop.region, &source.chunks, &source.order, array.item());
            block::copy(&spare[(span.start - range.start) as usize..], &from, &mut self.buffer, &self.layout);
        }
        Ok(())
    }

    /// Decodes only to find damage and all-fill chunks: that is quick, and encoding is not.
    fn keep_encoded(
        &mut self,
        crop: &Crop,
        encoded: &[u8],
        spare: &mut [u8],
        scratch: &mut [u8],
    ) -> Result<(), String> {
        let transfer = &self.array.transfer;
        transfer.source.codecs.decode(encoded, spare, scratch)?;
        if !(self.array.sparse && block::is_filled(spare, &transfer.target.fill)) {
            let span = self.used..self.used + encoded.len();
            self.buffer[span.clone()].copy_from_slice(encoded);
            self.used = span.end;
            let index = crop.region.cells_touched(&transfer.target.chunks).start();
            self.spans[self.steps.position_of(&index) as usize] = Some(span);
        }
        Ok(())
    }

    fn finish(self) -> Tile {
        let bytes = self.buffer.freeze();
        match self.array.spec().content {
            Content::Chunks => Tile::Chunks { indices: self.steps, spans: self.spans, bytes },
            _ => Tile::Items { layout: self.layout, bytes },
        }
    }
}
