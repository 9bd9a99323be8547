//! The file by which a running attempt shows that it lives, how far it is, and what it has open.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::attempt::{Attempt, AttemptFile, Checkpoint, Worker};
use super::ledger::Ledger;
use super::liveness::Presence;
use super::scheduler::SchedulerTask;
use super::turn::Turn;
use super::upload_notes::UploadNotes;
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
    notes: UploadNotes,
    /// How many notes have been begun, and the numbers of those that are stored.
    noted: (Counter, Mutex<Vec<u64>>),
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
        let (notes, noted) = (ledger.upload_notes(turn, &presence.id), Default::default());
        Self { ledger, turn, presence, attempt, asked, stored, notes, noted, meter, before }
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
        let attempt = Some(lock(&self.attempt).clone());
        AttemptFile { turn: self.turn, id: self.id().to_owned(), attempt, notes: self.notes.clone() }
    }

    /// The share of the turn that is done.
    pub fn progress(&self) -> f64 {
        let (done, total) = (self.meter.done.get() - self.before.0, self.meter.total.get() - self.before.1);
        (done as f64 / total.max(1) as f64).min(1.0)
    }

    /// Returns once no write of the attempt's file is under way.
    pub async fn rest(&self) {
        drop(self.stored.lock().await);
    }

    /// [`Self::beat`], which takes over the uploads that were noted before it.
    pub async fn beat_and_tidy(&self) -> Result<()> {
        let noted = lock(&self.noted.1).len();
        self.beat().await?;
        self.drop_notes(noted).await
    }

    /// For when no upload is open.
    pub async fn drop_all_notes(&self) -> Result<()> {
        let noted = lock(&self.noted.1).len();
        self.drop_notes(noted).await
    }

    async fn drop_notes(&self, oldest: usize) -> Result<()> {
        let numbers = lock(&self.noted.1)[..oldest].to_vec();
        self.notes.remove(&numbers).await?;
        lock(&self.noted.1).drain(..oldest);
        Ok(())
    }

    /// Stores the attempt as it is now. Calls that wait together share one write.
    pub async fn beat(&self) -> Result<()> {
        let call = self.asked.add(1);
        let mut stored = self.stored.lock().await;
        if *stored < call {
            let covered = self.asked.get();
            let mut attempt = Attempt { worker: self.worker(), ..lock(&self.attempt).clone() };
            attempt.progress = self.progress();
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
        let (upload, number) = ((key.to_owned(), id.to_owned()), heartbeat.noted.0.add(1));
        lock(&heartbeat.attempt).uploads.insert(upload.clone());
        heartbeat.notes.put(number, &upload).await?;
        lock(&heartbeat.noted.1).push(number);
        Ok(())
    }

    fn closed(&self, key: &str, id: &str) {
        if let Some(heartbeat) = self.0.upgrade() {
            lock(&heartbeat.attempt).uploads.remove(&(key.to_owned(), id.to_owned()));
        }
    }
}
