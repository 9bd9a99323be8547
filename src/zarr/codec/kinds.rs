//! Every codec, with the room and the effort that it takes.

use std::sync::Arc;

use super::blosc::Blosc;
use super::checksum::{self, Checksum};
use super::deflate::{self, Wrapper};
use super::filters::{self, Delta};
use super::lzma::Lzma;
use super::output::{Failure, Written, copy, first, same_length};
use super::pcodec::Pcodec;
use super::read_only::{Decoder, ReadOnly};
use super::registered::Registered;
use super::{bz2, kept, lz4, zstd};
use crate::block::shuffle::{shuffle, unshuffle};

/// One step from bytes to bytes.
#[derive(Debug, Clone, PartialEq)]
pub enum Codec {
    Blosc(Blosc),
    Zstd { level: i32, checksum: bool },
    Gzip { level: u32 },
    Zlib { level: u32 },
    Bz2 { level: u32 },
    Lz4 { acceleration: i32 },
    Lzma(Lzma),
    Pcodec(Pcodec),
    Checksum(Checksum),
    Shuffle { item: usize },
    Delta(Delta),
    PackBits,
    Base64,
    Registered(Arc<Registered>),
    ReadOnly(ReadOnly),
}

impl Codec {
    pub fn read_only(decoder: impl Decoder + 'static) -> Self {
        Self::ReadOnly(ReadOnly(Arc::new(decoder)))
    }

    pub fn is_compressor(&self) -> bool {
        match self {
            Self::Registered(codec) => codec.is_compressor(),
            Self::Checksum(_)
            | Self::Shuffle { .. }
            | Self::Delta(_)
            | Self::PackBits
            | Self::Base64
            | Self::ReadOnly(_) => false,
            _ => true,
        }
    }

    pub fn is_checksum(&self) -> bool {
        matches!(self, Self::Checksum(_))
    }

    /// The most that `len` bytes or fewer encode to, here or in another writer.
    pub(super) fn max_encoded(&self, len: u64) -> u64 {
        len.saturating_add(match self {
            Self::Blosc(blosc) => blosc.max_overhead(len),
            Self::Zstd { .. } | Self::Lz4 { .. } => len / 128 + 512,
            // Deflate's fixed codes spend nine bits on some bytes, and a gzip header may carry a file name.
            Self::Gzip { .. } | Self::Zlib { .. } | Self::Bz2 { .. } | Self::Lzma(_) => len / 7 + 1024,
            Self::Pcodec(pcodec) => pcodec.max_overhead(len),
            Self::Checksum(_) => checksum::LEN as u64,
            Self::Shuffle { .. } | Self::Delta(_) => 0,
            Self::PackBits => return len / 8 + 2,
            Self::Base64 => len / 3 + 4,
            Self::Registered(codec) => return codec.max_encoded(len),
            Self::ReadOnly(step) => return step.0.max_encoded(len),
        })
    }

    /// What `len` bytes encode to, where that does not depend on them.
    pub fn exact_encoded(&self, len: u64) -> Option<u64> {
        match self {
            Self::Checksum(_) | Self::Shuffle { .. } | Self::Delta(_) => Some(self.max_encoded(len)),
            Self::Registered(codec) => codec.exact_encoded(len),
            _ => None,
        }
    }

    pub(super) fn decode_effort(&self) -> u64 {
        match self {
            Self::Blosc(blosc) => blosc.decode_effort(),
            Self::Zstd { .. } | Self::Pcodec(_) => 2,
            Self::Gzip { .. } | Self::Zlib { .. } | Self::Registered(_) | Self::ReadOnly(_) => 5,
            Self::Bz2 { .. } | Self::Lzma(_) => 40,
            _ => 1,
        }
    }

