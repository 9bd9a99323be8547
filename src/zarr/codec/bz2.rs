//! bzip2.

use bzip2::Compression;
use bzip2::bufread::{BzEncoder, MultiBzDecoder};

use super::output::{Written, read_all};

/// Four bytes for each of the largest block's 900,000, and the tables.
pub const DECODE_WORKSPACE: u64 = 3_800_000;

pub fn encode_workspace(level: u32) -> u64 {
    400_000 + 800_000 * u64::from(level)
}

pub fn decode(input: &[u8], output: &mut [u8]) -> Written {
    read_all(MultiBzDecoder::new(input), output)
}

pub fn encode(level: u32, input: &[u8], output: &mut [u8]) -> Written {
    read_all(BzEncoder::new(input, Compression::new(level)), output)
}
