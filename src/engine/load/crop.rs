//! The part of one source chunk that a tile takes, and decoding it.

use std::ops::Range;

use bytes::Bytes;

use crate::block::{self, Layout};
use crate::engine::array::ArrayRun;
use crate::engine::partial::Extent;
use crate::grid::Region;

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
    pub fn span(&self, array: &ArrayRun) -> Range<u64> {
        let source = &array.transfer.source;
        let offset = |at: fn(&Range<u64>) -> u64| {
            source.order.iter().fold(0, |offset, &axis| offset * source.chunks[axis] + at(&self.within.0[axis]))
        };
        offset(|range| range.start) * array.spec().item..(offset(|range| range.end - 1) + 1) * array.spec().item
    }

    /// The bytes of the chunk that have to be decoded: the span, or all.
    pub fn to_decode(&self, array: &ArrayRun) -> Range<u64> {
        let decodes_ranges = array.transfer.source.codecs.decodes_ranges() && array.transfer.rewrite.is_none();
        if decodes_ranges { self.span(array) } else { 0..array.chunk_len() }
    }

    /// The layout of the crop's items, from the start of its span.
    pub fn layout(&self, array: &ArrayRun) -> Layout {
        let source = &array.transfer.source;
        Layout::cells(&self.region, &source.chunks, &source.order, array.item())
    }

    /// Puts [`Self::to_decode`] at the start of `room`, and returns where the span starts in that.
    pub fn decode(
        &self,
        array: &ArrayRun,
        (encoded, extent): (Option<Bytes>, &Extent),
        room: &mut [u8],
        scratch: &mut [u8],
    ) -> Result<usize, String> {
        let (source, range, len) = (&array.transfer.source, self.to_decode(array), array.chunk_len());
        let decoded = &mut room[..(range.end - range.start) as usize];
        match (encoded, extent) {
            (None, _) => block::fill(decoded, &source.fill),
            (Some(bytes), Extent::Plain) => decoded.copy_from_slice(&bytes),
            (Some(blocks), Extent::Blocks(table)) => table.decode(&blocks, range.clone(), decoded)?,
            (Some(encoded), Extent::Whole) if range == (0..len) => source.codecs.decode(&encoded, decoded, scratch)?,
            (Some(encoded), Extent::Whole) => {
                source.codecs.decode_range(&encoded, len, range.clone(), decoded, scratch)?
            }
        }
        if let Some(rewrite) = &array.transfer.rewrite {
            rewrite(&Region::cell(&self.chunk, &source.chunks).start(), &source.chunks, &source.order, decoded);
        }
        Ok((self.span(array).start - range.start) as usize)
    }
}
