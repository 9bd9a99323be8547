//! Revisions: `--update` and `--append`, which change a target that readers have open.
//!
//! A revision is a job like any other, with a [base](crate::grid::Base) for each array. This is how it finds those
//! ([`decide`]), and how it ends ([`publish`]).

mod decide;
mod examine;
mod publish;
mod refusals;
mod reread;

pub use decide::{Goal, decide};
pub use publish::Publisher;
