//! What the source holds inside the selection: which objects exist, how large they are, and in which versions.

use std::collections::HashSet;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;
use tracing::warn;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_128};

use super::source::Source;
use crate::engine::Stored;
use crate::error::{Error, Result};
use crate::grid::{ChunkSet, Region, product, unravel};
use crate::key;
use crate::request::names::is_dimension_coordinate;
use crate::store::{Entry, Part, SMALL_REQUESTS, Store};
use crate::units::{KIB, MIB};
use crate::zarr::{self, Array, Encoding, Transfer};

/// Objects are asked for one by one if the selection holds no more than one in this many.
const SMALL_SHARE: u64 = 100;
/// Past this many objects, a store is listed if it can be, and sampled if it cannot.
const MAX_HEADS: u64 = 50_000;
const SAMPLE: u64 = 1_000;
/// The largest coordinate that is known by its values.
const MAX_COORDINATE: u64 = 16 * MIB;
/// To see whether its version is steady, an object is watched for over a second, the unit of HTTP's times.
const VERSION_CHECKS: u32 = 8;
const VERSION_PAUSE: Duration = Duration::from_millis(160);
const COMPARED_BYTES: u64 = 32 * KIB;

/// For each array of a job.
pub struct Survey {
    pub stored: Vec<Arc<Stored>>,
    pub digests: Vec<Digest>,
}

/// Of what lies inside an array's selection. It stays the same when the array grows outside it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Digest {
    /// Changes when any object is rewritten.
    pub versions: u128,
    /// Changes when an object comes, goes, or gets another size.
    sizes: u64,
}

impl Survey {
    /// Coordinates are read within `memory`.
    pub async fn take(source: &Source, transfers: &[Arc<Transfer>], memory: u64) -> Result<Self> {
        let room = &Room::new(memory);
        let surveys = stream::iter(0..transfers.len()).map(|number| survey(source, number, &transfers[number], room));
        let (stored, digests) = surveys.buffered(SMALL_REQUESTS).try_collect().await?;
        Ok(Self { stored, digests })
    }

    /// Surveys again, and returns the number of the first array that has changed.
    pub async fn first_change(
        &self,
        source: &Source,
        transfers: &[Arc<Transfer>],
        memory: u64,
    ) -> Result<Option<usize>> {
        let room = &Room::new(memory);
        let surveys = stream::iter(0..transfers.len()).map(|number| survey(source, number, &transfers[number], room));
        let (mut surveys, mut rewritten) = (surveys.buffered(SMALL_REQUESTS), Vec::new());
        for (number, before) in self.digests.iter().enumerate() {
            match surveys.try_next().await {
                Ok(Some((_, now))) if now == *before => {}
                Ok(Some((_, now))) if now.sizes == before.sizes => rewritten.push(number),
                // Or a coordinate that could be read before, and no longer can.
                Ok(_) | Err(Error::Chunk { .. }) => return Ok(Some(number)),
                Err(error) => return Err(error),
            }
        }
        rewritten.truncate(SMALL_REQUESTS);
        let checks = rewritten.iter().map(|&number| {
            let key = first_object(&source.array(number).path, &transfers[number], &self.stored[number]);
            has_steady_version(&source.store, key)
        });
        if let Some(at) = try_join_all(checks).await?.into_iter().position(|is_steady| is_steady) {
            return Ok(Some(rewritten[at]));
        }
        if !rewritten.is_empty() {
            warn!(
                "the source's server gives an unchanged object a new ETag or time whenever it is asked, so a rewrite \
                 that keeps the size goes unnoticed"
            );
        }
        Ok(None)
    }
}

/// The key of an object inside the selection.
fn first_object(path: &str, transfer: &Transfer, stored: &Stored) -> String {
    let present = stored.present.as_ref().and_then(|present| present.iter().next());
    let index = present.unwrap_or_else(|| Selected::new(&transfer.source, &transfer.ranges).index_at(0));
    key::join(path, &transfer.source.key(&index))
}

/// False if the object's version changes while its bytes do not, as on servers that make up each answer anew.
async fn has_steady_version(store: &Store, key: String) -> Result<bool> {
    let (mut versions, mut contents) = (HashSet::new(), HashSet::new());
    for _ in (0..VERSION_CHECKS).filter(|_| store.is_remote()) {
        versions.insert(store.head(&key).await?.map(|entry| entry.version));
        match store.get_part(&key, Part::First(COMPARED_BYTES)).await {
            Err(Error::Chunk { .. }) => return Ok(true),
            found => contents.insert(found?.map(|bytes| xxh3_64(&bytes))),
        };
        tokio::time::sleep(VERSION_PAUSE).await;
    }
    Ok(versions.len() <= 1 || contents.len() > 1)
}

/// The memory that coordinates which are read at once share.
struct Room {
    bytes: u64,
    kibibytes: Semaphore,
}

impl Room {
    fn new(bytes: u64) -> Self {
        let bytes = bytes.min(u64::from(u32::MAX) * KIB);
        Self { bytes, kibibytes: Semaphore::new((bytes / KIB) as usize) }
    }
}

async fn survey(source: &Source, number: usize, transfer: &Transfer, room: &Room) -> Result<(Arc<Stored>, Digest)> {
    let array = source.array(number);
    let (stored, mut digest) = survey_objects(&source.store, &array.path, &transfer.source, &transfer.ranges).await?;
    if coordinate_bytes(array, transfer).is_some_and(|bytes| bytes <= MAX_COORDINATE) {
        let values = values(&source.store, array, &transfer.ranges[0], room).await?;
        digest = Digest { versions: values, sizes: values as u64 };
    }
    Ok((Arc::new(stored), digest))
}

