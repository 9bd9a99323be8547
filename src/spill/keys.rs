//! The names of spill files.

/// The name of the spill file of one read block.
pub fn key(array: usize, block: u64) -> String {
    format!("{array}/{block}.spill")
}

/// The inverse of [`key`].
pub fn block_at(key: &str) -> Option<(usize, u64)> {
    let (array, block) = key.strip_suffix(".spill")?.split_once('/')?;
    array.parse().ok().zip(block.parse().ok())
}
