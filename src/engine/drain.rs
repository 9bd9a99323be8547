//! The loop that empties blocks, into the target or into the intermediate.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::array::ArrayRun;
use super::pieces::SpillFile;
use super::shared::{Shared, Slot};
use super::tile::{Loading, Tiles};
use super::work::Mode;
use super::writer::Writer;
use super::{batch, compare};
use crate::error::Result;
use crate::grid::{Region, Tiling};

/// A block whose loads have all started.
pub struct Block {
    pub array: Arc<ArrayRun>,
    pub region: Region,
    pub tiling: Tiling,
    pub tiles: Loading,
    pub outlet: Outlet,
    pub slots: Slot,
}

pub enum Outlet {
    Target,
    /// In the order of their numbers, each with one who is told once it is whole.
    Spill(Vec<(SpillFile, oneshot::Sender<()>)>),
}

pub async fn run(shared: &Arc<Shared>, mut blocks: mpsc::UnboundedReceiver<Block>) -> Result<()> {
    let mut writer = Writer::new(shared);
    while let Some(Block { array, region, tiling, tiles, outlet, slots }) = blocks.recv().await {
        let mut tiles = Tiles::new(region.clone(), tiling, tiles.await?);
        if let Outlet::Spill(files) = outlet {
            writer.close();
            for (file, stored) in files {
                file.write(shared, &array, &mut tiles, stored).await?;
            }
            continue;
        }
        for part in array.batches(&region, &array.step.units.batch) {
            let sources = tiles.take(&part);
            match shared.mode {
                Mode::Write => batch::start(shared, &mut writer, &array, part, sources).await?,
                Mode::Verify | Mode::Sample => compare::start(shared, &array, part, sources).await?,
            }
        }
        drop(slots);
    }
    writer.close();
    Ok(())
}
