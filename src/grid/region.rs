//! A box of indices.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The product of some lengths, or `u64::MAX` if that overflows.
pub fn product(lengths: &[u64]) -> u64 {
    lengths.iter().fold(1, |product, &length| product.saturating_mul(length))
}

/// The position of `index` among all indices of `shape`, in C order.
pub fn ravel(index: &[u64], shape: &[u64]) -> u64 {
    index.iter().zip(shape).fold(0, |position, (i, length)| position * length + i)
}

/// The inverse of [`ravel`].
pub fn unravel(mut position: u64, shape: &[u64]) -> Vec<u64> {
    let mut index = vec![0; shape.len()];
    for (i, &length) in index.iter_mut().zip(shape).rev() {
        (*i, position) = (position % length, position / length);
    }
    index
}

/// One half-open range for each axis. With no axes it holds the one element of a scalar.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Region(pub Vec<Range<u64>>);

impl FromIterator<Range<u64>> for Region {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        Self(ranges.into_iter().collect())
    }
}

impl Region {
    pub fn whole(shape: &[u64]) -> Self {
        shape.iter().map(|&length| 0..length).collect()
    }

    /// Cell `index` of the grid of `cell` shapes that starts at zero.
    pub fn cell(index: &[u64], cell: &[u64]) -> Self {
        index.iter().zip(cell).map(|(i, length)| i * length..(i + 1) * length).collect()
    }

    pub fn start(&self) -> Vec<u64> {
        self.0.iter().map(|range| range.start).collect()
    }

    pub fn shape(&self) -> Vec<u64> {
        self.0.iter().map(|range| range.end - range.start).collect()
    }

    pub fn len(&self) -> u64 {
        self.0.iter().fold(1, |len, range| len.saturating_mul(range.end - range.start))
    }

    /// Whether `other` is a well-formed box inside this one.
    pub fn encloses(&self, other: &Self) -> bool {
        let inside = |(outer, inner): (&Range<u64>, &Range<u64>)| {
            outer.start <= inner.start && inner.start <= inner.end && inner.end <= outer.end
        };
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(inside)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().any(Range::is_empty)
    }

    pub fn contains(&self, index: &[u64]) -> bool {
        self.0.iter().zip(index).all(|(range, i)| range.contains(i))
    }

    pub fn intersect(&self, other: &Self) -> Self {
        let overlap = |(a, b): (&Range<u64>, &Range<u64>)| {
            let start = a.start.max(b.start);
            start..a.end.min(b.end).max(start)
        };
        self.0.iter().zip(&other.0).map(overlap).collect()
    }

    /// The smallest box that holds both.
    pub fn hull(&self, other: &Self) -> Self {
        self.0.iter().zip(&other.0).map(|(a, b)| a.start.min(b.start)..a.end.max(b.end)).collect()
    }

    /// The indices of the cells that this region touches, in the grid of `cell` shapes that starts at zero.
    pub fn cells_touched(&self, cell: &[u64]) -> Self {
        let touched = |(range, &length): (&Range<u64>, &u64)| {
            if range.is_empty() { 0..0 } else { range.start / length..range.end.div_ceil(length) }
        };
        self.0.iter().zip(cell).map(touched).collect()
    }

    /// The index at `position` in C order.
    pub fn index_at(&self, position: u64) -> Vec<u64> {
        unravel(position, &self.shape()).iter().zip(&self.0).map(|(i, range)| range.start + i).collect()
    }

    /// The inverse of [`Self::index_at`].
    pub fn position_of(&self, index: &[u64]) -> u64 {
        let step = |position, (range, i): (&Range<u64>, &u64)| position * (range.end - range.start) + i - range.start;
        self.0.iter().zip(index).fold(0, step)
    }

    /// Every index, in C order.
    pub fn indices(&self) -> impl Iterator<Item = Vec<u64>> + Send + use<> {
        let region = self.clone();
        (0..self.len()).map(move |position| region.index_at(position))
    }

    /// How many boxes [`Self::split`] gives along each axis.
    pub fn split_counts(&self, step: &[u64]) -> Vec<u64> {
        self.shape().iter().zip(step).map(|(length, &step)| length.div_ceil(step)).collect()
    }

    /// The box at `index` among those of [`Self::split`].
    pub fn split_at(&self, index: &[u64], step: &[u64]) -> Self {
        let part = |((range, i), step): ((&Range<u64>, &u64), &u64)| {
            range.start + i * step..range.end.min(range.start + (i + 1) * step)
        };
        self.0.iter().zip(index).zip(step).map(part).collect()
    }

    /// Cuts this region into boxes of shape `step`, counted from its own start, lazily and in C order.
    pub fn split(&self, step: &[u64]) -> impl Iterator<Item = Self> + Send + use<> {
        let (region, step) = (self.clone(), step.to_vec());
        Self::whole(&self.split_counts(&step)).indices().map(move |index| region.split_at(&index, &step))
    }
}
