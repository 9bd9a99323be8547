//! Writing a finished store's metadata, which makes it open, and taking it back.

use super::above::{or_warn, tell_groups_above};
use super::contents::{Contents, TargetStore};
use super::intermediate::Intermediate;
use crate::error::{Error, Result};
use crate::key;
use crate::record::{AttemptFile, Document, Stage};
use crate::store::{Store, temporary_owner};
use crate::zarr::{V3_NODE, ZarrFormat};

const DOCUMENTS_AT_ONCE: usize = 1024;

impl TargetStore {
    /// Publishes a finished store, if it is not yet, and removes what its attempts left behind.
    pub async fn conclude(&self, contents: &Contents, intermediate: Option<&Intermediate>, memory: u64) -> Result<()> {
        // A run that was killed may have left its last document unsynced.
        let publishing = if contents.published { self.store.sync().await } else { self.publish(|_| true).await };
        match publishing {
            // Two last tasks publish at once, and the first to finish may sweep away the other's temporary file.
            Err(Error::Store { .. }) if !contents.published && self.contents(&self.tasks).await?.published => {
                self.store.sync().await?;
            }
            // The documents may be garbled on the disk, and the next run would find them there and be content.
            Err(lost @ Error::WriteBack { .. }) if !contents.published => {
                self.unpublish().await.ok();
                return Err(lost);
            }
            outcome => outcome?,
        }
        if self.ledger.is_overwriting().await? {
            or_warn(tell_groups_above(&self.store, self.format(), Some(&self.manifest), memory).await)?;
        }
        if let Some(intermediate) = intermediate {
            intermediate.remove().await?;
        }
        let attempts = self.ledger.attempts(|turn| self.tasks.contains(&turn.task)).await?;
        let (live, over): (Vec<_>, Vec<_>) = attempts
            .into_iter()
            .partition(|file| file.attempt.as_ref().is_some_and(|attempt| attempt.is_surely_alive()));
        let is_live = |key: &String| live.iter().any(|file| temporary_owner(key) == Some(&file.id));
        self.store.delete(contents.temporaries.iter().filter(|key| !is_live(key)).cloned().collect()).await?;
        for file in &over {
            let store = (file.turn.stage == Stage::Gather).then_some(&self.store);
            self.clear_attempt(file, store, &[]).await?;
        }
        Ok(())
    }

    pub(super) fn format(&self) -> ZarrFormat {
        let is_v3 = self.manifest.documents.iter().any(|document| key::base_name(&document.key) == V3_NODE);
        if is_v3 { ZarrFormat::V3 } else { ZarrFormat::V2 }
    }

    /// The documents whose numbers are `chosen`, in groups that may be written at once, in the order of publishing.
    fn levels(&self, chosen: impl Fn(usize) -> bool) -> Vec<Vec<&Document>> {
        let documents = self.manifest.documents.iter().enumerate().filter(|(number, _)| chosen(*number));
        let documents: Vec<&Document> = documents.map(|(_, document)| document).collect();
        documents.chunk_by(|a, b| a.level == b.level).map(<[_]>::to_vec).collect()
    }

    /// Each level is on disk before the next, so nothing that opens refers to anything missing.
    pub(super) async fn publish(&self, chosen: impl Fn(usize) -> bool) -> Result<()> {
        for level in self.levels(chosen) {
            for documents in level.chunks(DOCUMENTS_AT_ONCE) {
                let documents = documents.iter().map(|document| Ok((document.key.clone(), document.bytes()?)));
                self.store.put_many(documents.collect::<Result<_>>()?).await?;
            }
            self.store.sync().await?;
        }
        Ok(())
    }

    pub async fn unpublish(&self) -> Result<()> {
        self.unpublish_only(|_| true).await
    }

    pub(super) async fn unpublish_only(&self, chosen: impl Fn(usize) -> bool) -> Result<()> {
        let keys = |level: Vec<&Document>| level.iter().map(|document| document.key.clone()).collect();
        let levels: Vec<Vec<String>> = self.levels(chosen).into_iter().map(keys).collect();
        for keys in levels.into_iter().rev() {
            self.store.delete(keys).await?;
        }
        self.store.sync().await
    }

    /// Removes an attempt's uploads and temporary files from the store that it wrote to, and then its own file.
    pub async fn clear_attempt(&self, file: &AttemptFile, store: Option<&Store>, temporaries: &[String]) -> Result<()> {
        if let Some(store) = store {
            file.abort_uploads(store).await;
            let own = temporaries.iter().filter(|key| temporary_owner(key) == Some(&file.id)).cloned().collect();
            store.delete(own).await?;
        }
        self.ledger.remove_attempt(file.turn, &file.id).await
    }
}
