//! Members side by side along one axis, and the grid that the planner sees of them.
//!
//! That grid has the chunks of most of the data. Along the joined axis each stretch starts a chunk of its own, so its
//! indices, which are called *padded*, skip the unused end of the chunk before. The grid only guides: a box is filled
//! from whichever real chunks meet it.

use std::ops::{Range, RangeInclusive};

use indexmap::IndexMap;

use super::member::Member;
use super::places::Places;
use crate::block::Layout;
use crate::grid::{ChunkSet, Picked, Picks, Region, product, unravel};
use crate::zarr::codec::Chain;
use crate::zarr::encoding::Encoding;

/// What one member supplies.
#[derive(Debug, Clone)]
pub struct Stretch {
    pub member: Member,
    /// The member's indices along the joined axis.
    pub range: Range<u64>,
    /// Where they start in the array, and in the padded indices.
    start: u64,
    padded: u64,
    /// The most stored bytes that one of its chunks has.
    largest: u64,
}

#[derive(Debug)]
pub struct Members {
    pub shape: Vec<u64>,
    /// Of the planner's grid.
    pub chunks: Vec<u64>,
    pub stretches: Vec<Stretch>,
    /// An array that is not joined has one stretch, and no such axis.
    axis: Option<usize>,
    /// Whether the joined axis is a new first one, which the members lack.
    is_stacked: bool,
}

/// The part of one of a member's chunks that a box takes.
pub struct Crop {
    /// In the member's own grid.
    pub chunk: Vec<u64>,
    /// In the array.
    pub region: Region,
    /// Where that starts, counted from the chunk's start.
    pub within: Vec<u64>,
}

/// Chunks of one member that are fetched together.
pub struct Load {
    pub stretch: usize,
    pub crops: Vec<Crop>,
}

impl Stretch {
    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn largest(&self) -> u64 {
        self.largest
    }
}

impl Members {
    /// All of one member.
    pub fn single(member: Member) -> Self {
        Self::new(vec![(member, 0..1)], None, false)
    }

    /// There is at least one member, and they agree on every axis but the joined one.
    pub fn new(members: Vec<(Member, Range<u64>)>, axis: Option<usize>, is_stacked: bool) -> Self {
        let stretch = |(member, range): (Member, Range<u64>)| Stretch {
            largest: member.places.largest(&member.encoding),
            member,
            range,
            start: 0,
            padded: 0,
        };
        let stretches: Vec<Stretch> = members.into_iter().map(stretch).collect();
        let mut joined = Self { shape: Vec::new(), chunks: Vec::new(), stretches, axis, is_stacked };
        joined.shape = joined.lifted(&joined.stretches[0].member.encoding.shape, 1);
        joined.chunks = joined.usual_chunks();
        if let Some(axis) = axis {
            let (chunk, mut start, mut padded) = (joined.chunks[axis], 0, 0u64);
            for stretch in &mut joined.stretches {
                (stretch.start, stretch.padded) = (start, padded.next_multiple_of(chunk) + stretch.range.start % chunk);
                (start, padded) = (start + stretch.len(), stretch.padded + stretch.len());
            }
            joined.shape[axis] = start;
        }
        joined
    }

    /// What the planner sees of them, where their items are those of `items`.
    pub fn grid(&self, items: Encoding) -> Encoding {
        let (shape, chunks, order) = (self.shape.clone(), self.chunks.clone(), (0..self.shape.len()).collect());
        Encoding { shape, chunks, order, codecs: Chain::default(), shards: None, ..items }
    }

    /// The last two arguments of [`Self::new`].
    pub fn joint(&self) -> (Option<usize>, bool) {
        (self.axis, self.is_stacked)
    }

    /// Something that a member has for each of its axes, with `new` for the axis that it is stacked along.
    fn lifted<T: Clone>(&self, along: &[T], new: T) -> Vec<T> {
        self.is_stacked.then_some(new).into_iter().chain(along.iter().cloned()).collect()
    }

    /// The shape of a stretch's chunks, and their axes from the slowest to the fastest.
    pub fn cell(&self, stretch: usize) -> (Vec<u64>, Vec<usize>) {
        let encoding = &self.stretches[stretch].member.encoding;
        let order: Vec<usize> = encoding.order.iter().map(|axis| axis + usize::from(self.is_stacked)).collect();
        (self.lifted(&encoding.chunks, 1), self.lifted(&order, 0))
    }

