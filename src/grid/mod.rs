//! Boxes and grids of indices. No data and no I/O.

mod axis;
mod base;
mod chunk_set;
mod picked;
mod picks;
mod region;
mod tiling;

pub use axis::{SourceAxis, gcd};
pub use base::{Base, Ranges, cells_met, merged, ranges_of, whole_ranges};
pub use chunk_set::ChunkSet;
pub use picked::Picked;
pub use picks::{Picks, PicksBuilder, Sequence};
pub use region::{Region, product, ravel, unravel};
pub use tiling::Tiling;
