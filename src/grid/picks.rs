//! The indices that a target takes of one axis of its source.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// Indices of the source, in the target's order. A *position* counts them.
///
/// They are made of *legs*, within which they ascend: one, two across the longitude seam, or one for each part of a
/// joined source. Every sixth of 10⁸ indices takes no more memory than a range does.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Picks(Arc<[Sequence]>);

/// Evenly spaced indices. Only the sole sequence of empty picks has none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sequence {
    pub first: u64,
    pub count: u64,
    pub stride: u64,
    /// That of the first index.
    pub position: u64,
    pub leg: u32,
}

impl Sequence {
    pub fn positions(&self) -> Range<u64> {
        self.position..self.position + self.count
    }

    pub fn index_at(&self, position: u64) -> u64 {
        self.first + (position - self.position) * self.stride
    }

    /// From the first index to the last.
    pub fn hull(&self) -> Range<u64> {
        self.first..self.first + self.count.checked_sub(1).map_or(0, |gaps| gaps * self.stride + 1)
    }

    /// The position of the first index that is not below `index`, or the end.
    pub fn position_from(&self, index: u64) -> u64 {
        self.position + index.saturating_sub(self.first).div_ceil(self.stride).min(self.count)
    }

    /// What it has of `positions`, keeping one in `every` from their start on.
    fn cut(&self, positions: &Range<u64>, every: u64) -> Self {
        let skipped = self.position.saturating_sub(positions.start).next_multiple_of(every);
        let start = positions.start + skipped;
        let count = positions.end.min(self.positions().end).saturating_sub(start).div_ceil(every);
        let first = if count > 0 { self.index_at(start) } else { 0 };
        Self { first, count, stride: self.stride.saturating_mul(every), ..*self }
    }
}

/// Gathers ascending indices into one leg.
#[derive(Default)]
pub struct PicksBuilder(Vec<Sequence>);

impl PicksBuilder {
    pub fn push(&mut self, index: u64) {
        match self.0.last_mut() {
            Some(last) if last.count == 1 => (last.count, last.stride) = (2, index - last.first),
            Some(last) if index - last.hull().end + 1 == last.stride => last.count += 1,
            _ => self.0.push(Sequence { first: index, count: 1, stride: 1, position: 0, leg: 0 }),
        }
    }

    pub fn sequence_count(&self) -> usize {
        self.0.len()
    }

    pub fn finish(self) -> Picks {
        Picks::new(self.0)
    }
}

impl From<Range<u64>> for Picks {
    fn from(range: Range<u64>) -> Self {
        Self::of_ranges([range])
    }
}

impl Picks {
    /// Counts their positions and their legs anew.
    fn new(sequences: impl IntoIterator<Item = Sequence>) -> Self {
        let (mut all, mut last_leg) = (Vec::<Sequence>::new(), None);
        for sequence in sequences.into_iter().filter(|sequence| sequence.count > 0) {
            let starts_leg = last_leg.replace(sequence.leg) != Some(sequence.leg);
            let (position, leg) =
                all.last().map_or((0, 0), |last| (last.positions().end, last.leg + u32::from(starts_leg)));
            all.push(Sequence {
                position,
                leg,
                stride: if sequence.count > 1 { sequence.stride } else { 1 },
                ..sequence
            });
        }
        all.extend(all.is_empty().then_some(Sequence { first: 0, count: 0, stride: 1, position: 0, leg: 0 }));
        Self(all.into())
    }

    /// All of each axis.
    pub fn whole(shape: &[u64]) -> Vec<Self> {
        shape.iter().map(|&length| Self::from(0..length)).collect()
    }

    /// With a leg for each.
    pub fn of_ranges(ranges: impl IntoIterator<Item = Range<u64>>) -> Self {
        let sequence = |(range, leg): (Range<u64>, u32)| Sequence {
            first: range.start,
            count: range.end.saturating_sub(range.start),
            stride: 1,
            position: 0,
            leg,
        };
        Self::new(ranges.into_iter().zip(0..).map(sequence))
    }

    /// One after another. Each must be one leg, and stays that.
    pub fn of_legs(legs: &[Self]) -> Self {
        let numbered = legs.iter().zip(0..);
        Self::new(numbered.flat_map(|(own, leg)| own.0.iter().map(move |sequence| Sequence { leg, ..*sequence })))
    }

