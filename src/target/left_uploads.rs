//! Multipart uploads that no attempt has named: a kill came right after one was opened, or its answer was lost.

use super::contents::TargetStore;
use crate::error::Result;
use crate::key;
use crate::record::Attempt;
use crate::store::is_temporary;
use crate::zarr::is_chunk_name;

impl TargetStore {
    /// Aborts those to the arrays and attachments of a store that is complete. An attempt that still lives does so when it ends.
    pub async fn abort_left_uploads(&self) -> Result<()> {
        let is_chunk = |(path, name): (&str, &str)| is_chunk_name(name) && self.manifest.array_at(path).is_some();
        let is_data = |key: &str| key::splits(key).any(is_chunk) || self.manifest.attachment_at(key).is_some();
        let uploads = self.store.open_uploads(|key| is_temporary(key) || is_data(key)).await;
        if uploads.is_empty() {
            return Ok(());
        }
        let attempts = self.ledger.attempts(|turn| self.tasks.contains(&turn.task)).await?;
        if !attempts.iter().filter_map(|file| file.attempt.as_ref()).any(Attempt::is_surely_alive) {
            self.store.abort_uploads(uploads).await;
        }
        Ok(())
    }
}