    pub(super) fn decode_workspace(&self, len: u64) -> u64 {
        match self {
            Self::Blosc(blosc) => blosc.decode_workspace(len),
            Self::Zstd { .. } => zstd::DECODE_WORKSPACE,
            Self::Gzip { .. } | Self::Zlib { .. } => deflate::DECODE_WORKSPACE,
            Self::Bz2 { .. } => bz2::DECODE_WORKSPACE,
            Self::Lzma(lzma) => lzma.decode_workspace(len),
            Self::Pcodec(pcodec) => pcodec.decode_workspace(len),
            Self::Registered(codec) => codec.workspace(len),
            Self::ReadOnly(step) => step.0.workspace(len),
            Self::Lz4 { .. } | Self::Checksum(_) | Self::Shuffle { .. } | Self::Delta(_) => 0,
            Self::PackBits | Self::Base64 => 0,
        }
    }

    pub(super) fn encode_workspace(&self, len: u64) -> u64 {
        match self {
            Self::Blosc(blosc) => blosc.encode_workspace(len),
            Self::Zstd { level, .. } => zstd::encode_workspace(*level, len),
            Self::Gzip { .. } | Self::Zlib { .. } => deflate::ENCODE_WORKSPACE,
            Self::Bz2 { level } => bz2::encode_workspace(*level),
            Self::Lzma(lzma) => lzma.encode_workspace(len),
            Self::Pcodec(pcodec) => pcodec.encode_workspace(len),
            Self::Registered(codec) => codec.workspace(len),
            Self::ReadOnly(_) => 0,
            Self::Lz4 { .. } | Self::Checksum(_) | Self::Shuffle { .. } | Self::Delta(_) => 0,
            Self::PackBits | Self::Base64 => 0,
        }
    }

    fn make_way(&self) {
        if matches!(self, Self::Bz2 { .. } | Self::Lzma(_) | Self::Pcodec(_) | Self::Registered(_)) {
            kept::release();
        }
    }

    pub(super) fn decode(&self, input: &[u8], output: &mut [u8]) -> Written {
        self.make_way();
        match self {
            Self::Blosc(blosc) => blosc.decode(input, output),
            Self::Zstd { .. } => zstd::decode(input, output),
            Self::Gzip { .. } | Self::Zlib { .. } => deflate::decode(input, output),
            Self::Bz2 { .. } => bz2::decode(input, output),
            Self::Lz4 { .. } => lz4::decode(input, output),
            Self::Lzma(lzma) => lzma.decode(input, output),
            Self::Pcodec(pcodec) => pcodec.decode(input, output),
            Self::Checksum(checksum) => copy(checksum.strip(input)?, output),
            Self::Shuffle { item } => same_length(input, output, |from, to| unshuffle(from, to, (*item).max(1))),
            Self::Delta(delta) => delta.decode(input, output),
            Self::PackBits => filters::unpack_bits(input, output),
            Self::Base64 => filters::from_base64(input, output),
            Self::Registered(codec) => codec.decode(input, output),
            Self::ReadOnly(step) => step.decode(input, output),
        }
    }

    pub(super) fn encode(&self, input: &[u8], output: &mut [u8]) -> Written {
        self.make_way();
        match self {
            Self::Blosc(blosc) => blosc.encode(input, output),
            Self::Zstd { level, checksum } => zstd::encode(*level, *checksum, input, output),
            Self::Gzip { level } => deflate::encode(Wrapper::Gzip, *level, input, output),
            Self::Zlib { level } => deflate::encode(Wrapper::Zlib, *level, input, output),
            Self::Bz2 { level } => bz2::encode(*level, input, output),
            Self::Lz4 { acceleration } => lz4::encode(*acceleration, input, output),
            Self::Lzma(lzma) => lzma.encode(input, output),
            Self::Pcodec(pcodec) => pcodec.encode(input, output),
            Self::Checksum(checksum) => {
                let sealed = first(output, input.len() + checksum::LEN)?;
                copy(input, &mut sealed[checksum.bytes_before()..])?;
                checksum.seal(sealed);
                Ok(sealed.len())
            }
            Self::Shuffle { item } => same_length(input, output, |from, to| shuffle(from, to, (*item).max(1))),
            Self::Delta(delta) => delta.encode(input, output),
            Self::PackBits => filters::pack_bits(input, output),
            Self::Base64 => filters::to_base64(input, output),
            Self::Registered(codec) => codec.encode(input, output),
            Self::ReadOnly(_) => Err(Failure::invalid("it can only be decoded")),
        }
    }
}
