//! What this process was given, which is often far less than the node has.

mod allowance;
mod cgroup;
mod process;

pub use allowance::{DEFAULT_MEMORY_PERCENT, Limit, cpus, memory};
pub use process::{Process, release_free_heap, resident_memory, unique_id};
