//! What a job is: its options, its source, its tasks and its costs. Nothing here writes to a target or a record.

mod spec;

pub use spec::JobSpec;
