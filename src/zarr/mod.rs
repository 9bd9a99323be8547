//! Zarr: metadata, data types, codecs and shards.

pub mod codec;
