//! The end of a spill file, which says where its pieces are.
//!
//! A file holds its pieces one after another, then 16 bytes for each piece (offset `u64`, length `u32`,
//! CRC-32C `u32`), then 16 more (the magic, a version `u32`, the CRC-32C of the entries), all little-endian.
//! A piece of length zero is all fill, and one shorter than its items is compressed. Readers
//! know the number of pieces from the plan.

use std::ops::Range;

use crate::plan::SpillGrid;

const MAGIC: &[u8; 8] = b"rechunkS";
const VERSION: u32 = 1;
const ENTRY: usize = SpillGrid::ENTRY as usize;

pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, bytes) as u32
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Piece {
    pub offset: u64,
    pub len: u32,
    pub checksum: u32,
}

impl Piece {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.len.into())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Footer(pub Vec<Piece>);

impl Footer {
    pub fn encoded_len(pieces: u64) -> u64 {
        SpillGrid::footer_bytes(1, pieces)
    }

    /// The size of the file that it ends.
    pub fn file_len(&self) -> u64 {
        self.0.iter().map(|piece| u64::from(piece.len)).sum::<u64>() + Self::encoded_len(self.0.len() as u64)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity((self.0.len() + 1) * ENTRY);
        for piece in &self.0 {
            bytes.extend(piece.offset.to_le_bytes());
            bytes.extend(piece.len.to_le_bytes());
            bytes.extend(piece.checksum.to_le_bytes());
        }
        let sum = checksum(&bytes);
        bytes.extend(MAGIC);
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend(sum.to_le_bytes());
        bytes
    }

    /// The entries at `places` of a footer for so many `pieces`.
    pub fn decode(bytes: &[u8], pieces: u64, places: Range<u64>) -> Result<Self, String> {
        let fields = |entry: &[u8; ENTRY]| {
            let all = u128::from_le_bytes(*entry);
            Piece { offset: all as u64, len: (all >> 64) as u32, checksum: (all >> 96) as u32 }
        };
        let whole = bytes.len() as u64 == Self::encoded_len(pieces);
        let Some((entries, end)) = bytes.split_last_chunk::<ENTRY>().filter(|(_, end)| whole && end.starts_with(MAGIC))
        else {
            return Err("it does not end as a spill file does".to_owned());
        };
        match fields(end) {
            Piece { len: VERSION, checksum: sum, .. } if sum == checksum(entries) => {
                Ok(Self(entries.as_chunks().0[places.start as usize..places.end as usize].iter().map(fields).collect()))
            }
            Piece { len: VERSION, .. } => Err("its footer fails its checksum".to_owned()),
            Piece { len: version, .. } => Err(format!("it has format {version}, and this rechunk reads {VERSION}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_intact_footer_decodes() {
        let footer = Footer(vec![Piece { offset: 1 << 40, len: 7, checksum: 9 }, Piece::default()]);
        let encoded = footer.encode();
        assert_eq!(Footer::decode(&encoded, 2, 0..2).unwrap(), footer);
        crate::testing::fuzz(&[&encoded], |bytes| {
            let accepted = Footer::decode(bytes, 2, 1..2).is_ok();
            assert_eq!(accepted, bytes == encoded);
            accepted
        });
    }
}
