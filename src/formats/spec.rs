//! What is asked of a source.

use crate::error::Error;
use crate::request::Joining;
use crate::store::{Location, Policy, Store};

pub struct SourceSpec<'a> {
    pub locations: &'a [Location],
    pub joining: &'a Joining,
    pub vars: &'a [String],
    pub drop: &'a [String],
    pub usage: Usage<'a>,
    /// For all that opening it takes.
    pub memory: u64,
    /// The refusal of an archive that needs so much `memory`.
    pub too_small: &'a (dyn Fn(u64) -> Error + Sync),
    pub policy: &'a Policy,
}

impl SourceSpec<'_> {
    /// Whether the coordinates of so many parts are needed to put them in order.
    pub fn reads_labels(&self, parts: usize) -> bool {
        parts > 1 || self.joining.concat.is_some()
    }
}

#[derive(Clone, Copy)]
pub enum Usage<'a> {
    Job(Saved<'a>),
    /// What is wrong with an array is a part of its description, and no refusal.
    Description,
    References {
        output: &'a Location,
    },
}

/// The files in which an earlier run may have saved what it found in an archive.
#[derive(Clone, Copy, Default)]
pub struct Saved<'a> {
    pub index: Option<&'a Store>,
    /// Only for an update, which expects that some files have changed.
    pub scans: Option<&'a Store>,
    /// Whether this run is to save its own.
    pub is_renewed: bool,
}

impl Usage<'_> {
    pub fn saved(&self) -> Saved<'_> {
        if let Self::Job(saved) = self { *saved } else { Saved::default() }
    }

    pub fn is_references(self) -> bool {
        matches!(self, Self::References { .. })
    }
}
