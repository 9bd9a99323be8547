//! The rules by which parts become one dataset. Jobs and references share them.

mod agree;
mod compare;
mod cover;
mod dimension;
mod draft;
mod families;
mod holder;
mod join;
mod labels;
mod lanes;
mod stitch;
mod timeline;
mod times;
mod unpack;

pub use agree::alike;
pub use holder::differs;
pub use join::{Joined, join};
