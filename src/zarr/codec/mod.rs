//! The lossless steps between a chunk's items and its stored bytes: compressors, checksums and filters.
//!
//! Every step writes into a buffer that the caller owns, and stops at its end, whatever the input claims.

pub mod blosc;
mod bz2;
mod chain;
mod checksum;
mod compressor;
mod deflate;
mod dialects;
mod filters;
mod kept;
mod kinds;
mod lz4;
mod lzma;
mod metadata;
mod output;
mod pcodec;
mod read_only;
mod registered;
mod settings;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod workspace_tests;
mod zstd;

pub use chain::Chain;
pub use compressor::Compressor;
pub use dialects::{bare_name, is_usual};
pub use kinds::Codec;
pub use read_only::Decoder;
pub use registered::Registered;
