//! The names of spill files.

/// The name of a spill file. A shared one has the number of its read block.
pub fn key(array: usize, file: u64) -> String {
    format!("{array}/{file}.spill")
}

/// The inverse of [`key`].
pub fn block_at(key: &str) -> Option<(usize, u64)> {
    let (array, block) = key.strip_suffix(".spill")?.split_once('/')?;
    array.parse().ok().zip(block.parse().ok())
}
