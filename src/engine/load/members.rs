//! Fills a tile from an array of members, whose chunks need not be those that the planner sees.

use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryStreamExt, stream};

use crate::block::{self, Layout};
use crate::budget::{Buffer, lock};
use crate::engine::array::ArrayRun;
use crate::engine::scope::Pending;
use crate::engine::shared::Shared;
use crate::engine::tile::Tile;
use crate::error::Result;
use crate::grid::{Region, SourceAxis, product};
use crate::zarr::members::{Load, Members};

/// The most chunks in a load, from a disk and over a network. The latter takes a request for each.
const LOAD_CHUNKS: (u64, u64) = (256, 16);

/// Takes away those `cuts` of a block that would have a member's chunk decoded for two tiles.
pub fn keep_chunks_whole(array: &ArrayRun, block: &Region, axis: usize, cuts: &mut Vec<u64>) {
    let Some(members) = &array.transfer.members else { return };
    let (boxes, along) = (array.transfer.source_boxes(block), SourceAxis::new(1, &array.transfer.ranges[axis]));
    cuts.retain(|&cut| boxes.iter().all(|(region, _)| members.cuts_no_chunk(region, axis, along.source_of(cut))));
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
    let crop: Vec<u64> = region.shape().iter().zip(&members.chunks).map(|(&len, &chunk)| len.min(chunk)).collect();
    let cell = array.cell_by_target(&region, &crop).unwrap_or_else(|| region.shape());
    let layout = Layout::cells(&region, &cell, &spec.source_order, array.item());

    // A tile that is larger than planned has several loads under way, or the threads would wait for it.
    let planned = product(&array.step.units.tile).saturating_mul(product(&members.chunks));
    let at_once = if region.len() > planned { shared.workers.count() + 1 } else { 1 };
    let slots = shared.reads.take(array.source.requests(product(&array.step.units.load)) * at_once as u64).await?;
    let mut room = shared.hold.reserve(&[layout.len()]).await?;

    let (owned, array) = (shared.clone(), array.clone());
    Ok(shared.scope.spawn(async move {
        let tile = Arc::new(Filling { buffer: Mutex::new(Some(room.take(layout.len())?)), array, members, layout });
        let most = if tile.array.source.store.is_remote() { LOAD_CHUNKS.1 } else { LOAD_CHUNKS.0 };
        let bytes = product(&tile.array.step.units.load) * tile.array.spec().decode.encoded;
        for (source, start) in tile.array.transfer.source_boxes(&region) {
            // Added to an index of the source, it gives the target's.
            let shift: Vec<u64> = start.iter().zip(source.start()).map(|(to, from)| to.wrapping_sub(from)).collect();
            let without_kept = |mut load: Load| {
                load.crops.retain(|crop| tile.array.has_fresh(&moved(&crop.region, &shift)));
                (!load.crops.is_empty()).then_some(load)
            };
            let loads = stream::iter(tile.members.loads(&source, most, bytes).filter_map(without_kept)).boxed();
            loads
                .map(Ok)
                .try_for_each_concurrent(at_once, |load| fill(&owned, tile.clone(), load, shift.clone()))
                .await?;
        }
        drop(slots);
        let bytes = lock(&tile.buffer).take().map(Buffer::freeze).unwrap_or_default();
        Ok(Tile::Items { layout: tile.layout.clone(), bytes })
    }))
}

fn moved(region: &Region, shift: &[u64]) -> Region {
    region.0.iter().zip(shift).map(|(range, &by)| range.start.wrapping_add(by)..range.end.wrapping_add(by)).collect()
}

async fn fill(shared: &Shared, tile: Arc<Filling>, load: Load, shift: Vec<u64>) -> Result<()> {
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
        let (members, mut room) = (&tile.members, room.take(room_len)?);
        for (crop, stored) in load.crops.iter().zip(fetched.parts) {
            let items = members.stretches[load.stretch].member.decode(&crop.chunk, stored.as_deref(), &mut room)?;
            if let Some(rewrite) = &tile.array.transfer.rewrite {
                let start = crop.region.0.iter().zip(&crop.within).map(|(range, &at)| range.start.wrapping_sub(at));
                let (cell, order) = members.cell(load.stretch);
                rewrite(&start.collect::<Vec<_>>(), &cell, &order, items);
            }
            let (first, from) = members.layout(load.stretch, crop, &moved(&crop.region, &shift), tile.array.item());
            if let Some(buffer) = &mut *lock(&tile.buffer) {
                block::copy(&items[first..], &from, buffer, &tile.layout);
            }
        }
        Ok(())
    };
    shared.workers.run(place).await
}
