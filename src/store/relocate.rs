//! Giving an object another key.

use super::copy::{LEAST_PART, Object, part_len};
use super::handle::Store;
use crate::budget::{Pool, footprint};
use crate::error::{Error, Result};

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
        let pool = Pool::new(footprint(part_len(size, self.takes_whole_objects())));
        Object { store: self, key: from, size }.copy_to(self, to, &pool, drop).await
    }
}
