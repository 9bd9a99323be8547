//! One array of one part: finding its chunks, and decoding them.

use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;

use super::places::Places;
use crate::budget::{Buffer, Pool};
use crate::error::{Error, Result};
use crate::grid::{Region, product};
use crate::key;
use crate::store::{Fetched, Part, Read, Store};
use crate::text::tuple;
use crate::zarr::conversion::Conversion;
use crate::zarr::encoding::Encoding;
use crate::zarr::shards::ShardIndex;

#[derive(Debug, Clone)]
pub struct Member {
    /// The number of its part.
    pub part: usize,
    /// The part's file, or the root of its dataset.
    pub store: Arc<Store>,
    pub path: Arc<str>,
    pub encoding: Arc<Encoding>,
    pub places: Places,
    pub conversion: Option<Arc<Conversion>>,
}

/// The lengths of the buffers that a chunk passes through.
struct Rooms {
    decoded: u64,
    converted: u64,
    scratch: u64,
}

impl Member {
    /// The same array from memory: all of its `items`, converted, in C order. Strings are framed.
    pub fn holding(&self, shape: &[u64], items: Arc<[u8]>, item: Option<usize>, fill: Vec<u8>) -> Self {
        let chunks = shape.iter().map(|&length| length.max(1)).collect();
        let encoding = Arc::new(Encoding::plain(shape.to_vec(), chunks, item, fill, Vec::new()));
        Self { encoding, places: Places::Held(items), conversion: None, ..self.clone() }
    }

    /// The size of a converted item, unless it varies.
    pub fn item(&self) -> Option<usize> {
        self.conversion.as_ref().and_then(|conversion| conversion.new_item()).or(self.encoding.item)
    }

    /// The converted item that an absent chunk reads as.
    pub fn fill(&self) -> Vec<u8> {
        let own = &self.encoding.fill;
        self.conversion.as_ref().map_or(own.clone(), |conversion| conversion.of_items(own, own.len()))
    }

    fn rooms(&self) -> Rooms {
        let items = product(&self.encoding.chunks);
        let decoded = items * self.encoding.item.unwrap_or(0) as u64;
        let new_item = self.conversion.as_ref().and_then(|conversion| conversion.new_item());
        Rooms {
            decoded,
            converted: items * new_item.unwrap_or(0) as u64,
            scratch: self.encoding.codecs.decode_scratch(decoded),
        }
    }

    /// The room that [`Self::decode`] needs.
    pub fn decoding_room(&self) -> u64 {
        let Rooms { decoded, converted, scratch } = self.rooms();
        decoded + converted + scratch
    }

    pub fn decode_workspace(&self) -> u64 {
        self.encoding.codecs.decode_workspace(self.rooms().decoded)
    }

    pub fn index_len(&self) -> u64 {
        self.encoding.shards.as_ref().map_or(0, |shards| shards.index_len())
    }

    /// The read that fetches each of `chunks`, unless it takes none. No chunk has more than `limit` bytes.
    pub async fn locate(&self, chunks: &[&[u64]], limit: u64, pool: &Pool) -> Result<Vec<Option<Read>>> {
        let encoding = &*self.encoding;
        let (Places::Objects, Some(shards)) = (&self.places, &encoding.shards) else {
            let read = |chunk: &&[u64]| match self.places {
                Places::Objects => Some(Read { key: self.key(chunk), part: Part::Whole { limit } }),
                _ => self
                    .places
                    .range(encoding, chunk)
                    .map(|range| Read { key: String::new(), part: Part::Range(range) }),
            };
            return Ok(chunks.iter().map(read).collect());
        };

        let shard_of = |chunk: &[u64]| Region::cell(chunk, &encoding.chunks).cells_touched(&shards.shape).start();
        let mut by_shard: Vec<(Vec<u64>, usize)> = chunks.iter().map(|chunk| shard_of(chunk)).zip(0..).collect();
        by_shard.sort_unstable();
        let mut reads = vec![None; chunks.len()];
        for group in by_shard.chunk_by(|a, b| a.0 == b.0) {
            let (key, shard) = (self.key(&group[0].0), Region::cell(&group[0].0, &shards.shape));
            let Some((index, _counted)) = self.shard_index(&key, pool).await? else { continue };
            for &(_, place) in group {
                let range = index.get(shard.cells_touched(&encoding.chunks).position_of(chunks[place]));
                if range.as_ref().is_some_and(|range| range.end - range.start > limit) {
                    return Err(self.error(chunks[place], "its shard's index gives it more bytes than it can take"));
                }
                reads[place] = range.map(|range| Read { key: key.clone(), part: Part::Range(range) });
            }
        }
        Ok(reads)
    }

    /// With its stored bytes, which keep its size counted in `pool`.
    async fn shard_index(&self, key: &str, pool: &Pool) -> Result<Option<(ShardIndex, Bytes)>> {
        let Some(shards) = &self.encoding.shards else { return Ok(None) };
        let read = Read { key: key.to_owned(), part: shards.index_part() };
        let fetched = self.store.read(vec![read], pool.buffer(shards.index_len()).await?).await?;
        let decode = |bytes: Bytes| shards.decode_index(&bytes).map(|index| (index, bytes));
        let index = fetched.parts.into_iter().flatten().next().map(decode);
        index.transpose().map_err(|problem| Error::chunk(self.store.url(key), problem))
    }

    pub fn key(&self, object: &[u64]) -> String {
        key::join(&self.path, &self.encoding.key(object))
    }

    /// What is stored for each of `reads`.
    pub async fn fetch(&self, reads: Vec<Option<Read>>, buffer: Buffer) -> Result<Fetched> {
        let wanted: Vec<Read> = reads.iter().flatten().cloned().collect();
        let mut fetched = if wanted.is_empty() { Fetched::default() } else { self.store.read(wanted, buffer).await? };
        let mut found = std::mem::take(&mut fetched.parts).into_iter();
        for read in reads {
            let bytes = read.as_ref().and_then(|_| found.next().flatten());
            // An index has named these bytes, so taking them for fill would put wrong values in the target.
            if let (Some(Read { key, part: Part::Range(_) }), None) = (&read, &bytes) {
                return Err(Error::chunk(self.store.url(key), "it was deleted during the run"));
            }
            fetched.parts.push(bytes);
        }
        Ok(fetched)
    }

    /// The converted items of a chunk, somewhere in `room`.
    pub fn decode<'a>(&self, chunk: &[u64], stored: Option<&[u8]>, room: &'a mut [u8]) -> Result<&'a mut [u8]> {
        let rooms = self.rooms();
        let (decoded, room) = room.split_at_mut(rooms.decoded as usize);
        let (converted, scratch) = room.split_at_mut(rooms.converted as usize);
        let outcome = self.places.decode(&self.encoding, chunk, stored, decoded, scratch);
        outcome.map_err(|problem| self.error(chunk, problem))?;
        Ok(match &self.conversion {
            Some(conversion) => conversion.apply(decoded, converted),
            None => decoded,
        })
    }

    pub fn error(&self, chunk: &[u64], problem: impl Display) -> Error {
        Error::chunk(format!("{} of '{}' in {}", tuple(chunk), key::shown(&self.path), self.store.url("")), problem)
    }
}
