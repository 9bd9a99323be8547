//! The tiles of a block, and the way of loading that suits its source.

use std::sync::Arc;

use super::{members, shards, tile_by_tile, whole_chunk};
use crate::engine::array::ArrayRun;
use crate::engine::shared::Shared;
use crate::engine::tile::{Loading, each_loading};
use crate::error::Result;
use crate::grid::{Region, Tiling, product};

/// The tiles that a block of the source is loaded as.
pub fn tiling(array: &ArrayRun, block: &Region) -> Tiling {
    Tiling::new(block, |axis| {
        let mut cuts = array.spec().axes[axis].cuts(&block.0[axis], array.step.units.tile[axis]);
        members::keep_chunks_whole(array, block, axis, &mut cuts);
        cuts
    })
}

/// Starts all loads of a block, each once there is room for it.
pub async fn start(shared: &Arc<Shared>, array: &Arc<ArrayRun>, block: &Region, tiling: &Tiling) -> Result<Loading> {
    let (spec, members) = (array.spec(), &array.transfer.members);
    if members.is_none() && spec.source_shards.is_some() && product(&array.step.units.load) > 1 {
        return shards::start(shared, array, block, tiling).await;
    }
    let mut tiles = Vec::new();
    for tile in tiling.tiles() {
        tiles.push(match members {
            _ if !array.needs(&tile) => None,
            Some(members) => Some(members::start(shared, array, members.clone(), tile).await?),
            None if spec.holds_chunks => Some(whole_chunk::start(shared, array, tile).await?),
            None => Some(tile_by_tile::start(shared, array, tile).await?),
        });
    }
    Ok(each_loading(tiles))
}
