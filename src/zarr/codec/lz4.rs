//! LZ4 blocks: bare, as Blosc holds them, and after a four-byte length, as numcodecs stores them.

use std::ffi::c_int;

use lz4_sys::{LZ4_compress_HC, LZ4_compress_fast, LZ4_decompress_safe};

use super::output::{Failure, Written, first, u32_at};

const MAX_INPUT: usize = 0x7e00_0000;
const PREFIX: usize = 4;

unsafe extern "C" {
    fn LZ4_decompress_safe_partial(input: *const u8, output: *mut u8, len: c_int, wanted: c_int, room: c_int) -> c_int;
}

pub fn decode(input: &[u8], output: &mut [u8]) -> Written {
    let len = u32_at(input, 0)?;
    match decompress(&input[PREFIX..], first(output, len)?)? {
        found if found == len => Ok(len),
        _ => Err(Failure::truncated()),
    }
}

pub fn encode(acceleration: i32, input: &[u8], output: &mut [u8]) -> Written {
    if input.len() > MAX_INPUT {
        return Err(Failure::invalid("lz4 holds under 2 GiB: choose smaller chunks, or --compressor zstd"));
    }
    first(output, PREFIX)?.copy_from_slice(&(input.len() as u32).to_le_bytes());
    Ok(PREFIX + compress(acceleration, input, &mut output[PREFIX..])?)
}

pub fn decompress(input: &[u8], output: &mut [u8]) -> Written {
    // SAFETY: LZ4's safe decoder stays within the two lengths, which are at most those of the slices.
    let len =
        unsafe { LZ4_decompress_safe(input.as_ptr().cast(), output.as_mut_ptr().cast(), c_len(input), c_len(output)) };
    usize::try_from(len).map_err(|_| Failure::invalid("an lz4 block is malformed"))
}

/// Decodes only as much as `output` holds.
pub fn decompress_start(input: &[u8], output: &mut [u8]) -> Written {
    let (from, to, wanted) = (input.as_ptr(), output.as_mut_ptr(), c_len(output));
    // SAFETY: as for `decompress`.
    let len = unsafe { LZ4_decompress_safe_partial(from, to, c_len(input), wanted, wanted) };
    usize::try_from(len).map_err(|_| Failure::invalid("an lz4 block is malformed"))
}

pub fn compress(acceleration: i32, input: &[u8], output: &mut [u8]) -> Written {
    // SAFETY: LZ4 stays within the two lengths, which are at most those of the slices.
    fitted(unsafe {
        LZ4_compress_fast(input.as_ptr().cast(), output.as_mut_ptr().cast(), c_len(input), c_len(output), acceleration)
    })
}

pub fn compress_hard(level: i32, input: &[u8], output: &mut [u8]) -> Written {
    // SAFETY: LZ4 stays within the two lengths, which are at most those of the slices.
    fitted(unsafe {
        LZ4_compress_HC(input.as_ptr().cast(), output.as_mut_ptr().cast(), c_len(input), c_len(output), level)
    })
}

/// A slice's length for a C function, never more than the true one.
pub fn c_len(bytes: &[u8]) -> c_int {
    c_int::try_from(bytes.len()).unwrap_or(c_int::MAX)
}

/// The result of a C compressor that answers zero when it runs out of room.
pub fn fitted(len: c_int) -> Written {
    if len > 0 { Ok(len as usize) } else { Err(Failure::Overflow) }
}
