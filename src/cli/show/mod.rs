//! What people see: results, logs, progress and pictures.

pub mod console;
pub mod format;
pub mod grid;
pub mod picture;
pub mod plan;
pub mod progress;
pub mod report;
pub mod status;
