//! The public entry points. Each is a facade over plain data, and nothing below names it.

mod arrays;
mod job;
mod recorded;
mod references;

pub use arrays::{Element, info, info_async, read_region, read_region_async, write_array, write_array_async};
pub use job::Job;
pub use recorded::Recorded;
pub use references::References;
