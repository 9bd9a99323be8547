//! How many stored bytes the chunks have that a job reads, where an index or a short listing tells.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_64;

use super::objects::Objects;
use super::selected::Selected;
use super::source::Source;
use super::stretches;
use crate::engine::describe_sample;
use crate::error::Result;
use crate::grid::{Picks, Region, SourceAxis, product, unravel};
use crate::store::{SMALL_REQUESTS, Store};
use crate::zarr::members::Places;
use crate::zarr::{Encoding, Transfer};

/// A plan lists at most so many objects, in so many arrays: on a disk, and over a network.
const LOCAL_LISTING: (u64, u64) = (200_000, 20_000);
const REMOTE_LISTING: (u64, u64) = (20_000, 200);
const ANCHORS: usize = 32;

/// What is stored of the chunks that one array needs.
pub struct Weight {
    /// Their stored size against their decoded size. Absent ones count as empty.
    pub ratio: f64,
    /// The positions in the target of some of them. A chunk is as likely to be among these as it is large.
    pub anchors: Vec<Vec<u64>>,
}

/// One grid of objects that supplies a box of the target.
struct Supplier<'a> {
    store: &'a Store,
    path: &'a str,
    encoding: &'a Encoding,
    places: &'a Places,
    picks: Vec<Picks>,
    /// It has an axis more if the supplier is one of a stack.
    start: Vec<u64>,
}

#[derive(Default)]
struct Scales {
    bytes: f64,
    /// By ascending key.
    anchors: Vec<(f64, Vec<u64>)>,
}

/// For each of `transfers`, unless that takes too long a listing. Only those that `have_anchors` get any.
pub async fn weigh(source: &Source, transfers: &[Arc<Transfer>], have_anchors: &[bool]) -> Result<Vec<Option<Weight>>> {
    let may_list = &affordable(&source.store, transfers);
    let of_array = |number: usize| async move {
        let without_anchors = |ratio| Weight { ratio, anchors: Vec::new() };
        let Some(part) = fresh_part(&transfers[number]) else { return Ok(Some(without_anchors(0.0))) };
        let listed = if may_list[number] { weigh_one(&source.store, &part, have_anchors[number]).await? } else { None };
        let is_plain = part.members.is_none() && part.source.item.is_some() && part.source.codecs.codecs().is_empty();
        Ok(listed.or(is_plain.then(|| without_anchors(1.0))))
    };
    stream::iter(0..transfers.len()).map(of_array).buffered(SMALL_REQUESTS).try_collect().await
}

/// For each of `transfers`, whether its listing stays within what those before it have left.
fn affordable(store: &Store, transfers: &[Arc<Transfer>]) -> Vec<bool> {
    let (mut objects, mut listings) = if store.is_remote() { REMOTE_LISTING } else { LOCAL_LISTING };
    let mut afford = |part: Transfer| {
        let listed = suppliers(store, &part).into_iter().filter(|own| matches!(own.places, Places::Objects));
        let lengths: Vec<u64> = listed.map(|supplier| supplier.objects().look_up_length()).collect();
        let length = lengths.iter().copied().fold(0, u64::saturating_add);
        (objects, listings) = objects.checked_sub(length).zip(listings.checked_sub(lengths.len() as u64))?;
        Some(())
    };
    transfers.iter().map(|transfer| fresh_part(transfer).and_then(&mut afford).is_some()).collect()
}

async fn weigh_one(store: &Store, transfer: &Transfer, has_anchors: bool) -> Result<Option<Weight>> {
    let (mut scales, suppliers) = (Scales::default(), suppliers(store, transfer));
    let mut weighed =
        stream::iter(0..suppliers.len()).map(|at| suppliers[at].weigh(has_anchors)).buffered(SMALL_REQUESTS).boxed();
    while let Some(own) = weighed.try_next().await? {
        let Some(own) = own else { return Ok(None) };
        scales.bytes += own.bytes;
        own.anchors.into_iter().for_each(|(key, anchor)| scales.offer(key, || anchor));
    }
    let anchors = scales.anchors.into_iter().map(|(_, anchor)| anchor).collect();
    Ok(Some(Weight { ratio: scales.bytes / describe_sample(transfer).needed_bytes().max(1) as f64, anchors }))
}

