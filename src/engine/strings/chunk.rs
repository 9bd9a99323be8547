//! The strings of a target chunk: gathered from the source, or kept from the chunk that the target has.

use std::sync::Arc;

use bytes::Bytes;

use super::block::{StringBlock, read_chunk};
use crate::engine::shared::Shared;
use crate::error::Result;
use crate::grid::{Region, unravel};
use crate::zarr::framing;

#[derive(Clone)]
pub struct StringChunk {
    pub block: Arc<StringBlock>,
    pub region: Region,
    /// The target's chunk, decoded, if it was read and is stored.
    pub found: Option<Bytes>,
}

impl StringChunk {
    pub async fn new(shared: &Shared, block: &Arc<StringBlock>, region: Region, reads_target: bool) -> Result<Self> {
        let index = region.cells_touched(&block.array.spec().chunks).start();
        let found =
            if reads_target { read_chunk(shared, &block.array, |array| &array.target, &index).await? } else { None };
        Ok(Self { block: block.clone(), region, found })
    }

    /// What the target has, in stored order.
    pub fn stored(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let fill = &self.block.array.transfer.target.fill[..];
        self.found.as_deref().map(framing::items).into_iter().flatten().chain(std::iter::repeat(fill))
    }

    /// What it is to have.
    pub fn items<'a>(&'a self, handles: &'a mut [u8]) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
        let base = self.block.array.base_at(&self.region);
        let pairs = self.block.gather(&self.region, handles).zip(self.stored()).enumerate();
        pairs.map(move |(position, (gathered, stored))| match base {
            Some(base) if !base.has_fresh(&self.place(position)) => stored,
            _ => gathered,
        })
    }

    /// Whether `items` change what readers see.
    pub fn differs<'a>(&'a self, items: impl Iterator<Item = &'a [u8]>) -> bool {
        let Some(base) = self.block.array.base_at(&self.region) else { return false };
        items
            .zip(self.stored())
            .enumerate()
            .any(|(position, (new, old))| new != old && base.meets(&self.place(position)))
    }

    /// The box of the one item at `position` in stored order.
    fn place(&self, position: usize) -> Region {
        let (target, mut index) = (&self.block.array.transfer.target, self.region.start());
        let stored_shape: Vec<u64> = target.order.iter().map(|&axis| target.chunks[axis]).collect();
        target.order.iter().zip(unravel(position as u64, &stored_shape)).for_each(|(&axis, i)| index[axis] += i);
        index.into_iter().map(|i| i..i + 1).collect()
    }
}
