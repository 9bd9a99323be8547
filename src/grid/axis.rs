//! One axis of the source, as the target sees it.

use std::ops::Range;
use std::sync::Arc;

use super::picks::{Picks, Sequence};

/// Maps target positions to source chunks through a selection.
///
/// The source chunks that the picks meet are numbered in target order, and called *steps* here to tell them from the
/// source's own numbers. Within a leg a chunk is one step, however many picks it has.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SourceAxis {
    chunk: u64,
    picks: Picks,
    /// For each sequence, the step of its first index.
    first_steps: Arc<[u64]>,
    /// The most positions that a step supplies.
    supply: u64,
    /// The widest stride, if the picks have gaps.
    stride: Option<u64>,
    /// The length of the shortest sequence that lies between two others.
    shortest_inner: Option<u64>,
}

impl SourceAxis {
    pub fn new(chunk: u64, picks: &Picks) -> Self {
        let sequences = picks.sequences();
        let inner = sequences.iter().skip(1).take(sequences.len().saturating_sub(2));
        let mut axis = Self {
            chunk,
            picks: picks.clone(),
            first_steps: Arc::default(),
            supply: chunk,
            stride: sequences.iter().map(|sequence| sequence.stride).max().filter(|_| picks.has_gaps()),
            shortest_inner: inner.map(|sequence| sequence.count).min(),
        };
        let mut first_steps = vec![0];
        for [before, after] in sequences.array_windows() {
            let last_step = first_steps[first_steps.len() - 1] + axis.step_in(before, before.positions().end - 1);
            let shares_chunk = before.leg == after.leg && (before.hull().end - 1) / chunk == after.first / chunk;
            first_steps.push(last_step + u64::from(!shares_chunk));
        }
        axis.first_steps = first_steps.into();
        if axis.stride.is_some() {
            let in_one = sequences.iter().map(|sequence| chunk.div_ceil(sequence.stride).min(sequence.count));
            let in_shared = axis.first_steps.iter().map(|&step| axis.positions(step).count() as u64);
            axis.supply = in_one.chain(in_shared).max().unwrap_or(1).max(1);
        }
        axis
    }

    /// The same selection, in chunks of another length.
    pub fn with_chunk(&self, chunk: u64) -> Self {
        Self::new(chunk, &self.picks)
    }

    pub fn chunk(&self) -> u64 {
        self.chunk
    }

    /// The length of a chunk as the target sees it: less than its own, where the picks have gaps.
    pub fn supply(&self) -> u64 {
        self.supply
    }

    pub fn picks(&self) -> &Picks {
        &self.picks
    }

    pub fn has_gaps(&self) -> bool {
        self.stride.is_some()
    }

    pub fn len(&self) -> u64 {
        self.picks.len()
    }

    /// How many sequences beside the first and the last `len` positions can meet.
    fn inner_sequences_in(&self, len: u64) -> u64 {
        self.shortest_inner.map_or(0, |shortest| (len / shortest + 1).min(self.first_steps.len() as u64))
    }

    /// How many more steps than those of a single range in chunks of [`Self::supply`] `len` positions can meet.
    pub fn added_steps(&self, len: u64) -> u64 {
        match self.stride {
            Some(_) => self.most_steps(len).saturating_sub(len.div_ceil(self.supply)),
            None => 2 * self.inner_sequences_in(len),
        }
    }

    /// The most steps that `len` positions can meet, wherever they lie.
    pub fn most_steps(&self, len: u64) -> u64 {
        // A block that is not aligned meets one chunk more, and the longitude seam can add another.
        let spanned = len.saturating_mul(self.stride.unwrap_or(1)).div_ceil(self.chunk);
        let most = spanned.saturating_add(2 + 2 * self.inner_sequences_in(len));
        if self.has_gaps() { most.saturating_add(1).min(len).min(self.step_count()) } else { most }
    }

    /// The source index of a target position.
    pub fn source_of(&self, position: u64) -> u64 {
        self.picks.index_at(position)
    }

    /// How many steps `position` is from the first of its sequence.
    fn step_in(&self, sequence: &Sequence, position: u64) -> u64 {
        match sequence.stride > self.chunk {
            true => position - sequence.position,
            false => sequence.index_at(position) / self.chunk - sequence.first / self.chunk,
        }
    }

    fn step_at(&self, position: u64) -> u64 {
        let number = self.picks.sequence_at(position);
        self.first_steps[number] + self.step_in(&self.picks.sequences()[number], position)
    }

    /// The steps that these target positions meet.
    pub fn steps(&self, positions: &Range<u64>) -> Range<u64> {
        if positions.is_empty() { 0..0 } else { self.step_at(positions.start)..self.step_at(positions.end - 1) + 1 }
    }

    pub fn step_count(&self) -> u64 {
        self.steps(&(0..self.len())).end
    }

    /// The number of the last sequence that has `step`.
    fn last_with(&self, step: u64) -> usize {
        self.first_steps.partition_point(|&first| first <= step) - 1
    }

    /// The source's own number for the chunk at `step`.
    pub fn chunk_of(&self, step: u64) -> u64 {
        let number = self.last_with(step);
        let (sequence, within) = (&self.picks.sequences()[number], step - self.first_steps[number]);
        match sequence.stride > self.chunk {
            true => sequence.index_at(sequence.position + within) / self.chunk,
            false => sequence.first / self.chunk + within,
        }
    }

