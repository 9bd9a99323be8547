//! Fills the tiles of a block shard by shard, with the chunks in the order in which they are stored.
//!
//! Writers choose that order, and only neighbours in it come in one request. So a load is no box, and may serve
//! several tiles.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use futures::FutureExt;

use super::crop::Crop;
use super::filling::{Filling, Ready};
use crate::budget::{Reservation, lock};
use crate::engine::array::ArrayRun;
use crate::engine::partial::Extent;
use crate::engine::reader::Shard;
use crate::engine::shared::Shared;
use crate::engine::tile::Loading;
use crate::error::Result;
use crate::grid::{Region, Tiling, product, ravel};

/// So many loads are remembered at a time.
const MOST_PENDING: usize = 1024;

struct Block {
    array: Arc<ArrayRun>,
    region: Region,
    steps: Region,
    /// How many tiles there are along each axis.
    counts: Vec<u64>,
    /// One that is not needed has no entry, and one that no load has reached yet is empty.
    tiles: Vec<Option<Mutex<Option<Filling>>>>,
}

/// Chunks of one shard that are fetched and decoded together.
struct Load {
    shard: Shard,
    /// Positions among the block's steps.
    chunks: Vec<u64>,
    /// The numbers of the tiles that they go to.
    tiles: Vec<u64>,
    /// The length of the buffer to fetch them into.
    len: u64,
}

pub async fn start(shared: &Arc<Shared>, array: &Arc<ArrayRun>, region: &Region, tiling: &Tiling) -> Result<Loading> {
    let steps = array.spec().steps(region);
    let block = Arc::new(Block {
        counts: steps.split_counts(&array.step.units.tile),
        tiles: tiling.tiles().map(|tile| array.needs(&tile).then(Mutex::default)).collect(),
        array: array.clone(),
        region: region.clone(),
        steps,
    });
    let mut parts = block.by_shard().into_tiles().filter(|part| block.needs(part));
    let (mut listing, mut loading) = (VecDeque::new(), VecDeque::new());
    let mut is_begun = vec![false; block.tiles.len()];
    loop {
        for part in parts.by_ref().take(array.source.indexes_ahead() - listing.len()) {
            listing.push_back(shared.scope.spawn(list(shared.clone(), block.clone(), part)));
        }
        let Some(loads) = listing.pop_front() else { break };
        for load in loads.get().await? {
            for &number in &load.tiles {
                if !std::mem::replace(&mut is_begun[number as usize], true) {
                    block.begin(shared, number, tiling.tile(number)).await?;
                }
            }
            let slot = shared.reads.take(1).await?;
            let room = shared.input.reserve(&[load.len, array.chunk_len(), array.spec().decode.scratch]).await?;
            let filling = fill(shared.clone(), block.clone(), load, room);
            loading.push_back(shared.scope.spawn(async move { filling.await.map(|()| drop(slot)) }));
            if loading.len() > MOST_PENDING
                && let Some(oldest) = loading.pop_front()
            {
                oldest.get().await?;
            }
        }
    }
    drop(parts);
    let finish = async move {
        for load in loading {
            load.get().await?;
        }
        Ok(block.tiles.iter().map(|tile| lock(tile.as_ref()?).take().map(Filling::finish)).collect())
    };
    Ok(finish.boxed())
}

impl Block {
    /// The block's steps, cut between shards.
    fn by_shard(&self) -> Tiling {
        let (spec, shard) = (self.array.spec(), self.array.transfer.source.object());
        Tiling::new(&self.steps, |axis| {
            let shard_of = |step| spec.axes[axis].chunk_of(step) * spec.axes[axis].chunk() / shard[axis];
            self.steps.0[axis].clone().skip(1).filter(|&step| shard_of(step) != shard_of(step - 1)).collect()
        })
    }

    /// The indices of the tiles that `steps` meet.
    fn tiles_at(&self, steps: &Region) -> Region {
        let from_start = steps.0.iter().zip(&self.steps.0).map(|(own, all)| own.start - all.start..own.end - all.start);
        from_start.collect::<Region>().cells_touched(&self.array.step.units.tile)
    }

