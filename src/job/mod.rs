//! A job from its options to a published target: tasks, the record, resuming and publishing.
//!
//! `docs/job-record.md` describes what is stored and the order in which it is read and written.

mod entry;
mod finalize;
mod plan;
mod prepared;
mod recorded;
mod run;
mod status;
mod turn;
mod verify;
mod verify_metadata;

pub use finalize::finalize;
pub use plan::plan;
pub use recorded::RecordedSpec;
pub use run::{init, run};
pub use status::{Status, TaskState, TaskStatus, status};
pub use verify::verify;
