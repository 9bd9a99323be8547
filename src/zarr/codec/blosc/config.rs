//! The settings of the Blosc codec.

use std::fmt::{self, Display};

use serde_json::{Value, json};

use super::header;
use super::method::Method;
use super::shuffle::Shuffle;
use crate::zarr::codec::settings::Settings;

/// How frames are written. A frame says for itself how it is read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Blosc {
    pub(super) method: Method,
    pub(super) level: u8,
    pub(super) shuffle: Shuffle,
    /// The width of the shuffle, which need not be the array's item size.
    pub(super) item_size: usize,
    /// Zero leaves it to the level and the method.
    pub block_size: usize,
}

impl Blosc {
    pub fn new(method: Method, level: u8, shuffle: Shuffle) -> Self {
        Self { method, level, shuffle, item_size: 1, block_size: 0 }
    }

    pub fn with_item_size(self, item_size: usize) -> Self {
        // A header has one byte for it.
        Self { item_size: if (1..=255).contains(&item_size) { item_size } else { 1 }, ..self }
    }

    pub fn with_block_size(self, block_size: usize) -> Self {
        Self { block_size, ..self }
    }

    pub fn parse(settings: Settings, item_size: usize) -> Result<Self, String> {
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

    pub fn v2_config(&self) -> Value {
        let Self { method, level, shuffle, block_size, .. } = self;
        json!({"cname": method.name(), "clevel": level, "shuffle": *shuffle as i8, "blocksize": block_size})
    }

    pub fn v3_config(&self) -> Value {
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
