//! Deflate, in its gzip and zlib wrappers.

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use super::output::{Failure, Written};

pub const DECODE_WORKSPACE: u64 = 64 << 10;
pub const ENCODE_WORKSPACE: u64 = 512 << 10;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const WINDOW_BITS: u8 = 15;
/// zlib counts the bytes of one call in 32 bits.
const STRIDE: usize = 1 << 30;

#[derive(Clone, Copy)]
pub enum Wrapper {
    Gzip,
    Zlib,
}

/// Takes either wrapper, since writers mix up their names, and any number of gzip members.
pub fn decode(mut input: &[u8], output: &mut [u8]) -> Written {
    if !input.starts_with(&GZIP_MAGIC) {
        // HDF5's chunks are of this kind. libdeflate is the quicker, and zlib says what is wrong with a bad one.
        let quick = libdeflater::Decompressor::new().zlib_decompress(input, output);
        return quick.or_else(|_| inflate(Decompress::new(true), &mut input, output));
    }
    let mut done = 0;
    while input.starts_with(&GZIP_MAGIC) {
        done += inflate(Decompress::new_gzip(WINDOW_BITS), &mut input, &mut output[done..])?;
    }
    Ok(done)
}

/// Decodes one stream, and leaves in `input` what follows it.
fn inflate(mut stream: Decompress, input: &mut &[u8], output: &mut [u8]) -> Written {
    loop {
        let (read, written) = (stream.total_in(), stream.total_out());
        let room = &mut output[written as usize..];
        let (from, stride) = (&input[..input.len().min(STRIDE)], room.len().min(STRIDE));
        let status = stream.decompress(from, &mut room[..stride], FlushDecompress::Finish).map_err(Failure::invalid)?;
        *input = &input[(stream.total_in() - read) as usize..];
        if status == Status::StreamEnd {
            return Ok(stream.total_out() as usize);
        }
        if (read, written) == (stream.total_in(), stream.total_out()) {
            return Err(if input.is_empty() { Failure::truncated() } else { Failure::Overflow });
        }
    }
}

pub fn encode(wrapper: Wrapper, level: u32, input: &[u8], output: &mut [u8]) -> Written {
    // Level 1 of zlib-rs gives up Huffman coding, and with it much of the ratio of zlib's level 1.
    let level = Compression::new(if level == 1 { 2 } else { level });
    let mut stream = match wrapper {
        Wrapper::Gzip => Compress::new_gzip(level, WINDOW_BITS),
        Wrapper::Zlib => Compress::new(level, true),
    };
    loop {
        let (rest, room) = (&input[stream.total_in() as usize..], &mut output[stream.total_out() as usize..]);
        if room.is_empty() {
            return Err(Failure::Overflow);
        }
        let flush = if rest.len() > STRIDE { FlushCompress::None } else { FlushCompress::Finish };
        let (from, stride) = (&rest[..rest.len().min(STRIDE)], room.len().min(STRIDE));
        match stream.compress(from, &mut room[..stride], flush).map_err(Failure::invalid)? {
            Status::StreamEnd => return Ok(stream.total_out() as usize),
            Status::BufError => return Err(Failure::Overflow),
            Status::Ok => {}
        }
    }
}