/// If `array` is a dimension coordinate, the larger of its selection and its chunk. Appending rewrites such an
/// array's last chunk, or all of it, so the versions of its objects would make every grown source a changed one.
fn coordinate_bytes(array: &Array, transfer: &Transfer) -> Option<u64> {
    let item = transfer.source.item.filter(|_| is_dimension_coordinate(array))? as u64;
    let (length, chunk) = (transfer.target.shape[0], transfer.source.chunks[0]);
    (length / chunk <= SAMPLE).then(|| length.max(chunk).saturating_mul(item))
}

async fn values(store: &Store, array: &Array, ranges: &[Range<u64>], room: &Room) -> Result<u128> {
    let (least, item) = (zarr::read_memory(array, 0)?, array.values()?.item.unwrap_or(1).max(1) as u64);
    // Half of what is spare holds values, and half the chunks that they come from.
    let length: u64 = ranges.iter().map(|range| range.end - range.start).sum();
    let step = (room.bytes.saturating_sub(least) / 2 / item).min(length).max(1);
    let memory = (least + 2 * step * item).min(room.bytes);
    let _share = room.kibibytes.acquire_many((memory / KIB) as u32).await;

    let mut digest = Xxh3::new();
    for stretch in ranges.iter().flat_map(|range| Region(vec![range.clone()]).split(&[step])) {
        digest.update(&zarr::read_region(store, array, &stretch, memory).await?);
    }
    Ok(digest.digest128())
}

/// The objects that a selection meets, as disjoint ranges along each axis.
struct Selected(Vec<Vec<Range<u64>>>);

impl Selected {
    fn new(encoding: &Encoding, ranges: &[Vec<Range<u64>>]) -> Self {
        let along = |(ranges, &object): (&Vec<Range<u64>>, &u64)| {
            let cells = ranges.iter().filter(|range| !range.is_empty());
            let mut cells: Vec<_> = cells.map(|range| range.start / object..range.end.div_ceil(object)).collect();
            cells.sort_by_key(|range| range.start);
            cells.dedup_by(|next, kept| {
                let touches = next.start <= kept.end;
                kept.end = if touches { kept.end.max(next.end) } else { kept.end };
                touches
            });
            cells
        };
        Self(ranges.iter().zip(encoding.object()).map(along).collect())
    }

    fn counts(&self) -> Vec<u64> {
        self.0.iter().map(|ranges| ranges.iter().map(|range| range.end - range.start).sum()).collect()
    }

    fn contains(&self, index: &[u64]) -> bool {
        self.0.iter().zip(index).all(|(ranges, i)| ranges.iter().any(|range| range.contains(i)))
    }

    fn index_at(&self, position: u64) -> Vec<u64> {
        let along = |(ranges, step): (&Vec<Range<u64>>, u64)| ranges.iter().cloned().flatten().nth(step as usize);
        self.0.iter().zip(unravel(position, &self.counts())).filter_map(along).collect()
    }
}

struct Tally {
    present: ChunkSet,
    largest: Option<u64>,
    digest: Digest,
}

impl Tally {
    fn add(&mut self, index: &[u64], entry: &Entry) {
        if self.present.insert(index) {
            // Some stores quote a version in a header but not in a listing. A sum does not mind the order.
            let size = format!("{index:?} {}", entry.size);
            let version = format!("{size} {}", entry.version.trim_matches('"'));
            self.digest.versions = self.digest.versions.wrapping_add(xxh3_128(version.as_bytes()));
            self.digest.sizes = self.digest.sizes.wrapping_add(xxh3_64(size.as_bytes()));
            // A web server that gives no length seems to have empty objects.
            self.largest = self.largest.max(Some(if entry.size == 0 { u64::MAX } else { entry.size }));
        }
    }
}

/// Surveys the objects of the array at `path` that `ranges` meet, and digests their versions.
pub async fn survey_objects(
    store: &Store,
    path: &str,
    encoding: &Encoding,
    ranges: &[Vec<Range<u64>>],
) -> Result<(Stored, Digest)> {
    let (selected, grid) = (Selected::new(encoding, ranges), encoding.objects());
    let count = product(&selected.counts());
    let mut tally = Tally { present: ChunkSet::new(&grid), largest: None, digest: Digest::default() };
    let few = count <= (product(&grid) / SMALL_SHARE).clamp(1, MAX_HEADS);

    let folder = key::prefix(path);
    let mut visit = |entry: Entry| {
        let index = entry.key.strip_prefix(&folder).and_then(|key| encoding.index_of(key));
        if let Some(index) = index.filter(|index| selected.contains(index)) {
            tally.add(&index, &entry);
        }
        ControlFlow::Continue(())
    };
    if few || !store.try_list(path, &mut visit).await? {
        let step = if count > MAX_HEADS { count / SAMPLE } else { 1 };
        let head = |position| {
            let index = selected.index_at(position);
            async move { store.head(&key::join(path, &encoding.key(&index))).await.map(|entry| (index, entry)) }
        };
        let mut answers =
            stream::iter((0..count).step_by(step as usize)).map(head).buffer_unordered(2 * SMALL_REQUESTS);
        while let Some((index, entry)) = answers.try_next().await? {
            entry.inspect(|entry| tally.add(&index, entry));
        }
        if step > 1 {
            return Ok((Stored::default(), tally.digest));
        }
    }
    Ok((Stored { present: Some(tally.present), largest: tally.largest }, tally.digest))
}
