//! The intermediate: files of pieces, on a local disk or on shared storage.

mod compression;
mod folder;
mod footer;
mod keys;
mod packing;

pub use compression::{Compression, PieceCodec};
pub use folder::{ScratchFolder, check_space, default_parent, is_in_memory, sweep};
pub use footer::{Footer, Piece, checksum};
pub use keys::{block_at, key};