fn suppliers<'a>(store: &'a Store, transfer: &'a Transfer) -> Vec<Supplier<'a>> {
    let Some(members) = &transfer.members else {
        let (picks, start) = (transfer.picks.clone(), vec![0; transfer.picks.len()]);
        return vec![Supplier {
            store,
            path: &transfer.path,
            encoding: &transfer.source,
            places: &Places::Objects,
            picks,
            start,
        }];
    };
    let used = stretches::used(members, &transfer.picks).into_iter();
    used.map(|(member, picks, placed)| Supplier {
        store: &member.store,
        path: &member.path,
        encoding: &member.encoding,
        places: &member.places,
        picks,
        start: placed.start(),
    })
    .collect()
}

impl Supplier<'_> {
    fn objects(&self) -> Objects<'_> {
        Objects::new(self.store, self.path, self.encoding, &self.picks)
    }

    /// `None` if its store cannot be listed.
    async fn weigh(&self, has_anchors: bool) -> Result<Option<Scales>> {
        let (mut scales, selected) = (Scales::default(), Selected::new(self.encoding, &self.picks));
        let mut add = |index: &[u64], size: u64| {
            scales.bytes += size as f64;
            if has_anchors && size > 0 {
                // The least of such keys are a sample that is drawn in proportion to size.
                let chance = (xxh3_64(format!("{:?} {index:?}", self.start).as_bytes()) as f64 + 1.0) / u64::MAX as f64;
                scales.offer(-chance.ln() / size as f64, || self.anchor(index));
            }
        };
        match self.places {
            Places::Objects if !self.objects().look_up_sizes(&mut add).await? => return Ok(None),
            Places::Objects | Places::Held(_) => {}
            Places::Table { slots, .. } => {
                let indexed = slots.iter().map(|slot| (unravel(slot.position, &self.encoding.objects()), slot.len));
                indexed.filter(|(index, _)| selected.contains(index)).for_each(|(index, len)| add(&index, len.into()));
            }
            Places::Rows { .. } => {
                let item = self.encoding.fill.len() as u64;
                scales.bytes = (filled_items(self.encoding, &self.picks, &self.encoding.chunks) * item) as f64;
            }
        }
        // Of a shard, only the chunks that are needed are read.
        let [in_chunks, in_objects] = [&self.encoding.chunks[..], self.encoding.object()]
            .map(|cell| filled_items(self.encoding, &self.picks, cell));
        scales.bytes *= in_chunks as f64 / in_objects.max(1) as f64;
        Ok(Some(scales))
    }

    /// The position in the target of the middle of an object.
    fn anchor(&self, index: &[u64]) -> Vec<u64> {
        let cell = Region::cell(index, self.encoding.object());
        let within = self.picks.iter().zip(&cell.0).map(|(picks, indices)| {
            picks.positions_of(indices).next().map_or(0, |positions| positions.start.midpoint(positions.end - 1))
        });
        let stacked = std::iter::repeat_n(0, self.start.len() - index.len());
        self.start.iter().zip(stacked.chain(within)).map(|(start, within)| start + within).collect()
    }
}

impl Scales {
    fn offer(&mut self, key: f64, anchor: impl FnOnce() -> Vec<u64>) {
        let place = self.anchors.partition_point(|(other, _)| *other <= key);
        if place < ANCHORS {
            self.anchors.insert(place, (key, anchor()));
            self.anchors.truncate(ANCHORS);
        }
    }
}

/// The smallest box that holds all that is read of an array, as an array of its own. `None` if nothing is.
pub fn fresh_part(transfer: &Transfer) -> Option<Transfer> {
    let hull = transfer.fresh_boxes().into_iter().filter(|region| !region.is_empty()).reduce(|a, b| a.hull(&b))?;
    let picks = transfer.picks.iter().zip(&hull.0).map(|(picks, positions)| picks.slice(positions)).collect();
    let target = Encoding { shape: hull.shape(), ..transfer.target.clone() };
    Some(Transfer { picks, target, base: None, ..transfer.clone() })
}

/// The decoded size of the source chunks that an array needs, without their padding.
pub fn filled_bytes(transfer: &Transfer) -> u64 {
    let source = &transfer.source;
    filled_items(source, &transfer.picks, &source.chunks).saturating_mul(source.item.unwrap_or(0) as u64)
}

/// The items of an array in the cells of this shape that `picks` meet.
fn filled_items(encoding: &Encoding, picks: &[Picks], cell: &[u64]) -> u64 {
    let along = |((picks, &cell), &length): ((&Picks, &u64), &u64)| {
        let padding = picks.hull().end.next_multiple_of(cell).saturating_sub(length);
        (SourceAxis::new(cell, &picks.sorted()).step_count() * cell).saturating_sub(padding)
    };
    product(&picks.iter().zip(cell).zip(&encoding.shape).map(along).collect::<Vec<_>>())
}
