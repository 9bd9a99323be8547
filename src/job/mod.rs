//! A job from its options to a published target: tasks, the record, resuming and publishing.
//!
//! `docs/job-record.md` describes what is stored and the order in which it is read and written.

mod entry;
mod finalize;
mod layout;
mod names;
mod overhead;
mod prediction;
mod recall;
mod recorded;
mod resources;
mod run;
mod session;
mod status;
mod survey;
mod turn;
mod verify;
mod verify_metadata;

pub use finalize::finalize;
pub use prediction::{ArrayPlan, Plan, plan};
pub use recorded::RecordedSpec;
pub use resources::{Resources, blame_default};
pub use run::{init, run};
pub use status::{Status, TaskState, TaskStatus, status};
pub use verify::verify;
