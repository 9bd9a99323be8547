//! What a job does: one file for each verb, and the steps of a run.
//!
//! A run is [`prepared`], looks at its target to choose an [`action`], goes on record ([`claiming`], [`start`]), and
//! then [`fill`]s each store, one [`turn`] after another.

mod action;
mod attachments;
mod claiming;
mod execute;
mod explain;
mod fill;
mod finalize;
mod info;
mod init;
mod own_survey;
mod plan;
mod prepared;
mod recheck;
mod recorded;
mod resume;
mod review;
mod revision;
mod run;
mod start;
mod status;
mod turn;
mod verify;
mod watch;

pub use finalize::finalize;
pub use info::info;
pub use init::init;
pub use plan::plan;
pub use recorded::{RecordedSpec, clusters, set_clusters};
pub use run::run;
pub use status::{Status, TaskState, TaskStatus, status};
pub use verify::verify;
