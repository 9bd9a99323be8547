//! The loop that brings blocks into memory, array after array and wave after wave.

use std::sync::Arc;

use futures::future::try_join_all;
use tokio::sync::{mpsc, oneshot};

use super::array::ArrayRun;
use super::drain::{Block, Outlet};
use super::load;
use super::pieces::{SpillFile, SpillReader};
use super::shared::Shared;
use super::tile::each_loading;
use super::work::Context;
use crate::error::{Error, Result};
use crate::grid::Region;
use crate::plan::{Route, SpillGrid};
use crate::spill::Compression;
use crate::store::Store;

struct Feed<'a> {
    shared: &'a Arc<Shared>,
    blocks: &'a mpsc::UnboundedSender<Block>,
    array: Arc<ArrayRun>,
}

pub async fn run(
    shared: &Arc<Shared>,
    arrays: Vec<Arc<ArrayRun>>,
    context: &Context,
    blocks: mpsc::UnboundedSender<Block>,
) -> Result<()> {
    for array in arrays {
        Feed { shared, blocks: &blocks, array }.run(context).await?;
    }
    Ok(())
}

fn needed<'a>(store: &'a Option<Store>, option: &'static str) -> Result<&'a Store> {
    store.as_ref().ok_or_else(|| Error::Missing { option, reason: "the plan has an intermediate".to_owned() })
}

impl Feed<'_> {
    async fn run(&self, context: &Context) -> Result<()> {
        let (array, meter) = (&self.array, &self.shared.meter);
        let spec = array.spec();
        match (&array.step.route, &array.step.staging) {
            (Route::Own(region), None) => {
                meter.enter(context.mode.stage());
                for block in array.write_blocks(region) {
                    self.load(block, Outlet::Target).await?;
                }
            }
            (Route::Own(region), Some(staging)) => {
                let scratch = needed(&context.scratch, "--scratch")?;
                for wave in array.boxes(region, &array.step.wave) {
                    let grid = Arc::new(staging.grid(spec, &wave, &array.step.band));
                    self.pass_through(&grid, &wave, scratch, context.compression).await?;
                }
            }
            (Route::Scatter(grid, numbers), _) => {
                let (scratch, blocks) = (needed(&context.shared_scratch, "--shared-scratch")?, grid.blocks());
                let with_file = |&number: &u64| {
                    (blocks.tile(number), vec![SpillFile::shared(grid, number, blocks.tile(number), scratch)])
                };
                self.scatter(numbers.iter().map(with_file)).await?;
            }
            (Route::Gather(grid, share), _) if array.wants(share) => {
                let scratch = needed(&context.shared_scratch, "--shared-scratch")?;
                let (section, grid) = (grid.section(share).0, Arc::new(grid.of_share(share)));
                let files: Vec<u64> = grid.files.meeting(share).collect();
                self.gather(&grid, &files, scratch, &section).await?.close().await;
            }
            (Route::Gather(..), _) => {}
        }
        Ok(())
    }

    /// Starts to load a block from the source, and hands it on.
    async fn load(&self, region: Region, outlet: Outlet) -> Result<()> {
        let tiling = load::tiling(&self.array, &region);
        let slots = self.shared.tiles.take(tiling.len()).await?;
        let tiles = load::start(self.shared, &self.array, &region, &tiling).await?;
        self.send(Block { array: self.array.clone(), region, tiling, tiles, outlet, slots })
    }

    fn send(&self, block: Block) -> Result<()> {
        self.blocks.send(block).map_err(|_| Error::Cancelled)
    }

    /// Moves one wave through local scratch, and returns once that is empty again.
    async fn pass_through(
        &self,
        grid: &Arc<SpillGrid>,
        wave: &Region,
        scratch: &Store,
        compression: Compression,
    ) -> Result<()> {
        let files_of = |region: &Region| -> Vec<u64> {
            grid.files.meeting(region).filter(|&file| self.array.needs(&grid.files.tile(file))).collect()
        };
        let with_files = |block: Region| {
            let files = files_of(&block).into_iter().map(|file| SpillFile::local(grid, file, scratch, compression));
            let files: Vec<SpillFile> = files.collect();
            (!files.is_empty()).then_some((block, files))
        };
        self.scatter(grid.blocks.tiles().filter(|block| self.array.needs(block)).filter_map(with_files)).await?;

        let mut deleting = Vec::new();
        for band in self.array.boxes(wave, &self.array.step.band) {
            let reader = self.gather(grid, &files_of(&band), scratch, &band).await?;
            deleting.push(self.shared.scope.spawn(reader.delete()).get());
        }
        try_join_all(deleting).await.map(drop)
    }

    /// Writes read blocks, each to its files, and returns once all are there.
    async fn scatter(&self, blocks: impl Iterator<Item = (Region, Vec<SpillFile>)>) -> Result<()> {
        self.shared.meter.enter("scattering");
        let mut storing = Vec::new();
        for (block, files) in blocks {
            let with_notice = |file| {
                let (stored, is_stored) = oneshot::channel();
                storing.push(is_stored);
                (file, stored)
            };
            let files = files.into_iter().map(with_notice).collect();
            self.load(block, Outlet::Spill(files)).await?;
            // So that memory does not grow with the number of files.
            storing.retain_mut(|is_stored| is_stored.try_recv() != Ok(()));
        }
        try_join_all(storing).await.map(drop).map_err(|_| Error::Cancelled)
    }

    /// Starts to load the write blocks of `band` from these files, and returns their reader.
    async fn gather(
        &self,
        grid: &Arc<SpillGrid>,
        files: &[u64],
        scratch: &Store,
        band: &Region,
    ) -> Result<SpillReader> {
        self.shared.meter.enter("gathering");
        let reader = SpillReader::open(self.shared, &self.array, grid, files, scratch).await?;
        for region in self.array.write_blocks(band) {
            let pieces = grid.pieces.span(&region);
            let slots = self.shared.tiles.take(pieces.len()).await?;
            let mut tiles = Vec::new();
            for piece in pieces.indices() {
                tiles.push(reader.start(&piece).await?);
            }
            let (array, tiling) = (self.array.clone(), grid.pieces.part(&pieces));
            self.send(Block { array, region, tiling, tiles: each_loading(tiles), outlet: Outlet::Target, slots })?;
        }
        Ok(reader)
    }
}
