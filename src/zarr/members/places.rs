//! Where the chunks of a member are.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::block;
use crate::grid::{Region, product, ravel, unravel};
use crate::zarr::codec::Chain;
use crate::zarr::encoding::Encoding;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Places {
    /// Under the keys of a Zarr array.
    Objects,
    /// Anywhere in a file.
    Table {
        /// By ascending position. A chunk that has none is all fill.
        slots: Arc<[Slot]>,
        /// How much was written, if that is less than the shape. The rest is fill, whatever its chunk holds.
        extent: Option<Arc<[u64]>>,
    },
    /// Uncompressed and in C order in a file, with `stride` bytes from each index of the first axis to the next. The
    /// chunks are made up, and each is whole along the axes that follow its first length above 1.
    Rows { start: u64, stride: u64 },
    /// The only chunk, decoded.
    Held(Arc<[u8]>),
}

/// One chunk in a file.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Slot {
    /// Among all chunks, in C order.
    pub position: u64,
    pub start: u64,
    pub len: u32,
    /// A bit for each codec that was not applied to it.
    pub skipped: u32,
}

impl Places {
    /// The bytes of the file that hold `chunk`, if any do.
    pub fn range(&self, encoding: &Encoding, chunk: &[u64]) -> Option<Range<u64>> {
        let Self::Rows { start, stride } = *self else {
            return self.slot(encoding, chunk).map(|slot| slot.start..slot.start + u64::from(slot.len));
        };
        let cell = Region::cell(chunk, &encoding.chunks).intersect(&Region::whole(&encoding.shape));
        let item = encoding.fill.len() as u64;
        let offset = |index: Vec<u64>| match index.split_first() {
            Some((row, inner)) => start + row * stride + ravel(inner, &encoding.shape[1..]) * item,
            None => start,
        };
        Some(offset(cell.start())..offset(cell.0.iter().map(|range| range.end - 1).collect()) + item)
    }

    fn slot(&self, encoding: &Encoding, chunk: &[u64]) -> Option<&Slot> {
        let Self::Table { slots, .. } = self else { return None };
        let position = ravel(chunk, &encoding.objects());
        slots.binary_search_by_key(&position, |slot| slot.position).ok().map(|at| &slots[at])
    }

    /// The most stored bytes that a chunk has.
    pub fn largest(&self, encoding: &Encoding) -> u64 {
        match self {
            Self::Objects => encoding.stored_limit(product(&encoding.chunks) * encoding.item.unwrap_or(0) as u64),
            Self::Table { slots, .. } => slots.iter().map(|slot| u64::from(slot.len)).max().unwrap_or(0),
            Self::Rows { .. } if encoding.shape.contains(&0) => 0,
            Self::Rows { .. } => self.range(encoding, &vec![0; encoding.shape.len()]).map_or(0, |at| at.end - at.start),
            Self::Held(_) => 0,
        }
    }

    /// Fills `decoded` with a chunk of fixed-size items, from what is `stored` for it.
    pub fn decode(
        &self,
        encoding: &Encoding,
        chunk: &[u64],
        stored: Option<&[u8]>,
        decoded: &mut [u8],
        scratch: &mut [u8],
    ) -> Result<(), String> {
        match (self, stored) {
            (Self::Held(items), _) if items.len() == decoded.len() => decoded.copy_from_slice(items),
            (Self::Held(items), _) => return Err(format!("it holds {} bytes, not {}", items.len(), decoded.len())),
            (_, None) => block::fill(decoded, &encoding.fill),
            (Self::Objects, Some(stored)) => encoding.codecs.decode(stored, decoded, scratch)?,
            (Self::Rows { stride, .. }, Some(stored)) => {
                let row = decoded.len() / encoding.chunks.first().map_or(1, |&rows| rows as usize);
                for (from, to) in stored.chunks(*stride as usize).zip(decoded.chunks_mut(row)) {
                    let len = from.len().min(row);
                    to[..len].copy_from_slice(&from[..len]);
                }
            }
            (Self::Table { extent, .. }, Some(stored)) => {
                match self.slot(encoding, chunk).map_or(0, |slot| slot.skipped) {
                    0 => encoding.codecs.decode(stored, decoded, scratch)?,
                    skipped => without(&encoding.codecs, skipped).decode(stored, decoded, scratch)?,
                }
                extent.iter().for_each(|extent| fill_beyond(extent, encoding, chunk, decoded));
            }
        }
        Ok(())
    }

    pub fn resident_bytes(&self) -> u64 {
        match self {
            Self::Table { slots, .. } => size_of_val(&**slots) as u64 + 32,
            Self::Held(items) => items.len() as u64 + 32,
            Self::Objects | Self::Rows { .. } => 0,
        }
    }
}

fn without(codecs: &Chain, skipped: u32) -> Chain {
    let applied = codecs.codecs().iter().enumerate().filter(|(number, _)| skipped >> number & 1 == 0);
    Chain::new(applied.map(|(_, codec)| codec.clone()).collect())
}

fn fill_beyond(extent: &[u64], encoding: &Encoding, chunk: &[u64], decoded: &mut [u8]) {
    let (cell, written) = (Region::cell(chunk, &encoding.chunks), Region::whole(extent));
    if written.encloses(&cell.intersect(&Region::whole(&encoding.shape))) {
        return;
    }
    let kept = Region::whole(&cell.intersect(&written).shape());
    for (position, item) in (0..).zip(decoded.chunks_exact_mut(encoding.fill.len())) {
        if !kept.contains(&unravel(position, &encoding.chunks)) {
            item.copy_from_slice(&encoding.fill);
        }
    }
}
