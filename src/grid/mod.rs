//! Boxes and grids of indices. No data and no I/O.

mod axis;
mod chunk_set;
mod region;
mod tiling;

pub use axis::SourceAxis;
pub use chunk_set::ChunkSet;
pub use region::{Region, product, ravel, unravel};
pub use tiling::Tiling;

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
