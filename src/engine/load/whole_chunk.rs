//! Makes a tile of a source chunk where it was decoded, for want of room for a copy.

use std::sync::Arc;

use super::crop::Crop;
use crate::engine::array::ArrayRun;
use crate::engine::partial::Extent;
use crate::engine::scope::Pending;
use crate::engine::shared::Shared;
use crate::engine::tile::Tile;
use crate::error::Result;
use crate::grid::Region;

/// Waits for room for the chunk that `region` lies in, and starts to load it.
pub async fn start(shared: &Arc<Shared>, array: &Arc<ArrayRun>, region: Region) -> Result<Pending<Tile>> {
    let crop = Crop::new(array, &region, &array.spec().steps(&region).start());
    let mut held = shared.hold.reserve(&[array.chunk_len()]).await?;
    let (scope, shared, array) = (&shared.scope, shared.clone(), array.clone());
    Ok(scope.spawn(async move {
        let (source, scratch_len) = (&array.source, array.spec().decode.scratch);
        let chunks = std::slice::from_ref(&crop.chunk);
        let located = source.locate(chunks, source.limit(), &shared.input, &shared.meter).await?;
        let mut room = shared.input.reserve(&[located.len, scratch_len]).await?;
        let buffer = room.take(located.len)?;
        let encoded = source.fetch(located, buffer, &shared.meter).await?.pop().flatten();
        let decode = move || {
            let mut items = held.take(array.chunk_len())?;
            let start = crop.decode(&array, (encoded, &Extent::Whole), &mut items, &mut room.take(scratch_len)?)?;
            Ok(Tile::Items { layout: crop.layout(&array), bytes: items.freeze().slice(start..) })
        };
        shared.workers.run(decode).await
    }))
}
