//! The index that says where each chunk lies in a shard.

use std::ops::Range;

use crc_fast::CrcAlgorithm;

use super::limits;
use crate::grid::product;
use crate::store::Part;
use crate::text::tuple;

pub const SHARDING: &str = "sharding_indexed";

const ENTRY: usize = 16;
const ABSENT: u64 = u64::MAX;

#[derive(Debug, Clone, PartialEq)]
pub struct Shards {
    pub shape: Vec<u64>,
    pub index_at_end: bool,
    pub(super) checksum: bool,
    pub(super) big_endian: bool,
    chunk_count: u64,
}

/// The byte ranges of a shard's chunks. It takes as much memory as the encoded index.
#[derive(Debug, Clone)]
pub struct ShardIndex(Vec<Range<u64>>);

impl Shards {
    /// Shards as they are written: a little-endian index at the end, with a checksum.
    pub fn new(shape: &[u64], chunks: &[u64]) -> Result<Self, String> {
        let divides = |(&shard, &chunk): (&u64, &u64)| shard > 0 && chunk > 0 && shard % chunk == 0;
        if shape.len() != chunks.len() || !shape.iter().zip(chunks).all(divides) {
            return Err(format!("shards of {} are no multiple of chunks of {}", tuple(shape), tuple(chunks)));
        }
        let chunk_count = product(&shape.iter().zip(chunks).map(|(shard, chunk)| shard / chunk).collect::<Vec<_>>());
        if chunk_count > limits::CHUNKS_PER_SHARD {
            return Err(format!("{chunk_count} chunks in a shard are over the limit of {}", limits::CHUNKS_PER_SHARD));
        }
        Ok(Self { shape: shape.to_vec(), index_at_end: true, checksum: true, big_endian: false, chunk_count })
    }

    pub fn index_len(&self) -> u64 {
        self.chunk_count * ENTRY as u64 + if self.checksum { 4 } else { 0 }
    }

    /// Where a shard holds its index.
    pub fn index_part(&self) -> Part {
        if self.index_at_end { Part::Last(self.index_len()) } else { Part::Range(0..self.index_len()) }
    }

    pub fn decode_index(&self, bytes: &[u8]) -> Result<ShardIndex, String> {
        if bytes.len() as u64 != self.index_len() {
            return Err(format!("the shard is truncated: {} bytes for an index of {}", bytes.len(), self.index_len()));
        }
        let (entries, sum) = bytes.split_at(self.chunk_count as usize * ENTRY);
        if self.checksum && sum != crc32c(entries) {
            return Err("the shard's index fails its checksum: the shard is corrupt or truncated".to_owned());
        }
        let number = if self.big_endian { u64::from_be_bytes } else { u64::from_le_bytes };
        let mut ranges = Vec::with_capacity(self.chunk_count as usize);
        for &[offset, len] in entries.as_chunks().0.as_chunks().0 {
            ranges.push(match (number(offset), number(len)) {
                (ABSENT, ABSENT) => ABSENT..ABSENT,
                (offset, len) if offset.saturating_add(len) < limits::EXTENT => offset..offset + len,
                (offset, len) => return Err(format!("the shard's index is corrupt: it names {len} bytes at {offset}")),
            });
        }
        Ok(ShardIndex(ranges))
    }

    /// Writes [`Self::index_len`] bytes, for one range for each chunk in C order.
    pub fn encode_index(&self, ranges: &[Option<Range<u64>>], out: &mut [u8]) {
        assert_eq!(ranges.len() as u64, self.chunk_count, "one entry for each chunk");
        let (entries, sum) = out.split_at_mut(ranges.len() * ENTRY);
        let bytes = if self.big_endian { u64::to_be_bytes } else { u64::to_le_bytes };
        for (entry, range) in entries.as_chunks_mut().0.as_chunks_mut().0.iter_mut().zip(ranges) {
            *entry = range.as_ref().map_or([ABSENT; 2], |range| [range.start, range.end - range.start]).map(bytes);
        }
        if self.checksum {
            sum[..4].copy_from_slice(&crc32c(entries));
        }
    }
}

impl ShardIndex {
    /// The bytes of the chunk at `position`, counted in C order in the shard, if it is stored.
    pub fn get(&self, position: u64) -> Option<Range<u64>> {
        self.0.get(usize::try_from(position).ok()?).filter(|range| range.start != ABSENT).cloned()
    }
}

fn crc32c(bytes: &[u8]) -> [u8; 4] {
    (crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, bytes) as u32).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_round_trip_and_damage_is_an_error() {
        assert_eq!(crc32c(b"123456789"), 0xe306_9283u32.to_le_bytes());
        for checksum in [true, false] {
            let shards = Shards { checksum, ..Shards::new(&[6], &[2]).unwrap() };
            let ranges = [Some(7..9), None, Some(0..7)];
            let mut bytes = vec![0; shards.index_len() as usize];
            shards.encode_index(&ranges, &mut bytes);
            let index = shards.decode_index(&bytes).unwrap();
            assert_eq!([0, 1, 2].map(|position| index.get(position)), ranges);
            crate::testing::fuzz(&[&bytes], |bytes| shards.decode_index(bytes).is_ok());
        }
        assert!(Shards::new(&[5], &[2]).unwrap_err().contains("no multiple"));
    }
}
