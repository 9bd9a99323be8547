//! Whether the writer of a file in the record is still at work.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::budget::lock;
use crate::machine::{Process, unique_id};

pub const HEARTBEAT: Duration = Duration::from_secs(15);
/// Four missed heartbeats.
pub const STALLED_AFTER: Duration = Duration::from_secs(60);
/// Longer than a live run waits for a store by default.
const ABANDONED_AFTER: Duration = Duration::from_secs(20 * 60);

/// The ids at work in this process. A library's process outlives its runs, so its being alive says nothing of them.
static PRESENT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A fresh id, which counts as alive until this is dropped.
pub struct Presence {
    pub id: String,
}

impl Presence {
    pub fn new() -> Self {
        let id = unique_id();
        lock(&PRESENT).insert(id.clone());
        Self { id }
    }

    pub fn pulse(&self) -> Liveness {
        Liveness::of(&self.id)
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        lock(&PRESENT).remove(&self.id);
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Liveness {
    pub id: String,
    pub process: Process,
    /// Seconds since 1970, by the writer's clock.
    pub at: u64,
}

impl Liveness {
    /// A pulse, now, of the [`Presence`] with this id.
    pub fn of(id: &str) -> Self {
        Self { id: id.to_owned(), process: Process::current(), at: now() }
    }

    /// Known only for a writer under this same kernel.
    pub fn is_alive(&self) -> Option<bool> {
        let this = Process::current();
        if self.process == this { Some(lock(&PRESENT).contains(&self.id)) } else { this.sees_alive(&self.process) }
    }

    pub fn silence(&self) -> Duration {
        Duration::from_secs(now().saturating_sub(self.at))
    }

    pub fn is_stalled(&self) -> bool {
        self.silence() > STALLED_AFTER
    }

    pub fn seems_alive(&self) -> bool {
        self.is_alive().unwrap_or_else(|| !self.is_stalled())
    }

    /// Whether a claim with this pulse must be respected. A process that lives may yet have lost track of its claim.
    pub fn holds_on(&self) -> bool {
        self.seems_alive() && self.silence() <= ABANDONED_AFTER
    }

    /// Whether its files may be removed although nobody needs their place.
    pub fn is_dead(&self) -> bool {
        self.is_alive().map_or_else(|| self.silence() > ABANDONED_AFTER, |alive| !alive)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_in_this_process_is_dead_once_dropped() {
        let presence = Presence::new();
        let pulse = presence.pulse();
        assert_eq!(pulse.is_alive(), Some(true));
        drop(presence);
        assert_eq!(pulse.is_alive(), Some(false));
    }

    #[test]
    fn a_run_on_another_host_is_judged_by_its_silence() {
        let mut pulse = Presence::new().pulse();
        pulse.process.host += ".elsewhere";
        assert!(pulse.is_alive().is_none() && pulse.seems_alive());
        pulse.at -= 61;
        assert!(!pulse.seems_alive());
    }
}