    /// The chunks that most of the data has. Those that hold all of their member along the joined axis count as alike.
    fn usual_chunks(&self) -> Vec<u64> {
        let mut kinds: IndexMap<Vec<u64>, (u64, Vec<u64>)> = IndexMap::new();
        for stretch in &self.stretches {
            let encoding = &stretch.member.encoding;
            let shape = self.lifted(&encoding.shape, 1);
            let chunks = self.lifted(&encoding.chunks, 1);
            let clipped: Vec<u64> = chunks.iter().zip(&shape).map(|(&chunk, &len)| chunk.min(len).max(1)).collect();
            let mut kind = clipped.clone();
            self.axis.into_iter().filter(|&axis| chunks[axis] >= shape[axis]).for_each(|axis| kind[axis] = 0);
            let (weight, largest) = kinds.entry(kind).or_default();
            *weight += stretch.len();
            *largest = clipped.max(std::mem::take(largest));
        }
        kinds.into_values().rev().max_by_key(|(weight, _)| *weight).unwrap_or_default().1
    }

    /// The stretches that meet these indices of the joined axis.
    fn meeting(&self, indices: &Range<u64>) -> Range<usize> {
        let first = self.stretches.partition_point(|stretch| stretch.start + stretch.len() <= indices.start);
        first..self.stretches.partition_point(|stretch| stretch.start < indices.end).max(first)
    }

    fn meeting_box(&self, region: &Region) -> Range<usize> {
        self.axis.map_or(0..1, |axis| self.meeting(&region.0[axis]))
    }

    /// The padded indices of `picks` along `axis`.
    pub fn padded(&self, axis: usize, picks: &Picks) -> Picks {
        if Some(axis) != self.axis || self.shape[axis] == 0 {
            return picks.clone();
        }
        let mut legs: Vec<Picks> = Vec::new();
        for (leg, _) in picks.legs() {
            for stretch in &self.stretches[self.meeting(&leg.hull())] {
                let Some(positions) = leg.positions_of(&(stretch.start..stretch.start + stretch.len())).next() else {
                    continue;
                };
                let own = leg.slice(&positions).moved(stretch.start, stretch.padded);
                match legs.last().and_then(Picks::as_range).zip(own.as_range()) {
                    Some((last, own)) if last.end == own.start => {
                        *legs.last_mut().expect("it was found") = (last.start..own.end).into()
                    }
                    _ => legs.push(own),
                }
            }
        }
        Picks::of_legs(&legs)
    }

    /// The box of a stretch's member that `region` meets, with the stacked axis if there is one.
    fn local(&self, stretch: &Stretch, region: &Region) -> Region {
        let mut local = region.clone();
        if let Some(axis) = self.axis {
            let own = |index: u64| {
                stretch.range.start + index.clamp(stretch.start, stretch.start + stretch.len()) - stretch.start
            };
            local.0[axis] = own(region.0[axis].start)..own(region.0[axis].end);
        }
        local
    }

    /// Each stretch that supplies some of `picked`, with the picks of its member's own indices, and their box in the
    /// target.
    pub fn supplying(&self, picked: &Picked) -> impl Iterator<Item = (&Stretch, Vec<Picks>, Region)> {
        self.stretches[self.meeting_box(&picked.hull())].iter().filter_map(|stretch| {
            let mut supplied = Region::whole(&self.shape);
            self.axis.into_iter().for_each(|axis| supplied.0[axis] = stretch.start..stretch.start + stretch.len());
            let mut own = picked.within(&supplied)?;
            let placed = own.placed();
            if let Some(picks) = self.axis.map(|axis| &mut own.picks[axis]) {
                *picks = picks.moved(stretch.start, stretch.range.start);
            }
            Some((stretch, own.picks.split_off(self.is_stacked.into()), placed))
        })
    }

    /// The members and their ranges that supply these indices of `axis`, which is the joined one if there is one.
    pub fn cut(&self, axis: usize, indices: Range<u64>) -> Vec<(Member, Range<u64>)> {
        let mut region = Region::whole(&self.shape);
        region.0[axis] = indices;
        let own = |stretch: &Stretch| (stretch.member.clone(), self.local(stretch, &region).0.swap_remove(axis));
        self.stretches[self.meeting_box(&region)].iter().map(own).collect()
    }

    /// A member like these that stores nothing, with `length` indices of `axis`.
    pub fn blank(&self, axis: usize, length: u64) -> (Member, Range<u64>) {
        let (first, skipped) = (&self.stretches[0].member, usize::from(self.is_stacked));
        let mut shape = self.shape.clone();
        shape[axis] = length;
        let (shape, chunks) = (shape[skipped..].to_vec(), self.chunks[skipped..].to_vec());
        let encoding = Encoding::plain(shape, chunks, first.item(), first.fill(), Vec::new()).into();
        let places = Places::Table { slots: [].into(), extent: None };
        (Member { encoding, places, conversion: None, ..first.clone() }, 0..length)
    }

