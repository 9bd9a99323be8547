//! What the engine is given, and what it reports.

use std::sync::{Arc, Mutex};

use super::describe::Stored;
use crate::events::Meter;
use crate::grid::ChunkSet;
use crate::spill::Compression;
use crate::store::Store;
use crate::zarr::Transfer;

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
    /// Those of the written that wait under a temporary key.
    pub pending: ChunkSet,
    /// Whether any value that readers see is to change.
    pub replaces: bool,
}

impl Outcome {
    pub fn new(objects: &[u64]) -> Self {
        let none = ChunkSet::new(objects);
        Self { written: none.clone(), empty: none.clone(), pending: none, replaces: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Write,
    /// Compares with the target. The plan must come from [`describe_check`].
    Verify,
    /// Only reads, with [`read`](super::read).
    Sample,
}

impl Mode {
    pub(super) fn stage(self) -> &'static str {
        match self {
            Self::Write => "rechunking",
            Self::Verify => "verifying",
            Self::Sample => "sampling",
        }
    }
}

pub struct Context {
    pub meter: Arc<Meter>,
    pub mode: Mode,
    /// The owner of the temporary keys under which a revision's objects wait.
    pub revision: Option<String>,
    /// This attempt's own scratch.
    pub scratch: Option<Store>,
    pub shared_scratch: Option<Store>,
    /// For the pieces on local scratch. Shared ones have no choice, so that every attempt writes the same.
    pub compression: Compression,
}
