//! The memory that a job holds beside the engine's pools.
//!
//! Each term is the size of a type with its heap, times the copies that can live at once. All of it follows from the
//! source's metadata, so a job is refused before it has taken any of this.

use std::ops::Range;

use super::spec::{JobSpec, Purpose};
use crate::budget::footprint;
use crate::engine::Work;
use crate::grid::{ChunkSet, Picks, Sequence, SourceAxis, product};
use crate::plan::{ArraySpec, Share, Step};
use crate::request::Resolved;
use crate::store::{Location, part_len};
use crate::units::{KIB, MIB};
use crate::zarr::codec::Codec;
use crate::zarr::{Array, Attachment, Choice, Compressor, Dataset, Document, Encoding};

/// The source's objects, and the target's: as listed, to do, finished earlier, and written.
const SETS: u64 = 5;
/// Those of checkpoints and markers, and of the objects that are all fill. Small ones share their members.
const SET_HANDLES: u64 = 12;
/// Large sets are also copied while they grow, and written out.
const LARGE_SETS: u64 = 8;
/// This run's, and the record's as a heartbeat reads it, with its text.
const FINGERPRINTS: u64 = 3;
/// An output holds each document, and again in the consolidated one.
const HELD_DOCUMENTS: u64 = 2;
/// While an output is made they are also nodes and members, and its manifest is written and read back, escaped.
const PASSING_DOCUMENTS: u64 = 9;
/// A node's path stands in keys, stores and maps.
const PATHS: u64 = 24;
/// The first node of a `BTreeMap` has room for eleven entries.
const TREE_NODE: u64 = 11 * 48 + 32;
/// A task's marker, as listed, as a turn, and among those that count.
const MARKER: u64 = 160;
/// The grids of a shared intermediate, each with its shares and its spec: those of a turn, and those being checked.
const SHARED_GRIDS: u64 = 2;
/// The pages of the program's code that only an update or an append touches.
const REVISION_CODE: u64 = 2 * MIB;
/// Larger sets than this compress in practice: their grids are sparse, or filled in runs.
const DENSE_SETS: u64 = 32 * MIB;
/// Even compressed, the sets of a target take a byte for this many objects.
const OBJECTS_PER_BYTE: u64 = 256;

/// The sample that `--compressor auto` takes of an array is one in so many of its bytes, within these bounds.
const AUTO_SHARE: u64 = 32;
const LEAST_AUTO_SAMPLE: u64 = 32 * KIB;
pub const AUTO_SAMPLE: u64 = 2 * MIB;
/// A fingerprint spells out each further sequence of a list.
const SEQUENCE_TEXT: u64 = 24;
/// The choice for an array: in the source, and in each record.
const CHOSEN: u64 = 4 * 160;

/// The size of that sample, for an array of so many `bytes`. A small one gets none.
pub fn auto_sample_bytes(bytes: u64) -> u64 {
    Some((bytes / AUTO_SHARE).min(AUTO_SAMPLE)).filter(|&sample| sample >= LEAST_AUTO_SAMPLE).unwrap_or(0)
}

/// An attachment is also in outputs, manifests and markers, parsed and as text.
const ATTACHMENT_COPIES: u64 = 8;
pub const ATTACHMENTS_AT_ONCE: usize = 4;

/// The buffers through which `files` are copied or compared: two parts of the largest, or a few small ones.
pub fn attachment_buffers(files: &[Attachment], whole_uploads: bool) -> u64 {
    let part = files.iter().map(|file| part_len(file.size, whole_uploads)).max();
    part.map_or(0, |part| footprint(part.max(256 * KIB)).saturating_mul(2))
}

/// What is known of a job's overhead before its cap is.
#[derive(Clone, Copy)]
pub struct Overhead {
    /// The most before the engine starts, and what is held while it runs.
    setting_up: u64,
    working: u64,
    /// The members of all sets of objects: as bitmaps, and as runs.
    bitmaps: u64,
    runs: u64,
}

