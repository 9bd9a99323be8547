//! Blosc 1 frames: a chunk cut into blocks, each shuffled and compressed by itself.
//!
//! The frame is read and written here rather than by c-blosc, so that blocks can be decoded by range, shared between
//! the run's own threads, and coded with contexts and buffers that outlive a chunk. Blocks are cut as c-blosc 1.21 cuts
//! them, which keeps the compressed size that of other writers.

mod config;
mod decode;
mod encode;
mod header;
mod method;
mod sharing;
mod shuffle;
mod table;
#[cfg(test)]
mod tests;

pub use config::Blosc;
pub use method::Method;
pub use shuffle::Shuffle;
pub use table::BlockTable;
