//! In a revision, a gathered chunk takes its kept values from the chunk that the target has.

use bytes::Bytes;

use super::array::ArrayRun;
use super::describe::decoding;
use crate::block::{self, Layout};
use crate::budget::{Pool, Reservation, footprint};
use crate::error::Result;
use crate::events::Meter;
use crate::grid::{Base, Region};

/// What a chunk or a shard does to the target. A shard has the last in this order that any of its chunks has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Nothing,
    /// It changes nothing that readers see before the new shape is published.
    Adds,
    Replaces,
}

impl Effect {
    /// That of the chunk that holds `region`. `is_same`: it is stored, or absent, as before.
    pub fn of(array: &ArrayRun, region: &Region, differs: bool, is_same: bool) -> Self {
        match &array.transfer.base {
            Some(base) if base.is_recast || differs => Self::Replaces,
            Some(base) if is_same && base.encloses(region) => Self::Nothing,
            // A write that is cut off would take the old values with it.
            Some(base) if base.meets(region) && array.target.store.writes_in_place() => Self::Replaces,
            _ => Self::Adds,
        }
    }
}

/// The target's chunks of one batch, by their places among the wanted ones.
pub struct Earlier {
    encoded: Vec<Option<Bytes>>,
}

impl Earlier {
    /// The buffers of a batch of `count` chunks: as stored, one decoded, scratch, and a shard's index.
    pub fn lengths(array: &ArrayRun, count: u64) -> [u64; 4] {
        let coding = decoding(&array.transfer.target);
        [count * coding.encoded, array.spec().bytes(&array.spec().chunks), coding.scratch, coding.index]
    }

    pub async fn fetch(array: &ArrayRun, batch: &Region, room: &mut Reservation, meter: &Meter) -> Result<Self> {
        let chunks: Vec<Vec<u64>> = array.chunks(batch).map(|(_, index)| index).collect();
        let is_published = |index: &Vec<u64>| array.base_at(&array.chunk_region(index)).is_some();
        let published: Vec<Vec<u64>> = chunks.iter().filter(|index| is_published(index)).cloned().collect();
        // The reservation covers it. Waiting for the pool again could deadlock.
        let for_index = Pool::new(footprint(array.spec().encode.index));
        let located = array.target.locate(&published, array.target.limit(), &for_index, meter).await?;
        let buffer = room.take(located.len)?;
        let mut fetched = array.target.fetch(located, buffer, meter).await?.into_iter();
        let encoded = chunks.iter().map(|index| is_published(index).then(|| fetched.next()).flatten().flatten());
        Ok(Self { encoded: encoded.collect() })
    }

    /// Decodes the chunk at `index`, which has this `place`, and returns whether it is stored.
    pub fn decode(
        &self,
        array: &ArrayRun,
        place: usize,
        index: &[u64],
        found: &mut [u8],
        scratch: &mut [u8],
    ) -> Result<bool> {
        decode(array, index, self.encoded[place].as_deref(), found, scratch).map(|()| self.encoded[place].is_some())
    }
}

/// Decodes a chunk of the target into `found`.
pub fn decode(
    array: &ArrayRun,
    index: &[u64],
    encoded: Option<&[u8]>,
    found: &mut [u8],
    scratch: &mut [u8],
) -> Result<()> {
    let target = &array.transfer.target;
    let Some(encoded) = encoded else {
        block::fill(found, &target.fill);
        return Ok(());
    };
    target.codecs.decode(encoded, found, scratch).map_err(|problem| array.target.error(index, problem))
}

/// Gives the `gathered` chunk at `index` its kept values from `found`.
pub fn keep(array: &ArrayRun, base: &Base, index: &[u64], gathered: &mut [u8], found: &[u8]) {
    let cell = Region::cell(index, &array.spec().chunks);
    copy_boxes(array, &cell, &base.kept_boxes(&cell), found, gathered);
}

/// Whether the two chunks differ where readers see them. It spoils the rest of `found`.
pub fn differs(array: &ArrayRun, base: &Base, index: &[u64], gathered: &[u8], found: &mut [u8]) -> bool {
    let cell = Region::cell(index, &array.spec().chunks);
    if !base.rereads_any(&cell) {
        return false;
    }
    copy_boxes(array, &cell, &base.added_boxes(&cell), gathered, found);
    gathered != found
}

fn copy_boxes(array: &ArrayRun, cell: &Region, boxes: &[Region], from: &[u8], to: &mut [u8]) {
    let (target, item) = (&array.transfer.target, array.item());
    let whole = Layout::plain(cell, &target.order, item);
    for region in boxes {
        let part = Layout::cells(region, &target.chunks, &target.order, item);
        block::copy(&from[whole.offset(&region.start())..], &part, to, &whole);
    }
}
