//! The shared intermediate of a job in two stages: its folder, and how far the scatter has come.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;

use super::publish::abort_uploads;
use super::record::{Done, Ledger, Record, Stage, Turn, delete_where};
use super::standing::list;
use crate::error::Result;
use crate::spill;
use crate::store::{Entry, Location, Policy, Store, is_temporary};

pub struct Intermediate {
    /// A folder of the job's own inside the shared scratch.
    pub store: Store,
    ledger: Ledger,
}

#[derive(Default)]
pub struct Scattered {
    blocks: HashSet<String>,
    pub temporaries: Vec<String>,
    /// The markers that count, by task.
    pub done: BTreeMap<u32, Done>,
    pub stale: Vec<Turn>,
}

impl Scattered {
    pub fn holds(&self, array: usize, block: u64) -> bool {
        self.blocks.contains(&spill::key(array, block))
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

    /// Markers are read first, so that whatever they cover was there before the listing began.
    pub async fn scattered(&self, wanted: impl Fn(u32) -> bool) -> Result<Scattered> {
        let markers = self.ledger.markers(|turn| turn.stage == Stage::Scatter && wanted(turn.task)).await?;
        let mut scattered = Scattered::default();
        let mut visit = |entry: Entry| {
            if is_temporary(&entry.key) {
                scattered.temporaries.push(entry.key);
            } else if entry.size > 0 {
                scattered.blocks.insert(entry.key);
            }
            ControlFlow::Continue(())
        };
        list(&self.store, &mut visit).await?;
        for (turn, done) in markers {
            if done.blocks.iter().all(|(&array, blocks)| blocks.clone().all(|block| scattered.holds(array, block))) {
                scattered.done.insert(turn.task, done);
            } else {
                scattered.stale.push(turn);
            }
        }
        Ok(scattered)
    }

    pub async fn remove(&self) -> Result<()> {
        for filed in self.ledger.attempts(|turn| turn.stage == Stage::Scatter).await? {
            abort_uploads(&filed, &self.store).await;
        }
        delete_where(&self.store, "", |_| true).await
    }
}
