//! Shapes and budgets in, a lazy plan and its costs out. No I/O and no clock.
//!
//! A *block* is what is held in memory at once. It is loaded as *tiles*, each a few source chunks or one
//! *piece* of the intermediate, and leaves as *batches* of target chunks, or as pieces. A *wave* is the
//! region that is on scratch at once.

mod choose;
mod divide;
mod memory;
mod search;
mod shard_reads;
mod shared;
mod shared_grid;
mod shares;
mod spec;
mod spill_grid;
mod staging;
mod step;
mod task;
#[cfg(test)]
mod tests;
mod units;

pub use divide::{Share, divide, divide_work};
pub use memory::{Budget, Pools, baseline, max_requests};
pub use shared::{SharedStaging, block_limits, stage};
pub use shared_grid::SharedGrid;
pub use shares::Shares;
pub use spec::{ArraySpec, Coding, Content, Grain};
pub use spill_grid::SpillGrid;
pub use step::{Costs, Route, Step, Strategy};
pub use task::TaskPlan;
