//! What the ledger holds about a task: its attempts while it is open, a marker once it is done.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::liveness::Liveness;
use super::scheduler::SchedulerTask;
use super::turn::Turn;
use super::upload_notes::UploadNotes;
use crate::grid::{ChunkSet, Region};
use crate::store::Store;

/// Who ran a task.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Worker {
    pub pulse: Liveness,
    pub element: Option<SchedulerTask>,
    pub peak_memory_bytes: u64,
}

/// Target objects that are settled, by array number: on disk, or left out because they are all fill.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    pub written: BTreeMap<usize, ChunkSet>,
    pub empty: BTreeMap<usize, ChunkSet>,
    #[serde(default, skip_serializing_if = "Revised::is_empty")]
    pub revised: Revised,
}

/// What a turn of a revision leaves for the publishing to do, by array number.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Revised {
    /// The written objects that wait under temporary keys.
    pub pending: BTreeMap<usize, ChunkSet>,
    /// The objects that have turned out to be all fill. Whatever is stored for them is to go.
    pub emptied: BTreeMap<usize, ChunkSet>,
    /// The arrays in which values that readers see are to change.
    pub replaced: BTreeSet<usize>,
    /// The keys of the attachments that wait under temporary ones.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub attachments: BTreeSet<String>,
}

impl Revised {
    fn is_empty(&self) -> bool {
        self.pending.is_empty() && self.emptied.is_empty() && self.replaced.is_empty() && self.attachments.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        for (sets, more) in [(&mut self.pending, &other.pending), (&mut self.emptied, &other.emptied)] {
            for (&array, set) in more {
                sets.entry(array).and_modify(|all| all.add(set)).or_insert_with(|| set.clone());
            }
        }
        self.replaced.extend(&other.replaced);
        self.attachments.extend(other.attachments.iter().cloned());
    }
}

impl Checkpoint {
    pub fn len(&self) -> u64 {
        self.written.values().chain(self.empty.values()).map(ChunkSet::len).sum()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attempt {
    #[serde(flatten)]
    pub worker: Worker,
    /// From 0 to 1.
    pub progress: f64,
    /// Why it ended, if it did and could say so.
    pub error: Option<String>,
    /// Whether it has stored any object.
    pub has_written: bool,
    /// Whether it, or an earlier attempt, may have left files that never reached the disk whole.
    pub doubts: bool,
    /// Whether its process holds a claim, as those of version 0.1.0 do not.
    #[serde(default)]
    pub has_claim: bool,
    /// The mount of the local disk that it writes to, where the system tells mounts apart.
    pub mount: Option<u64>,
    /// The key and id of each multipart upload that is open.
    pub uploads: BTreeSet<(String, String)>,
    /// Includes what it took over from earlier attempts.
    pub checkpoint: Checkpoint,
}

impl Attempt {
    pub fn seems_alive(&self) -> bool {
        self.error.is_none() && self.worker.pulse.seems_alive()
    }

    /// Whether its files may be removed while its task is still open.
    pub fn is_dead(&self) -> bool {
        self.error.is_some() || self.worker.pulse.is_dead()
    }

    pub fn is_surely_alive(&self) -> bool {
        self.error.is_none() && self.worker.pulse.is_alive() == Some(true)
    }
}

/// A box of target objects, by array number.
pub type Cells = BTreeMap<usize, Region>;

/// The marker of a finished turn. It counts only while what it lists exists.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Done {
    #[serde(flatten)]
    pub worker: Worker,
    /// Target objects, by array number.
    pub written: BTreeMap<usize, ChunkSet>,
    /// The target objects that are settled, written or all fill. Version 0.1.0 left this out.
    pub covers: Option<Cells>,
    /// Blocks of the intermediate, by array number.
    pub blocks: BTreeMap<usize, Range<u64>>,
    /// The version of each attachment that it copied, by key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attachments: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Revised::is_empty")]
    pub revised: Revised,
}

/// A file under `attempts/`.
pub struct AttemptFile {
    pub turn: Turn,
    pub id: String,
    /// None if a crash left it unreadable.
    pub attempt: Option<Attempt>,
    pub(super) notes: UploadNotes,
}

impl AttemptFile {
    /// An upload that stays costs space but harms no result, so a refusal to abort it is only a warning.
    pub async fn abort_uploads(&self, store: &Store) {
        store.abort_uploads(self.attempt.as_ref().map(|attempt| attempt.uploads.clone()).unwrap_or_default()).await;
        if store.is_bucket()
            && let Err(error) = self.notes.abort_all(store).await
        {
            tracing::warn!("an unfinished upload may stay: {error}");
        }
    }
}