impl Overhead {
    /// With `parts`, one part's output is held beside the whole.
    pub fn new(
        dataset: &Dataset,
        resolved: &Resolved,
        tasks: u32,
        parts: bool,
        spec: &JobSpec,
        purpose: Purpose,
    ) -> Self {
        let may_stage = spec.shared_scratch.is_some();
        let chosen = || resolved.choices.iter().map(|choice| (&dataset.arrays[choice.array], choice));
        let sum = |term: &dyn Fn(&Array, &Choice) -> u64| {
            chosen().map(|(array, choice)| term(array, choice)).fold(0, u64::saturating_add)
        };
        let each = |term: fn(&Sizes) -> u64| sum(&|array, choice| term(&Sizes::of(array, choice)));
        let automatic = || chosen().filter(|(_, choice)| choice.compressor.as_ref().is_some_and(Compressor::is_auto));
        let sample = |(array, choice): (&Array, &Choice)| {
            let item = array.encoding.as_ref().ok().and_then(|encoding| choice.item(encoding)).unwrap_or(0);
            auto_sample_bytes(product(&choice.shape()).saturating_mul(item as u64))
        };
        // The sample, and beside it the chunks of one site or the buffers of a codec.
        let choosing = 2 * automatic().map(sample).max().unwrap_or(0) + automatic().count() as u64 * CHOSEN;
        let rank = chosen().map(|(array, _)| array.shape.len() as u64).max().unwrap_or(0);
        let share = size::<Vec<Share>>() + heap(size::<Share>()) + heap(rank * size::<Range<u64>>());
        let task = MARKER + share + if may_stage { SHARED_GRIDS * share } else { 0 };
        let documents = dataset.written_len(chosen().map(|(array, _)| array));
        let group_paths: u64 = dataset.groups.iter().map(|group| PATHS * group.path.len() as u64).sum();
        let group_documents = dataset.groups.len() as u64 * 4 * heap(size::<Document>());

        let output = each(Sizes::in_output) + HELD_DOCUMENTS * documents + group_paths + group_documents;
        let (outputs, datasets, besides) = match purpose {
            // A revision holds the record that it found, and each record has its origin's. It also opens the target.
            _ if spec.revises() && purpose != Purpose::Verify => {
                (2 + u64::from(parts), 2, REVISION_CODE + 3 * FINGERPRINTS * each(|sizes| sizes.fingerprint))
            }
            Purpose::Plan | Purpose::Init | Purpose::Run => {
                (1 + u64::from(parts), 1, FINGERPRINTS * each(|sizes| sizes.fingerprint))
            }
            // The target as it should be, as it is, and as its consolidated metadata has it.
            Purpose::Verify => (2, 4, 0),
        };
        let attachments = ATTACHMENT_COPIES * dataset.attachments.iter().map(Attachment::resident_bytes).sum::<u64>();
        let held =
            dataset.resident_bytes() + outputs * output + besides + u64::from(tasks) * task + attachments + choosing;
        let target = spec.target.as_ref();
        let copying = attachment_buffers(&dataset.attachments, target.is_some_and(Location::takes_whole_objects))
            .saturating_mul(if target.is_some_and(Location::is_custom) { 2 } else { 1 });
        let passing = (datasets - 1) * dataset.resident_bytes() + PASSING_DOCUMENTS * documents;
        let opening = dataset.opening_bytes.max(dataset.resident_bytes() + resolved.reading_bytes);
        Self {
            setting_up: opening.max(passing.max(copying).saturating_add(held + each(|sizes| 2 * sizes.set))),
            working: held
                + each(Sizes::in_engine)
                + if may_stage { SHARED_GRIDS * each(|sizes| sizes.spec) } else { 0 },
            bitmaps: sum(&|array, choice| {
                let source = array.encoding.as_ref().map_or(0, |encoding| product(&encoding.objects()));
                bitmap(target_objects(choice)).saturating_mul(LARGE_SETS).saturating_add(bitmap(source))
            }),
            runs: sum(&|_, choice| target_objects(choice) / OBJECTS_PER_BYTE),
        }
    }

    /// What is held before any set of objects is.
    pub fn of_metadata(&self) -> u64 {
        self.setting_up.max(self.working)
    }

    /// Under a cap of `memory`. A high cap is likelier to go with a vast grid that is dense, and can afford it.
    pub fn bytes(&self, memory: u64) -> u64 {
        let sets = self.bitmaps.min(DENSE_SETS.max(memory / 16)).max(self.runs);
        self.of_metadata().saturating_add(sets)
    }
}

fn size<T>() -> u64 {
    size_of::<T>() as u64
}

/// What the allocator takes for a block of `len` bytes.
fn heap(len: u64) -> u64 {
    (len + 8).next_multiple_of(16).max(32)
}

/// One copy of each thing that describes an array, with its heap.
struct Sizes {
    /// A number for each axis.
    shape: u64,
    picks: u64,
    path: u64,
    encoding: u64,
    spec: u64,
    set: u64,
    fingerprint: u64,
}

impl Sizes {
    fn of(array: &Array, choice: &Choice) -> Self {
        let (rank, stored) = (array.shape.len() as u64, array.encoding.as_ref());
        let (fill, codecs) =
            stored.map_or((0, 0), |stored| (stored.fill.len() as u64, stored.codecs.codecs().len() as u64));
        let shape = heap(8 * rank);
        let sequences: u64 = choice.picks.iter().map(|picks| picks.sequences().len() as u64).sum();
        let picks = rank * heap(16) + sequences * size::<Sequence>();
        // A rounded array is described once more while it is converted, and has further attributes.
        let rounding = choice.rounding.as_ref().map_or(0, |_| 512);
        Self {
            shape,
            picks: heap(rank * size::<Picks>()) + picks + rounding,
            path: array.path.len() as u64,
            encoding: size::<Encoding>() + 5 * shape + heap(fill) + heap((codecs + 1) * size::<Codec>()),
            spec: size::<ArraySpec>()
                + 5 * shape
                + heap(rank * size::<SourceAxis>())
                + picks
                + 8 * sequences
                + rank * heap(16),
            set: heap(48) + TREE_NODE,
            fingerprint: TREE_NODE
                + 9 * (heap(16) + heap(16 + 8 * rank))
                + 2 * heap(32 * codecs)
                + SEQUENCE_TEXT * (sequences - rank),
        }
    }

    /// The choice, and the transfer with its two sides.
    fn in_output(&self) -> u64 {
        size::<Choice>() + 2 * (self.encoding + self.picks + self.shape) + PATHS * self.path
    }

    /// The spec, the step with another, the work and the two readers, and the sets.
    fn in_engine(&self) -> u64 {
        let step = size::<Step>() + self.spec - size::<ArraySpec>() + 14 * self.shape;
        let readers = 2 * self.encoding + 4 * size::<Work>();
        self.spec + step + readers + SETS * self.set + SET_HANDLES * (size::<ChunkSet>() + self.shape)
    }
}

fn target_objects(choice: &Choice) -> u64 {
    let object = choice.shards.as_ref().unwrap_or(&choice.chunks);
    product(
        &choice.shape().into_iter().zip(object).map(|(length, &step)| length.div_ceil(step.max(1))).collect::<Vec<_>>(),
    )
}

/// The members of a set over so many objects: a growing list of two bytes each, or from 8 KiB on a bit each.
fn bitmap(objects: u64) -> u64 {
    objects.saturating_mul(4).min(objects.div_ceil(1 << 16).saturating_mul(8 * KIB))
}
