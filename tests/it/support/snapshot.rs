//! The files of a store at one moment, and what must hold for them at every moment.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;

use super::files_under;

pub type Files = BTreeMap<String, Bytes>;

/// The files of the store `name` in `folder`, by keys that start with that name.
pub fn snapshot(folder: impl AsRef<Path>, name: &str) -> Files {
    let keys = files_under(folder.as_ref().join(name)).into_iter().map(|key| format!("{name}/{key}"));
    keys.filter_map(|key| std::fs::read(folder.as_ref().join(&key)).ok().map(|bytes| (key, bytes.into()))).collect()
}

/// Whatever opens in `found` must be, with all below it, as in one of the `complete` targets.
#[track_caller]
pub fn assert_closed_or_exact(found: &Files, complete: &[&Files], when: &str) {
    let opens =
        |key: &&String| [".zarray", ".zgroup", ".zmetadata", "zarr.json"].iter().any(|name| key.ends_with(name));
    for document in found.keys().filter(opens) {
        let folder = &document[..=document.rfind('/').unwrap()];
        let needed = |(key, _): &(&String, &Bytes)| key.starts_with(folder) && !key.ends_with(".zmetadata");
        let is_whole = |files: &&Files| {
            files.contains_key(document)
                && files.iter().filter(needed).all(|(key, bytes)| found.get(key) == Some(bytes))
        };
        assert!(complete.iter().any(is_whole), "{when}, {document} opens half-written");
    }
}
