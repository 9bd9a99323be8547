//! Reading coordinates within the memory cap.

use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::events::Counter;
use crate::grid::{Region, product};
use crate::store::Store;
use crate::zarr::members::read_values;
use crate::zarr::{Array, read_memory, read_region};

pub struct Source<'a> {
    pub store: &'a Store,
    pub memory: u64,
    /// The least `memory` with which all reads so far would have worked.
    pub needed: Counter,
}

impl Source<'_> {
    pub async fn whole(&self, array: &Array) -> Result<Vec<u8>> {
        self.needed.raise_to(read_memory(array, product(&array.shape))?);
        read_region(self.store, array, &Region::whole(&array.shape), self.memory).await
    }

    pub async fn stretch(&self, coordinate: &Array, indices: Range<u64>) -> Result<Vec<u8>> {
        // A stretch is one chunk, or up to an eighth of the memory.
        self.needed.raise_to(read_memory(coordinate, coordinate.chunks[0])? / 7 * 8 + 8);
        read_region(self.store, coordinate, &Region(vec![indices]), self.memory).await
    }

    /// The same of variable-length strings, framed.
    pub async fn strings(&self, coordinate: &Array, indices: Range<u64>) -> Result<Vec<u8>> {
        let members = coordinate.as_members(&Arc::new(self.store.clone()))?;
        let framed = read_values(&members, &Region(vec![indices]), self.memory / 2).await?;
        // As stored, decoded, cut and framed again.
        self.needed.raise_to(4 * framed.len() as u64);
        Ok(framed)
    }

    /// Consecutive stretches of whole chunks that cover a coordinate, each small enough to read at once.
    pub fn stretches(&self, coordinate: &Array, item_size: usize) -> impl Iterator<Item = Range<u64>> + use<> {
        let (length, chunk) = (coordinate.shape[0], coordinate.chunks[0].max(1));
        let step = (self.memory / 8 / item_size as u64 / chunk).max(1) * chunk;
        (0..length.div_ceil(step)).map(move |number| number * step..(number * step).saturating_add(step).min(length))
    }
}
