//! The 16 bytes that open a frame. The offsets of the blocks follow them, unless the frame is verbatim.

use std::ops::Range;

use super::method::Method;
use super::shuffle::Shuffle;
use crate::zarr::codec::output::{Failure, u32_at};

pub const LEN: usize = 16;
/// The bytes of a block's offset, and of a stream's length.
pub const NUMBER: usize = 4;
pub const MAX_CHUNK: usize = i32::MAX as usize - LEN;
pub const MAX_BLOCK: usize = (i32::MAX as usize - 255 * NUMBER) / 3;
/// Anything shorter is not compressed by itself.
pub const MIN_STREAM: usize = 128;
pub const MAX_STREAMS: usize = 16;

const VERSION: u8 = 2;
const METHOD_VERSION: u8 = 1;
const BYTE_SHUFFLE: u8 = 1;
const VERBATIM: u8 = 2;
const BIT_SHUFFLE: u8 = 4;
const RESERVED: u8 = 8;
const UNSPLIT: u8 = 16;
const METHOD_SHIFT: u8 = 5;

#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub method: Method,
    pub shuffle: Shuffle,
    /// The chunk follows as it is.
    pub verbatim: bool,
    /// A block is compressed as one stream for each byte of an item.
    pub split: bool,
    pub item_size: usize,
    pub decoded_len: usize,
    pub block_size: usize,
    pub encoded_len: usize,
}

impl Header {
    pub fn parse(frame: &[u8]) -> Result<Self, Failure> {
        let &[version, _, flags, item_size, ..] = frame.first_chunk::<LEN>().ok_or_else(Failure::truncated)?;
        if !(1..=VERSION).contains(&version) || flags & RESERVED != 0 {
            return Err(Failure::invalid("it does not start with a Blosc 1 header"));
        }
        let header = Self {
            method: Method::from_code(flags >> METHOD_SHIFT)
                .ok_or_else(|| Failure::invalid("its compressor is unknown"))?,
            shuffle: match flags {
                _ if flags & BYTE_SHUFFLE != 0 && item_size > 1 => Shuffle::Bytes,
                _ if flags & BIT_SHUFFLE != 0 => Shuffle::Bits,
                _ => Shuffle::None,
            },
            verbatim: flags & VERBATIM != 0,
            split: flags & UNSPLIT == 0,
            item_size: item_size.into(),
            decoded_len: u32_at(frame, 4)?,
            block_size: u32_at(frame, 8)?.max(1),
            encoded_len: u32_at(frame, 12)?,
        };
        let least = if header.verbatim { LEN + header.decoded_len } else { header.table_end() };
        if item_size == 0 || header.encoded_len < least {
            return Err(Failure::invalid("the sizes in its header disagree"));
        }
        Ok(header)
    }

    pub fn write(&self, frame: &mut [u8]) {
        let flags = [
            (self.shuffle == Shuffle::Bytes, BYTE_SHUFFLE),
            (self.verbatim, VERBATIM),
            (self.shuffle == Shuffle::Bits, BIT_SHUFFLE),
            (!self.split, UNSPLIT),
        ];
        let flags =
            flags.iter().filter(|(set, _)| *set).fold(self.method.code() << METHOD_SHIFT, |all, (_, bit)| all | bit);
        frame[..4].copy_from_slice(&[VERSION, METHOD_VERSION, flags, self.item_size as u8]);
        for (at, number) in [(4, self.decoded_len), (8, self.block_size), (12, self.encoded_len)] {
            put_number(frame, at, number);
        }
    }

    pub fn blocks(&self) -> usize {
        self.decoded_len.div_ceil(self.block_size)
    }

    /// Where the offsets end and the data starts.
    pub fn table_end(&self) -> usize {
        LEN + if self.verbatim { 0 } else { NUMBER * self.blocks() }
    }

    /// The bytes of the chunk that a block holds.
    pub fn decoded_range(&self, block: usize) -> Range<usize> {
        block * self.block_size..self.decoded_len.min((block + 1) * self.block_size)
    }

    /// The streams in a block of `len` bytes. A short last block is never split.
    pub fn streams(&self, len: usize) -> usize {
        if self.split && len == self.block_size && can_split(self.item_size, len) { self.item_size } else { 1 }
    }
}

pub fn can_split(item_size: usize, block_size: usize) -> bool {
    item_size <= MAX_STREAMS && block_size / item_size >= MIN_STREAM
}

pub fn put_number(bytes: &mut [u8], at: usize, number: usize) {
    bytes[at..at + NUMBER].copy_from_slice(&(number as u32).to_le_bytes());
}