    /// The target positions that the chunk at `step` supplies.
    pub fn positions(&self, step: u64) -> Range<u64> {
        let (sequences, start) = (self.picks.sequences(), self.chunk_of(step) * self.chunk);
        let last = &sequences[self.last_with(step)];
        // The last sequence that starts at an earlier step may reach into this one.
        let earlier = self.first_steps.partition_point(|&first| first < step).saturating_sub(1);
        let first = &sequences[earlier + usize::from(sequences[earlier].leg != last.leg)];
        first.position_from(start)..last.position_from(start + self.chunk)
    }

    /// The target positions that the source's chunk number `chunk` supplies.
    pub fn positions_of_chunk(&self, chunk: u64) -> impl Iterator<Item = Range<u64>> {
        self.picks.positions_of(&(chunk * self.chunk..(chunk + 1).saturating_mul(self.chunk)))
    }

    /// The inner boundaries that cut `positions` into groups of `chunks` source chunks.
    pub fn cuts(&self, positions: &Range<u64>, chunks: u64) -> Vec<u64> {
        self.steps(positions).step_by(chunks as usize).skip(1).map(|step| self.positions(step).start).collect()
    }

    /// How many chunk reads it takes to visit `positions` in blocks of `block`, counted from their start.
    ///
    /// Each block boundary inside a chunk costs one more read. Counted by arithmetic, whatever the length.
    pub fn reads(&self, positions: &Range<u64>, block: u64) -> u64 {
        let steps = self.steps(positions);
        let mut reads = steps.end - steps.start;
        for number in self.picks.meeting(positions).filter(|_| !positions.is_empty()) {
            let sequence = &self.picks.sequences()[number];
            let (start, end) = (positions.start.max(sequence.position), positions.end.min(sequence.positions().end));
            let is_cut_at_start = start > positions.start && (start - positions.start).is_multiple_of(block);
            reads += u64::from(is_cut_at_start && self.step_at(start - 1) == self.first_steps[number]);

            let first_cut = positions.start + ((start - positions.start) / block + 1) * block;
            let cuts = end.saturating_sub(first_cut).div_ceil(block);
            if cuts > 0 && sequence.stride < self.chunk {
                // The chunk's number goes up across those cuts that lie between two chunks.
                let (index, apart) = (sequence.index_at(first_cut), u128::from(block) * u128::from(sequence.stride));
                let sum_from = |first: u64| sum_of_quotients(first.into(), apart, cuts.into(), self.chunk.into());
                reads += cuts - sum_from(index).wrapping_sub(sum_from(index - sequence.stride)) as u64;
            }
        }
        reads
    }
}

/// The sum of `first, first + step, …` (`count` numbers), each divided by `divisor` and rounded down. It counts the
/// lattice points under a line, and exchanges the two axes as Euclid's algorithm does.
fn sum_of_quotients(first: u128, step: u128, count: u128, divisor: u128) -> u128 {
    if count == 0 {
        return 0;
    }
    let whole = (first / divisor * count).wrapping_add((step / divisor).wrapping_mul(count * (count - 1) / 2));
    let (step, top) = (step % divisor, first % divisor + step % divisor * count);
    whole.wrapping_add(sum_of_quotients(top % divisor, divisor, top / divisor, step))
}

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_agrees_with_walking_the_axis() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..6000 {
            let (chunk, count, has_gaps) = (random.u64(1..12), random.usize(1..=5), random.bool());
            let mut leg = || match has_gaps {
                true => Picks::random(&mut random, 90).sorted(),
                false => Picks::from(0..random.u64(1..50)).moved(0, random.u64(..40)),
            };
            let legs: Vec<Picks> = (0..count).map(|_| leg()).collect();
            let axis = SourceAxis::new(chunk, &Picks::of_legs(&legs));
            let walk: Vec<(usize, u64)> =
                legs.iter().enumerate().flat_map(|(n, leg)| leg.indices().map(move |i| (n, i))).collect();
            assert_eq!(axis.len(), walk.len() as u64);

            let same_chunk = |a: &(usize, u64), b: &(usize, u64)| (a.0, a.1 / chunk) == (b.0, b.1 / chunk);
            let mut position = 0;
            for (step, supplied) in (0..).zip(walk.chunk_by(same_chunk)) {
                let positions = position..position + supplied.len() as u64;
                assert_eq!((axis.chunk_of(step), axis.positions(step)), (supplied[0].1 / chunk, positions.clone()));
                assert!(axis.positions_of_chunk(supplied[0].1 / chunk).any(|own| own == positions));
                assert!(
                    positions.clone().all(|at| (axis.step_at(at), axis.source_of(at)) == (step, walk[at as usize].1))
                );
                assert!(supplied.len() as u64 <= axis.supply());
                position = positions.end;
            }
            let (start, block) = (random.usize(..walk.len()), random.usize(1..30));
            let reads: usize = walk[start..].chunks(block).map(|block| block.chunk_by(same_chunk).count()).sum();
            assert_eq!(axis.reads(&(start as u64..axis.len()), block as u64), reads as u64);
            let steps = axis.steps(&(start as u64..axis.len().min((start + block) as u64)));
            assert!(count == 2 && !axis.has_gaps() || steps.end - steps.start <= axis.most_steps(block as u64));
        }
    }
}
