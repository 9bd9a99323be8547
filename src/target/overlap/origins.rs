//! The folders that a source's links or references lead into, a bounded number at a time.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_128;

use crate::error::Result;
use crate::key;
use crate::store::{Location, Store};
use crate::zarr::is_chunk_name;

/// What is held for a folder beside its path: its entry in a tree that is half full, and two stores.
const ORIGIN_BYTES: u64 = 2 * (size_of::<(u128, Origin)>() + size_of::<Store>()) as u64 + 256;

/// A folder that may be an array, and an object in it that the source has.
pub struct Origin {
    pub object: Location,
    /// How much of the object's path is its key in that folder.
    key_len: usize,
}

impl Origin {
    pub fn folder(&self) -> Location {
        let path = self.object.path();
        self.object.with_path(path[..path.len() - self.key_len].trim_end_matches('/'))
    }

    pub fn key(&self) -> &str {
        let path = self.object.path();
        &path[path.len() - self.key_len..]
    }

    fn bytes(&self) -> u64 {
        ORIGIN_BYTES + 3 * self.object.path().len() as u64
    }
}

/// Each batch takes a pass over the source, which keeps the folders with the lowest digests that are still to come.
pub struct Batches<'a> {
    source: &'a Store,
    memory: u64,
    /// The lowest digest that is still to come.
    from: Option<u128>,
}

impl<'a> Batches<'a> {
    pub fn new(source: &'a Store, memory: u64) -> Self {
        Self { source, memory, from: Some(0) }
    }

    pub async fn next(&mut self) -> Result<Option<impl Iterator<Item = Origin> + use<>>> {
        let Some(from) = self.from.take() else { return Ok(None) };
        let (mut batch, mut held, mut first_left_out) = (BTreeMap::new(), 0, None);
        let mut visit = |object: Location| {
            let object = if object.is_remote() { object } else { object.with_path(&object.canonical()) };
            for key in array_keys(object.path()) {
                let origin = Origin { object: object.clone(), key_len: key.len() };
                let digest = xxh3_128(origin.folder().to_string().as_bytes());
                if digest >= from && first_left_out.is_none_or(|end| digest < end) && !batch.contains_key(&digest) {
                    held += origin.bytes();
                    batch.insert(digest, origin);
                }
            }
            while held > self.memory
                && batch.len() > 1
                && let Some((digest, origin)) = batch.pop_last()
            {
                held -= origin.bytes();
                first_left_out = Some(digest);
            }
            Ok(())
        };
        self.source.origins(&mut visit).await?;
        self.from = first_left_out;
        Ok((!batch.is_empty()).then(|| batch.into_values()))
    }
}

/// The ends of `path` that may be the object's key in its array.
fn array_keys(path: &str) -> Vec<&str> {
    let keys: Vec<&str> = key::splits(path).map(|(_, rest)| rest).take_while(|rest| is_chunk_name(rest)).collect();
    match keys.last() {
        None => vec![key::base_name(path)],
        // Zarr v3's prefix shows where the key begins, unless it is the name of a v2 array.
        Some(key) if key.starts_with("c/") => vec![key, &key[2..]],
        Some(_) => keys,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Policy;

    #[test]
    fn an_objects_path_gives_the_keys_that_it_may_have() {
        assert_eq!(array_keys("data/1990.nc"), ["1990.nc"]);
        assert_eq!(array_keys("a.zarr/v/0.1"), ["0.1"]);
        assert_eq!(array_keys("a.zarr/v/c/7/1"), ["c/7/1", "7/1"]);
        assert_eq!(array_keys("image/0/7/1"), ["1", "7/1", "0/7/1"]);
    }

    #[tokio::test]
    async fn every_folder_comes_once_however_little_memory_there_is() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let folders: Vec<String> = (10..50).map(|number| format!("{}/v{number}", root.display())).collect();
        std::fs::create_dir(root.join("links")).unwrap();
        for (number, folder) in folders.iter().cycle().take(80).enumerate() {
            let object = format!("{folder}/{number}.0");
            std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&object, "x")).unwrap();
            std::os::unix::fs::symlink(object, root.join(format!("links/{number}"))).unwrap();
        }
        let source = Store::open(&root.join("links").into(), "source", &Policy::default()).await.unwrap();
        for memory in [0, 7 * ORIGIN_BYTES, u64::MAX] {
            let (mut batches, mut found) = (Batches::new(&source, memory), Vec::new());
            while let Some(batch) = batches.next().await.unwrap() {
                let batch: Vec<Origin> = batch.collect();
                assert!(batch.len() == 1 || batch.iter().map(Origin::bytes).sum::<u64>() <= memory);
                found.extend(batch.iter().map(|origin| origin.folder().path().to_owned()));
            }
            found.sort();
            assert_eq!(found, folders);
        }
    }
}
