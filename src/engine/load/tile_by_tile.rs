//! Fills each tile by itself, one load after another.

use std::ops::Range;
use std::sync::Arc;

use super::crop::Crop;
use super::filling::Filling;
use crate::engine::array::ArrayRun;
use crate::engine::partial::Extent;
use crate::engine::scope::Pending;
use crate::engine::shared::Shared;
use crate::engine::tile::Tile;
use crate::error::Result;
use crate::grid::{Region, product};

/// Waits for room for the tile, and starts to load it. A load from a sharded source must be one chunk.
pub async fn start(shared: &Arc<Shared>, array: &Arc<ArrayRun>, region: Region) -> Result<Pending<Tile>> {
    let len = Filling::len(array, &region);
    let slots = shared.reads.take(array.source.requests(product(&array.step.units.load))).await?;
    let mut room = shared.hold.reserve(&[len]).await?;
    let (owned, array) = (shared.clone(), array.clone());
    Ok(shared.scope.spawn(async move {
        let mut tile = Filling::new(array, region, room.take(len)?);
        for load in tile.steps.split(&tile.array.step.units.load) {
            tile = fill(&owned, tile, load).await?;
        }
        drop(slots);
        Ok(tile.finish())
    }))
}

async fn fill(shared: &Shared, mut tile: Filling, load: Region) -> Result<Filling> {
    let (array, meter) = (tile.array.clone(), &*shared.meter);
    let crops: Vec<Crop> = load.indices().map(|step| Crop::new(&array, &tile.region, &step)).collect();
    let chunks: Vec<Vec<u64>> = crops.iter().map(|crop| crop.chunk.clone()).collect();
    let (located, extents) = if array.step.reads_parts {
        let spans: Vec<Range<u64>> = crops.iter().map(|crop| crop.span(&array)).collect();
        array.source.locate_parts(&chunks, &spans, &shared.input, meter).await?
    } else {
        let located = array.source.locate(&chunks, array.source.limit(), &shared.input, meter).await?;
        (located, chunks.iter().map(|_| Extent::Whole).collect())
    };
    let spare_len = crops.iter().map(|crop| tile.spare_len(crop)).max().unwrap_or(0);
    let scratch_len = array.spec().decode.scratch;
    let mut room = shared.input.reserve(&[located.len, spare_len, scratch_len]).await?;
    let buffer = room.take(located.len)?;
    let encoded = array.source.fetch(located, buffer, meter).await?;
    shared
        .workers
        .run(move || {
            let (mut spare, mut scratch) = (room.take(spare_len)?, room.take(scratch_len)?);
            for ((crop, encoded), extent) in crops.iter().zip(encoded).zip(&extents) {
                tile.decode(crop, (encoded, extent), &mut spare, &mut scratch)?;
            }
            Ok(tile)
        })
        .await
}
