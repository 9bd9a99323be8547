//! What the units of a run share, and wait for.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::scope::Scope;
use super::work::{Context, Mode};
use crate::budget::Pool;
use crate::error::{Error, Result};
use crate::events::{Meter, Traffic};
use crate::plan::{Pools, TaskPlan};
use crate::workers::Workers;

/// Picks the counters of one store.
pub type Side = fn(&Meter) -> &Traffic;

pub struct Shared {
    pub input: Pool,
    pub hold: Pool,
    pub output: Pool,
    pub parts: Pool,
    pub tiles: Slots,
    pub reads: Slots,
    pub writes: Slots,
    pub open_objects: Slots,
    pub workers: Workers,
    pub scope: Scope,
    pub meter: Arc<Meter>,
    pub mode: Mode,
}

impl Shared {
    /// Runs `body` and all that it spawns. On success their memory is free again, for whatever comes next.
    pub async fn scope<F>(
        plan: &TaskPlan,
        pools: Pools,
        context: &Context,
        body: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let (workers, threads) = Workers::new(plan.threads)?;
        Scope::run(|scope| body(Arc::new(Self::new(plan, pools, context, workers, scope)))).await?;
        threads.join().await
    }

    fn new(plan: &TaskPlan, pools: Pools, context: &Context, workers: Workers, scope: Scope) -> Self {
        Self {
            input: Pool::new(pools.input),
            hold: Pool::new(pools.hold),
            output: Pool::new(pools.output),
            parts: Pool::new(pools.parts),
            tiles: Slots::new(plan.tiles),
            reads: Slots::new(plan.requests),
            writes: Slots::new(plan.requests),
            open_objects: Slots::new(plan.open_objects),
            workers,
            scope,
            meter: context.meter.clone(),
            mode: context.mode,
        }
    }
}

/// Bounds the number of small things whose memory is on the heap and not in a pool.
pub struct Slots {
    free: Arc<Semaphore>,
    count: u32,
}

pub type Slot = OwnedSemaphorePermit;

impl Slots {
    fn new(count: u64) -> Self {
        let count = count.clamp(1, 1 << 24) as u32;
        Self { free: Arc::new(Semaphore::new(count as usize)), count }
    }

    /// Waits for `count` slots, or for all of them if there are fewer.
    pub async fn take(&self, count: u64) -> Result<Slot> {
        self.free.clone().acquire_many_owned(count.min(self.count.into()) as u32).await.map_err(|_| Error::Cancelled)
    }
}
