//! How hard a store is driven.

use std::sync::Arc;
use std::time::Duration;

use super::pacer::Pacer;
use crate::events::Meter;
use crate::units::MIB;

/// How hard a store is driven, and how long it is waited for.
#[derive(Debug, Clone)]
pub(crate) struct Policy {
    pub retry_for: Duration,
    pub max_requests: usize,
    pub upload: Option<Pacer>,
    pub download: Option<Pacer>,
    /// The cap on the index of a zip or of references.
    pub index_memory: u64,
    pub meter: Arc<Meter>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            retry_for: Duration::from_mins(15),
            max_requests: 32,
            upload: None,
            download: None,
            index_memory: 256 * MIB,
            meter: Arc::default(),
        }
    }
}

/// How many small requests (listings, record files) are in flight at once.
pub const SMALL_REQUESTS: usize = 16;
