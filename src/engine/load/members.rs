//! Fills a tile from an array of members, whose chunks need not be those that the planner sees.

use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryStreamExt, stream};

use super::prepare::Decoded;
use crate::block::{self, Layout};
use crate::budget::{Buffer, lock};
use crate::engine::array::ArrayRun;
use crate::engine::scope::Pending;
use crate::engine::shared::Shared;
use crate::engine::tile::Tile;
use crate::error::Result;
use crate::grid::{Picked, Picks, Region, product};
use crate::zarr::members::{Crop, Load, Members};

/// The most chunks in a load, from a disk and over a network. The latter takes a request for each.
const LOAD_CHUNKS: (u64, u64) = (256, 16);

/// Takes away those `cuts` of a block that would have a member's chunk decoded for two tiles.
pub fn keep_chunks_whole(array: &ArrayRun, block: &Region, axis: usize, cuts: &mut Vec<u64>) {
    let Some(members) = &array.transfer.members else { return };
    let boxes: Vec<Region> = array.transfer.picked(block).iter().map(Picked::hull).collect();
    let picks = &array.transfer.picks[axis];
    cuts.retain(|&cut| {
        let (before, after) = (picks.index_at(cut - 1), picks.index_at(cut));
        boxes.iter().all(|region| members.cuts_no_chunk(region, axis, after.min(before + 1)..=after))
    });
}

/// A tile that is being loaded.
struct Filling {
    array: Arc<ArrayRun>,
    members: Arc<Members>,
    layout: Layout,
    /// Taken when it is full.
    buffer: Mutex<Option<Buffer>>,
}

/// Waits for room for the tile, and starts to load it.
pub async fn start(
    shared: &Arc<Shared>,
    array: &Arc<ArrayRun>,
    members: Arc<Members>,
    region: Region,
) -> Result<Pending<Tile>> {
    let spec = array.spec();
    let crop: Vec<u64> = region.shape().iter().zip(spec.source_chunk()).map(|(&len, chunk)| len.min(chunk)).collect();
    let cell = array.cell_by_target(&region, &crop).unwrap_or_else(|| region.shape());
    let layout = Layout::cells(&region, &cell, &spec.source_order, array.item());

    // A tile that is larger than planned has several loads under way, or the threads would wait for it.
    let planned = product(&array.step.units.tile).saturating_mul(product(&spec.source_chunk()));
    let at_once = if region.len() > planned { shared.workers.count() + 1 } else { 1 };
    let slots = shared.reads.take(array.source.requests(product(&array.step.units.load)) * at_once as u64).await?;
    let mut room = shared.hold.reserve(&[layout.len()]).await?;

    let (owned, array) = (shared.clone(), array.clone());
    Ok(shared.scope.spawn(async move {
        let tile = Arc::new(Filling { buffer: Mutex::new(Some(room.take(layout.len())?)), array, members, layout });
        let most = if tile.array.source.store.is_remote() { LOAD_CHUNKS.1 } else { LOAD_CHUNKS.0 };
        let bytes = product(&tile.array.step.units.load) * tile.array.spec().decode.encoded;
        for picked in tile.array.transfer.picked(&region).into_iter().map(Arc::new) {
            let is_wanted =
                |crop: &Crop| picked.within(&crop.region).is_some_and(|own| tile.array.has_fresh(&own.placed()));
            let loads = stream::iter(tile.members.loads_where(&picked.hull(), most, bytes, is_wanted)).boxed();
            let filling = |load| fill(&owned, tile.clone(), load, picked.clone());
            loads.map(Ok).try_for_each_concurrent(at_once, filling).await?;
        }
        drop(slots);
        let bytes = lock(&tile.buffer).take().map(Buffer::freeze).unwrap_or_default();
        Ok(Tile::Items { layout: tile.layout.clone(), bytes })
    }))
}

async fn fill(shared: &Shared, tile: Arc<Filling>, load: Load, picked: Arc<Picked>) -> Result<()> {
    let stretch = &tile.members.stretches[load.stretch];
    let (member, traffic) = (&stretch.member, &shared.meter.source);
    let reads = member.locate(&load.chunks(), stretch.largest(), &shared.input).await?;

    // Room to bridge small gaps, in few sizes so that buffers are reused.
    let stored: u64 = reads.iter().flatten().map(|read| read.part.room()).sum();
    let most = product(&tile.array.step.units.load) * tile.array.spec().decode.encoded;
    let (len, room_len) = ((stored + stored / 4).next_power_of_two().min(most), member.decoding_room());
    let mut room = shared.input.reserve(&[len, room_len]).await?;
    let waiting = traffic.waiting.hold();
    let fetched = member.fetch(reads, room.take(len)?).await?;
    traffic.count(fetched.requests, fetched.bytes);
    drop(waiting);

    let place = move || {
        let mut room = room.take(room_len)?;
        let member = &tile.members.stretches[load.stretch].member;
        for (crop, stored) in load.crops.iter().zip(fetched.parts) {
            let Some(own) = picked.within(&crop.region) else { continue };
            tile.place(load.stretch, crop, &own, member.decode(&crop.chunk, stored.as_deref(), &mut room)?)?;
        }
        Ok(())
    };
    shared.workers.run(place).await
}

impl Filling {
    /// Takes what is `picked` of a crop from the `items` of its chunk.
    fn place(&self, stretch: usize, crop: &Crop, picked: &Picked, items: &mut [u8]) -> Result<()> {
        let (array, (chunk, order)) = (&self.array, self.members.cell(stretch));
        let start = |axis: usize| crop.region.0[axis].start.wrapping_sub(crop.within[axis]);
        if let Some(rewrite) = &array.transfer.rewrite {
            rewrite(&(0..chunk.len()).map(start).collect::<Vec<_>>(), &chunk, &order, items);
        }
        let within = |axis: usize| picked.picks[axis].index_at(0).wrapping_sub(start(axis));
        let first = order.iter().fold(0, |offset, &axis| offset * chunk[axis] + within(axis));
        let (items, region) = (&mut items[(first * array.spec().source_item) as usize..], picked.placed());
        let gaps = Some(&picked.picks[..]).filter(|picks| picks.iter().any(Picks::has_gaps));
        Decoded { items, chunk: &chunk, order: &order }.prepare(array, &region, gaps)?;
        if let Some(buffer) = &mut *lock(&self.buffer) {
            block::copy(items, &Layout::cells(&region, &chunk, &order, array.item()), buffer, &self.layout);
        }
        Ok(())
    }
}
