//! One axis of the source, as the target sees it.

use std::ops::Range;
use std::sync::Arc;

use super::region::Region;

/// Maps target positions to source chunks through a selection.
///
/// A selection is one range of the source, two across the longitude seam, or one for each part of a joined source. The
/// source chunks that it meets are numbered in target order, and called *steps* here to tell them from the source's
/// own numbers.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SourceAxis {
    chunk: u64,
    segments: Arc<[Segment]>,
    /// The length of the shortest segment that lies between two others.
    shortest_inner: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Segment {
    source: Range<u64>,
    position: u64,
    first_step: u64,
}

impl Segment {
    fn positions(&self) -> Range<u64> {
        self.position..self.position + (self.source.end - self.source.start)
    }
}

impl SourceAxis {
    pub fn new(chunk: u64, ranges: &[Range<u64>]) -> Self {
        let (mut position, mut first_step) = (0, 0);
        let mut segments = Vec::new();
        for source in ranges {
            segments.push(Segment { source: source.clone(), position, first_step });
            position += source.end - source.start;
            first_step += source.end.div_ceil(chunk) - source.start / chunk;
        }
        let inner = ranges.iter().skip(1).take(ranges.len().saturating_sub(2));
        let shortest_inner = inner.map(|range| (range.end - range.start).max(1)).min();
        Self { chunk, segments: segments.into(), shortest_inner }
    }

    /// The same selection, in chunks of another length.
    pub fn with_chunk(&self, chunk: u64) -> Self {
        Self::new(chunk, &self.segments.iter().map(|segment| segment.source.clone()).collect::<Vec<_>>())
    }

    pub fn chunk(&self) -> u64 {
        self.chunk
    }

    pub fn len(&self) -> u64 {
        self.segments.last().map_or(0, |segment| segment.positions().end)
    }

    fn segment(&self, reached: impl Fn(&Segment) -> bool) -> &Segment {
        &self.segments[self.segments.partition_point(reached).saturating_sub(1)]
    }

    /// The segments that may hold some of `positions`.
    fn segments_near(&self, positions: &Range<u64>) -> &[Segment] {
        let before = self.segments.partition_point(|segment| segment.positions().end <= positions.start);
        let rest = &self.segments[before..];
        &rest[..rest.partition_point(|segment| segment.position < positions.end)]
    }

    /// How many more steps than [`Self::most_steps`] of a single range the parts can add within `len` positions.
    pub fn steps_added_by_parts(&self, len: u64) -> u64 {
        self.shortest_inner.map_or(0, |shortest| 2 * (len / shortest + 1).min(self.segments.len() as u64))
    }

    /// The most steps that `len` positions can meet, wherever they lie.
    pub fn most_steps(&self, len: u64) -> u64 {
        // A block that is not aligned meets one chunk more, and the longitude seam can add another.
        len.div_ceil(self.chunk) + 2 + self.steps_added_by_parts(len)
    }

    /// The source index of a target position.
    pub fn source_of(&self, position: u64) -> u64 {
        let segment = self.segment(|segment| segment.position <= position);
        segment.source.start + position - segment.position
    }

    fn step_at(&self, position: u64) -> u64 {
        let segment = self.segment(|segment| segment.position <= position);
        segment.first_step + self.source_of(position) / self.chunk - segment.source.start / self.chunk
    }

    /// The steps that these target positions meet.
    pub fn steps(&self, positions: &Range<u64>) -> Range<u64> {
        if positions.is_empty() { 0..0 } else { self.step_at(positions.start)..self.step_at(positions.end - 1) + 1 }
    }

    /// The source's own number for the chunk at `step`.
    pub fn chunk_of(&self, step: u64) -> u64 {
        let segment = self.segment(|segment| segment.first_step <= step);
        segment.source.start / self.chunk + step - segment.first_step
    }

    /// The target positions that the chunk at `step` supplies.
    pub fn positions(&self, step: u64) -> Range<u64> {
        let segment = self.segment(|segment| segment.first_step <= step);
        let start = self.chunk_of(step) * self.chunk;
        let position = |source: u64| {
            segment.position + source.clamp(segment.source.start, segment.source.end) - segment.source.start
        };
        position(start)..position(start + self.chunk)
    }

    /// The source ranges behind these target positions.
    pub fn source_ranges(&self, positions: &Range<u64>) -> Vec<Range<u64>> {
        let within = self.segments_near(positions).iter().filter_map(|segment| {
            let (start, end) = (positions.start.max(segment.position), positions.end.min(segment.positions().end));
            (start < end).then(|| self.source_of(start)..self.source_of(end - 1) + 1)
        });
        within.collect()
    }

