//! The memory in which an archive is opened: half for what stays, and half for the work at hand.

use super::spec::SourceSpec;
use crate::error::{Error, Result};

pub struct Room<'a> {
    spec: &'a SourceSpec<'a>,
    held: u64,
}

impl<'a> Room<'a> {
    pub fn new(spec: &'a SourceSpec<'a>) -> Self {
        Self { spec, held: 0 }
    }

    pub fn working(&self) -> u64 {
        self.spec.memory / 2
    }

    /// Counts `bytes` even if they do not fit, so that a refusal can say how much all of it needs.
    pub fn fits(&mut self, bytes: u64) -> bool {
        self.held = self.held.saturating_add(bytes);
        self.held <= self.spec.memory / 2
    }

    pub fn hold(&mut self, bytes: u64) -> Result<()> {
        // Joining is yet to add to it.
        if self.fits(bytes) { Ok(()) } else { Err((self.spec.too_small)(self.held.saturating_mul(4))) }
    }

    /// Counts `bytes` that could be done without, if they leave ample room for joining.
    pub fn affords(&mut self, bytes: u64) -> bool {
        self.held.saturating_add(bytes) <= self.spec.memory / 8 && self.fits(bytes)
    }

    /// Restates the refusal of a step that did not fit the working memory.
    pub fn restate(&self, error: Error) -> Error {
        self.restate_share(error, 1)
    }

    /// The same for a step that had only one of so many `shares` of it.
    pub fn restate_share(&self, error: Error, shares: u64) -> Error {
        match error {
            Error::BudgetTooSmall { smallest, .. } => (self.spec.too_small)(smallest.saturating_mul(3 * shares)),
            other => other,
        }
    }
}
