//! The compressors inside Blosc, each working on one stream.

use std::ffi::c_int;
use std::str::FromStr;

use crate::zarr::codec::deflate::{self, Wrapper};
use crate::zarr::codec::lz4::{self, c_len, fitted};
use crate::zarr::codec::output::{Failure, Written, copy};
use crate::zarr::codec::zstd;

// Linked for BloscLZ, which exists nowhere else.
use blosc_src as _;

/// BloscLZ's decoder adds up to 255 for each input byte to a signed 32-bit length, and then to a pointer.
const LONGEST_BLOSCLZ: usize = 8_000_000;

unsafe extern "C" {
    fn blosclz_compress(
        level: c_int,
        input: *const u8,
        len: c_int,
        output: *mut u8,
        room: c_int,
        split: c_int,
    ) -> c_int;
    fn blosclz_decompress(input: *const u8, len: c_int, output: *mut u8, room: c_int) -> c_int;
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Method {
    BloscLz,
    Lz4,
    Lz4Hc,
    Snappy,
    Zlib,
    Zstd,
}

impl Method {
    pub const ALL: [Self; 6] = [Self::BloscLz, Self::Lz4, Self::Lz4Hc, Self::Snappy, Self::Zlib, Self::Zstd];

    pub fn name(self) -> &'static str {
        match self {
            Self::BloscLz => "blosclz",
            Self::Lz4 => "lz4",
            Self::Lz4Hc => "lz4hc",
            Self::Snappy => "snappy",
            Self::Zlib => "zlib",
            Self::Zstd => "zstd",
        }
    }

    /// The number in a header, which names the format and not the effort.
    pub(super) fn code(self) -> u8 {
        match self {
            Self::BloscLz => 0,
            Self::Lz4 | Self::Lz4Hc => 1,
            Self::Snappy => 2,
            Self::Zlib => 3,
            Self::Zstd => 4,
        }
    }

    pub(super) fn from_code(code: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|method| method.code() == code)
    }

    /// Whether the method puts ratio before speed, and so gains from longer blocks.
    pub(super) fn is_thorough(self) -> bool {
        matches!(self, Self::Lz4Hc | Self::Zlib | Self::Zstd)
    }

    pub(super) fn compress(self, level: u8, split: bool, input: &[u8], output: &mut [u8]) -> Written {
        match self {
            Self::BloscLz if input.len() > LONGEST_BLOSCLZ => Err(Failure::Overflow),
            // SAFETY: BloscLZ stays within the two lengths, which are at most those of the slices. The level, from 0 to
            // 9, indexes its tables.
            Self::BloscLz => fitted(unsafe {
                let level = level.min(9).into();
                blosclz_compress(level, input.as_ptr(), c_len(input), output.as_mut_ptr(), c_len(output), split.into())
            }),
            Self::Lz4 => lz4::compress(10 - i32::from(level), input, output),
            Self::Lz4Hc => lz4::compress_hard(level.into(), input, output),
            Self::Snappy => copy(&snap::raw::Encoder::new().compress_vec(input).map_err(Failure::invalid)?, output),
            Self::Zlib => deflate::encode(Wrapper::Zlib, level.into(), input, output),
            Self::Zstd => zstd::encode(zstd_level(level), false, input, output),
        }
    }

    pub(super) fn decompress(self, input: &[u8], output: &mut [u8]) -> Written {
        match self {
            Self::BloscLz if input.len() > LONGEST_BLOSCLZ => Err(Failure::invalid("a blosclz stream is over 8 MB")),
            Self::BloscLz => {
                // SAFETY: the decoder checks each step against the two lengths, which are at most those of the slices,
                // and the arm above keeps its sums from overflowing.
                let len =
                    unsafe { blosclz_decompress(input.as_ptr(), c_len(input), output.as_mut_ptr(), c_len(output)) };
                usize::try_from(len).map_err(Failure::invalid)
            }
            Self::Lz4 | Self::Lz4Hc => lz4::decompress(input, output),
            Self::Snappy => snap::raw::Decoder::new().decompress(input, output).map_err(Failure::invalid),
            Self::Zlib => deflate::decode(input, output),
            Self::Zstd => zstd::decode(input, output),
        }
    }

    pub(super) fn encode_workspace(self, level: u8, len: u64) -> u64 {
        match self {
            Self::BloscLz | Self::Lz4 => 0,
            Self::Lz4Hc => 320 << 10,
            Self::Snappy => len + len / 6 + (64 << 10),
            Self::Zlib => deflate::ENCODE_WORKSPACE,
            Self::Zstd => zstd::encode_workspace(zstd_level(level), len),
        }
    }
}

fn zstd_level(level: u8) -> i32 {
    if level < 9 { 2 * i32::from(level) - 1 } else { zstd_safe::max_c_level() }
}

impl FromStr for Method {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|method| method.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("Blosc has no compressor '{name}': it has {}", Self::ALL.map(Self::name).join(", ")))
    }
}
