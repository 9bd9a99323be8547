//! Fetches the encoded chunks of one array, from objects of their own or from shards.

use std::collections::VecDeque;
use std::fmt::Display;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::sync::OnceCell;

use super::describe::{Stored, decoding};
use super::shared::Side;
use crate::budget::{Buffer, Pool, lock};
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::grid::{ChunkSet, ravel};
use crate::store::{Part, Read, Store};
use crate::text::tuple;
use crate::zarr::{Encoding, ShardIndex, Shards};

/// `None` once it is known that the shard does not exist.
type CachedIndex = Arc<OnceCell<Option<ShardIndex>>>;

pub struct Reader {
    pub store: Store,
    pub encoding: Encoding,
    stored: Arc<Stored>,
    /// The most recently used last.
    indexes: Mutex<VecDeque<(Vec<u64>, CachedIndex)>>,
    index_cache: u64,
    side: Side,
}

/// A shard, with its index if it exists.
#[derive(Clone)]
pub struct Shard {
    key: String,
    index: CachedIndex,
}

impl Shard {
    /// The length of a buffer for these chunks: with room to bridge small gaps, in few sizes so that buffers are reused.
    pub fn room(ranges: impl Iterator<Item = Range<u64>>, limit: u64) -> u64 {
        let add = |(len, most), range: Range<u64>| (len + limit.min(range.end - range.start), most + limit);
        let (len, most) = ranges.fold((0u64, 0), add);
        (len + len / 4).next_power_of_two().min(most)
    }
}

/// Where some chunks are.
pub struct Located {
    /// Each with the chunk's place among those asked for.
    reads: Vec<(usize, Read)>,
    count: usize,
    /// The length of the buffer to fetch them into.
    pub len: u64,
}

impl Reader {
    pub fn new(store: Store, encoding: &Encoding, stored: Arc<Stored>, index_cache: u64, side: Side) -> Self {
        Self { store, encoding: encoding.clone(), stored, indexes: Mutex::default(), index_cache, side }
    }

    pub fn present(&self) -> Option<&ChunkSet> {
        self.stored.present.as_ref()
    }

    pub fn largest(&self) -> Option<u64> {
        self.stored.largest
    }

    /// The most that a read of one object gives, if that is known.
    pub fn longest(&self) -> Option<u64> {
        if self.store.may_understate_sizes() { Some(u64::MAX) } else { self.largest() }
    }

    /// The most that an encoded chunk of fixed-size items can come to.
    pub fn limit(&self) -> u64 {
        decoding(&self.encoding).encoded.min(self.longest().unwrap_or(u64::MAX))
    }

    /// How many requests `chunks` neighbouring chunks take at once.
    pub fn requests(&self, chunks: u64) -> u64 {
        if self.store.is_remote() && self.encoding.shards.is_none() { chunks } else { 1 }
    }

    /// The object that holds a chunk, and the chunk's position inside.
    pub fn place(&self, chunk: &[u64]) -> (Vec<u64>, u64) {
        let Some(shards) = &self.encoding.shards else { return (chunk.to_vec(), 0) };
        let grid: Vec<u64> =
            shards.shape.iter().zip(&self.encoding.chunks).map(|(shard, chunk)| shard / chunk).collect();
        let (shard, inner): (Vec<u64>, Vec<u64>) = chunk.iter().zip(&grid).map(|(i, n)| (i / n, i % n)).unzip();
        (shard, ravel(&inner, &grid))
    }

    /// An error that names the chunk's key.
    pub fn error(&self, chunk: &[u64], problem: impl Display) -> Error {
        let url = self.store.url(&self.encoding.key(&self.place(chunk).0));
        match self.encoding.shards {
            Some(_) => Error::chunk(format!("{} in {url}", tuple(chunk)), problem),
            None => Error::chunk(url, problem),
        }
    }

    /// Finds chunks of at most `limit` bytes each. In a sharded array they must share a shard.
    pub async fn locate(&self, chunks: &[Vec<u64>], limit: u64, pool: &Pool, meter: &Meter) -> Result<Located> {
        match chunks.first().filter(|_| self.encoding.shards.is_some()) {
            Some(first) => self.locate_in(self.shard_of(first, pool, meter).await?, chunks, limit),
            None => Ok(self.locate_objects(chunks, |_| Part::Whole { limit })),
        }
    }

    /// How many shards' indexes may be read before they are needed.
    pub fn indexes_ahead(&self) -> usize {
        let index = self.encoding.shards.as_ref().map_or(1, Shards::index_len);
        (self.index_cache / 2 / index).clamp(1, 64) as usize
    }

    /// The shard that holds `chunk`, with its index read.
    pub async fn shard_of(&self, chunk: &[u64], pool: &Pool, meter: &Meter) -> Result<Shard> {
        let object = self.place(chunk).0;
        let mut shard = Shard { key: self.encoding.key(&object), index: CachedIndex::default() };
        if let Some(shards) = self.encoding.shards.as_ref().filter(|_| self.may_exist(&object)) {
            shard.index = self.cached_index(&object, shards);
            shard.index.get_or_try_init(|| self.read_index(&shard.key, shards, pool, meter)).await?;
        }
        Ok(shard)
    }