    fn needs(&self, steps: &Region) -> bool {
        self.tiles_at(steps).indices().any(|index| self.tiles[ravel(&index, &self.counts) as usize].is_some())
    }

    fn tile_of(&self, step: &[u64]) -> u64 {
        let along = step.iter().zip(&self.steps.0).zip(&self.array.step.units.tile).zip(&self.counts);
        along.fold(0, |number, (((step, all), tile), count)| number * count + (step - all.start) / tile)
    }

    fn chunk_of(&self, step: &[u64]) -> Vec<u64> {
        self.array.spec().axes.iter().zip(step).map(|(axis, &step)| axis.chunk_of(step)).collect()
    }

    /// Waits for room for a tile.
    async fn begin(&self, shared: &Shared, number: u64, region: Region) -> Result<()> {
        let buffer = shared.hold.buffer(Filling::len(&self.array, &region)).await?;
        if let Some(tile) = &self.tiles[number as usize] {
            *lock(tile) = Some(Filling::new(self.array.clone(), region, buffer));
        }
        Ok(())
    }

    /// The loads for `part`, which lies in `shard`. Chunks that are not stored come last.
    fn loads(&self, shard: &Shard, part: &Region) -> Vec<Load> {
        let source = &self.array.source;
        let range_of = |step: &[u64]| source.range_in(shard, &self.chunk_of(step));
        let needed = part.indices().filter(|step| self.tiles[self.tile_of(step) as usize].is_some());
        let offset =
            |step: Vec<u64>| (range_of(&step).map_or(u64::MAX, |range| range.start), self.steps.position_of(&step));
        let mut stored: Vec<(u64, u64)> = needed.map(offset).collect();
        stored.sort_unstable();

        let load = |run: &[(u64, u64)]| {
            let steps: Vec<Vec<u64>> = run.iter().map(|&(_, position)| self.steps.index_at(position)).collect();
            let mut tiles: Vec<u64> = steps.iter().map(|step| self.tile_of(step)).collect();
            tiles.sort_unstable();
            tiles.dedup();
            tiles.shrink_to_fit();
            let len = Shard::room(steps.iter().filter_map(|step| range_of(step)), source.limit());
            Load { shard: shard.clone(), chunks: run.iter().map(|&(_, position)| position).collect(), tiles, len }
        };
        stored.chunks(product(&self.array.step.units.load) as usize).map(load).collect()
    }
}

async fn list(shared: Arc<Shared>, block: Arc<Block>, part: Region) -> Result<Vec<Load>> {
    let shard = block.array.source.shard_of(&block.chunk_of(&part.start()), &shared.input, &shared.meter).await?;
    shared.workers.run(move || Ok(block.loads(&shard, &part))).await
}

async fn fill(shared: Arc<Shared>, block: Arc<Block>, load: Load, mut room: Reservation) -> Result<()> {
    let source = &block.array.source;
    let steps: Vec<Vec<u64>> = load.chunks.iter().map(|&position| block.steps.index_at(position)).collect();
    let chunks: Vec<Vec<u64>> = steps.iter().map(|step| block.chunk_of(step)).collect();
    let located = source.locate_in(load.shard, &chunks, source.limit())?;
    drop(chunks);
    let encoded = source.fetch(located, room.take(load.len)?, &shared.meter).await?;
    let place = move || {
        let array = &block.array;
        let (mut spare, mut scratch) = (room.take(array.chunk_len())?, room.take(array.spec().decode.scratch)?);
        for (step, encoded) in steps.iter().zip(encoded) {
            let crop = Crop::new(array, &block.region, step);
            let ready = Ready::new(array, &crop, (encoded, &Extent::Whole), &mut spare, &mut scratch)?;
            let tile = block.tiles[block.tile_of(step) as usize].as_ref();
            if let Some(tile) = tile.map(lock).as_deref_mut().and_then(Option::as_mut) {
                tile.place(&crop, ready);
            }
        }
        Ok(())
    };
    shared.workers.run(place).await
}
