//! Overlap that is only suspected: a server hides the probe, but its files are just like the target's.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::{Error, Result};
use crate::key;
use crate::store::{Part, SMALL_REQUESTS, Store};
use crate::units::KIB;
use crate::zarr::{Dataset, ZarrFormat, is_chunk_name};

/// Files that begin with the same so many bytes are alike.
const COMPARED_BYTES: u64 = 32 * KIB;

/// Which array documents a target and a source have in common.
pub struct InCommon {
    pub any: bool,
    /// As when one of the two lies inside the other.
    pub all_of_either: bool,
}

pub async fn documents_in_common(
    target: &Store,
    nodes: &[&str],
    source: &Store,
    dataset: &Dataset,
) -> Result<InCommon> {
    let name = if dataset.format == ZarrFormat::V2 { ".zarray" } else { "zarr.json" };
    let held = digests(target, nodes, name).await?;
    // Where only the consolidated metadata can be read, a node says nothing either way.
    let readable = async |path: &str| digest(source, key::join(path, name)).await.ok().flatten();
    let (mut arrays, mut groups) = (HashSet::new(), HashSet::new());
    for array in &dataset.arrays {
        arrays.extend(readable(&array.path).await);
    }
    for group in &dataset.groups {
        groups.extend(readable(&group.path).await);
    }
    let any = !held.is_disjoint(&arrays);
    let holds_source = !held.is_empty() && arrays.is_subset(&held);
    let lies_in_source = any && held.iter().all(|document| arrays.contains(document) || groups.contains(document));
    Ok(InCommon { any, all_of_either: holds_source || lies_in_source })
}

/// Whether one of the target's `nodes` has a chunk like any of `objects`, under the same key.
pub async fn holds_any(target: &Store, nodes: &[&str], objects: Vec<(Store, String)>) -> Result<bool> {
    let mut by_key: BTreeMap<String, Vec<Store>> = BTreeMap::new();
    for (folder, key) in objects.into_iter().filter(|(_, key)| is_chunk_name(key)) {
        by_key.entry(key).or_default().push(folder);
    }
    for (key, folders) in by_key {
        let held = digests(target, nodes, &key).await?;
        if held.is_empty() {
            continue;
        }
        for folder in folders {
            // An object that the source cannot read is not the source's to lose.
            if digest(&folder, key.clone()).await.is_ok_and(|found| found.is_some_and(|found| held.contains(&found))) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Of the file `name` in each of `nodes` that has one.
async fn digests(store: &Store, nodes: &[&str], name: &str) -> Result<HashSet<u128>> {
    let found = stream::iter(0..nodes.len()).map(|number| digest(store, key::join(nodes[number], name)));
    found.buffer_unordered(SMALL_REQUESTS).try_filter_map(|found| async move { Ok(found) }).try_collect().await
}

async fn digest(store: &Store, key: String) -> Result<Option<u128>> {
    match store.get_part(&key, Part::First(COMPARED_BYTES)).await {
        // A folder of that name.
        Err(Error::Chunk { .. }) => Ok(None),
        found => Ok(found?.map(|bytes| xxh3_128(&bytes))),
    }
}
