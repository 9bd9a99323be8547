//! The stored record of a job: `job.json`, and a ledger of attempts and finished tasks.
//!
//! `docs/job-record.md` describes these files, and the order in which they are read and written. The fingerprint hashes
//! the order of serde's fields: types may be renamed, and fields never.

mod attempt;
mod files;
mod fingerprint;
mod folder;
mod heartbeat;
mod job;
mod ledger;
mod liveness;
mod manifest;
mod options;
mod revision;
mod scheduler;
mod segments;
mod slabs;
mod turn;
mod upload_notes;

pub use attempt::{Attempt, AttemptFile, Cells, Checkpoint, Done, Revised, Worker};
pub use files::{read_json, write_json};
pub use fingerprint::{ArrayPrint, Fingerprint};
pub use folder::RecordFolder;
pub use heartbeat::{Heartbeat, OpenUploads, worker};
pub use job::{FORMAT, MAX_TASKS, Record, StoredLocation};
pub use ledger::Ledger;
pub use liveness::{HEARTBEAT, Liveness, Presence, STALLED_AFTER};
pub use manifest::{Document, Manifest};
pub use options::Options;
pub use revision::{Append, Change, Leftovers, Phase, Revision};
pub use scheduler::{SchedulerTask, resubmission};
pub use segments::{Segments, SurveyFile};
pub use slabs::{SlabDigests, SlabFile};
pub use turn::{Stage, Turn, stages};
