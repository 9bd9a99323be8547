//! Four-byte checksums, before or after the bytes that they cover.

use crc_fast::CrcAlgorithm;

use super::output::Failure;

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

    fn sum(self, bytes: &[u8]) -> [u8; LEN] {
        let sum = match self {
            Self::Crc32 => crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, bytes) as u32,
            Self::Crc32c => crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, bytes) as u32,
            Self::Adler32 => simd_adler32::adler32(&bytes),
            Self::Fletcher32 => fletcher32(bytes),
            Self::Jenkins { seed } => lookup3(bytes, seed),
        };
        sum.to_le_bytes()
    }
}

impl Checksum {
    pub(super) fn bytes_before(&self) -> usize {
        if self.at_start { LEN } else { 0 }
    }

    /// Fills in the sum, for which `sealed` has room at the proper end.
    pub(super) fn seal(&self, sealed: &mut [u8]) {
        let (head, tail) = sealed.split_at_mut(if self.at_start { LEN } else { sealed.len() - LEN });
        let (sum, body) = if self.at_start { (head, tail) } else { (tail, head) };
        sum.copy_from_slice(&self.algorithm.sum(body));
    }

    /// The bytes that the sum covers, if it matches them.
    pub(super) fn strip<'a>(&self, sealed: &'a [u8]) -> Result<&'a [u8], Failure> {
        let split = if self.at_start {
            sealed.split_first_chunk()
        } else {
            sealed.split_last_chunk().map(|(body, sum)| (sum, body))
        };
        let (sum, body) = split.ok_or_else(Failure::truncated)?;
        if *sum == self.algorithm.sum(body) { Ok(body) } else { Err(Failure::invalid("the checksum does not match")) }
    }
}

/// HDF5's variant: big-endian words, a last odd byte padded with zero, and 0xffff for a non-zero multiple of 65,535.
fn fletcher32(bytes: &[u8]) -> u32 {
    let fold = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 0xffff + 1 };
    let (mut low, mut high) = (0, 0);
    for run in bytes.chunks(1 << 20) {
        let (words, odd) = run.as_chunks();
        for word in words.iter().copied().chain(odd.first().map(|&byte| [byte, 0])) {
            low += u64::from(u16::from_be_bytes(word));
            high += low;
        }
        (low, high) = (fold(low), fold(high));
    }
    (high << 16 | low) as u32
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
