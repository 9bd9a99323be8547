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

#[derive(Clone, Copy)]
pub enum Usage<'a> {
    /// With the file in which an earlier run may have saved the index.
    Job {
        saved: Option<&'a Store>,
    },
    /// What is wrong with an array is a part of its description, and no refusal.
    Description,
    References {
        output: &'a Location,
    },
}

impl Usage<'_> {
    pub fn is_references(self) -> bool {
        matches!(self, Self::References { .. })
    }
}
