//! Runs a plan: tokio for I/O, rayon for codecs and copies, joined by the pools of the budget.
//!
//! One loop ([`feed`]) admits the loads of block after block, and another ([`drain`]) admits their batches.
//! Each waits for memory before it starts a unit, and a unit keeps its memory until its write is
//! acknowledged. So all stages overlap, and a slow target slows the reads.

mod array;
mod batch;
mod compare;
mod describe;
mod drain;
mod feed;
mod load;
mod packer;
mod partial;
mod pieces;
mod reader;
mod scope;
mod shared;
mod strings;
#[cfg(test)]
mod tests;
mod tile;
mod writer;

use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::events::Meter;
use crate::grid::ChunkSet;
use crate::plan::{Content, TaskPlan};
use crate::store::Store;
use crate::zarr::Transfer;
use array::ArrayRun;
pub use describe::{Stored, describe, describe_check};
use shared::Shared;

/// One array's part in a run.
pub struct Work {
    /// The array's number in the job, which names its spill files.
    pub array: usize,
    pub transfer: Arc<Transfer>,
    pub stored: Arc<Stored>,
    /// The roots of the two datasets.
    pub source: Store,
    pub target: Store,
    /// Target objects to skip.
    pub finished: Arc<ChunkSet>,
    pub outcome: Arc<Mutex<Outcome>>,
}

/// The target objects that a run has finished so far.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub written: ChunkSet,
    /// Not stored, because they are all fill.
    pub empty: ChunkSet,
}

impl Outcome {
    pub fn new(objects: &[u64]) -> Self {
        Self { written: ChunkSet::new(objects), empty: ChunkSet::new(objects) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Write,
    /// Compares with the target. The plan must come from [`describe_check`].
    Verify,
}

impl Mode {
    fn stage(self) -> &'static str {
        match self {
            Self::Write => "rechunking",
            Self::Verify => "verifying",
        }
    }
}

pub struct Context {
    pub meter: Arc<Meter>,
    pub mode: Mode,
    /// This attempt's own scratch.
    pub scratch: Option<Store>,
    pub shared_scratch: Option<Store>,
    /// Whether to compress the pieces on local scratch. Shared ones always are, so that every attempt writes the same.
    pub compress_scratch: bool,
}

/// Does the work of each step of `plan`. Dropping the future stops everything that it started.
pub async fn run(plan: &TaskPlan, work: Vec<Work>, context: &Context) -> Result<()> {
    let mut arrays = Vec::new();
    for (step, work) in plan.steps.iter().zip(work) {
        arrays.push(Arc::new(ArrayRun::new(step, work, plan, context).await?));
    }
    let (strings, fixed): (Vec<_>, Vec<_>) =
        arrays.into_iter().partition(|array| array.spec().content == Content::Strings);

    Shared::scope(plan, plan.pools, context, |shared| async move {
        let (blocks, loaded) = tokio::sync::mpsc::unbounded_channel();
        tokio::try_join!(feed::run(&shared, fixed, context, blocks), drain::run(&shared, loaded)).map(drop)
    })
    .await?;
    if !strings.is_empty() {
        let run = |shared| async move { strings::run(&shared, strings).await };
        Shared::scope(plan, strings::pools(plan), context, run).await?;
    }
    context.meter.done.raise_to(context.meter.total.get());
    Ok(())
}
