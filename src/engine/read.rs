//! Reads small arrays into memory, as a run would read them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::array::ArrayRun;
use super::drain::Block;
use super::shared::Shared;
use super::tile::Tiles;
use super::work::{Context, Work};
use super::{batch, feed};
use crate::block::{self};
use crate::error::Result;
use crate::plan::TaskPlan;

/// Shows `visit` the target's chunks of each step of `plan` in turn, one after another. The plan must come from
/// [`describe_sample`](super::describe_sample), use no scratch, and leave room for the largest step's chunks.
///
/// Returns the time that went into gathering and visiting, which a run would not spend on reading.
pub async fn read(
    plan: &TaskPlan,
    work: Vec<Work>,
    context: &Context,
    visit: impl FnMut(usize, &[u8]),
) -> Result<Duration> {
    let mut arrays = Vec::new();
    for (number, (step, work)) in plan.steps.iter().zip(work).enumerate() {
        arrays.push(Arc::new(ArrayRun::new(step, Work { array: number, ..work }, plan, context).await?));
    }
    let (blocks, loaded) = mpsc::unbounded_channel();
    let mut busy = Duration::ZERO;
    let gathering = gather(arrays.clone(), loaded, visit, &mut busy);
    Shared::scope(plan, plan.pools, context, |shared| async move {
        tokio::try_join!(feed::run(&shared, arrays, context, blocks), gathering).map(drop)
    })
    .await?;
    Ok(busy)
}

/// The blocks come in the order of their `arrays`.
async fn gather(
    arrays: Vec<Arc<ArrayRun>>,
    mut blocks: mpsc::UnboundedReceiver<Block>,
    mut visit: impl FnMut(usize, &[u8]),
    busy: &mut Duration,
) -> Result<()> {
    let (mut next, mut items) = (blocks.recv().await, Vec::new());
    for array in arrays {
        let layout = batch::layout(&array, &array.region);
        items.reserve_exact((layout.len() as usize).saturating_sub(items.len()));
        items.resize(layout.len() as usize, 0);
        timed(busy, || block::fill(&mut items, &array.transfer.target.fill));
        while let Some(Block { region, tiling, tiles, slots, .. }) =
            next.take_if(|block| block.array.number == array.number)
        {
            let sources = Tiles::new(region.clone(), tiling, tiles.await?).take(&region);
            timed(busy, || sources.copy_to(&mut items, &layout));
            drop(slots);
            next = blocks.recv().await;
        }
        timed(busy, || visit(array.number, &items));
    }
    Ok(())
}

fn timed(total: &mut Duration, work: impl FnOnce()) {
    let started = Instant::now();
    work();
    *total += started.elapsed();
}
