//! The files of one job under `<record>/<fingerprint>/`.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;

use super::{Attempt, Done, Manifest, Turn, read_json, write_json};
use crate::error::Result;
use crate::job::SMALL_REQUESTS;
use crate::store::{Store, is_temporary};

const ATTEMPTS: &str = "attempts";
const DONE: &str = "done";

/// A file under `attempts/`.
pub struct Filed {
    pub turn: Turn,
    pub id: String,
    /// None if a crash left it unreadable.
    pub attempt: Option<Attempt>,
}

#[derive(Clone)]
pub struct Ledger {
    store: Store,
}

fn manifest_key(part: Option<u32>) -> String {
    part.map_or_else(|| "documents.json".to_owned(), |task| format!("documents.{task}.json"))
}

fn done_key(turn: Turn) -> String {
    format!("{DONE}/{}.json", turn.name())
}

fn attempt_key(turn: Turn, id: &str) -> String {
    format!("{ATTEMPTS}/{}.{id}.json", turn.name())
}

impl Ledger {
    pub(super) fn new(store: Store) -> Self {
        Self { store }
    }

    pub(super) fn owns(key: &str) -> bool {
        key.ends_with(".json") && ["documents.", "attempts/", "done/"].iter().any(|start| key.starts_with(start))
    }

    pub async fn manifest(&self, part: Option<u32>) -> Result<Option<Manifest>> {
        Ok(read_json(&self.store, &manifest_key(part)).await?.flatten())
    }

    pub async fn put_manifest(&self, part: Option<u32>, manifest: &Manifest) -> Result<()> {
        write_json(&self.store, &manifest_key(part), manifest).await
    }

    /// The names in `folder`, without `.json`.
    async fn names(&self, folder: &str) -> Result<Vec<String>> {
        let files = self.store.children(folder).await?.map(|children| children.files).unwrap_or_default();
        Ok(files
            .iter()
            .filter(|name| !is_temporary(name))
            .filter_map(|name| Some(name.strip_suffix(".json")?.to_owned()))
            .collect())
    }

    /// Reads files at once, and leaves out those that have gone.
    async fn read_all<K, T: DeserializeOwned>(&self, files: Vec<(K, String)>) -> Result<Vec<(K, Option<T>)>> {
        let read = |(name, key): (K, String)| async move {
            read_json(&self.store, &key).await.map(|found| found.map(|value| (name, value)))
        };
        let found: Vec<_> = stream::iter(files).map(read).buffered(SMALL_REQUESTS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// The turns that have a marker, whether or not it still counts.
    pub async fn marked(&self) -> Result<Vec<Turn>> {
        Ok(self.names(DONE).await?.iter().filter_map(|name| Turn::from_name(name)).collect())
    }

    pub async fn markers(&self, wanted: impl Fn(Turn) -> bool) -> Result<BTreeMap<Turn, Done>> {
        let files = self.marked().await?.into_iter().filter(|turn| wanted(*turn)).map(|turn| (turn, done_key(turn)));
        let files = files.collect();
        Ok(self.read_all(files).await?.into_iter().filter_map(|(turn, done)| Some((turn, done?))).collect())
    }

    pub async fn put_marker(&self, turn: Turn, done: &Done) -> Result<()> {
        write_json(&self.store, &done_key(turn), done).await
    }

    pub async fn remove_markers(&self, turns: &[Turn]) -> Result<()> {
        self.store.delete(turns.iter().copied().map(done_key).collect()).await
    }

    /// The turn of each attempt.
    pub async fn attempted(&self) -> Result<Vec<Turn>> {
        Ok(self.names(ATTEMPTS).await?.iter().filter_map(|name| Turn::from_name(name.split_once('.')?.0)).collect())
    }

    pub async fn attempts(&self, wanted: impl Fn(Turn) -> bool) -> Result<Vec<Filed>> {
        let mut files = Vec::new();
        for name in self.names(ATTEMPTS).await? {
            let Some((turn, id)) = name.split_once('.') else { continue };
            if let Some(turn) = Turn::from_name(turn).filter(|turn| wanted(*turn)) {
                files.push(((turn, id.to_owned()), attempt_key(turn, id)));
            }
        }
        Ok(self.read_all(files).await?.into_iter().map(|((turn, id), attempt)| Filed { turn, id, attempt }).collect())
    }

    /// The host of an attempt that seems to be running.
    pub async fn live_host(&self) -> Result<Option<String>> {
        let attempts = self.attempts(|_| true).await?.into_iter().filter_map(|filed| filed.attempt);
        Ok(attempts.filter(Attempt::seems_alive).map(|attempt| attempt.worker.pulse.process.host).next())
    }

    pub async fn put_attempt(&self, turn: Turn, attempt: &Attempt) -> Result<()> {
        write_json(&self.store, &attempt_key(turn, &attempt.worker.pulse.id), attempt).await
    }

    pub async fn remove_attempt(&self, turn: Turn, id: &str) -> Result<()> {
        self.store.delete(vec![attempt_key(turn, id)]).await
    }

    pub async fn sync(&self) -> Result<()> {
        self.store.sync().await
    }
}
