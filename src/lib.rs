//! Change the chunk layout of Zarr datasets far larger than memory.
#![allow(dead_code, unused_imports)]

mod block;
mod budget;
mod engine;
mod error;
mod events;
mod grid;
mod machine;
mod plan;
mod request;
mod spill;
mod store;
#[cfg(test)]
mod testing;
mod text;
mod units;
mod workers;
mod zarr;

pub use error::{Error, ErrorKind, Result};
pub use events::{Cancel, Progress, Report};
pub use plan::Strategy;
pub use request::{Chunks, Selection, Split};
pub use store::{Access, Location};
pub use units::{Rate, Size};
pub use zarr::{ArrayInfo, Compressor, Info, ZarrFormat};

/// The version of this crate.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
