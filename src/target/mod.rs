//! A store that is being written: who may change it, what it holds, and how it is cleared and published.

mod above;
mod claim;
mod contents;
mod destination;
mod intermediate;
mod left_uploads;
mod overlap;
mod overwrite;
mod parts;
mod precedence;
mod publish;
mod recorder;
mod revise;

pub use above::withdraw_from_groups_above;
pub use claim::{Claim, Sharing};
pub use contents::{Contents, Revising, TargetStore};
pub use destination::{Destination, Targets};
pub use intermediate::{Intermediate, Scattered};
pub use overlap::{check_outside, keep_apart};
pub use overwrite::Clearing;
pub use parts::check_against_records;
pub use precedence::Precedence;
pub use recorder::{Found, Recorder, is_abandoned};
pub use revise::{Outdated, Rules};
