//! Where a frame's blocks lie, for reading a stored chunk in part.

use std::ops::Range;

use super::config::Blosc;
use super::decode::{explain, header_of};
use super::header::{self, Header, NUMBER};
use crate::zarr::codec::output::Failure;

/// The head of one stored chunk. It holds eight bytes for each block.
#[derive(Debug)]
pub struct BlockTable {
    blosc: Blosc,
    header: Header,
    starts: Vec<u32>,
    /// The same offsets in ascending order: c-blosc's threads store blocks as they finish them.
    sorted: Vec<u32>,
}

impl Blosc {
    /// How much of a chunk's start holds its table, if it was cut as these settings say, or somewhat finer.
    pub fn head_len(&self, len: u64) -> u64 {
        let blocks = len.div_ceil(self.block_size_for(len as usize) as u64);
        (header::LEN + 16 * NUMBER * blocks as usize) as u64
    }

    /// Reads the table from the start of a chunk of `len` decoded bytes. `None`: it goes on past `head`.
    pub fn block_table(&self, head: &[u8], len: u64) -> Result<Option<BlockTable>, String> {
        let header = header_of(head, len)?;
        let Some(table) = head.get(header::LEN..header.table_end()) else { return Ok(None) };
        let starts: Vec<u32> = table.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        if !starts.iter().all(|&start| (header.table_end()..header.encoded_len).contains(&(start as usize))) {
            return Err(explain(Failure::invalid("a block lies outside the chunk")));
        }
        let mut sorted = starts.clone();
        sorted.sort_unstable();
        Ok(Some(BlockTable { blosc: *self, header, starts, sorted }))
    }
}

impl BlockTable {
    /// The stored bytes that hold the bytes `range` of the decoded chunk.
    pub fn stored_range(&self, range: Range<u64>) -> Range<u64> {
        if self.header.verbatim {
            return header::LEN as u64 + range.start..header::LEN as u64 + range.end;
        }
        let blocks = self.blocks(&range).map(|block| self.block_range(block));
        let all = blocks.reduce(|all, block| all.start.min(block.start)..all.end.max(block.end)).unwrap_or_default();
        all.start as u64..all.end as u64
    }

    /// Fills `decoded` with the bytes `range` of the chunk, given those of [`BlockTable::stored_range`].
    pub fn decode(&self, stored: &[u8], range: Range<u64>, decoded: &mut [u8]) -> Result<(), String> {
        let held = self.stored_range(range.clone());
        if stored.len() as u64 != held.end - held.start {
            return Err(explain(Failure::truncated()));
        }
        if self.header.verbatim {
            decoded.copy_from_slice(stored);
            return Ok(());
        }
        let (start, end) = (range.start as usize, range.end as usize);
        self.blocks(&range).try_for_each(|block| {
            let whole = self.header.decoded_range(block);
            let (from, to) = (whole.start.max(start), whole.end.min(end));
            let stored = &stored[self.starts[block] as usize - held.start as usize..];
            let output = &mut decoded[from - start..to - start];
            self.blosc.decode_block(&self.header, block, stored, from - whole.start, output).map_err(explain)
        })
    }

    fn blocks(&self, range: &Range<u64>) -> Range<usize> {
        let size = self.header.block_size;
        if range.is_empty() { 0..0 } else { range.start as usize / size..(range.end as usize).div_ceil(size) }
    }

    fn block_range(&self, block: usize) -> Range<usize> {
        let start = self.starts[block];
        let next = self.sorted.get(self.sorted.partition_point(|&other| other <= start));
        start as usize..next.map_or(self.header.encoded_len, |&next| next as usize)
    }
}
