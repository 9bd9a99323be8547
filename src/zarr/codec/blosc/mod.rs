//! Blosc 1 frames: a chunk cut into blocks, each shuffled and compressed by itself.
//!
//! The frame is read and written here rather than by c-blosc, so that blocks can be decoded by range, shared between
//! the run's own threads, and coded with contexts and buffers that outlive a chunk. Blocks are cut as c-blosc 1.21 cuts
//! them, which keeps the compressed size that of other writers.

mod decode;
mod encode;
mod header;
mod method;
mod shuffle;
mod table;
#[cfg(test)]
mod tests;

use std::fmt::{self, Display};

pub use method::Method;
use serde_json::{Value, json};
pub use shuffle::Shuffle;
pub use table::BlockTable;

use super::settings::Settings;

/// Below this, sharing a chunk between threads costs more than it saves.
const SHARED_FROM: usize = 4 << 20;

/// How frames are written. A frame says for itself how it is read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Blosc {
    method: Method,
    level: u8,
    shuffle: Shuffle,
    /// The width of the shuffle, which need not be the array's item size.
    item_size: usize,
    /// Zero leaves it to the level and the method.
    block_size: usize,
}

impl Blosc {
    pub(super) fn new(method: Method, level: u8, shuffle: Shuffle) -> Self {
        Self { method, level, shuffle, item_size: 1, block_size: 0 }
    }

    pub(super) fn with_item_size(self, item_size: usize) -> Self {
        // A header has one byte for it.
        Self { item_size: if (1..=255).contains(&item_size) { item_size } else { 1 }, ..self }
    }

    pub(super) fn parse(settings: Settings, item_size: usize) -> Result<Self, String> {
        let blosc = Self {
            method: settings.text("cname")?.unwrap_or("lz4").parse()?,
            level: settings.integer("clevel", 0..=9, 5)? as u8,
            shuffle: match settings.get("shuffle") {
                None => Shuffle::Bytes,
                Some(Value::String(name)) => name.parse()?,
                Some(number) => number.to_string().parse()?,
            },
            item_size,
            block_size: settings.clamped("blocksize", 0..=header::MAX_BLOCK as i64, 0)? as usize,
        };
        let width = settings.integer("typesize", 0..=i64::MAX, 0)? as usize;
        Ok(blosc.with_item_size(if width == 0 { item_size } else { width }))
    }

    pub(super) fn v2_config(&self) -> Value {
        let Self { method, level, shuffle, block_size, .. } = self;
        json!({"cname": method.name(), "clevel": level, "shuffle": *shuffle as i8, "blocksize": block_size})
    }

    pub(super) fn v3_config(&self) -> Value {
        let Self { method, level, shuffle, item_size, block_size } = self;
        let shuffle = shuffle.for_items(*item_size).name();
        json!({"typesize": item_size, "cname": method.name(), "clevel": level, "shuffle": shuffle, "blocksize": block_size})
    }
}

impl Display for Blosc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.method.name(), self.level, self.shuffle.name())
    }
}

/// Whether to spread `len` bytes over the pool that this thread belongs to. Outside a pool, rayon would start its
/// global one.
fn is_worth_sharing(len: usize) -> bool {
    len >= SHARED_FROM && rayon::current_thread_index().is_some() && rayon::current_num_threads() > 1
}
