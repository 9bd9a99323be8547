//! All that is needed to find, decode and encode an array's chunks.

use super::codec::{Chain, Codec};
use super::keys::Keys;
use super::shards::Shards;
use crate::grid::Region;
use crate::units::KIB;

#[derive(Debug, Clone)]
pub struct Encoding {
    pub shape: Vec<u64>,
    pub chunks: Vec<u64>,
    /// The axes of a decoded chunk, slowest first.
    pub order: Vec<usize>,
    /// Bytes of a stored item. `None`: they vary.
    pub item: Option<usize>,
    /// The item that an absent chunk reads as. One of variable length comes without its length.
    pub fill: Vec<u8>,
    /// `false`: readers do not agree on what an absent chunk holds, so every chunk is written.
    pub has_fill: bool,
    pub codecs: Chain,
    pub shards: Option<Shards>,
    pub keys: Keys,
}

impl Encoding {
    /// In C order and without shards, as the arrays of a file are.
    pub fn plain(shape: Vec<u64>, chunks: Vec<u64>, item: Option<usize>, fill: Vec<u8>, codecs: Vec<Codec>) -> Self {
        let (order, codecs) = ((0..shape.len()).collect(), Chain::new(codecs));
        Self { shape, chunks, order, item, fill, has_fill: true, codecs, shards: None, keys: Keys::V3 }
    }

    /// The shape of what is stored under one key.
    pub fn object(&self) -> &[u64] {
        self.shards.as_ref().map_or(&self.chunks, |shards| &shards.shape)
    }

    /// The most that a chunk of `len` decoded bytes is stored in. Other encoders than ours add headers, or do worse on
    /// noise.
    pub fn stored_limit(&self, len: u64) -> u64 {
        self.codecs.max_encoded(len).saturating_add(KIB + len / 128)
    }

    /// How many objects lie along each axis.
    pub fn objects(&self) -> Vec<u64> {
        self.shape.iter().zip(self.object()).map(|(length, &object)| length.div_ceil(object)).collect()
    }

    /// The smallest box of whole objects that holds all `boxes`, unless they are empty.
    pub fn objects_around(&self, boxes: impl Iterator<Item = Region>) -> Option<Region> {
        let objects = boxes.filter(|region| !region.is_empty()).reduce(|a, b| a.hull(&b))?.cells_touched(self.object());
        let along = objects.0.iter().zip(self.object()).map(|(range, length)| range.start * length..range.end * length);
        Some(along.collect::<Region>().intersect(&Region::whole(&self.shape)))
    }

    /// The key of an object, relative to the array.
    pub fn key(&self, index: &[u64]) -> String {
        self.keys.key(index)
    }

    /// The object that a key names, if it is one of this array's.
    pub fn index_of(&self, key: &str) -> Option<Vec<u64>> {
        let inside = |((i, length), &object): ((&u64, &u64), &u64)| *i < length.div_ceil(object);
        let index = self.keys.index(key, self.shape.len())?;
        index.iter().zip(&self.shape).zip(self.object()).all(inside).then_some(index)
    }
}
