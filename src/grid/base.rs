//! What a target's array holds before a revision, and which of that is read from the source again.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::chunk_set::ChunkSet;
use super::region::Region;

/// Ascending, disjoint ranges for each axis. It stands for all their combinations.
pub type Ranges = Vec<Vec<Range<u64>>>;

/// A position is *fresh* if its value comes from the source, and *kept* if it comes from the target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// The shape that readers see. All beyond it is fresh.
    pub shape: Vec<u64>,
    /// What is fresh inside that shape.
    pub reread: Option<Ranges>,
    /// Whether the array gets another type or other codecs, so that all of it is replaced unread.
    pub is_recast: bool,
}

impl Base {
    pub fn kept(shape: Vec<u64>) -> Self {
        Self { shape, reread: None, is_recast: false }
    }

    pub fn reread_whole(shape: Vec<u64>) -> Self {
        Self { reread: Some(whole_ranges(&shape)), ..Self::kept(shape) }
    }

    /// Whether readers see any of `region`.
    pub fn meets(&self, region: &Region) -> bool {
        !region.intersect(&Region::whole(&self.shape)).is_empty()
    }

    pub fn encloses(&self, region: &Region) -> bool {
        Region::whole(&self.shape).encloses(region)
    }

    pub fn rereads_any(&self, region: &Region) -> bool {
        let meets = |(ranges, range): (&Vec<Range<u64>>, &Range<u64>)| clipped(ranges, range).next().is_some();
        self.reread.as_ref().is_some_and(|reread| reread.iter().zip(&region.0).all(meets))
    }

    pub fn has_fresh(&self, region: &Region) -> bool {
        !region.is_empty() && (!self.encloses(region) || self.rereads_any(region))
    }

    /// The disjoint boxes of `region` that lie beyond the base.
    pub fn added_boxes(&self, region: &Region) -> Vec<Region> {
        outside(&whole_ranges(&self.shape), region)
    }

    pub fn reread_boxes(&self) -> Vec<Region> {
        self.reread.as_deref().map(boxes).unwrap_or_default()
    }

    /// The disjoint fresh boxes of an array that is to have this `shape`.
    pub fn fresh_boxes(&self, shape: &[u64]) -> Vec<Region> {
        [self.added_boxes(&Region::whole(shape)), self.reread_boxes()].concat()
    }

    /// The disjoint kept boxes of `region`.
    pub fn kept_boxes(&self, region: &Region) -> Vec<Region> {
        let published = region.intersect(&Region::whole(&self.shape));
        match &self.reread {
            _ if published.is_empty() => Vec::new(),
            Some(reread) => outside(reread, &published),
            None => vec![published],
        }
    }

    /// The base of the part that has `length` positions of `axis` from `start` on.
    pub fn part(&self, axis: usize, start: u64, length: u64) -> Self {
        let mut part = self.clone();
        part.shape[axis] = self.shape[axis].saturating_sub(start).min(length);
        if let Some(reread) = &mut part.reread {
            let own = start..start + part.shape[axis];
            reread[axis] = clipped(&reread[axis], &own).map(|range| range.start - start..range.end - start).collect();
        }
        part
    }
}

/// The cells of shape `cell` that any of `boxes` meets, in an array of this `shape`.
pub fn cells_met(boxes: &[Region], shape: &[u64], cell: &[u64]) -> ChunkSet {
    let mut cells = ChunkSet::new(&Region::whole(shape).split_counts(cell));
    boxes.iter().for_each(|region| cells.insert_all(&region.cells_touched(cell)));
    cells
}

/// Sorts and merges `ranges`, and then closes the narrowest gaps until no more than `most` are left.
pub fn merged(mut ranges: Vec<Range<u64>>, most: usize) -> Vec<Range<u64>> {
    let close = |ranges: &mut Vec<Range<u64>>, gap: u64| {
        ranges.dedup_by(|next, kept| {
            let is_near = next.start <= kept.end + gap;
            kept.end = if is_near { kept.end.max(next.end) } else { kept.end };
            is_near
        });
    };
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    close(&mut ranges, 0);
    if ranges.len() > most {
        let mut gaps: Vec<u64> = ranges.windows(2).map(|pair| pair[1].start - pair[0].end).collect();
        gaps.sort_unstable();
        let widest_closed = gaps[ranges.len() - most - 1];
        close(&mut ranges, widest_closed);
    }
    ranges
}

pub fn ranges_of(region: &Region) -> Ranges {
    region.0.iter().map(|range| vec![range.clone()]).collect()
}

pub fn whole_ranges(shape: &[u64]) -> Ranges {
    ranges_of(&Region::whole(shape))
}

fn clipped<'a>(ranges: &'a [Range<u64>], to: &'a Range<u64>) -> impl Iterator<Item = Range<u64>> + 'a {
    let near = ranges[ranges.partition_point(|range| range.end <= to.start)..].iter();
    let common =
        near.take_while(|range| range.start < to.end).map(|range| range.start.max(to.start)..range.end.min(to.end));
    common.filter(|range| !range.is_empty())
}

fn boxes(ranges: &[Vec<Range<u64>>]) -> Vec<Region> {
    let counts: Vec<u64> = ranges.iter().map(|along| along.len() as u64).collect();
    let pick = |index: Vec<u64>| ranges.iter().zip(index).map(|(along, at)| along[at as usize].clone()).collect();
    Region::whole(&counts).indices().map(pick).filter(|region: &Region| !region.is_empty()).collect()
}

/// The disjoint boxes of `region` that are not among `ranges`.
fn outside(ranges: &Ranges, region: &Region) -> Vec<Region> {
    let (mut found, mut rest) = (Vec::new(), ranges_of(region));
    for (axis, range) in region.0.iter().enumerate() {
        let inside: Vec<Range<u64>> = clipped(&ranges[axis], range).collect();
        let starts = [range.start].into_iter().chain(inside.iter().map(|range| range.end));
        let ends = inside.iter().map(|range| range.start).chain([range.end]);
        rest[axis] = starts.zip(ends).map(|(start, end)| start..end).collect();
        found.extend(boxes(&rest));
        rest[axis] = inside;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_position_is_either_fresh_or_kept() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let old: Vec<u64> = (0..random.usize(..4)).map(|_| random.u64(..6)).collect();
            let new: Vec<u64> = old.iter().map(|length| length + random.u64(..3)).collect();
            let mut some = |&length: &u64| {
                let ranges = (0..3).map(|_| random.u64(..=length)..random.u64(..=length)).collect();
                merged(ranges, 2)
            };
            let reread: Ranges = old.iter().map(&mut some).collect();
            assert!(reread.iter().all(|ranges| ranges.len() <= 2));
            let base = Base { reread: random.bool().then_some(reread), ..Base::kept(old) };
            let (fresh, kept) = (base.fresh_boxes(&new), base.kept_boxes(&Region::whole(&new)));
            for index in Region::whole(&new).indices() {
                let count = |boxes: &[Region]| boxes.iter().filter(|region| region.contains(&index)).count();
                let is_fresh = base.has_fresh(&Region::cell(&index, &vec![1; new.len()]));
                assert_eq!((count(&fresh), count(&kept)), (is_fresh.into(), (!is_fresh).into()), "{base:?} {index:?}");
            }
        }
    }
}
