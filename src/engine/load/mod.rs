//! Fills the tiles of a block from the source: fetch, decode, and keep the part that the block wants.

mod block;
mod crop;
mod filling;
mod members;
mod prepare;
mod shards;
mod tile_by_tile;
mod whole_chunk;

pub use block::{start, tiling};
pub use crop::Crop;
