//! Tests that drive the real executable, one module for each topic.

mod archives;
mod cap;
mod command;
mod crashes;
mod damaged_files;
#[cfg(target_os = "linux")]
mod disks;
mod imports;
mod large_chunks;
mod library;
mod others;
mod overlap;
#[cfg(target_os = "linux")]
mod overwrite;
mod planning;
mod publishing;
mod refs;
mod refusals;
mod released;
mod resume;
mod revisions;
mod stores;
mod submit;
mod support;
mod surveys;
mod tasks;
mod verify;
mod with_zarrs;
