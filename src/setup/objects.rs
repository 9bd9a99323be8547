//! The objects of one Zarr array that a selection meets: which exist, how large they are, and in which versions.

use std::ops::{ControlFlow, Range};

use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::selected::Selected;
use crate::engine::Stored;
use crate::error::Result;
use crate::grid::{ChunkSet, Picks, Region, Tiling, product};
use crate::key;
use crate::record::{Segments, SlabDigests};
use crate::store::{Entry, SMALL_REQUESTS, Store, is_temporary};
use crate::zarr::{Encoding, Transfer, is_metadata_key};

/// Objects are asked for one by one if the selection holds no more than one in this many.
const SMALL_SHARE: u64 = 100;
/// Past this many objects, a store is listed if it can be, and sampled if it cannot.
const MAX_HEADS: u64 = 50_000;
pub const SAMPLE: u64 = 1_000;
/// The fewest objects in a segment.
const LEAST_SEGMENT: u64 = 64;
const MOST_STRAYS: usize = 8;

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
    let index = present.unwrap_or_else(|| Selected::new(&transfer.source, &transfer.picks).index_at(0));
    key::join(path, &transfer.source.key(&index))
}

/// What a survey found.
pub struct Tally {
    pub stored: Stored,
    pub digest: Digest,
    pub segments: Option<Segments>,
    pub slabs: Option<SlabDigests>,
    /// Some of the keys that a listing showed, and that are neither objects nor documents.
    pub strays: Vec<String>,
}

impl Tally {
    fn add(&mut self, index: &[u64], entry: &Entry) {
        if self.stored.present.as_mut().is_some_and(|present| present.insert(index)) {
            // Some stores quote a version in a header but not in a listing. A sum does not mind the order.
            let size = format!("{index:?} {}", entry.size);
            let version = xxh3_128(format!("{size} {}", entry.version.trim_matches('"')).as_bytes());
            self.digest.versions = self.digest.versions.wrapping_add(version);
            self.digest.sizes = self.digest.sizes.wrapping_add(xxh3_64(size.as_bytes()));
            self.segments.iter_mut().for_each(|segments| segments.add(index[0], version as u64));
            if let Some(SlabDigests::Objects(axes)) = &mut self.slabs {
                axes.iter_mut().zip(index).for_each(|(slabs, &row)| slabs.add(row, version as u64));
            }
            // A web server that gives no length seems to have empty objects.
            self.stored.largest = self.stored.largest.max(Some(if entry.size == 0 { u64::MAX } else { entry.size }));
        }
    }
}

/// The objects of the array at `path` that a selection meets.
pub struct Objects<'a> {
    store: &'a Store,
    path: &'a str,
    encoding: &'a Encoding,
    selected: Selected,
    /// Empty ones for each axis, if they are wanted.
    slabs: Option<Vec<Segments>>,
}

impl<'a> Objects<'a> {
    pub fn new(store: &'a Store, path: &'a str, encoding: &'a Encoding, picks: &[Picks]) -> Self {
        Self { store, path, encoding, selected: Selected::new(encoding, picks), slabs: None }
    }

    /// Also digests them in up to `count` slabs along each axis.
    pub fn in_slabs(self, count: u64) -> Self {
        let slabs = self.selected.hull().0.into_iter().map(|rows| Segments::new(rows, count));
        Self { slabs: (count > 0).then(|| slabs.collect()), ..self }
    }

    /// The same in the slabs of an earlier survey.
    pub fn in_slabs_like(self, earlier: &[Segments]) -> Self {
        Self { slabs: Some(earlier.iter().map(Segments::emptied).collect()), ..self }
    }

    /// Surveys all of them. Unless they are few, it also digests them in up to so many `segments`.
    pub async fn survey(&self, segments: u64) -> Result<Tally> {
        let count = segments.min(self.selected.len() / LEAST_SEGMENT);
        let mut tally = self.nothing_found();
        tally.segments = (count > 1).then(|| Segments::new(self.selected.hull().0[0].clone(), count));
        self.list_or_ask(&mut tally, SMALL_SHARE).await?;
        Ok(tally)
    }

