//! What people see while a command runs: results, logs and progress.

pub mod console;
pub mod progress;