    pub fn sequences(&self) -> &[Sequence] {
        &self.0
    }

    pub fn len(&self) -> u64 {
        self.0[self.0.len() - 1].positions().end
    }

    /// The same as a range, if it is one.
    pub fn as_range(&self) -> Option<Range<u64>> {
        self.as_sequence().filter(|only| only.stride == 1).map(|only| only.hull())
    }

    pub fn as_sequence(&self) -> Option<Sequence> {
        (self.0.len() == 1).then_some(self.0[0])
    }

    /// Whether any leg passes over an index.
    pub fn has_gaps(&self) -> bool {
        self.0.iter().any(|sequence| sequence.stride > 1)
            || self.0.array_windows().any(|[before, after]| before.leg == after.leg)
    }

    /// From the least index to the greatest.
    pub fn hull(&self) -> Range<u64> {
        let hulls = self.0.iter().map(Sequence::hull);
        hulls.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }

    /// The number of the sequence that has `position`.
    pub fn sequence_at(&self, position: u64) -> usize {
        self.0.partition_point(|sequence| sequence.position <= position) - 1
    }

    pub fn index_at(&self, position: u64) -> u64 {
        self.0[self.sequence_at(position)].index_at(position)
    }

    #[cfg(test)]
    pub fn indices(&self) -> impl Iterator<Item = u64> + '_ {
        self.0.iter().flat_map(|sequence| sequence.positions().map(|position| sequence.index_at(position)))
    }

    /// The ranges of neighbouring indices. Where there is a stride, each index is one.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.0.iter().flat_map(|sequence| {
            let length = if sequence.stride == 1 { sequence.count.max(1) } else { 1 };
            let starts = sequence.positions().step_by(length as usize).map(|position| sequence.index_at(position));
            starts.map(move |start| start..start + length)
        })
    }

    /// The numbers of the sequences that hold some of `positions`.
    pub fn meeting(&self, positions: &Range<u64>) -> Range<usize> {
        let first = self.0.partition_point(|sequence| sequence.positions().end <= positions.start);
        first..self.0.partition_point(|sequence| sequence.position < positions.end).max(first)
    }

    /// Those at `positions`.
    pub fn slice(&self, positions: &Range<u64>) -> Self {
        Self::new(self.0[self.meeting(positions)].iter().map(|sequence| sequence.cut(positions, 1)))
    }

    /// The first of every `count`.
    pub fn every(&self, count: u64) -> Self {
        Self::new(self.0.iter().map(|sequence| sequence.cut(&(0..self.len()), count.min(self.len()).max(1))))
    }

    /// Those at these `positions`, which must be one leg of ranges.
    pub fn at(&self, positions: impl IntoIterator<Item = Range<u64>>) -> Self {
        let within = |positions: Range<u64>| {
            self.0[self.meeting(&positions)].iter().map(move |sequence| sequence.cut(&positions, 1))
        };
        Self::new(positions.into_iter().flat_map(within))
    }

    /// Moved along the axis, so that index `from` becomes `to`.
    pub fn moved(&self, from: u64, to: u64) -> Self {
        Self::new(self.0.iter().map(|own| Sequence { first: own.first.wrapping_sub(from).wrapping_add(to), ..*own }))
    }

    fn leg_sequences(&self) -> impl Iterator<Item = &[Sequence]> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let leg = rest.first()?.leg;
            rest.split_off(..rest.partition_point(|sequence| sequence.leg == leg))
        })
    }

    /// Each leg, with its first position.
    pub fn legs(&self) -> impl Iterator<Item = (Self, u64)> {
        self.leg_sequences().map(|leg| (Self::new(leg.iter().copied()), leg[0].position))
    }

    /// The positions of those that lie among `indices`, for each leg that has any.
    pub fn positions_of(&self, indices: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<'_> {
        let indices = indices.clone();
        let position_from = |leg: &[Sequence], index: u64| {
            leg[leg.partition_point(|sequence| sequence.first <= index).saturating_sub(1)].position_from(index)
        };
        let in_leg = move |leg| position_from(leg, indices.start)..position_from(leg, indices.end);
        self.leg_sequences().map(in_leg).filter(|positions| !positions.is_empty())
    }

    /// The same indices as one leg. The legs must not reach into each other.
    pub fn sorted(&self) -> Self {
        let mut sequences = self.0.to_vec();
        sequences.sort_by_key(|sequence| sequence.first);
        Self::new(sequences.into_iter().map(|sequence| Sequence { leg: 0, ..sequence }))
    }

    /// The inverse of its text.
    pub fn parse(text: &str) -> Option<Self> {
        let sequence = |text: &str, leg| {
            let numbers: Vec<u64> = text.split(':').map(|number| number.parse().ok()).collect::<Option<_>>()?;
            let (first, end, stride) = match numbers[..] {
                [first, end] => (first, end, 1),
                [first, end, stride] if stride > 0 => (first, end, stride),
                _ => return None,
            };
            let count = end.checked_sub(first).filter(|_| end < 1 << 63)?.div_ceil(stride);
            Some(Sequence { first, count, stride, position: 0, leg })
        };
        let legs = text.split('+').zip(0..);
        let all: Vec<Sequence> =
            legs.flat_map(|(text, leg)| text.split('&').map(move |text| sequence(text, leg))).collect::<Option<_>>()?;
        let ascends = all.array_windows().all(|[a, b]| a.leg != b.leg || a.hull().end <= b.first);
        all.iter().try_fold(0u64, |sum, sequence| sum.checked_add(sequence.count).filter(|&sum| sum < 1 << 63))?;
        ascends.then(|| Self::new(all))
    }
}

