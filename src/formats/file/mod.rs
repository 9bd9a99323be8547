//! NetCDF and HDF5 files: what they declare, and where their chunks are. The engine reads the chunks.

mod attributes;
mod fault;
mod hdf5;
mod input;
mod netcdf3;
mod outline;
mod read;
mod rows;
mod thread;

pub use fault::Fault;
pub use input::CACHE_BYTES;
pub use outline::PHONY_DIMENSION;
pub use read::{Detail, FileDataset, has_signature, read};
pub use thread::with_input;
