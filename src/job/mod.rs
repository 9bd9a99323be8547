//! A job from its options to a published target: tasks, the record, resuming and publishing.
//!
//! `docs/job-record.md` describes what is stored and the order in which it is read and written.

mod arrays;
mod entry;
mod layout;
mod names;
mod options;
mod overhead;
mod prediction;
mod recall;
mod resources;
mod run;
mod session;
mod status;
mod survey;
mod turn;
mod verify;
mod verify_metadata;

pub use arrays::{Element, info, info_async, read_region, read_region_async, write_array, write_array_async};
pub use options::Job;
pub use prediction::{ArrayPlan, Plan};
pub use status::{Recorded, Status, TaskState, TaskStatus};
