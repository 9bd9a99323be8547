//! Zipped stores, read in place, from a disk or by ranges from a remote store.
//!
//! This is a backend and not an index, because members are inflated and checked as they are read.

mod archive;
mod directory;
#[cfg(test)]
mod tests;

pub use archive::open;
