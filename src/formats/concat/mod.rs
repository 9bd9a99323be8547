//! The rules by which parts become one dataset. Jobs and references share them.

mod agree;
mod append;
mod compare;
mod cover;
mod dimension;
mod draft;
mod families;
mod fitting;
mod holder;
mod join;
mod labels;
mod lanes;
mod opened;
mod placement;
mod stitch;
mod succession;
mod texts;
mod timeline;
mod times;
mod unpack;

pub use agree::alike;
pub use append::{AppendSpec, Appended, append};
pub use holder::differs;
pub use join::{Joined, join};
pub use opened::OpenDataset;
pub use succession::check_updated;
