//! What a call comes to, as JSON for Python.

use std::fmt::Display;

use rechunk::{Error, ErrorKind, Progress};
use serde::Serialize;
use serde_json::{Value, json};

/// What becomes an exception.
#[derive(Serialize)]
pub struct Failure {
    kind: &'static str,
    message: String,
    /// The least cap that works, if that is what was wrong.
    smallest: Option<u64>,
    is_other_job: bool,
}

impl Failure {
    pub fn refused(message: impl Display) -> Self {
        Self { kind: "refused", message: message.to_string(), smallest: None, is_other_job: false }
    }

    pub fn failed(message: impl Display) -> Self {
        Self { kind: "failed", ..Self::refused(message) }
    }

    pub fn to_json(&self) -> String {
        json!({ "failure": self }).to_string()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Refused => "refused",
            ErrorKind::Unavailable => "unavailable",
            ErrorKind::Cancelled => "cancelled",
            _ => "failed",
        };
        let smallest = if let Error::BudgetTooSmall { smallest, .. } = error { Some(smallest) } else { None };
        Self { kind, message: error.to_string(), smallest, is_other_job: matches!(error, Error::JobChanged { .. }) }
    }
}

/// Its fields, and the text that the command prints for it.
pub fn described(result: &(impl Serialize + Display)) -> Value {
    json!({ "fields": result, "text": result.to_string() })
}

pub fn progress_json(progress: &Progress) -> String {
    let Progress {
        stage, done, total, parts_scanned, parts, waiting_for, throttled_seconds, memory_bytes, report, ..
    } = progress;
    let fields = json!({
        "stage": stage, "done": done, "total": total, "parts_scanned": parts_scanned, "parts": parts,
        "waiting_for": waiting_for, "throttled_seconds": throttled_seconds, "memory_bytes": memory_bytes,
        "report": report,
    });
    fields.to_string()
}
