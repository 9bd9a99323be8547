//! Kerchunk references that join stores into one dataset, and intake catalogs that open them.

mod catalog;
mod file;
mod joined;
mod json;
mod lining_up;
mod numbering;
mod opening;
mod parquet;
mod parts;
mod replace;
mod rows;
mod spec;
mod write;
mod yaml;

pub use spec::ReferencesSpec;
pub use write::{ReferencesSummary, write};
