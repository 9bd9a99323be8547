//! What is refused as too large. docs/formats.md states the same figures.

use crate::grid::product;
use crate::text::tuple;
use crate::units::Size;

/// Bytes of one metadata document, consolidated ones included.
pub const DOCUMENT: u64 = 256 << 20;
pub const GROUP_DEPTH: usize = 32;
pub const NODES: usize = 1_000_000;
pub const RANK: usize = 32;
pub const CODECS: usize = 32;
pub const SHARD_DEPTH: usize = 4;
pub const ITEM: usize = 4 << 20;
pub const DECODED_CHUNK: u64 = 64 << 30;
pub const CHUNKS_PER_SHARD: u64 = 1 << 26;
/// Elements and bytes of an array, padded to whole objects. Below this, no index arithmetic overflows.
pub const EXTENT: u64 = 1 << 62;

pub fn check_extent(shape: &[u64], object: &[u64], item: usize) -> Result<(), String> {
    // An empty axis counts as one object, or it would hide an overflow among the others.
    let pad = |(length, &step): (&u64, &u64)| length.div_ceil(step).max(1).saturating_mul(step);
    let padded: Vec<u64> = shape.iter().zip(object).map(pad).collect();
    if product(&padded).saturating_mul(item.max(1) as u64) >= EXTENT {
        let (shape, object) = (tuple(shape), tuple(object));
        return Err(format!("shape {shape} in chunks of {object} overflows the limit of 2^62 elements and bytes"));
    }
    Ok(())
}

pub fn check_chunk(chunks: &[u64], item: usize) -> Result<(), String> {
    let bytes = product(chunks).saturating_mul(item.max(1) as u64);
    if bytes > DECODED_CHUNK {
        return Err(format!("a chunk of {} decodes to {}, over the limit of 64 GiB", tuple(chunks), Size(bytes)));
    }
    Ok(())
}
