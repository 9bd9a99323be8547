//! What the user asks for, and what that means for one dataset: which arrays, which part of them, in which chunks.

mod advice;
mod attachments;
pub(crate) mod cf;
mod chunking;
mod chunks;
mod chunks_file;
mod encodings;
mod fill;
mod joining;
mod labels;
mod longitude;
pub(crate) mod names;
mod objections;
mod precision;
mod resolve;
mod search;
mod select;
mod selection;
mod slabs;
mod source;
mod spec;
mod suggest;
mod syntax;
#[cfg(test)]
mod tests;
mod time_axis;
pub(crate) mod vars;

pub(crate) use attachments::choose_attachments;
pub(crate) use chunking::cut_short;
pub use chunks::Chunks;
pub(crate) use joining::Joining;
pub use joining::{Mismatch, Overlap};
pub use precision::{FloatType, Keepbits};
pub(crate) use resolve::{KeptChunks, Resolved, choose, resolve};
pub use selection::{Selection, Split};
pub(crate) use slabs::Slabs;
pub(crate) use spec::Request;
pub use suggest::Suggestion;
pub(crate) use suggest::suggest;
pub(crate) use time_axis::is_time;
