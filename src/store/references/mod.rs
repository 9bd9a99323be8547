//! Kerchunk references: a Zarr store whose chunks are byte ranges of other files.

mod generate;
mod index;
mod json;
mod listing;
mod open;
mod origins;
mod parquet;
mod splitter;
mod table;
mod template;
#[cfg(test)]
mod tests;

pub use json::is_json_references;
pub use open::open;
pub use origins::Others;
pub use parquet::is_parquet_index;
