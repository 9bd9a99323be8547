//! Four-byte checksums, before or after the bytes that they cover.

use std::borrow::Cow;

use crc_fast::CrcAlgorithm;
use zarrs::array::BytesToBytesCodecTraits;
use zarrs::array::codec::{Adler32Codec, Fletcher32Codec};
use zarrs::metadata_ext::codec::adler32::Adler32CodecConfigurationChecksumLocation as Location;

use super::output::Failure;
use crate::zarr::registry;

pub const LEN: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Algorithm {
    Crc32,
    Crc32c,
    Adler32,
    Fletcher32,
    Jenkins { seed: u32 },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Checksum {
    pub(super) algorithm: Algorithm,
    pub(super) at_start: bool,
}

impl Algorithm {
    /// Where numcodecs puts the sum unless it is told.
    pub(super) fn usually_at_start(self) -> bool {
        matches!(self, Self::Crc32 | Self::Adler32)
    }

    fn sum(self, bytes: &[u8]) -> Result<[u8; LEN], Failure> {
        let sum = match self {
            Self::Crc32 => crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, bytes) as u32,
            Self::Crc32c => crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, bytes) as u32,
            Self::Adler32 => return sum_by(&Adler32Codec::new(Location::End), bytes.into()),
            Self::Fletcher32 => return sum_by(&Fletcher32Codec::new(), in_whole_words(bytes)),
            Self::Jenkins { seed } => lookup3(bytes, seed),
        };
        Ok(sum.to_le_bytes())
    }
}

impl Checksum {
    pub(super) fn bytes_before(&self) -> usize {
        if self.at_start { LEN } else { 0 }
    }

    /// The heap that the sum of `len` bytes takes: zarrs copies them.
    pub(super) fn workspace(&self, len: u64) -> u64 {
        let copies = match self.algorithm {
            Algorithm::Adler32 => 1,
            Algorithm::Fletcher32 => 2,
            _ => 0,
        };
        len.saturating_add(2 * LEN as u64).saturating_mul(copies)
    }

    /// Fills in the sum, for which `sealed` has room at the proper end.
    pub(super) fn seal(&self, sealed: &mut [u8]) -> Result<(), Failure> {
        let (head, tail) = sealed.split_at_mut(if self.at_start { LEN } else { sealed.len() - LEN });
        let (sum, body) = if self.at_start { (head, tail) } else { (tail, head) };
        sum.copy_from_slice(&self.algorithm.sum(body)?);
        Ok(())
    }

    /// The bytes that the sum covers, if it matches them.
    pub(super) fn strip<'a>(&self, sealed: &'a [u8]) -> Result<&'a [u8], Failure> {
        let split = if self.at_start {
            sealed.split_first_chunk()
        } else {
            sealed.split_last_chunk().map(|(body, sum)| (sum, body))
        };
        let (sum, body) = split.ok_or_else(Failure::truncated)?;
        if *sum == self.algorithm.sum(body)? { Ok(body) } else { Err(Failure::invalid("the checksum does not match")) }
    }
}

/// The sum that one of zarrs's codecs puts after `bytes`.
fn sum_by(codec: &dyn BytesToBytesCodecTraits, bytes: Cow<[u8]>) -> Result<[u8; LEN], Failure> {
    let sealed = codec.encode(bytes, registry::options()).map_err(Failure::invalid)?;
    sealed.last_chunk().copied().ok_or_else(Failure::truncated)
}

/// HDF5 and numcodecs pad a last odd byte with zero, where zarrs would leave it out of the sum.
fn in_whole_words(bytes: &[u8]) -> Cow<'_, [u8]> {
    if bytes.len().is_multiple_of(2) { bytes.into() } else { [bytes, &[0]].concat().into() }
}

/// Bob Jenkins's lookup3 hash, on little-endian words.
fn lookup3(bytes: &[u8], seed: u32) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32).wrapping_add(seed); 3];
    let mut blocks = bytes.chunks(12).peekable();
    while let Some(block) = blocks.next() {
        let mut padded = [0; 12];
        padded[..block.len()].copy_from_slice(block);
        for (lane, word) in state.iter_mut().zip(padded.as_chunks().0) {
            *lane = lane.wrapping_add(u32::from_le_bytes(*word));
        }
        if blocks.peek().is_some() {
            for (round, rotation) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
                let [this, next, previous] = [round % 3, (round + 1) % 3, (round + 2) % 3];
                state[this] = state[this].wrapping_sub(state[previous]) ^ state[previous].rotate_left(rotation);
                state[previous] = state[previous].wrapping_add(state[next]);
            }
        } else {
            for (round, rotation) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
                let (this, previous) = ((round + 2) % 3, state[(round + 1) % 3]);
                state[this] = (state[this] ^ previous).wrapping_sub(previous.rotate_left(rotation));
            }
        }
    }
    state[2]
}
