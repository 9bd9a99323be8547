//! Making pieces smaller. One that is shorter than its items is a Blosc frame, or is packed.

use super::packing::{pack, unpack};
use crate::zarr::Compressor;
use crate::zarr::codec::Chain;

/// The first byte of a packed piece. That of a Blosc frame is 2.
const PACKED: u8 = 0xb1;
/// So much of a piece is compressed to see whether that pays.
const SAMPLE: usize = 32 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    /// For the page cache, where only packing is quicker than the pages that it saves.
    Packing,
    /// For a disk: packing, unless LZ4 does far better.
    Adaptive,
    /// For shared scratch, whose format knows nothing else.
    Lz4,
}

impl Compression {
    /// The choice for `bytes` of local scratch.
    pub fn for_local(bytes: u64) -> Self {
        // Linux lets about a fifth of the memory wait to be written.
        let stays_in_cache = crate::machine::memory(1).is_some_and(|memory| bytes <= memory.amount / 5);
        if stays_in_cache { Self::Packing } else { Self::Adaptive }
    }
}

/// Compresses and restores the pieces of one array.
pub struct PieceCodec {
    item: usize,
    lz4: Chain,
}

impl PieceCodec {
    pub fn new(item: usize) -> Self {
        // Small blocks and a quick setting: it only has to be faster than the disk.
        let compressor: Compressor = "blosc:lz4:2:shuffle".parse().expect("it is a valid compressor");
        Self { item, lz4: Chain::new(compressor.codec(item).into_iter().collect()) }
    }

    /// The room that [`Self::compress`] needs for `len` bytes of items.
    pub fn room(&self, len: u64) -> u64 {
        self.lz4.max_encoded(len)
    }

    /// The length of what it wrote to `room`, unless the items are better stored as they are.
    pub fn compress(&self, compression: Compression, items: &[u8], room: &mut [u8]) -> Option<usize> {
        match compression {
            Compression::Packing => self.packed(items, room),
            Compression::Lz4 => self.in_lz4(items, room),
            Compression::Adaptive => {
                let middle = &items[items.len() / 2 / self.item * self.item..];
                let sample = &middle[..middle.len().min(SAMPLE)];
                let packed = self.packed(sample, room).unwrap_or(sample.len());
                let suits_lz4 = self.in_lz4(sample, room).is_some_and(|len| len < packed / 5 * 4);
                if suits_lz4 { self.in_lz4(items, room) } else { self.packed(items, room) }
            }
        }
    }

    /// Fills `items`, unless `stored` is not a piece of their length.
    pub fn restore(&self, stored: &[u8], items: &mut [u8]) -> Option<()> {
        match stored {
            [PACKED, packed @ ..] => unpack(packed, self.item, items),
            frame => self.lz4.decode(frame, items, &mut []).ok(),
        }
    }

    fn packed(&self, items: &[u8], room: &mut [u8]) -> Option<usize> {
        // A smaller gain would not pay for the unpacking.
        let (mark, packed) = room[..items.len() / 8 * 7].split_first_mut()?;
        *mark = PACKED;
        Some(1 + pack(items, self.item, packed)?)
    }

    fn in_lz4(&self, items: &[u8], room: &mut [u8]) -> Option<usize> {
        self.lz4.encode(items, room, &mut []).ok().filter(|&len| len < items.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_gets_whichever_is_much_smaller() {
        let mut random = fastrand::Rng::with_seed(1);
        let field: Vec<u32> = (0..50_000).map(|_| (280.0 + random.u8(..) as f32 / 512.0).to_bits()).collect();
        let labels: Vec<u32> = (0..50_000u32).map(|i| (i / 200).wrapping_mul(0x9e37_79b9)).collect();
        for (words, is_packed, most) in [(field, true, 55_000), (labels, false, 20_000)] {
            let (codec, items) =
                (PieceCodec::new(4), words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
            let (mut room, mut back) = (vec![0; codec.room(200_000) as usize], vec![0; 200_000]);
            let len = codec.compress(Compression::Adaptive, &items, &mut room).unwrap();
            assert!(len < most && (room[0] == PACKED) == is_packed, "{len}");
            assert!(codec.restore(&room[..len], &mut back).is_some() && back == items);
        }
    }
}
