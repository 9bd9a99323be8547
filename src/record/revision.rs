//! What the record of an update or an append holds beside that of any job.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::grid::Base;

/// So many appends are remembered.
const HISTORY: usize = 256;

/// A job that changes a finished target.
#[derive(Clone, Serialize, Deserialize)]
pub struct Revision {
    /// From 1. Abandoned ones count too, so that no two share a ledger.
    pub number: u64,
    pub phase: Phase,
    pub change: Change,
    /// This one, if it is an append.
    pub append: Option<Append>,
    /// The appends since the last job that read all of the source, the latest last.
    pub history: Vec<Append>,
    /// Whether any of those has replaced values, so that the digests of that job no longer describe the target.
    pub is_disturbed: bool,
    pub leftovers: Leftovers,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Nothing that readers see has changed, so it can be abandoned.
    Writing,
    /// All is written. The first store to change, and a digest of the documents that it had then. That goes once a
    /// store has been closed, for it may reopen with the same documents.
    Publishing {
        part: Option<u32>,
        documents: Option<u64>,
    },
    Done,
}

/// What the target had, in the positions of the whole selection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// By array number. `None`: it is new.
    pub bases: Vec<Option<Base>>,
    /// The tasks whose `{task}` parts did not open. They are written whole.
    pub new_parts: BTreeSet<u32>,
}

impl Change {
    /// The base of an array in the part of `task`, where parts have `length` positions of `axis`.
    pub fn base_in_part(&self, array: usize, axis: Option<usize>, length: u64, task: u32) -> Option<Base> {
        let base = self.bases.get(array)?.as_ref().filter(|_| !self.new_parts.contains(&task))?;
        Some(axis.map_or_else(|| base.clone(), |axis| base.part(axis, length.saturating_mul(task.into()), length)))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Append {
    /// A digest of the source's names and versions, and of what was taken of it.
    pub source: u64,
    /// The same for each of its last parts, by which they are known in another source.
    pub parts: Vec<u64>,
    /// The positions of the steps that it added.
    pub start: u64,
    pub end: u64,
    /// Whether it was to replace the steps that the target had.
    pub replaces: bool,
}

impl Append {
    /// So many parts of each are remembered. A folder that fills, or a window that rolls on, repeats the last.
    pub const PARTS: usize = 16;
}

/// Where abandoned revisions may have left objects that this one's manifest does not know of.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Leftovers {
    pub arrays: BTreeSet<String>,
    /// The most `{task}` parts that any had.
    pub parts: u32,
}

impl Revision {
    /// What tells it from other revisions towards the same target.
    pub fn id(&self) -> String {
        let identity = serde_json::json!([self.change, self.append]).to_string();
        format!("{}-{:016x}", self.number, xxh3_64(identity.as_bytes()))
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    /// The same once it is published. An update has read or checked all of the source, and starts the history anew.
    pub fn finished(mut self, has_replaced: bool) -> Self {
        match &self.append {
            Some(append) => self.history.push(append.clone()),
            None => self.history.clear(),
        }
        self.history.drain(..self.history.len().saturating_sub(HISTORY));
        self.is_disturbed = self.append.is_some() && (self.is_disturbed || has_replaced);
        Self { phase: Phase::Done, leftovers: Leftovers::default(), ..self }
    }
}
