//! The intermediate: one file for each read block, on a local disk or on shared storage.

mod compression;
mod folder;
mod footer;

pub use compression::{codecs, outgrows_page_cache};
pub use folder::{ScratchFolder, check_space, default_parent, is_in_memory, sweep};
pub use footer::{Footer, Piece, checksum};

/// The name of the spill file of one read block.
pub fn key(array: usize, block: u64) -> String {
    format!("{array}/{block}.spill")
}

/// The inverse of [`key`].
pub fn block_at(key: &str) -> Option<(usize, u64)> {
    let (array, block) = key.strip_suffix(".spill")?.split_once('/')?;
    array.parse().ok().zip(block.parse().ok())
}
