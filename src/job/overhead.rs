//! The memory that a job holds beside the engine's pools.
//!
//! Each term is the size of a type with its heap, times the copies that can live at once. The terms are added up,
//! although set-up and work do not overlap, because an allocator keeps much of what is freed. All of it follows from
//! the source's metadata, so a job is refused before it has taken any of this.

use std::ops::Range;

use crate::engine::Work;
use crate::grid::{ChunkSet, product};
use crate::plan::{ArraySpec, Share, Step};
use crate::request::Resolved;
use crate::units::{KIB, MIB};
use crate::zarr::codec::Codec;
use crate::zarr::{Array, Choice, Dataset, Encoding};

/// The two sides of a transfer, and the engine's reader for each.
const ENCODINGS: u64 = 4;
/// The output's, and the one that the planner is given.
const SPECS: u64 = 2;
/// The source's objects; the target's as listed, to do, finished and written; a checkpoint, its copy and the last one.
const FULL_SETS: u64 = 8;
/// The objects that are all fill: as found, in a checkpoint and in its copies.
const OTHER_SETS: u64 = 4;
/// This run's, the record's, and the one that a heartbeat reads.
const FINGERPRINTS: u64 = 3;
/// A document is held as a node, as text, and consolidated; then both in the manifest; and the manifest is written
/// and read back, with quotes escaped.
const DOCUMENTS: u64 = 9;
/// A node's path stands in keys, stores and maps.
const PATHS: u64 = 24;
/// The first node of a `BTreeMap` has room for eleven entries.
const TREE_NODE: u64 = 11 * 48 + 32;
/// A task's marker, as listed, as a turn, and among those that count.
const MARKER: u64 = 160;
/// Larger sets than this compress in practice: their grids are sparse, or filled in runs.
const DENSE_SETS: u64 = 32 * MIB;
/// Even compressed, the sets of a target take a byte for this many objects.
const OBJECTS_PER_BYTE: u64 = 256;

/// What is known of a job's overhead before its cap is.
#[derive(Clone, Copy)]
pub struct Overhead {
    /// While the source is opened.
    opening: u64,
    held: u64,
    /// The members of all sets of objects: as bitmaps, and as runs.
    bitmaps: u64,
    runs: u64,
}

impl Overhead {
    /// `outputs` is 2 where a part is held beside the whole, or a target beside its source.
    pub fn new(dataset: &Dataset, resolved: &Resolved, tasks: u32, outputs: u64) -> Self {
        let chosen = || resolved.choices.iter().map(|choice| (&dataset.arrays[choice.array], choice));
        let sum = |term: &dyn Fn(&Array, &Choice) -> u64| {
            chosen().map(|(array, choice)| term(array, choice)).fold(0, u64::saturating_add)
        };
        let rank = chosen().map(|(array, _)| array.shape.len() as u64).max().unwrap_or(0);
        let task = MARKER + size::<Vec<Share>>() + heap(size::<Share>()) + heap(rank * size::<Range<u64>>());
        let groups = dataset.groups.iter().map(|group| 2 * group.resident_bytes() + PATHS * group.path.len() as u64);
        let documents = dataset.written_len(chosen().map(|(array, _)| array));
        let held = outputs * (dataset.resident_bytes() + groups.sum::<u64>() + 2 * documents)
            + DOCUMENTS * documents
            + sum(&|array, _| array_bytes(array, outputs))
            + u64::from(tasks) * task;
        Self {
            opening: dataset.opening_bytes.max(dataset.resident_bytes() + resolved.reading_bytes),
            held,
            bitmaps: sum(&|array, choice| {
                let source = array.encoding.as_ref().map_or(0, |encoding| product(&encoding.objects()));
                bitmap(target_objects(choice)).saturating_mul(FULL_SETS).saturating_add(bitmap(source))
            }),
            runs: sum(&|_, choice| target_objects(choice) / OBJECTS_PER_BYTE),
        }
    }

    /// What is held before any set of objects is.
    pub fn of_metadata(&self) -> u64 {
        self.held.max(self.opening)
    }

    /// Under a cap of `memory`. A high cap is likelier to go with a vast grid that is dense, and can afford it.
    pub fn bytes(&self, memory: u64) -> u64 {
        let sets = self.bitmaps.min(DENSE_SETS.max(memory / 16)).max(self.runs);
        self.held.saturating_add(sets).max(self.opening)
    }
}

fn size<T>() -> u64 {
    size_of::<T>() as u64
}

/// What the allocator takes for a block of `len` bytes.
fn heap(len: u64) -> u64 {
    (len + 8).next_multiple_of(16).max(32)
}

fn array_bytes(array: &Array, outputs: u64) -> u64 {
    let rank = array.shape.len() as u64;
    let (fill, codecs) = array
        .encoding
        .as_ref()
        .map_or((0, 0), |stored| (stored.fill.len() as u64, stored.codecs.codecs().len() as u64));
    // A vector that is pushed to starts with room for four.
    let list = |count: u64, item: u64| heap(count.next_power_of_two().max(4) * item);
    let (shape, ranges) = (list(rank, 8), list(rank, 24) + rank * heap(2 * size::<Range<u64>>()));

    let encoding = size::<Encoding>() + 5 * shape + heap(fill) + list(codecs + 1, size::<Codec>());
    let spec = size::<ArraySpec>() + 4 * shape + list(rank, 32) + rank * list(2, 32);
    let step = size::<Step>() + spec + 14 * shape;
    let set = size::<ChunkSet>() + shape;
    let sets = FULL_SETS * (set + TREE_NODE) + OTHER_SETS * set;
    let fingerprint = TREE_NODE + 9 * (heap(16) + heap(16 + 8 * rank)) + 2 * heap(32 * codecs);
    let paths = PATHS * array.path.len() as u64;

    (ENCODINGS + 2 * (outputs - 1)) * encoding
        + (1 + outputs) * ranges
        + SPECS * spec
        + step
        + 4 * size::<Work>()
        + sets
        + FINGERPRINTS * fingerprint
        + paths
}

fn target_objects(choice: &Choice) -> u64 {
    let lengths = choice.ranges.iter().map(|ranges| ranges.iter().map(|range| range.end - range.start).sum::<u64>());
    let object = choice.shards.as_ref().unwrap_or(&choice.chunks);
    product(&lengths.zip(object).map(|(length, &step)| length.div_ceil(step.max(1))).collect::<Vec<_>>())
}

/// The members of a set over so many objects: a growing list of two bytes each, or from 8 KiB on a bit each.
fn bitmap(objects: u64) -> u64 {
    objects.saturating_mul(4).min(objects.div_ceil(1 << 16).saturating_mul(8 * KIB))
}