    /// Surveys those whose first index lies in `rows`. A store that lists in no order may hide some of them, so the
    /// result holds only if its digest is that of a whole survey.
    pub async fn survey_rows(&self, rows: &Range<u64>) -> Result<Tally> {
        let (own, mut tally) = (self.in_rows(rows), self.nothing_found());
        for rows in by_digits(rows) {
            if !self.in_rows(&rows).list_rows_or_ask(&mut tally).await? {
                // A disk answers for one file as quickly as it lists one.
                own.list_or_ask(&mut tally, if self.store.local_path().is_some() { 2 } else { SMALL_SHARE }).await?;
                break;
            }
        }
        tally.stored.looked_for = Some(own.selected.len());
        Ok(tally)
    }

    /// How many objects [`Self::look_up_sizes`] goes through. One that is asked for counts as many.
    pub fn look_up_length(&self) -> u64 {
        product(&self.encoding.objects()).min(self.selected.len().saturating_mul(SMALL_SHARE))
    }

    /// Visits the index and the size of each that exists. `false`: the store cannot list, or gives no sizes.
    pub async fn look_up_sizes(&self, visit: &mut (dyn FnMut(&[u64], u64) + Send)) -> Result<bool> {
        let mut has_sizes = true;
        let mut found = |index: &[u64], entry: &Entry| {
            has_sizes &= entry.size > 0;
            visit(index, entry.size);
        };
        let mut note = |entry: Entry| {
            let index = key::relative(self.path, &entry.key).and_then(|name| self.encoding.index_of(name));
            index.filter(|index| self.selected.contains(index)).inspect(|index| found(index, &entry));
            ControlFlow::Continue(())
        };
        let are_few = self.look_up_length() < product(&self.encoding.objects());
        if are_few || !self.store.try_list(self.path, &mut note).await? {
            if !are_few && self.selected.len() > SMALL_REQUESTS as u64 {
                return Ok(false);
            }
            self.ask_each(1, &mut found).await?;
        }
        Ok(has_sizes)
    }

    fn in_rows(&self, rows: &Range<u64>) -> Self {
        Self { selected: self.selected.in_rows(rows), slabs: None, ..*self }
    }

    fn nothing_found(&self) -> Tally {
        let stored = Stored { present: Some(ChunkSet::new(&self.encoding.objects())), ..Stored::default() };
        let slabs = self.slabs.clone().map(SlabDigests::Objects);
        Tally { stored, digest: Digest::default(), segments: None, slabs, strays: Vec::new() }
    }

    /// Lists the array, unless no more than one object in `share` is selected.
    async fn list_or_ask(&self, tally: &mut Tally, share: u64) -> Result<()> {
        let (count, all) = (self.selected.len(), product(&self.encoding.objects()));
        // A listing also shows what else the folder holds, and a local one of one object costs nothing.
        let few = count <= (all / share).clamp(1, MAX_HEADS) && (all > 1 || self.store.is_remote());
        let is_listed = !few && self.store.try_list(self.path, &mut |entry| self.note(&entry, tally)).await?;
        if is_listed && !(self.store.may_hide_keys() && self.has_unlisted(tally).await?) {
            return Ok(());
        }
        let step = if count > MAX_HEADS { count / SAMPLE } else { 1 };
        self.ask(tally, step).await?;
        if step > 1 {
            (tally.stored, tally.segments, tally.slabs) = (Stored::default(), None, None);
        }
        Ok(())
    }

    /// Asks for a sample of those that a listing did not show, which would be taken for fill.
    async fn has_unlisted(&self, tally: &Tally) -> Result<bool> {
        let Some(present) = &tally.stored.present else { return Ok(false) };
        let (count, absent) = (self.selected.len(), self.selected.len().saturating_sub(present.len()));
        let indices = (0..count).step_by(absent.div_ceil(SAMPLE).max(1) as usize).map(|at| self.selected.index_at(at));
        let unlisted: Vec<_> = indices.take_while(|_| absent > 0).filter(|index| !present.contains(index)).collect();
        let head =
            |index: Vec<u64>| async move { self.store.head(&key::join(self.path, &self.encoding.key(&index))).await };
        stream::iter(unlisted).map(head).buffer_unordered(SMALL_REQUESTS).try_any(async |entry| entry.is_some()).await
    }

