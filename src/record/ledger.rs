//! The files of one job under `<record>/<fingerprint>/`.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;

use super::attempt::{Attempt, AttemptFile, Done};
use super::files::{MAX_FILE, check_size, read_json, write_json};
use super::liveness::Liveness;
use super::manifest::Manifest;
use super::scheduler::Submitted;
use super::segments::SurveyFile;
use super::slabs::SlabFile;
use super::turn::{Stage, Turn};
use super::upload_notes::UploadNotes;
use crate::error::Result;
use crate::machine::Process;
use crate::store::{SMALL_REQUESTS, Store, is_temporary};

const ATTEMPTS: &str = "attempts";
const DONE: &str = "done";
const INDEX: &str = "index.bin";
const OPEN: &str = "open";
const OVERWRITE: &str = "overwrite.json";
const SCANS: &str = "scans.bin";
const SLABS: &str = "slabs.json";
const SUBMITTED: &str = "submitted.json";
const SURVEY: &str = "survey.json";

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
        let starts = ["documents.", "attempts/", "done/", "open/", OVERWRITE, SLABS, SUBMITTED, SURVEY];
        [INDEX, SCANS].contains(&key) || key.ends_with(".json") && starts.iter().any(|start| key.starts_with(start))
    }

    /// The file with the index of an archive.
    pub fn index(&self) -> Store {
        self.store.sub(INDEX)
    }

    pub async fn put_index(&self, bytes: Bytes) -> Result<()> {
        self.store.put(INDEX, bytes).await
    }

    /// The file with what was found in each of its files.
    pub fn scans(&self) -> Store {
        self.store.sub(SCANS)
    }

    pub async fn put_scans(&self, bytes: Bytes) -> Result<()> {
        self.store.put(SCANS, bytes).await
    }

    /// None if it is missing, damaged or in another format.
    pub async fn survey(&self) -> Result<Option<SurveyFile>> {
        let file: Option<SurveyFile> = read_json(&self.store, SURVEY).await?.flatten();
        Ok(file.filter(|file| file.format == SurveyFile::FORMAT))
    }

    pub async fn has_survey(&self) -> Result<bool> {
        Ok(self.store.head(SURVEY).await?.is_some())
    }

    pub async fn remove_survey(&self) -> Result<()> {
        self.store.delete(vec![SURVEY.to_owned()]).await
    }

    pub async fn put_survey(&self, file: &SurveyFile) -> Result<()> {
        write_json(&self.store, SURVEY, file).await
    }

    /// None if it is missing, damaged or in another format. Refuses one that cannot be read within `memory`.
    pub async fn slabs(&self, memory: u64) -> Result<Option<SlabFile>> {
        check_size(&self.store, SLABS, memory).await?;
        let file: Option<SlabFile> = read_json(&self.store, SLABS).await?.flatten();
        Ok(file.filter(|file| file.format == SlabFile::FORMAT))
    }

    pub async fn put_slabs(&self, file: &SlabFile) -> Result<()> {
        write_json(&self.store, SLABS, file).await
    }

    /// The Slurm clusters that have been given tasks, the latest last.
    pub async fn clusters(&self) -> Result<Vec<Option<String>>> {
        let file: Option<Submitted> = read_json(&self.store, SUBMITTED).await?.flatten();
        Ok(file.map(|file| file.clusters).unwrap_or_default())
    }

    pub async fn put_clusters(&self, clusters: Vec<Option<String>>) -> Result<()> {
        write_json(&self.store, SUBMITTED, &Submitted { clusters }).await
    }

    /// Where an attempt notes the uploads that its file does not have yet.
    pub(super) fn upload_notes(&self, turn: Turn, id: &str) -> UploadNotes {
        UploadNotes::new(&self.store, format!("{OPEN}/{}.{id}", turn.name()))
    }

    pub async fn manifest(&self, part: Option<u32>) -> Result<Option<Manifest>> {
        Ok(read_json(&self.store, &manifest_key(part)).await?.flatten())
    }

    pub async fn put_manifest(&self, part: Option<u32>, manifest: &Manifest) -> Result<()> {
        write_json(&self.store, &manifest_key(part), manifest).await
    }

    /// Refuses a manifest that cannot be read within `memory`.
    pub async fn check_manifest_size(&self, part: Option<u32>, memory: u64) -> Result<()> {
        check_size(&self.store, &manifest_key(part), memory).await
    }

    /// Whether `--overwrite` started this job, and it has not been complete since.
    pub async fn is_overwriting(&self) -> Result<bool> {
        Ok(self.store.head(OVERWRITE).await?.is_some())
    }

    pub async fn begin_overwriting(&self) -> Result<()> {
        self.store.put(OVERWRITE, "{}".into()).await
    }

    pub async fn end_overwriting(&self) -> Result<()> {
        // Every task that finds the job complete comes here, and a bucket may count each deletion as a write.
        if self.store.is_bucket() && !self.is_overwriting().await? {
            return Ok(());
        }
        self.store.delete(vec![OVERWRITE.to_owned()]).await
    }

    /// The names in `folder`, without `.json`.
    async fn names(&self, folder: &str) -> Result<impl Iterator<Item = String> + use<>> {
        let files = self.store.children(folder).await?.files.into_iter().filter(|name| !is_temporary(name));
        Ok(files.filter_map(|name| Some(name.strip_suffix(".json")?.to_owned())))
    }

    /// Fetches files side by side and parses them one at a time. Leaves out those that have gone.
    async fn read_each<K: Send, T: DeserializeOwned>(
        &self,
        files: Vec<K>,
        key: impl Fn(&K) -> String + Sync,
        mut each: impl FnMut(K, Option<T>) + Send,
    ) -> Result<()> {
        let key = &key;
        let fetch = |file: K| async move {
            let key = key(&file);
            self.store.get(&key, MAX_FILE).await.map(|bytes| (file, bytes))
        };
        let mut fetched = stream::iter(files).map(fetch).buffered(SMALL_REQUESTS);
        while let Some((file, bytes)) = fetched.try_next().await? {
            if let Some(bytes) = bytes {
                each(file, serde_json::from_slice(&bytes).ok());
            }
        }
        Ok(())
    }

    /// The turns that have a marker, whether or not it still counts.
    pub async fn marked(&self, wanted: impl Fn(Turn) -> bool) -> Result<Vec<Turn>> {
        Ok(self.names(DONE).await?.filter_map(|name| Turn::from_name(&name)).filter(|turn| wanted(*turn)).collect())
    }

    /// Visits the markers of `turns`. They are not collected, because a job may have very many.
    pub async fn visit_markers(&self, turns: Vec<Turn>, mut visit: impl FnMut(Turn, Done) + Send) -> Result<()> {
        let each = |turn, done: Option<Done>| done.into_iter().for_each(|done| visit(turn, done));
        self.read_each(turns, |turn| done_key(*turn), each).await
    }

    /// The versions of the attachments that one `{task}` part has, or else the whole target.
    pub async fn attachments(&self, part: Option<u32>) -> Result<BTreeMap<String, String>> {
        let done: Option<Done> = read_json(&self.store, &done_key(Turn::gather(part.unwrap_or(0)))).await?.flatten();
        Ok(done.map(|done| done.attachments).unwrap_or_default())
    }

    /// The finished turns that stored any target object.
    pub async fn marked_with_objects(&self) -> Result<Vec<Turn>> {
        let mut turns = Vec::new();
        let visit = |turn, done: Done| turns.extend(done.written.values().any(|set| !set.is_empty()).then_some(turn));
        self.visit_markers(self.marked(|turn| turn.stage == Stage::Gather).await?, visit).await?;
        Ok(turns)
    }

    pub async fn put_marker(&self, turn: Turn, done: &Done) -> Result<()> {
        write_json(&self.store, &done_key(turn), done).await
    }

    pub async fn remove_markers(&self, turns: &[Turn]) -> Result<()> {
        self.store.delete(turns.iter().copied().map(done_key).collect()).await
    }

    /// The turn of each attempt.
    pub async fn attempted(&self) -> Result<Vec<Turn>> {
        Ok(self.names(ATTEMPTS).await?.filter_map(|name| Turn::from_name(name.split_once('.')?.0)).collect())
    }

    pub async fn attempts(&self, wanted: impl Fn(Turn) -> bool) -> Result<Vec<AttemptFile>> {
        let mut files = Vec::new();
        for name in self.names(ATTEMPTS).await? {
            let Some((turn, id)) = name.split_once('.') else { continue };
            if let Some(turn) = Turn::from_name(turn).filter(|turn| wanted(*turn)) {
                files.push((turn, id.to_owned()));
            }
        }
        let mut found = Vec::new();
        let each = |(turn, id): (Turn, String), attempt| {
            found.push(AttemptFile { notes: self.upload_notes(turn, &id), turn, id, attempt });
        };
        self.read_each(files, |(turn, id)| attempt_key(*turn, id), each).await?;
        Ok(found)
    }

    /// The pulse of an attempt that seems to be running, among those that `wanted` picks.
    pub async fn live_attempt(&self, wanted: fn(&Attempt) -> bool) -> Result<Option<Liveness>> {
        let attempts = self.attempts(|_| true).await?.into_iter().filter_map(|found| found.attempt);
        Ok(attempts.filter(wanted).filter(Attempt::seems_alive).map(|attempt| attempt.worker.pulse).next())
    }

    /// After a failed write-back: it may have hit the files of any attempt that ended under this kernel.
    pub async fn doubt_attempts(&self) -> Result<()> {
        for AttemptFile { turn, attempt, .. } in self.attempts(|_| true).await? {
            let was_here = |attempt: &Attempt| Process::current().shares_kernel_with(&attempt.worker.pulse.process);
            if let Some(attempt) = attempt.filter(|attempt| was_here(attempt) && !attempt.is_surely_alive()) {
                self.put_attempt(turn, &Attempt { doubts: true, ..attempt }).await?;
            }
        }
        Ok(())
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
