//! A job from its options to a published target: tasks, the record, resuming and publishing.
//!
//! `docs/job-record.md` describes what is stored and the order in which it is read and written.

mod arrays;
mod destination;
mod entry;
mod fingerprint;
mod heartbeat;
mod intermediate;
mod layout;
mod options;
mod overhead;
mod overlap;
mod overwrite;
mod prediction;
mod publish;
mod recall;
mod record;
mod recording;
mod resources;
mod run;
mod scheduler;
mod session;
mod standing;
mod status;
mod survey;
mod turn;
mod verify;
mod verify_metadata;

pub use arrays::{Element, info, info_async, read_region, read_region_async, write_array, write_array_async};
pub(crate) use destination::expected_parts;
pub use options::Job;
pub use prediction::{ArrayPlan, Plan};
pub use record::Stage;
pub(crate) use record::{Claim, Scope};
pub use status::{Recorded, Status, TaskState, TaskStatus};