    /// Whether no chunk of a member that meets `region` lies on both sides of all these `edges` along `axis`.
    pub fn cuts_no_chunk(&self, region: &Region, axis: usize, edges: RangeInclusive<u64>) -> bool {
        let chunk = |stretch: &Stretch| match axis.checked_sub(self.is_stacked.into()) {
            Some(own) => stretch.member.encoding.chunks[own],
            None => 1,
        };
        let (at, leeway) = (*edges.end(), edges.end() - edges.start());
        if Some(axis) == self.axis {
            let in_chunk = |stretch: &Stretch| (stretch.range.start + at - stretch.start) % chunk(stretch);
            let mut met = self.stretches[self.meeting(&(at..at + 1))].iter();
            return met.all(|stretch| in_chunk(stretch).min(at - stretch.start) <= leeway);
        }
        self.stretches[self.meeting_box(region)].iter().all(|stretch| at % chunk(stretch) <= leeway)
    }

    /// The loads that fill `region`. Each has one chunk, or up to `most` that are stored in at most `bytes`.
    pub fn loads<'a>(&'a self, region: &Region, most: u64, bytes: u64) -> impl Iterator<Item = Load> + Send + use<'a> {
        self.loads_where(region, most, bytes, |_| true)
    }

    /// The same with only the crops that are wanted.
    pub fn loads_where<'a, F: Fn(&Crop) -> bool + Copy + Send + 'a>(
        &'a self,
        region: &Region,
        most: u64,
        bytes: u64,
        is_wanted: F,
    ) -> impl Iterator<Item = Load> + Send + use<'a, F> {
        let region = region.clone();
        self.meeting_box(&region).flat_map(move |number| {
            let stretch = &self.stretches[number];
            let (local, (cell, _)) = (self.local(stretch, &region), self.cell(number));
            let count = (bytes / stretch.largest.max(1)).clamp(1, most) as usize;
            let crops = local.cells_touched(&cell).indices().map(move |index| self.crop(stretch, &local, &cell, index));
            let mut crops = crops.filter(is_wanted);
            let loads = std::iter::repeat_with(move || crops.by_ref().take(count).collect::<Vec<_>>());
            loads.take_while(|crops| !crops.is_empty()).map(move |crops| Load { stretch: number, crops })
        })
    }

    fn crop(&self, stretch: &Stretch, local: &Region, cell: &[u64], mut index: Vec<u64>) -> Crop {
        let mut region = Region::cell(&index, cell).intersect(local);
        let within = region.0.iter().zip(cell).map(|(range, len)| range.start % len).collect();
        if let Some(range) = self.axis.map(|axis| &mut region.0[axis]) {
            *range = range.start - stretch.range.start + stretch.start..range.end - stretch.range.start + stretch.start;
        }
        Crop { chunk: index.split_off(self.is_stacked.into()), region, within }
    }

    /// Where a crop's first item is in its decoded chunk, and the layout from there on.
    pub fn layout(&self, stretch: usize, crop: &Crop, item: usize) -> (usize, Layout) {
        let (cell, order) = self.cell(stretch);
        let first = order.iter().fold(0, |offset, &axis| offset * cell[axis] + crop.within[axis]);
        (first as usize * item, Layout::cells(&crop.region, &cell, &order, item))
    }

    /// The cells of the planner's grid that hold anything but `fill`, if the files' indexes show them to be few.
    pub fn present(&self, fill: &[u8]) -> Option<ChunkSet> {
        let (mut stored, mut all) = (0u64, 0u64);
        for member @ Member { encoding, places, .. } in self.stretches.iter().map(|stretch| &stretch.member) {
            let Places::Table { slots, .. } = places else { return None };
            (member.fill() == fill).then_some(())?;
            (stored, all) = (stored + slots.len() as u64, all.saturating_add(product(&encoding.objects())));
        }
        (stored <= all / 2).then(|| self.stored_cells())
    }

    fn stored_cells(&self) -> ChunkSet {
        let mut extent = self.shape.clone();
        if let (Some(axis), Some(last)) = (self.axis, self.stretches.last()) {
            extent[axis] = last.padded + last.len();
        }
        let mut present = ChunkSet::new(&Region::whole(&extent).split_counts(&self.chunks));
        for (number, stretch) in self.stretches.iter().enumerate() {
            let Member { encoding, places: Places::Table { slots, .. }, .. } = &stretch.member else { continue };
            let (local, (cell, _)) = (self.local(stretch, &Region::whole(&self.shape)), self.cell(number));
            for slot in slots.iter() {
                let index = self.lifted(&unravel(slot.position, &encoding.objects()), 0);
                let mut region = Region::cell(&index, &cell).intersect(&local);
                if let Some(range) = self.axis.map(|axis| &mut region.0[axis]) {
                    let pad = |index: u64| index - stretch.range.start + stretch.padded;
                    *range = pad(range.start)..pad(range.end);
                }
                present.insert_all(&region.cells_touched(&self.chunks));
            }
        }
        present
    }

    /// The greatest of some figure among the stretches.
    pub fn most(&self, figure: impl Fn(&Stretch) -> u64) -> u64 {
        self.stretches.iter().map(figure).max().unwrap_or(0)
    }
}

impl Load {
    pub fn chunks(&self) -> Vec<&[u64]> {
        self.crops.iter().map(|crop| &crop.chunk[..]).collect()
    }
}
