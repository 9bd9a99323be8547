//! Comparing a target with its source: first the metadata, then every value.

mod drift;
mod metadata;
mod stores;

pub use metadata::parse_documents;
pub use stores::verify;
