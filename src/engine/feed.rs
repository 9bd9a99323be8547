//! The loop that brings blocks into memory, array after array and wave after wave.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::array::ArrayRun;
use super::drain::{Block, Outlet};
use super::load;
use super::pieces::{SpillFile, SpillReader};
use super::shared::Shared;
use super::work::Context;
use crate::error::{Error, Result};
use crate::grid::Region;
use crate::plan::{Route, SpillGrid};
use crate::spill;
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
        let (spec, whole) = (array.spec(), array.spec().whole());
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
                    let grid = Arc::new(staging.grid(spec, &wave));
                    let files: Vec<u64> =
                        (0..grid.blocks.len()).filter(|&file| array.needs(&grid.blocks.tile(file))).collect();
                    let bytes = self.scatter(&grid, &files, scratch, context.compress_scratch).await?;
                    self.gather(&grid, &files, scratch, &wave).await?;
                    scratch.delete(files.iter().map(|&file| spill::key(array.number, file)).collect()).await?;
                    meter.scratch_in_use.subtract(bytes);
                }
            }
            (Route::Scatter(staging, files), _) => {
                let scratch = needed(&context.shared_scratch, "--shared-scratch")?;
                self.scatter(&Arc::new(staging.grid(spec, &whole)), files, scratch, true).await?;
            }
            (Route::Gather(staging, region), _) if array.wants(region) => {
                let grid = Arc::new(staging.grid(spec, &whole));
                let files: Vec<u64> = grid.blocks.meeting(region).collect();
                self.gather(&grid, &files, needed(&context.shared_scratch, "--shared-scratch")?, &whole).await?;
            }
            (Route::Gather(..), _) => {}
        }
        Ok(())
    }

    /// Starts to load a block from the source, and hands it on.
    async fn load(&self, region: Region, outlet: Outlet) -> Result<()> {
        let tiling = load::tiling(&self.array, &region);
        let slots = self.shared.tiles.take(tiling.len()).await?;
        let mut tiles = Vec::new();
        for tile in tiling.tiles() {
            let needed = self.array.needs(&tile);
            tiles.push(if needed { Some(load::start(self.shared, &self.array, tile).await?) } else { None });
        }
        self.send(Block { array: self.array.clone(), region, tiling, tiles, outlet, slots })
    }

    fn send(&self, block: Block) -> Result<()> {
        self.blocks.send(block).map_err(|_| Error::Cancelled)
    }

    /// Writes these read blocks to `scratch`, and returns their size once all are there.
    async fn scatter(&self, grid: &Arc<SpillGrid>, files: &[u64], scratch: &Store, compress: bool) -> Result<u64> {
        self.shared.meter.enter("scattering");
        let mut sizes = Vec::new();
        for &number in files {
            let (stored, size) = oneshot::channel();
            let file = SpillFile { grid: grid.clone(), number, store: scratch.clone(), compress, stored };
            self.load(grid.blocks.tile(number), Outlet::Spill(file)).await?;
            sizes.push(size);
        }
        Ok(futures::future::try_join_all(sizes).await.map_err(|_| Error::Cancelled)?.iter().sum())
    }

    /// Loads the write blocks of `wave` from these files, and returns once the files have been read.
    async fn gather(&self, grid: &Arc<SpillGrid>, files: &[u64], scratch: &Store, wave: &Region) -> Result<()> {
        self.shared.meter.enter("gathering");
        let reader = SpillReader::open(self.shared, &self.array, grid, files, scratch).await?;
        for region in self.array.write_blocks(wave) {
            let pieces = grid.pieces.span(&region);
            let slots = self.shared.tiles.take(pieces.len()).await?;
            let mut tiles = Vec::new();
            for piece in pieces.indices() {
                tiles.push(reader.start(&piece).await?);
            }
            let (array, tiling) = (self.array.clone(), grid.pieces.part(&pieces));
            self.send(Block { array, region, tiling, tiles, outlet: Outlet::Target, slots })?;
        }
        reader.close().await;
        Ok(())
    }
}
