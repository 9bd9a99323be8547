//! Kerchunk references that join stores into one dataset, and intake catalogs that open them.

mod catalog;
mod file;
mod joined;
mod json;
mod lining_up;
mod numbering;
mod opening;
mod parquet;
mod replace;
mod rows;
mod write;
mod yaml;

pub use write::{ReferencesSpec, ReferencesSummary, write};