    /// The target positions that the source's chunk number `chunk` supplies.
    pub fn positions_of_chunk(&self, chunk: u64) -> Vec<Range<u64>> {
        let meets = |segment: &&Segment| {
            (segment.source.start / self.chunk..segment.source.end.div_ceil(self.chunk)).contains(&chunk)
        };
        let step = |segment: &Segment| segment.first_step + chunk - segment.source.start / self.chunk;
        self.segments.iter().filter(meets).map(|segment| self.positions(step(segment))).collect()
    }

    /// The inner boundaries that cut `positions` into groups of `chunks` source chunks.
    pub fn cuts(&self, positions: &Range<u64>, chunks: u64) -> Vec<u64> {
        self.steps(positions).step_by(chunks as usize).skip(1).map(|step| self.positions(step).start).collect()
    }

    /// How many chunk reads it takes to visit `positions` in blocks of `block`, counted from their start.
    ///
    /// Each block boundary inside a chunk costs one more read. Counted by arithmetic, whatever the length.
    pub fn reads(&self, positions: &Range<u64>, block: u64) -> u64 {
        let mut reads = 0;
        for segment in self.segments_near(positions) {
            let (start, end) = (positions.start.max(segment.position), positions.end.min(segment.positions().end));
            if start >= end {
                continue;
            }
            let steps = self.steps(&(start..end));
            let first_cut = positions.start + ((start - positions.start) / block + 1) * block;
            let cuts = end.saturating_sub(first_cut).div_ceil(block);
            let first_in_source = segment.source.start + first_cut - segment.position;
            reads += steps.end - steps.start + cuts - multiples_among(first_in_source, block, cuts, self.chunk);
        }
        reads
    }
}

/// The boxes of a source that `region` of a selection of these `ranges` is made of, each with where it starts there.
pub fn source_boxes(ranges: &[Vec<Range<u64>>], region: &Region) -> Vec<(Region, Vec<u64>)> {
    let mut boxes = vec![(Region(Vec::new()), Vec::new())];
    for (ranges, positions) in ranges.iter().zip(&region.0) {
        let mut at = positions.start;
        let mut longer = Vec::new();
        for range in SourceAxis::new(1, ranges).source_ranges(positions) {
            for (Region(before), start) in &boxes {
                longer
                    .push((Region([&before[..], std::slice::from_ref(&range)].concat()), [&start[..], &[at]].concat()));
            }
            at += range.end - range.start;
        }
        boxes = longer;
    }
    boxes
}

/// How many of `first, first + step, …` (`count` numbers) are multiples of `divisor`.
fn multiples_among(first: u64, step: u64, count: u64, divisor: u64) -> u64 {
    let common = gcd(step, divisor);
    if !first.is_multiple_of(common) {
        return 0;
    }
    let period = i128::from(divisor / common);
    // Extended Euclid, for the inverse of step/common modulo the period.
    let (mut remainders, mut inverses) = ((period, i128::from(step / common) % period), (0, 1));
    while remainders.1 != 0 {
        let quotient = remainders.0 / remainders.1;
        remainders = (remainders.1, remainders.0 - quotient * remainders.1);
        inverses = (inverses.1, inverses.0 - quotient * inverses.1);
    }
    let first_hit = (-(i128::from(first / common) % period) * inverses.0).rem_euclid(period) as u64;
    count.saturating_sub(first_hit).div_ceil(period as u64)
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
        for _ in 0..3000 {
            let chunk = random.u64(1..12);
            let mut range = || {
                let start = random.u64(..40);
                start..start + random.u64(1..50)
            };
            let ranges = [range(), range(), range(), range(), range()];
            let ranges = &ranges[..random.usize(1..=5)];
            let axis = SourceAxis::new(chunk, ranges);
            let walk: Vec<(usize, u64)> =
                ranges.iter().enumerate().flat_map(|(n, range)| range.clone().map(move |i| (n, i))).collect();
            assert_eq!(axis.len(), walk.len() as u64);
            for (position, &(_, source)) in (0..).zip(&walk) {
                let step = axis.step_at(position);
                assert_eq!((axis.source_of(position), axis.chunk_of(step)), (source, source / chunk));
                assert!(axis.positions(step).contains(&position));
                assert!(axis.positions_of_chunk(source / chunk).contains(&axis.positions(step)));
            }
            let (start, block) = (random.usize(..walk.len()), random.usize(1..30));
            let same_chunk = |a: &(usize, u64), b: &(usize, u64)| (a.0, a.1 / chunk) == (b.0, b.1 / chunk);
            let reads: usize = walk[start..].chunks(block).map(|block| block.chunk_by(same_chunk).count()).sum();
            assert_eq!(axis.reads(&(start as u64..axis.len()), block as u64), reads as u64);
            let steps = axis.steps(&(start as u64..axis.len().min((start + block) as u64)));
            assert!(ranges.len() == 2 || steps.end - steps.start <= axis.most_steps(block as u64));
        }
    }
}
