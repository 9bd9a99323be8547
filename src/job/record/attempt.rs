//! What the ledger holds about a task: its attempts while it is open, a marker once it is done.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Pulse;
use crate::error::{Error, Result};
use crate::grid::{ChunkSet, Region};
use crate::job::scheduler::Element;

/// One of the two rounds of a job with shared scratch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// From the source to the shared intermediate.
    Scatter,
    /// From the shared intermediate to the target, once every task has scattered.
    Gather,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Scatter => "scatter",
            Self::Gather => "gather",
        })
    }
}

impl FromStr for Stage {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = [Self::Scatter, Self::Gather].into_iter().find(|stage| text.trim() == stage.to_string());
        named.ok_or_else(|| Error::invalid("--stage", text, "write scatter or gather"))
    }
}

/// One task in one round. The only round of a job without an intermediate counts as its gather.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub stage: Stage,
    /// Counted from 0, whatever the task base.
    pub task: u32,
}

impl Turn {
    pub fn gather(task: u32) -> Self {
        Self { stage: Stage::Gather, task }
    }

    /// `3`, or `3-scatter`.
    pub fn name(self) -> String {
        format!("{}{}", self.task, if self.stage == Stage::Scatter { "-scatter" } else { "" })
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let (task, stage) = name.strip_suffix("-scatter").map_or((name, Stage::Gather), |task| (task, Stage::Scatter));
        Some(Self { stage, task: task.parse().ok()? })
    }
}

/// Who ran a task.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Worker {
    pub pulse: Pulse,
    pub element: Option<Element>,
    pub peak_memory_bytes: u64,
}

/// Target objects that are settled, by array number: on disk, or left out because they are all fill.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    pub written: BTreeMap<usize, ChunkSet>,
    pub empty: BTreeMap<usize, ChunkSet>,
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
}
