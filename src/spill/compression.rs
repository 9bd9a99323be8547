//! Pieces that are bound for a disk or a network are compressed. One that is shorter than its items is a Blosc frame.

use crate::zarr::Compressor;
use crate::zarr::codec::Chain;

/// Small blocks and a quick setting: it only has to be faster than the disk.
pub fn codecs(item: usize) -> Chain {
    let compressor: Compressor = "blosc:lz4:2:shuffle".parse().expect("it is a valid compressor");
    Chain::new(compressor.codec(item).into_iter().collect())
}

/// Whether `bytes` of local scratch are too many to stay in the page cache, where compressing them would only cost time.
pub fn outgrows_page_cache(bytes: u64) -> bool {
    // Linux lets about a fifth of the memory wait to be written.
    crate::machine::memory(1).is_none_or(|memory| bytes > memory.amount / 5)
}
