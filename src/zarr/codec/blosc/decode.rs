//! Reading a frame, whole or in part.

use rayon::prelude::*;

use super::config::Blosc;
use super::header::{self, Header, NUMBER};
use super::method::Method;
use super::sharing::is_worth_sharing;
use super::shuffle::Shuffle;
use crate::block::shuffle::unshuffle;
use crate::zarr::codec::output::{Failure, Written, first, u32_at, undecodable, wrong_length};
use crate::zarr::codec::{deflate, kept, lz4, zstd};

impl Blosc {
    /// Three blocks, for a part of one whose bits are shuffled, and the hungriest of the decoders.
    pub fn decode_workspace(&self, len: u64) -> u64 {
        let decoders = zstd::DECODE_WORKSPACE + deflate::DECODE_WORKSPACE;
        len.saturating_mul(3).min(self.decode_room() as u64) + kept::BUFFER_SLACK as u64 + decoders
    }

    pub fn decode_effort(&self) -> u64 {
        match self.method {
            Method::BloscLz | Method::Lz4 | Method::Lz4Hc | Method::Snappy => 1,
            Method::Zstd => 2,
            Method::Zlib => 5,
        }
    }

    /// The most buffer that a frame may ask for. Left to itself, c-blosc cuts blocks of up to 1 MiB; older versions went
    /// up to 4 MiB at the top level.
    fn decode_room(&self) -> usize {
        3 * self.block_size.max(if self.level == 9 { 4 << 20 } else { 1 << 20 })
    }

    pub fn decode(&self, frame: &[u8], output: &mut [u8]) -> Written {
        let header = Header::parse(frame)?;
        self.decode_from(&header, frame, 0, first(output, header.decoded_len)?)?;
        Ok(header.decoded_len)
    }

    /// Fills `output` with the bytes from `start` on, which lie within the `len` that the chunk must have.
    pub fn decode_range(&self, frame: &[u8], len: u64, start: usize, output: &mut [u8]) -> Result<(), String> {
        self.decode_from(&header_of(frame, len)?, frame, start, output).map_err(explain)
    }

    fn decode_from(&self, header: &Header, frame: &[u8], start: usize, output: &mut [u8]) -> Result<(), Failure> {
        let frame = frame.get(..header.encoded_len).ok_or_else(Failure::truncated)?;
        if header.verbatim {
            output.copy_from_slice(&frame[header::LEN + start..][..output.len()]);
            return Ok(());
        }
        let decode = |block: usize, skip: usize, output: &mut [u8]| {
            let stored = frame.get(u32_at(frame, header::LEN + NUMBER * block)?..).ok_or_else(Failure::truncated)?;
            self.decode_block(header, block, stored, skip, output)
        };
        let size = header.block_size;
        let (head, rest) = output.split_at_mut(output.len().min(start.next_multiple_of(size) - start));
        if !head.is_empty() {
            decode(start / size, start % size, head)?;
        }
        let next = start.div_ceil(size);
        if is_worth_sharing(rest.len()) {
            rest.par_chunks_mut(size).enumerate().try_for_each(|(index, output)| decode(next + index, 0, output))
        } else {
            rest.chunks_mut(size).enumerate().try_for_each(|(index, output)| decode(next + index, 0, output))
        }
    }

    /// Fills `output` with a block's bytes from `skip` on. `stored` starts where the block does.
    pub(super) fn decode_block(
        &self,
        header: &Header,
        block: usize,
        stored: &[u8],
        skip: usize,
        output: &mut [u8],
    ) -> Result<(), Failure> {
        let len = header.decoded_range(block).len();
        let shuffle = header.shuffle.for_block(header.item_size, len);
        let whole = |output: &mut [u8], room: &mut [u8]| {
            if shuffle == Shuffle::None {
                return decompress_streams(header, stored, output);
            }
            decompress_streams(header, stored, &mut room[..len])?;
            shuffle.undo(header.item_size, room, output);
            Ok(())
        };
        let needed = shuffle.room(len) + if output.len() < len { len } else { 0 };
        if needed > self.decode_room() {
            let problem = format!("its blocks of {len} bytes are far larger than 'blocksize' in the metadata says");
            return Err(Failure::Invalid(problem));
        }
        kept::with_buffer(needed, |buffer| {
            let (room, decoded) = buffer.split_at_mut(shuffle.room(len));
            if decoded.is_empty() {
                return whole(output, room);
            }
            let item = header.item_size;
            let in_planes = shuffle == Shuffle::Bytes && header.streams(len) == item && len.is_multiple_of(item);
            if in_planes && skip.is_multiple_of(item) && output.len().is_multiple_of(item) {
                let planes = &mut room[..output.len()];
                decompress_part_of_planes(header, stored, skip / item, &mut decoded[..len / item], planes)?;
                unshuffle(planes, output, item);
                return Ok(());
            }
            whole(decoded, room)?;
            output.copy_from_slice(&decoded[skip..][..output.len()]);
            Ok(())
        })
    }
}

fn decompress_streams(header: &Header, mut stored: &[u8], block: &mut [u8]) -> Result<(), Failure> {
    let streams = header.streams(block.len());
    if !block.len().is_multiple_of(streams) {
        return Err(Failure::invalid("its blocks are not whole items"));
    }
    for output in block.chunks_mut(block.len() / streams) {
        match next_stream(&mut stored)? {
            stream if stream.len() == output.len() => output.copy_from_slice(stream),
            stream => filled(header.method.decompress(stream, output), output.len())?,
        }
    }
    Ok(())
}

/// Fills `planes` with the same stretch, from `first` on, of each of a block's streams. `plane` has room for one.
fn decompress_part_of_planes(
    header: &Header,
    mut stored: &[u8],
    first: usize,
    plane: &mut [u8],
    planes: &mut [u8],
) -> Result<(), Failure> {
    for output in planes.chunks_exact_mut(planes.len() / header.item_size) {
        let (stream, end) = (next_stream(&mut stored)?, first + output.len());
        if stream.len() == plane.len() {
            output.copy_from_slice(&stream[first..end]);
            continue;
        }
        match header.method {
            // Stopping early copies the last match byte by byte, and in a short stream that can be all of it.
            Method::Lz4 | Method::Lz4Hc if stream.len() > plane.len() / 16 => {
                filled(lz4::decompress_start(stream, &mut plane[..end]), end)?
            }
            method => filled(method.decompress(stream, plane), plane.len())?,
        }
        output.copy_from_slice(&plane[first..end]);
    }
    Ok(())
}

fn next_stream<'a>(stored: &mut &'a [u8]) -> Result<&'a [u8], Failure> {
    let len = u32_at(stored, 0)?;
    let stream;
    (stream, *stored) = stored[NUMBER..].split_at_checked(len).ok_or_else(Failure::truncated)?;
    Ok(stream)
}

fn filled(written: Written, expected: usize) -> Result<(), Failure> {
    match written {
        Ok(len) if len == expected => Ok(()),
        Ok(_) | Err(Failure::Overflow) => Err(Failure::invalid("a block has the wrong length")),
        Err(failure) => Err(failure),
    }
}

/// The header of a frame that must hold `len` bytes.
pub(super) fn header_of(frame: &[u8], len: u64) -> Result<Header, String> {
    let header = Header::parse(frame).map_err(explain)?;
    if header.decoded_len as u64 == len { Ok(header) } else { Err(wrong_length(Some(header.decoded_len), len)) }
}

pub(super) fn explain(failure: Failure) -> String {
    match failure {
        Failure::Invalid(problem) => undecodable("blosc", problem),
        Failure::Overflow => undecodable("blosc", "a block is too long"),
    }
}
