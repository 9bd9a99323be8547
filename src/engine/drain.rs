//! The loop that empties blocks, into the target or into the intermediate.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::array::Array;
use super::pieces::SpillFile;
use super::resources::{Resources, Slot};
use super::tasks::Pending;
use super::tile::{Tile, Tiles};
use super::writer::Writer;
use super::{Mode, batch, compare};
use crate::error::Result;
use crate::grid::{Region, Tiling};

/// A block whose loads have all started.
pub struct Block {
    pub array: Arc<Array>,
    pub region: Region,
    pub tiling: Tiling,
    pub tiles: Vec<Option<Pending<Tile>>>,
    pub destination: Destination,
    pub slots: Slot,
}

pub enum Destination {
    Target,
    Spill(SpillFile),
}

pub async fn run(resources: &Arc<Resources>, mut blocks: mpsc::UnboundedReceiver<Block>) -> Result<()> {
    let mut writer = Writer::new(resources);
    while let Some(Block { array, region, tiling, tiles: pending, destination, slots }) = blocks.recv().await {
        let mut tiles = Tiles { tiling, tiles: Vec::with_capacity(pending.len()) };
        for tile in pending {
            tiles.tiles.push(if let Some(tile) = tile { Some(Arc::new(tile.get().await?)) } else { None });
        }
        if let Destination::Spill(file) = destination {
            writer.close();
            file.write(resources, &array, tiles).await?;
            continue;
        }
        for part in array.batches(&region, &array.step.units.batch) {
            let sources = tiles.take(&part, &region);
            match resources.mode {
                Mode::Write => batch::start(resources, &mut writer, &array, part, sources).await?,
                Mode::Verify => compare::start(resources, &array, part, sources).await?,
            }
        }
        drop(slots);
    }
    writer.close();
    Ok(())
}
