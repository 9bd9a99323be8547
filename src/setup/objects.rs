//! The objects of one Zarr array that a selection meets: which exist, how large they are, and in which versions.

use std::ops::{ControlFlow, Range};

use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::engine::Stored;
use crate::error::Result;
use crate::grid::{ChunkSet, product, unravel};
use crate::key;
use crate::store::{Entry, SMALL_REQUESTS, Store};
use crate::zarr::{Encoding, Transfer};

/// Objects are asked for one by one if the selection holds no more than one in this many.
const SMALL_SHARE: u64 = 100;
/// Past this many objects, a store is listed if it can be, and sampled if it cannot.
const MAX_HEADS: u64 = 50_000;
pub const SAMPLE: u64 = 1_000;

/// Of what lies inside an array's selection. It stays the same when the array grows outside it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Digest {
    /// Changes when any object is rewritten.
    pub versions: u128,
    /// Changes when an object comes, goes, or gets another size.
    pub sizes: u64,
}

/// The key of an object inside the selection.
pub fn first_object(path: &str, transfer: &Transfer, stored: &Stored) -> String {
    let present = stored.present.as_ref().and_then(|present| present.iter().next());
    let index = present.unwrap_or_else(|| Selected::new(&transfer.source, &transfer.ranges).index_at(0));
    key::join(path, &transfer.source.key(&index))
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
