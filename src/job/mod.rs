//! A job from its options to a published target: tasks, the record, resuming and publishing.
//!
//! `docs/job-record.md` describes what is stored and the order in which it is read and written.

mod arrays;
mod claim;
mod destination;
mod entry;
mod intermediate;
mod layout;
mod options;
mod overhead;
mod overlap;
mod overwrite;
mod prediction;
mod publish;
mod recall;
mod recording;
mod resources;
mod run;
mod session;
mod standing;
mod status;
mod survey;
mod turn;
mod verify;
mod verify_metadata;

pub use arrays::{Element, info, info_async, read_region, read_region_async, write_array, write_array_async};
pub(crate) use claim::{Claim, Scope};
pub(crate) use destination::expected_parts;
pub use options::Job;
pub use prediction::{ArrayPlan, Plan};
pub use status::{Recorded, Status, TaskState, TaskStatus};
