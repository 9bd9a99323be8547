//! HDF5, and NetCDF-4's conventions on top of it. This is the only module that uses the crate `hdf5-reader`.
//!
//! The crate parses single structures. The walk from one to the next is done here, because the crate's own drops
//! flags that decide what the bytes mean, passes over links in silence, and holds whole indexes outside any limit.

mod attributes;
mod chunks;
mod dimensions;
mod file;
mod filters;
mod header;
mod heaps;
mod links;
mod storage;
mod types;
mod walk;

pub use file::SIGNATURE;
pub use walk::outline;
