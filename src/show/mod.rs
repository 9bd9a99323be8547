//! Plans, reports, statuses and datasets as people see them: as text, and as pictures.

pub mod format;
mod grid;
mod info;
mod picture;
mod plan;
pub mod report;
pub mod shell;
pub mod status;