/// Slices as in Python, with `&` between those of a leg and `+` between legs. A job's fingerprint holds this.
impl fmt::Display for Picks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut last_leg = None;
        for sequence in self.0.iter() {
            if let Some(leg) = last_leg.replace(sequence.leg) {
                f.write_str(if leg == sequence.leg { "&" } else { "+" })?;
            }
            write!(f, "{}:{}", sequence.first, sequence.hull().end)?;
            if sequence.stride > 1 {
                write!(f, ":{}", sequence.stride)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Picks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
impl Picks {
    /// Some of the indices below `length`: a range, two across a seam, a stride of either, or a list.
    pub fn random(random: &mut fastrand::Rng, length: u64) -> Self {
        let at = random.u64(..length);
        let ranges = match random.u8(..4) {
            0 if at > 0 => Self::of_ranges([at..length, 0..random.u64(1..=at)]),
            1 => Self::from(at..random.u64(at + 1..=length)),
            2 => {
                let (mut list, share) = (PicksBuilder::default(), random.f64());
                (0..length).filter(|&index| index == at || random.f64() < share).for_each(|index| list.push(index));
                return list.finish();
            }
            _ => Self::from(0..length),
        };
        ranges.every([1, 1, 2, 3, random.u64(1..=length)][random.usize(..5)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operation_agrees_with_a_list_of_the_indices() {
        let mut random = fastrand::Rng::with_seed(2);
        let listed = |picks: &Picks| picks.indices().collect::<Vec<u64>>();
        for _ in 0..3000 {
            let picks = Picks::random(&mut random, 60);
            let all = listed(&picks);
            assert_eq!((picks.len(), Picks::parse(&picks.to_string())), (all.len() as u64, Some(picks.clone())));
            assert_eq!(picks.ranges().flatten().collect::<Vec<_>>(), all);
            assert_eq!(picks.legs().flat_map(|(leg, _)| listed(&leg)).collect::<Vec<_>>(), all);
            assert!(picks.has_gaps() || picks.legs().all(|(leg, _)| leg.as_range().is_some()));
            assert!(listed(&picks.sorted()).is_sorted());

            let (start, every) = (random.usize(..all.len()), random.usize(1..9));
            let end = random.usize(start..=all.len());
            assert_eq!(listed(&picks.slice(&(start as u64..end as u64))), all[start..end]);
            assert_eq!(listed(&picks.every(every as u64)), all.iter().copied().step_by(every).collect::<Vec<_>>());

            let indices = random.u64(..60)..random.u64(..70);
            let among = (0..picks.len()).filter(|&position| indices.contains(&picks.index_at(position)));
            assert_eq!(picks.positions_of(&indices).flatten().collect::<Vec<_>>(), among.collect::<Vec<_>>());
        }
    }

    #[test]
    fn no_text_panics() {
        crate::testing::fuzz_text(&["0:10:3&12:14+2:5"], |text| {
            Picks::parse(text).is_some_and(|picks| picks.len() > 0)
        });
    }
}
