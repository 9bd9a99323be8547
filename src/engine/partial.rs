//! Reads only the stored bytes that hold a range of a chunk: the range itself, or the Blosc blocks around it.

use std::ops::Range;

use bytes::Bytes;

use super::describe::chunk_bytes;
use super::reader::{Located, Reader};
use crate::budget::Pool;
use crate::error::Result;
use crate::events::Meter;
use crate::store::Part;
use crate::zarr::codec::blosc::BlockTable;

/// What the bytes fetched for a chunk are.
pub enum Extent {
    Whole,
    /// The wanted range, which is stored as it is.
    Plain,
    Blocks(BlockTable),
}

impl Reader {
    /// Finds the stored bytes of each chunk's decoded `spans`. The array must not be sharded.
    pub async fn locate_parts(
        &self,
        chunks: &[Vec<u64>],
        spans: &[Range<u64>],
        pool: &Pool,
        meter: &Meter,
    ) -> Result<(Located, Vec<Extent>)> {
        let (len, limit) = (chunk_bytes(&self.encoding), self.limit());
        let whole = || (Extent::Whole, Part::Whole { limit });
        let (extents, parts): (Vec<Extent>, Vec<Part>) = match self.encoding.codecs.blosc() {
            // Reading it whole names the chunk that is too long.
            None if self.largest().is_some_and(|largest| largest > len) => chunks.iter().map(|_| whole()).unzip(),
            None => spans.iter().map(|span| (Extent::Plain, Part::Range(span.clone()))).unzip(),
            Some(blosc) => {
                let located = self.locate_objects(chunks, |_| Part::First(blosc.head_len(len).min(limit)));
                let buffer = pool.buffer(located.len).await?;
                let heads: Vec<Option<Bytes>> = self.fetch(located, buffer, meter).await?;
                let blocks = |((head, chunk), span): ((Option<Bytes>, &Vec<u64>), &Range<u64>)| {
                    let table = head.map(|head| blosc.block_table(&head, len)).transpose();
                    let table = table.map_err(|problem| self.error(chunk, problem))?.flatten();
                    let found = table.map(|table| (Part::Range(table.stored_range(span.clone())), table));
                    let found = found.filter(|(part, _)| part.room() <= limit);
                    Ok(found.map_or_else(whole, |(part, table)| (Extent::Blocks(table), part)))
                };
                heads.into_iter().zip(chunks).zip(spans).map(blocks).collect::<Result<_>>()?
            }
        };
        let mut located = self.locate_objects(chunks, |place| parts[place].clone());
        // In few sizes, so that buffers are reused.
        located.len = located.len.next_power_of_two().min(chunks.len() as u64 * limit);
        Ok((located, extents))
    }
}
