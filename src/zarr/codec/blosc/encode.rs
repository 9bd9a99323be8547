//! Writing a frame.

use rayon::prelude::*;

use super::config::Blosc;
use super::header::{self, Header, MAX_STREAMS, MIN_STREAM, NUMBER, can_split, put_number};
use super::method::Method;
use super::sharing::is_worth_sharing;
use crate::zarr::codec::kept;
use crate::zarr::codec::output::{Failure, Written, copy, first};

const KIB: usize = 1 << 10;

impl Blosc {
    /// Room for every block to be stored as it is, behind its offset and its streams' lengths.
    pub fn max_overhead(&self, len: u64) -> u64 {
        // Rounding down to whole items takes less than half off a block.
        let shortest = if self.block_size == 0 { 8 * KIB } else { self.block_size.max(MIN_STREAM) } / 2;
        let (blocks, split_blocks) = (len / shortest as u64 + 2, len / (32 * KIB) as u64 + 2);
        header::LEN as u64 + NUMBER as u64 * (2 * blocks + MAX_STREAMS as u64 * split_blocks)
    }

    pub fn encode_workspace(&self, len: u64) -> u64 {
        let block = self.block_size_for(len.min(header::MAX_CHUNK as u64) as usize) + self.item_size;
        let buffer = self.shuffle.for_items(self.item_size).room(block) + kept::BUFFER_SLACK;
        buffer as u64 + self.method.encode_workspace(self.level, block as u64)
    }

    pub fn encode(&self, chunk: &[u8], frame: &mut [u8]) -> Written {
        if chunk.len() > header::MAX_CHUNK {
            return Err(Failure::invalid("Blosc holds under 2 GiB: choose smaller chunks, or --compressor zstd"));
        }
        let block_size = self.block_size_for(chunk.len());
        let mut header = Header {
            method: self.method,
            shuffle: self.shuffle.for_items(self.item_size),
            verbatim: self.level == 0 || chunk.len() < MIN_STREAM.max(self.item_size),
            split: self.splits(block_size),
            item_size: self.item_size,
            decoded_len: chunk.len(),
            block_size,
            encoded_len: header::LEN + chunk.len(),
        };
        first(frame, header.encoded_len)?;
        if !header.verbatim {
            match self.encode_blocks(&header, chunk, frame)? {
                len if len <= header.encoded_len => header.encoded_len = len,
                _ => header.verbatim = true,
            }
        }
        if header.verbatim {
            copy(chunk, &mut frame[header::LEN..])?;
        }
        header.write(frame);
        Ok(header.encoded_len)
    }

    fn encode_blocks(&self, header: &Header, chunk: &[u8], frame: &mut [u8]) -> Written {
        let slot = header.block_size + NUMBER * header.streams(header.block_size);
        let worst = header.table_end() + chunk.len() + (slot - header.block_size) * header.blocks();
        let (head, body) = first(frame, worst)?.split_at_mut(header.table_end());
        let offsets = head[header::LEN..].as_chunks_mut::<NUMBER>().0;
        let shared = is_worth_sharing(chunk.len());
        if shared {
            // Each block goes to a slot of its own, and leaves its length in the table until the gaps are closed.
            let slots = body.par_chunks_mut(slot).zip(&mut *offsets);
            chunk.par_chunks(header.block_size).zip(slots).try_for_each(|(block, (slot, offset))| {
                self.encode_block(header, block, slot).map(|len| put_number(offset, 0, len))
            })?;
        }
        let mut end = 0;
        for (index, (block, offset)) in chunk.chunks(header.block_size).zip(offsets).enumerate() {
            let len = if shared {
                let len = u32::from_le_bytes(*offset) as usize;
                body.copy_within(index * slot..index * slot + len, end);
                len
            } else {
                self.encode_block(header, block, &mut body[end..])?
            };
            put_number(offset, 0, header.table_end() + end);
            end += len;
        }
        Ok(header.table_end() + end)
    }

    fn encode_block(&self, header: &Header, block: &[u8], output: &mut [u8]) -> Written {
        let shuffle = header.shuffle.for_block(self.item_size, block.len());
        kept::with_buffer(shuffle.room(block.len()), |room| {
            let mut end = 0;
            for stream in shuffle.apply(self.item_size, block, room).chunks(block.len() / header.streams(block.len())) {
                let (prefix, body) = first(&mut output[end..], NUMBER + stream.len())?.split_at_mut(NUMBER);
                // A stream that keeps its full length is read as uncompressed.
                let len = match self.method.compress(self.level, header.split, stream, body) {
                    Ok(len) if len < stream.len() => len,
                    Ok(_) | Err(Failure::Overflow) => copy(stream, body)?,
                    Err(failure) => return Err(failure),
                };
                put_number(prefix, 0, len);
                end += NUMBER + len;
            }
            Ok(end)
        })
    }

    fn splits(&self, block_size: usize) -> bool {
        self.method != Method::Zstd && can_split(self.item_size, block_size)
    }

    /// The block size that c-blosc gives a chunk of `len` bytes.
    pub fn block_size_for(&self, len: usize) -> usize {
        const KIB_BY_LEVEL: [usize; 10] = [8, 16, 32, 64, 128, 128, 256, 256, 256, 256];
        if len < self.item_size {
            return 1;
        }
        let mut size = match (self.block_size, self.method.is_thorough()) {
            (0, _) if len < 32 * KIB => len,
            (0, false) => KIB_BY_LEVEL[usize::from(self.level)] * KIB,
            (0, true) => KIB_BY_LEVEL[usize::from(self.level)] * KIB * if self.level == 9 { 4 } else { 2 },
            (asked, _) => asked.max(MIN_STREAM),
        };
        if self.level > 0 && self.splits(size) {
            size = (size.min(256 * KIB) * self.item_size).clamp(64 * KIB, 1024 * KIB);
        }
        size = size.min(len);
        if size > self.item_size { size - size % self.item_size } else { size }
    }
}
