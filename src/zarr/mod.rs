//! Zarr v2 and v3: what a dataset's metadata means, and the metadata of its rechunked copy.

mod array;
pub mod codec;
mod consolidated;
mod convert;
mod data_type;
mod dataset;
mod dimensions;
mod discover;
mod documents;
mod encoding;
mod fill;
mod filters;
mod foreign;
mod format;
mod info;
mod keys;
mod limits;
mod nested;
mod number;
mod ome;
mod read;
mod recode;
mod registry;
mod registry_steps;
mod shards;
mod steps;
mod storage;
#[cfg(test)]
mod tests;
mod write;
mod xarray;

pub use crate::json::Object as Attributes;
pub use array::Array;
pub use codec::Compressor;
pub use convert::{Choice, Rewrite, Transfer, convert};
pub use dataset::{Dataset, Group};
pub use documents::Document;
pub use encoding::Encoding;
pub use format::ZarrFormat;
pub use info::{ArrayInfo, Info};
pub use keys::{Keys, is_chunk_name, is_metadata_key};
pub use number::{Number, NumberType};
pub use read::{read_memory, read_region};
pub use shards::{ShardIndex, Shards};
pub use write::{NewArray, write_array};
