//! From the locations that a user names to one dataset: a Zarr store as it is, or an *archive* of many parts, which
//! may be NetCDF or HDF5 files, Zarr stores and references.

mod archive;
mod candidates;
mod classify;
mod concat;
mod contents;
mod file;
mod find;
mod open;
mod part;
mod pattern;
mod place;
mod problems;
mod room;
mod saved;
mod saved_scans;
mod scan;
mod scan_part;
mod spec;
mod stamps;

pub use archive::Archive;
pub use concat::{AppendSpec, Appended, Joined, OpenDataset, alike, append, check_updated, differs};
pub use open::{Opened, join_parts, open};
pub use part::{Part, Variable};
pub use pattern::{could_match, folder_of, numbered_pieces};
pub use place::Place;
pub use spec::{Saved, SourceSpec, Usage};
pub use stamps::Stamp;
