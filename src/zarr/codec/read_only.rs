//! Steps that a source may have and a target never gets.

use std::fmt::Debug;
use std::sync::Arc;

use super::output::{Failure, Written};

/// A step that is only decoded.
pub trait Decoder: Debug + Send + Sync {
    fn name(&self) -> &str;

    /// The most that a chunk of `len` decoded bytes is stored in.
    fn max_encoded(&self, len: u64) -> u64;

    /// The most heap that decoding `len` bytes takes.
    fn workspace(&self, _len: u64) -> u64 {
        0
    }

    /// Writes to the start of `decoded`, and returns how much. `None`: it does not fit.
    fn decode(&self, encoded: &[u8], decoded: &mut [u8]) -> Result<Option<usize>, String>;
}

#[derive(Debug, Clone)]
pub struct ReadOnly(pub(super) Arc<dyn Decoder>);

impl PartialEq for ReadOnly {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl ReadOnly {
    pub(super) fn decode(&self, input: &[u8], output: &mut [u8]) -> Written {
        self.0.decode(input, output).map_err(Failure::Invalid)?.ok_or(Failure::Overflow)
    }
}
