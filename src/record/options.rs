//! The options of a job, as its record keeps them.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::request::{Joining, Request};

/// The options that the record keeps. None is a secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Options {
    pub request: Request,
    #[serde(default, skip_serializing_if = "Joining::is_default")]
    pub joining: Joining,
    pub tasks: Option<u32>,
    pub task_base: Option<u32>,
    pub max_mem: Option<u64>,
    pub threads: Option<usize>,
    pub scratch: Option<PathBuf>,
    pub max_scratch: Option<u64>,
    pub max_bandwidth: Option<u64>,
    pub max_read_bandwidth: Option<u64>,
    pub job_bandwidth: Option<u64>,
    pub concurrent: Option<u32>,
    pub retry_for: Option<Duration>,
}

impl Options {
    /// Whether any option says what the target is to look like.
    pub fn has_request(&self) -> bool {
        self.request != Request::default()
    }

    pub fn has_tasks(&self) -> bool {
        self.tasks.is_some() || self.request.split.is_some()
    }
}
