//! What a dataset's folders hold beside Zarr: the files that go with it, and those that are left out.

use std::collections::BTreeMap;

use crate::store::Entry;
use crate::text::some_names;

/// A file inside a group that is not Zarr, such as a table of shapes. It is copied byte for byte.
#[derive(Debug, Clone, PartialEq)]
pub struct Attachment {
    pub key: String,
    pub size: u64,
    /// Changes when it is rewritten.
    pub version: String,
}

/// A file or a folder of the source that the target does not get.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeftOut {
    pub path: String,
    pub reason: Reason,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    OtherFormat,
    StrayMetadata,
    Consolidated,
    StrayChunks,
    Hidden,
    Unreadable,
    InArray,
    InPart,
    NotChosen,
}

impl Attachment {
    /// What one takes in memory beside its key.
    pub const BYTES: u64 = 160;

    pub fn new(Entry { key, size, version, .. }: Entry) -> Self {
        Self { key, size, version: format!("{size} {}", version.trim_matches('"')) }
    }

    pub fn resident_bytes(&self) -> u64 {
        Self::BYTES + self.key.len() as u64
    }
}

impl LeftOut {
    pub fn new(path: impl Into<String>, reason: Reason) -> Self {
        Self { path: path.into(), reason }
    }

    pub fn resident_bytes(&self) -> u64 {
        (size_of::<Self>() + self.path.len() + 16) as u64
    }

    /// One for each reason.
    pub fn warnings<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        let mut paths: BTreeMap<Reason, Vec<&str>> = BTreeMap::new();
        all.into_iter().for_each(|one| paths.entry(one.reason).or_default().push(&one.path));
        paths
            .into_iter()
            .map(|(reason, paths)| format!("left out: {}: {}", some_names(&paths), reason.text()))
            .collect()
    }
}

impl Reason {
    fn text(self) -> &'static str {
        match self {
            Self::OtherFormat => "Zarr of another format than the root's needs a job of its own",
            Self::StrayMetadata => "such metadata describes no node of the root's format",
            Self::Consolidated => "it gives the source's chunks. The target has consolidated metadata at its root",
            Self::StrayChunks => {
                "these are chunks without an array's metadata. If a job is writing them, let it finish"
            }
            Self::Hidden => "hidden folders and a desktop's own files are not copied",
            Self::Unreadable => "they do not open as files, as a link that is broken or leads back does not",
            Self::InArray => {
                "they lie in an array, and have no name that its chunks can have. Copy by hand what its reader needs"
            }
            Self::InPart => "the other files of a part cannot be joined or referred to. Copy by hand what is needed",
            Self::NotChosen => "--vars names neither them nor anything in their group",
        }
    }
}