    /// Lists the keys from the first row's to the last's, whose numbers are equally long. `false`: the store cannot.
    async fn list_rows_or_ask(&self, tally: &mut Tally) -> Result<bool> {
        let (grid, rows) = (self.encoding.objects(), self.selected.hull().0[0].clone());
        // Between 12 and 13 lie 120 to 129, and so on.
        let scales = std::iter::successors(Some(1u64), |scale| scale.checked_mul(10));
        let edge = |row: u64, scale: u64| row.max(1).saturating_mul(scale).min(grid[0]);
        let listed_rows: u64 = scales.map(|scale| edge(rows.end, scale) - edge(rows.start, scale)).sum();
        if self.selected.len() <= (listed_rows.saturating_mul(product(&grid[1..])) / SMALL_SHARE).min(MAX_HEADS) {
            return self.ask(tally, 1).await.map(|()| true);
        }
        // A separator sorts before the digits. The first row's bare number may be a key, which the listing leaves out.
        let key = |row: u64| key::join(self.path, &self.encoding.keys.key(&[row]));
        let keys = key(rows.start)..key(rows.end - 1) + "0";
        if !self.store.try_list_between(self.path, &keys, &mut |entry| self.note(&entry, tally)).await? {
            return Ok(false);
        }
        if grid.len() == 1 {
            self.in_rows(&(rows.start..rows.start + 1)).ask(tally, 1).await?;
        }
        Ok(true)
    }

    fn note(&self, entry: &Entry, tally: &mut Tally) -> ControlFlow<()> {
        let Some(name) = key::relative(self.path, &entry.key) else { return ControlFlow::Continue(()) };
        if let Some(index) = self.encoding.index_of(name).filter(|index| self.selected.contains(index)) {
            tally.add(&index, entry);
        } else if tally.strays.len() < MOST_STRAYS && self.is_stray(name, entry) {
            tally.strays.push(entry.key.clone());
        }
        ControlFlow::Continue(())
    }

    /// Objects beyond the array's end are not, nor are the empty files as which some stores list folders.
    fn is_stray(&self, name: &str, entry: &Entry) -> bool {
        let is_object = self.encoding.keys.index(name, self.encoding.shape.len()).is_some();
        let is_document = is_metadata_key(name) && !name.contains('/');
        entry.size > 0 && !is_object && !is_document && !is_temporary(name)
    }

    /// Asks for every `step`th object by its key.
    async fn ask(&self, tally: &mut Tally, step: u64) -> Result<()> {
        self.ask_each(step, &mut |index, entry| tally.add(index, entry)).await
    }

    async fn ask_each(&self, step: u64, found: &mut (impl FnMut(&[u64], &Entry) + Send)) -> Result<()> {
        let head = |position| async move {
            let index = self.selected.index_at(position);
            self.store.head(&key::join(self.path, &self.encoding.key(&index))).await.map(|entry| (index, entry))
        };
        let positions = (0..self.selected.len()).step_by(step as usize);
        let mut answers = stream::iter(positions).map(head).buffer_unordered(2 * SMALL_REQUESTS);
        while let Some((index, entry)) = answers.try_next().await? {
            entry.inspect(|entry| found(&index, entry));
        }
        Ok(())
    }
}

/// Cuts `rows` where their numbers get another digit.
fn by_digits(rows: &Range<u64>) -> Vec<Range<u64>> {
    let powers = |_| (1..20).map(|digits| 10u64.pow(digits)).collect();
    Tiling::new(&Region(vec![rows.clone()]), powers).tiles().map(|part| part.0[0].clone()).collect()
}
