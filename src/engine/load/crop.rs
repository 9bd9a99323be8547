//! The part of one source chunk that a tile takes, and decoding it.

use std::ops::Range;

use bytes::Bytes;

use super::prepare::Decoded;
use crate::block::{self, Layout};
use crate::engine::array::ArrayRun;
use crate::engine::partial::Extent;
use crate::error::Result;
use crate::grid::{Picks, Region, SourceAxis};

pub struct Crop {
    /// The chunk's index in the source.
    pub chunk: Vec<u64>,
    /// In the target's positions.
    pub region: Region,
    /// From its first item to its last, counted from the chunk's start.
    pub within: Region,
    /// Its picks, unless it takes all of that.
    gaps: Option<Vec<Picks>>,
}

impl Crop {
    pub fn new(array: &ArrayRun, tile: &Region, step: &[u64]) -> Self {
        let along = || array.spec().axes.iter().zip(step);
        let region = along().map(|(axis, &step)| axis.positions(step)).collect::<Region>().intersect(tile);
        let ranges = || array.spec().axes.iter().zip(&region.0);
        let in_chunk = |axis: &SourceAxis, position| axis.source_of(position) % axis.chunk();
        let within: Region =
            ranges().map(|(axis, range)| in_chunk(axis, range.start)..in_chunk(axis, range.end - 1) + 1).collect();
        let gaps =
            (within.len() > region.len()).then(|| ranges().map(|(axis, range)| axis.picks().slice(range)).collect());
        Self { chunk: along().map(|(axis, &step)| axis.chunk_of(step)).collect(), within, gaps, region }
    }

    /// Whether it has the items at `index` of the chunk along `axis`.
    pub fn takes(&self, axis: usize, index: u64) -> bool {
        let is_picked = |picks: &Picks| {
            let index = picks.index_at(0) + index - self.within.0[axis].start;
            picks.positions_of(&(index..index + 1)).next().is_some()
        };
        self.within.0[axis].contains(&index) && self.gaps.as_ref().is_none_or(|gaps| is_picked(&gaps[axis]))
    }

    /// The bytes of the decoded chunk from the crop's first item to its last.
    pub fn span(&self, array: &ArrayRun) -> Range<u64> {
        let source = &array.transfer.source;
        let offset = |at: fn(&Range<u64>) -> u64| {
            source.order.iter().fold(0, |offset, &axis| offset * source.chunks[axis] + at(&self.within.0[axis]))
        };
        let item = array.spec().source_item;
        offset(|range| range.start) * item..(offset(|range| range.end - 1) + 1) * item
    }

    /// The bytes of the chunk that have to be decoded: the span, or all.
    pub fn to_decode(&self, array: &ArrayRun) -> Range<u64> {
        if array.decodes_ranges { self.span(array) } else { 0..array.chunk_len() }
    }

    /// The layout of the crop's items once it is decoded, from the start of its span.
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
    ) -> Result<usize> {
        let (source, range, len) = (&array.transfer.source, self.to_decode(array), array.chunk_len());
        let decoded = &mut room[..(range.end - range.start) as usize];
        let damaged = |problem: String| array.source.error(&self.chunk, problem);
        match (encoded, extent) {
            (None, _) => block::fill(decoded, &source.fill),
            (Some(bytes), Extent::Plain) => decoded.copy_from_slice(&bytes),
            (Some(blocks), Extent::Blocks(table)) => table.decode(&blocks, range.clone(), decoded).map_err(damaged)?,
            (Some(encoded), Extent::Whole) if range == (0..len) => {
                source.codecs.decode(&encoded, decoded, scratch).map_err(damaged)?
            }
            (Some(encoded), Extent::Whole) => {
                source.codecs.decode_range(&encoded, len, range.clone(), decoded, scratch).map_err(damaged)?
            }
        }
        if let Some(rewrite) = &array.transfer.rewrite {
            rewrite(&Region::cell(&self.chunk, &source.chunks).start(), &source.chunks, &source.order, decoded);
        }
        let start = (self.span(array).start - range.start) as usize;
        let decoded = Decoded { items: &mut decoded[start..], chunk: &source.chunks, order: &source.order };
        decoded.prepare(array, &self.region, self.gaps.as_deref()).map(|()| start)
    }
}