    /// Where a chunk of `shard` is stored, if it is.
    pub fn range_in(&self, shard: &Shard, chunk: &[u64]) -> Option<Range<u64>> {
        shard.index.get()?.as_ref()?.get(self.place(chunk).1)
    }

    /// Finds chunks of `shard`, of at most `limit` bytes each.
    pub fn locate_in(&self, shard: Shard, chunks: &[Vec<u64>], limit: u64) -> Result<Located> {
        let stored =
            chunks.iter().enumerate().filter_map(|(place, chunk)| Some((place, self.range_in(&shard, chunk)?)));
        let mut ranges: Vec<(usize, Range<u64>)> = stored.collect();
        ranges.sort_by_key(|(_, range)| range.start);
        if let Some((place, range)) = ranges.iter().find(|(_, range)| range.end - range.start > limit) {
            let problem =
                format!("the shard's index gives it {} bytes, and {limit} is the most", range.end - range.start);
            return Err(self.error(&chunks[*place], problem));
        }
        let len = Shard::room(ranges.iter().map(|(_, range)| range.clone()), limit);
        let read = |(place, range)| (place, Read { key: shard.key.clone(), part: Part::Range(range) });
        Ok(Located { len, reads: ranges.into_iter().map(read).collect(), count: chunks.len() })
    }

    /// A part of each of these chunks, which are objects of their own.
    pub fn locate_objects(&self, chunks: &[Vec<u64>], part: impl Fn(usize) -> Part) -> Located {
        let existing = chunks.iter().enumerate().filter(|(_, chunk)| self.may_exist(chunk));
        let reads: Vec<_> =
            existing.map(|(place, chunk)| (place, Read { key: self.encoding.key(chunk), part: part(place) })).collect();
        Located { len: reads.iter().map(|(_, read)| read.part.room()).sum(), reads, count: chunks.len() }
    }

    fn may_exist(&self, object: &[u64]) -> bool {
        self.present().is_none_or(|present| present.contains(object))
    }

    fn cached_index(&self, shard: &[u64], shards: &Shards) -> CachedIndex {
        let mut indexes = lock(&self.indexes);
        let known = indexes.iter().rposition(|(cached, _)| cached == shard).and_then(|at| indexes.remove(at));
        let entry = known.unwrap_or_else(|| (shard.to_vec(), CachedIndex::default()));
        if (indexes.len() as u64 + 1) * shards.index_len() > self.index_cache || indexes.len() >= 256 {
            indexes.pop_front();
        }
        indexes.push_back(entry.clone());
        entry.1
    }

    async fn read_index(&self, key: &str, shards: &Shards, pool: &Pool, meter: &Meter) -> Result<Option<ShardIndex>> {
        let (len, part) = (shards.index_len(), shards.index_part());
        let parts = self.read(vec![Read { key: key.to_owned(), part }], pool.buffer(len).await?, meter).await?;
        let index = parts.into_iter().flatten().next().map(|bytes| shards.decode_index(&bytes));
        index.transpose().map_err(|problem| Error::chunk(self.store.url(key), problem))
    }

    /// The chunks in the order that they were asked for. `None` is a chunk that does not exist.
    pub async fn fetch(&self, located: Located, buffer: Buffer, meter: &Meter) -> Result<Vec<Option<Bytes>>> {
        let mut chunks = vec![None; located.count];
        let (places, reads): (Vec<usize>, Vec<Read>) = located.reads.into_iter().unzip();
        if !reads.is_empty() {
            places
                .into_iter()
                .zip(self.read(reads, buffer, meter).await?)
                .for_each(|(place, bytes)| chunks[place] = bytes);
        }
        Ok(chunks)
    }

    async fn read(&self, reads: Vec<Read>, buffer: Buffer, meter: &Meter) -> Result<Vec<Option<Bytes>>> {
        let known_to_exist = |read: &Read| {
            self.present().is_some()
                || self.encoding.shards.is_some() && matches!(&read.part, Part::Range(range) if range.start > 0)
        };
        let expected: Vec<Option<String>> =
            reads.iter().map(|read| known_to_exist(read).then(|| read.key.clone())).collect();
        let traffic = (self.side)(meter);
        let _waiting = traffic.waiting.hold();
        let fetched = self.store.read(reads, buffer).await?;
        traffic.count(fetched.requests, fetched.bytes);
        // Taking it for fill would put wrong values in the target.
        match expected.iter().zip(&fetched.parts).find_map(|(key, part)| key.as_ref().filter(|_| part.is_none())) {
            Some(key) => Err(Error::chunk(self.store.url(key), "it was deleted during the run")),
            None => Ok(fetched.parts),
        }
    }
}
