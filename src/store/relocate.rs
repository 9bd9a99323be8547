//! Giving an object another key.

use super::handle::Store;
use super::span::Part;
use crate::error::{Error, Result};
use crate::units::MIB;

const LEAST_PART: u64 = 5 * MIB;
const MOST_PARTS: u64 = 10_000;

impl Store {
    /// About the most memory that [`Self::relocate`] takes.
    pub const RELOCATION_BYTES: u64 = 2 * LEAST_PART;

    /// Makes the object at `from` appear at `to` in one step. Whether it also stays at `from` is up to the store.
    pub async fn relocate(&self, from: &str, to: &str) -> Result<()> {
        let (source, target) = (self.resolve(from)?, self.resolve(to)?);
        self.writing.within_fence(|| async { self.writing.check_fence() }).await?;
        if self.backend.relocate(&source, &target, &self.writing).await? {
            return Ok(());
        }
        let gone = || Error::chunk(self.url(from), "it was deleted during the run");
        let size = self.head(from).await?.ok_or_else(gone)?.size;
        let read = async |range| self.get_part(from, Part::Range(range)).await?.ok_or_else(gone);
        let part = size.div_ceil(MOST_PARTS).max(LEAST_PART);
        if size <= part || self.backend.takes_whole_objects() {
            return self.put(to, read(0..size).await?).await;
        }
        let upload = self.upload(to).await?;
        let copying = async {
            for (number, start) in (0..size).step_by(part as usize).enumerate() {
                upload.put_part(number, start, read(start..size.min(start + part)).await?).await?;
            }
            upload.finish().await
        };
        let outcome = copying.await;
        if outcome.is_err() {
            upload.abort().await.ok();
        }
        outcome
    }
}
