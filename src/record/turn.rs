//! The rounds of a job, and one task in one of them.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::plan::SharedStaging;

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

/// The stages of a job with these stagings.
pub fn stages(stagings: &[Option<SharedStaging>]) -> &'static [Stage] {
    if stagings.is_empty() { &[Stage::Gather] } else { &[Stage::Scatter, Stage::Gather] }
}
