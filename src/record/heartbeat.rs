//! The file by which a running attempt shows that it lives, how far it is, and what it has open.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::attempt::{Attempt, AttemptFile, Checkpoint, Worker};
use super::ledger::Ledger;
use super::liveness::Presence;
use super::scheduler::SchedulerTask;
use super::turn::Turn;
use crate::budget::lock;
use crate::error::{Error, Result};
use crate::events::{Counter, Meter};
use crate::machine::resident_memory;
use crate::store::UploadLog;

pub struct Heartbeat {
    ledger: Ledger,
    turn: Turn,
    presence: Presence,
    attempt: Mutex<Attempt>,
    /// Counts the calls of [`Self::beat`]. The lock holds the last call whose changes are stored.
    asked: Counter,
    stored: tokio::sync::Mutex<u64>,
    meter: Arc<Meter>,
    /// What the meter showed before this turn: bytes done, bytes in all, objects written.
    before: (u64, u64, u64),
}

impl Heartbeat {
    pub fn new(
        ledger: Ledger,
        turn: Turn,
        checkpoint: Checkpoint,
        doubts: bool,
        mount: Option<u64>,
        meter: Arc<Meter>,
    ) -> Self {
        let presence = Presence::new();
        let attempt = Attempt {
            worker: worker(&presence),
            progress: 0.0,
            error: None,
            has_written: false,
            doubts,
            has_claim: true,
            mount,
            uploads: BTreeSet::new(),
            checkpoint,
        };
        let before = (meter.done.get(), meter.total.get(), meter.written.get());
        let (attempt, asked, stored) = (Mutex::new(attempt), Counter::default(), Default::default());
        Self { ledger, turn, presence, attempt, asked, stored, meter, before }
    }

    pub fn id(&self) -> &str {
        &self.presence.id
    }

    pub fn worker(&self) -> Worker {
        worker(&self.presence)
    }

    pub fn update(&self, change: impl FnOnce(&mut Attempt)) {
        change(&mut lock(&self.attempt));
    }

    pub fn file(&self) -> AttemptFile {
        AttemptFile { turn: self.turn, id: self.id().to_owned(), attempt: Some(lock(&self.attempt).clone()) }
    }

    /// Stores the attempt as it is now. Calls that wait together share one write.
    pub async fn beat(&self) -> Result<()> {
        let call = self.asked.add(1);
        let mut stored = self.stored.lock().await;
        if *stored < call {
            let covered = self.asked.get();
            let (done, total) = (self.meter.done.get() - self.before.0, self.meter.total.get() - self.before.1);
            let mut attempt = Attempt { worker: self.worker(), ..lock(&self.attempt).clone() };
            attempt.progress = done as f64 / total.max(1) as f64;
            attempt.has_written = self.meter.written.get() > self.before.2;
            self.ledger.put_attempt(self.turn, &attempt).await?;
            *stored = covered;
        }
        Ok(())
    }
}

pub fn worker(presence: &Presence) -> Worker {
    Worker { pulse: presence.pulse(), element: SchedulerTask::current(), peak_memory_bytes: resident_memory().1 }
}

/// The engine's stores may outlive a dropped run for a moment, and must not keep its attempt alive.
pub struct OpenUploads(pub std::sync::Weak<Heartbeat>);

#[async_trait]
impl UploadLog for OpenUploads {
    async fn opened(&self, key: &str, id: &str) -> Result<()> {
        let heartbeat = self.0.upgrade().ok_or(Error::Cancelled)?;
        lock(&heartbeat.attempt).uploads.insert((key.to_owned(), id.to_owned()));
        heartbeat.beat().await
    }

    fn closed(&self, key: &str, id: &str) {
        if let Some(heartbeat) = self.0.upgrade() {
            lock(&heartbeat.attempt).uploads.remove(&(key.to_owned(), id.to_owned()));
        }
    }
}
