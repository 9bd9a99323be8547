//! Reads small arrays into memory, as a run would read them.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::array::ArrayRun;
use super::drain::Block;
use super::shared::Shared;
use super::tile::Tiles;
use super::work::{Context, Work};
use super::{batch, feed};
use crate::block::{self, Layout};
use crate::error::Result;
use crate::plan::TaskPlan;

/// For each step of `plan`, the target's chunks one after another. The plan must come from
/// [`describe_sample`](super::describe_sample), use no scratch, and leave room for the result.
pub async fn read(plan: &TaskPlan, work: Vec<Work>, context: &Context) -> Result<Vec<Vec<u8>>> {
    let (mut arrays, mut results) = (Vec::new(), Vec::new());
    for (number, (step, work)) in plan.steps.iter().zip(work).enumerate() {
        let array = ArrayRun::new(step, Work { array: number, ..work }, plan, context).await?;
        let layout = batch::layout(&array, &array.region);
        let mut items = vec![0; layout.len() as usize];
        block::fill(&mut items, &array.transfer.target.fill);
        results.push((layout, items));
        arrays.push(Arc::new(array));
    }
    let (blocks, loaded) = mpsc::unbounded_channel();
    let keeping = keep(loaded, &mut results);
    Shared::scope(plan, plan.pools, context, |shared| async move {
        tokio::try_join!(feed::run(&shared, arrays, context, blocks), keeping).map(drop)
    })
    .await?;
    Ok(results.into_iter().map(|(_, items)| items).collect())
}

async fn keep(mut blocks: mpsc::UnboundedReceiver<Block>, results: &mut [(Layout, Vec<u8>)]) -> Result<()> {
    while let Some(Block { array, region, tiling, tiles, slots, .. }) = blocks.recv().await {
        let (layout, items) = &mut results[array.number];
        Tiles::new(region.clone(), tiling, tiles.await?).take(&region).copy_to(items, layout);
        drop(slots);
    }
    Ok(())
}
