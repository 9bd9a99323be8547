//! What a dataset's folders hold beside Zarr: the files that go with it, and those that are left out.

use std::collections::BTreeMap;

use super::format::ZarrFormat;
use super::keys::{V2_ARRAY, V2_ATTRIBUTES, V2_CONSOLIDATED, V2_GROUP, V3_NODE, is_chunk_name};
use crate::key;
use crate::store::{Children, Entry, is_temporary};
use crate::text::some_names;

/// What desktops leave in any folder that they show.
const LITTER: [&str; 4] = [".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX"];

/// SpatialData's, for servers that hide names with a dot.
const UNDOTTED_CONSOLIDATED: &str = "zmetadata";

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

/// The files of one folder that are not its own documents.
#[derive(Default)]
pub struct Sorted {
    pub attachments: Vec<String>,
    pub left_out: Vec<LeftOut>,
}

/// Why nothing is taken from a folder that has no document of `format`, if that is so.
pub fn why_passed_over(path: &str, children: &Children, format: ZarrFormat) -> Option<Reason> {
    let other_node = if format == ZarrFormat::V2 { V3_NODE } else { V2_ARRAY };
    let name = key::base_name(path);
    if name.starts_with('.') || LITTER.contains(&name) {
        return Some(Reason::Hidden);
    }
    children.files.iter().any(|name| name == other_node).then_some(Reason::OtherFormat)
}

/// Sorts the files of the folder at `path`. `group` is that path, or else that of the nearest group above it.
pub fn sort_files(path: &str, group: &str, Children { folders, files }: &Children, format: ZarrFormat) -> Sorted {
    let is_v2_document = |name: &str| [V2_ARRAY, V2_GROUP, V2_ATTRIBUTES, V2_CONSOLIDATED].contains(&name);
    // Some stores list a folder as an empty file too.
    let is_folder = |name: &str| {
        let name = name.strip_suffix("_$folder$").unwrap_or(name);
        folders.binary_search_by(|folder| folder.as_str().cmp(name)).is_ok()
    };
    let (mut sorted, mut others) = (Sorted::default(), Vec::new());
    for name in files.iter().filter(|name| !name.is_empty() && !is_temporary(name) && !is_folder(name)) {
        let reason = if name == UNDOTTED_CONSOLIDATED || name == V2_CONSOLIDATED && !path.is_empty() {
            Some(Reason::Consolidated)
        } else if name == V3_NODE || is_v2_document(name) {
            let is_own = path == group && is_v2_document(name) == (format == ZarrFormat::V2);
            (!is_own).then_some(Reason::StrayMetadata)
        } else if LITTER.contains(&name.as_str()) || name.starts_with("._") {
            Some(Reason::Hidden)
        } else {
            others.push(name);
            None
        };
        sorted.left_out.extend(reason.map(|reason| LeftOut::new(key::join(path, name), reason)));
    }
    if path != group && !others.is_empty() && others.iter().all(|name| is_chunk_name(name)) {
        let array = key::lineage(path).find(|path| key::parent(path) == group || !is_chunk_name(key::base_name(path)));
        sorted.left_out.push(LeftOut::new(array.unwrap_or(path), Reason::StrayChunks));
    } else {
        sorted.attachments = others.into_iter().map(|name| key::join(path, name)).collect();
    }
    sorted
}
