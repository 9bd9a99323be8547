//! Where the steps of each part lie along the joined dimension. Steps with the same label have the same position.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BinaryHeap, HashMap};

use xxhash_rust::xxh3::xxh3_128;

use super::labels::Labels;
use crate::error::Result;
use crate::formats::room::Room;
use crate::request::cf::Label;
use crate::zarr::Number;

/// A label in two hash maps that have just grown.
const HASHED_BYTES: u64 = 192;

/// Consecutive steps of one part at consecutive positions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Run {
    pub part: usize,
    /// In the part.
    pub start: u64,
    pub position: u64,
    pub len: u64,
}

#[derive(Default)]
pub struct Timeline {
    pub len: u64,
    /// By position.
    pub runs: Vec<Run>,
}

impl Run {
    pub fn end(&self) -> u64 {
        self.position + self.len
    }

    /// Takes in `next` if that carries it on.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let carries_on = (self.part, self.start + self.len, self.end()) == (next.part, next.start, next.position);
        self.len += if carries_on { next.len } else { 0 };
        carries_on
    }
}

#[derive(Default)]
struct Builder {
    timeline: Timeline,
    /// The number of each part's latest run.
    latest: HashMap<usize, usize>,
}

impl Builder {
    fn add(&mut self, run: Run, room: &mut Room) -> Result<()> {
        let runs = &mut self.timeline.runs;
        self.timeline.len = self.timeline.len.max(run.end());
        if !self.latest.get(&run.part).is_some_and(|&latest| runs[latest].absorb(&run)) {
            // Each array's cover has it again.
            room.hold(6 * size_of::<Run>() as u64)?;
            self.latest.insert(run.part, runs.len());
            runs.push(run);
        }
        Ok(())
    }

    fn finish(mut self) -> Timeline {
        self.timeline.runs.sort_by_key(|run| run.position);
        self.timeline
    }
}

/// A label, and how often its part has had it before: a part that repeats one does not overlap itself.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Step(Number, u64);

impl Eq for Step {}

#[expect(clippy::derive_ord_xor_partial_ord, reason = "no label is NaN, so the derived order is total")]
impl Ord for Step {
    fn cmp(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }
}

impl Timeline {
    /// Each chain has its parts, with their lengths, one after the other.
    pub fn in_sequence(chains: impl Iterator<Item = Vec<(usize, u64)>>, room: &mut Room) -> Result<Self> {
        let mut builder = Builder::default();
        for chain in chains {
            let mut position = 0u64;
            for (part, len) in chain.into_iter().filter(|(_, len)| *len > 0) {
                builder.add(Run { part, start: 0, position, len: len.min(u64::MAX - position) }, room)?;
                position = position.saturating_add(len);
            }
        }
        Ok(builder.finish())
    }

    /// The labels of each part are sorted numbers, all in the same direction.
    pub fn by_order(labels: &BTreeMap<usize, Labels>, descends: bool, room: &mut Room) -> Result<Self> {
        let number = |labels: &Labels, index| match labels.number(index)? {
            Number::Int(number) if descends => Some(Number::Int(-number)),
            Number::Float(number) if descends => Some(Number::Float(-number)),
            number => Some(number),
        };
        let firsts = labels.iter().filter_map(|(&part, labels)| Some(Reverse((Step(number(labels, 0)?, 0), part, 0))));
        let mut waiting: BinaryHeap<_> = firsts.collect();
        let (mut builder, mut latest) = (Builder::default(), None);
        while let Some(Reverse((step, part, start))) = waiting.pop() {
            let position = builder.timeline.len - u64::from(latest.replace(step) == Some(step));
            builder.add(Run { part, start, position, len: 1 }, room)?;
            if let Some(next) = number(&labels[&part], start + 1) {
                waiting.push(Reverse((Step(next, if next == step.0 { step.1 + 1 } else { 0 }), part, start + 1)));
            }
        }
        Ok(builder.finish())
    }

    /// Each label takes the next position when it first appears.
    pub fn by_appearance(labels: &BTreeMap<usize, Labels>, room: &mut Room) -> Result<Self> {
        room.hold(labels.values().map(Labels::len).sum::<u64>().saturating_mul(HASHED_BYTES))?;
        let (mut builder, mut positions) = (Builder::default(), HashMap::new());
        for (&part, labels) in labels {
            let mut repeats = HashMap::<u128, u64>::new();
            for start in 0..labels.len() {
                let label = match labels.get(start) {
                    Some(Label::Number(number)) => Some(Label::Number(number.as_integer().map_or(number, Number::Int))),
                    other => other,
                };
                let digest = xxh3_128(format!("{label:?}").as_bytes());
                let repeat = *repeats.entry(digest).and_modify(|count| *count += 1).or_default();
                let position = *positions.entry((digest, repeat)).or_insert(builder.timeline.len);
                builder.add(Run { part, start, position, len: 1 }, room)?;
            }
        }
        Ok(builder.finish())
    }

    /// A part that has this position, and its index there.
    pub fn step_at(&self, position: u64) -> Option<(usize, u64)> {
        let earlier = &self.runs[..self.runs.partition_point(|run| run.position <= position)];
        earlier.iter().rfind(|run| position < run.end()).map(|run| (run.part, run.start + position - run.position))
    }
}
