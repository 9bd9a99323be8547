//! The shared intermediate of a job in two stages: its folder, and how far the scatter has come.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::error::Result;
use crate::record::{Done, Ledger, Record, Stage, Turn};
use crate::spill;
use crate::store::{Entry, Fence, Location, Policy, Store, is_temporary};

pub struct Intermediate {
    /// A folder of the job's own inside the shared scratch.
    pub store: Store,
    ledger: Ledger,
}

#[derive(Default)]
pub struct Scattered {
    /// By array number and block.
    blocks: BTreeSet<(usize, u64)>,
    pub temporaries: Vec<String>,
    /// The tasks whose markers count.
    pub done: BTreeSet<u32>,
    pub stale: Vec<Turn>,
}

impl Scattered {
    pub fn holds(&self, array: usize, block: u64) -> bool {
        self.blocks.contains(&(array, block))
    }
}

impl Intermediate {
    /// Opens the intermediate of `record`, if it has one: at `given`, or else where the record says.
    pub async fn open(
        record: &Record,
        ledger: Ledger,
        given: Option<&Location>,
        policy: &Policy,
    ) -> Result<Option<Self>> {
        let location = match (given, &record.shared_scratch) {
            (_, None) => return Ok(None),
            _ if !record.is_staged() => return Ok(None),
            (Some(location), _) => location.clone(),
            (None, Some(place)) => place.to_location()?,
        };
        let shared = Store::open(&location, "shared scratch", policy).await?;
        Ok(Some(Self { store: shared.sub(&format!("rechunk-shared-{:016x}", record.intermediate)), ledger }))
    }

    pub fn with_fence(self, fence: Arc<dyn Fence>) -> Self {
        Self { store: self.store.with_fence(fence), ..self }
    }

    /// Whether all `tasks` have a marker, and each array has all its `blocks`. It reads no marker, for every task asks.
    pub async fn is_complete(&self, tasks: u32, blocks: impl Iterator<Item = (usize, u64)>) -> Result<bool> {
        let marked = self.ledger.marked(|turn| turn.stage == Stage::Scatter && turn.task < tasks).await?;
        let scattered = self.scattered(|_| false).await?;
        let mut all = blocks.flat_map(|(array, count)| (0..count).map(move |block| (array, block)));
        Ok(marked.len() == tasks as usize && all.all(|(array, block)| scattered.holds(array, block)))
    }

    /// Markers are listed first, so that whatever they cover was there before the listing of the blocks began.
    pub async fn scattered(&self, wanted: impl Fn(u32) -> bool) -> Result<Scattered> {
        let marked = self.ledger.marked(|turn| turn.stage == Stage::Scatter && wanted(turn.task)).await?;
        let mut scattered = Scattered::default();
        let mut visit = |entry: Entry| {
            if is_temporary(&entry.key) {
                scattered.temporaries.push(entry.key);
            } else if entry.size > 0 {
                scattered.blocks.extend(spill::block_at(&entry.key));
            }
            ControlFlow::Continue(())
        };
        self.store.list("", &mut visit).await?;
        let judge = |turn: Turn, done: Done| {
            if done.blocks.iter().all(|(&array, blocks)| blocks.clone().all(|block| scattered.holds(array, block))) {
                scattered.done.insert(turn.task);
            } else {
                scattered.stale.push(turn);
            }
        };
        self.ledger.visit_markers(marked, judge).await?;
        Ok(scattered)
    }

    pub async fn remove(&self) -> Result<()> {
        for file in self.ledger.attempts(|turn| turn.stage == Stage::Scatter).await? {
            file.abort_uploads(&self.store).await;
        }
        self.store.abort_uploads(self.store.open_uploads(|_| true).await).await;
        self.store.delete_where("", |_| true).await
    }
}
