//! Boxes and grids of indices. No data and no I/O.

mod axis;
mod chunk_set;
mod region;
mod tiling;

pub use axis::{SourceAxis, gcd};
pub use chunk_set::ChunkSet;
pub use region::{Region, product, ravel, unravel};
pub use tiling::Tiling;
