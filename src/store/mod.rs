//! Bytes by key: on a local disk, in an object store, or inside an archive.
//!
//! Keys are plain text, relative to the store's root and separated by `/`. None leads outside the root.

mod access;
mod backend;
mod copy;
mod credentials;
mod entry;
mod fence;
mod gather;
mod handle;
mod indexed;
mod local;
mod location;
mod location_list;
mod location_text;
mod open;
mod pacer;
mod policy;
mod probe;
mod read;
mod references;
mod refusing;
mod relocate;
mod remote;
mod span;
mod temporary;
#[cfg(test)]
mod tests;
mod upload;
mod zarrs_backend;
mod zarrs_storage;
mod zip;

pub use access::Access;
pub(crate) use backend::Caching;
pub(crate) use backend::{Visit, VisitOrigin};
pub(crate) use copy::{Object, part_len};
pub(crate) use entry::{Children, Entry};
pub(crate) use fence::Fence;
pub(crate) use gather::Member as IndexMember;
pub(crate) use handle::Store;
pub(crate) use indexed::Index;
pub use location::Location;
pub(crate) use open::Opener;
pub(crate) use pacer::Pacer;
pub(crate) use policy::Policy;
pub use policy::SMALL_REQUESTS;
pub(crate) use probe::Sighting;
pub(crate) use read::{Fetched, Read};
pub(crate) use references::{is_json_references, is_parquet_index};
pub(crate) use span::Part;
pub(crate) use temporary::{is_temporary, temporary_name, temporary_number, temporary_owner};
pub(crate) use upload::{Upload, UploadLog};
