//! Kerchunk references that join stores into one dataset, and intake catalogs that open them.

mod agree;
mod catalog;
mod file;
mod find;
mod inline;
mod joined;
mod json;
mod opening;
mod order;
mod parquet;
mod part;
mod replace;
mod rows;
mod write;
mod yaml;

pub use write::{ReferencesSpec, ReferencesSummary, write};
