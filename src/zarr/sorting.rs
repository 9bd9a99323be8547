//! Sorts the files that a walk of a dataset meets into attachments and what is left out.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::attachments::{Attachment, LeftOut, Reason};
use super::dataset::Dataset;
use super::format::ZarrFormat;
use super::keys::{V2_ARRAY, V2_ATTRIBUTES, V2_CONSOLIDATED, V2_GROUP, V3_NODE, is_chunk_name};
use crate::error::Result;
use crate::key;
use crate::store::{Children, SMALL_REQUESTS, Store, is_temporary};
use crate::text::some_names;

/// More files than this that could be the chunks of one array are taken for that. They may be millions.
const MOST_NUMBERED: usize = 1000;
/// What desktops leave in any folder that they show.
const LITTER: [&str; 4] = [".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX"];

/// SpatialData's, for servers that hide names with a dot.
const UNDOTTED_CONSOLIDATED: &str = "zmetadata";

/// The files of one folder that are not its own documents.
#[derive(Default)]
pub struct Sorted {
    pub attachments: Vec<String>,
    pub left_out: Vec<LeftOut>,
    /// If the attachments are all named like chunks: the folder that would be their array.
    pub numbered_in: Option<String>,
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
        sorted.numbered_in = Some(array.unwrap_or(path).to_owned());
    }
    sorted.attachments = others.into_iter().map(|name| key::join(path, name)).collect();
    sorted
}

/// Those of all folders so far.
#[derive(Default)]
pub struct Gathered {
    attachments: Vec<String>,
    left_out: BTreeSet<LeftOut>,
    /// By the folder that may be an array: how many there are, and some of them.
    numbered: BTreeMap<String, (usize, Vec<String>)>,
}

impl Gathered {
    /// `hold` says whether there is room for so many more bytes.
    pub fn add(&mut self, Sorted { attachments, left_out, numbered_in }: Sorted, hold: impl Fn(u64) -> bool) {
        let (mut list, mut room) = (&mut self.attachments, usize::MAX);
        if let Some(folder) = numbered_in {
            let (count, keys) = self.numbered.entry(folder).or_default();
            (list, room) = (keys, MOST_NUMBERED.saturating_sub(*count));
            *count += attachments.len();
        }
        list.extend(attachments.into_iter().take(room).filter(|key| hold(Attachment::BYTES + key.len() as u64)));
        self.left_out.extend(left_out.into_iter().filter(|one| hold(one.resident_bytes())));
    }

    /// Finds the size and the version of each attachment.
    pub async fn put_into(mut self, dataset: &mut Dataset, store: &Store) -> Result<()> {
        let mut doubtful = Vec::new();
        for (folder, (count, keys)) in self.numbered {
            if count > MOST_NUMBERED {
                self.left_out.insert(LeftOut::new(folder, Reason::StrayChunks));
            } else {
                self.attachments.extend(keys);
                doubtful.push(folder);
            }
        }
        if !doubtful.is_empty() {
            dataset.warnings.push(format!(
                "the files in {} are named like chunks, but have no array's metadata, and so count as other files. If \
                 an array is being written there, let it finish",
                some_names(&doubtful)
            ));
        }
        dataset.left_out.extend(self.left_out);
        self.attachments.sort_unstable();
        let measure = |key: String| async move { store.measure(&key).await.map(|entry| (key, entry)) };
        let mut answers = stream::iter(self.attachments).map(measure).buffered(SMALL_REQUESTS);
        while let Some((key, entry)) = answers.try_next().await? {
            match entry {
                Some(entry) => dataset.attachments.push(Attachment::new(entry)),
                None => dataset.left_out.push(LeftOut::new(key, Reason::Unreadable)),
            }
        }
        Ok(())
    }
}
