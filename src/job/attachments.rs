//! Copying and comparing the files of a dataset that are not Zarr.
//!
//! A copy that has the source's bytes is left alone. So resuming and updating need to know nothing of earlier runs.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use crate::budget::Pool;
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::setup::{ATTACHMENTS_AT_ONCE, attachment_buffers};
use crate::store::{Object, Store};
use crate::target::Revising;
use crate::zarr::Attachment;

/// The attachments of one output, on both sides.
pub struct Attachments<'a> {
    files: &'a [Attachment],
    source: &'a Store,
    target: &'a Store,
    meter: &'a Meter,
    pool: Pool,
}

/// What is known of the target before the copying.
pub struct Before<'a> {
    pub revising: Option<&'a Revising>,
    /// The versions that the job before this revision copied.
    pub versions: BTreeMap<String, String>,
    /// Whether what an earlier attempt wrote may not have reached the disk.
    pub doubts: bool,
}

#[derive(Default)]
pub struct Copied {
    /// By key.
    pub versions: BTreeMap<String, String>,
    /// Those that wait for a revision to be published.
    pub waiting: BTreeSet<String>,
}

impl<'a> Attachments<'a> {
    pub fn new(files: &'a [Attachment], source: &'a Store, target: &'a Store, meter: &'a Meter) -> Self {
        Self { files, source, target, meter, pool: Pool::new(attachment_buffers(files, target.takes_whole_objects())) }
    }

    pub async fn copy(&self, before: &Before<'_>) -> Result<Copied> {
        self.meter.enter("copying files");
        let copy = |number: usize| self.bring_up_to_date(&self.files[number], before);
        let mut copies = stream::iter(0..self.files.len()).map(copy).buffer_unordered(ATTACHMENTS_AT_ONCE);
        let mut copied = Copied::default();
        while let Some((Attachment { key, version, .. }, waits)) = copies.try_next().await? {
            copied.waiting.extend(waits.then(|| key.clone()));
            copied.versions.insert(key, version);
        }
        Ok(copied)
    }

    /// Returns the file as it was taken, and whether its copy waits under a temporary key.
    async fn bring_up_to_date(&self, file: &Attachment, before: &Before<'_>) -> Result<(Attachment, bool)> {
        if before.versions.get(&file.key) == Some(&file.version)
            && self.target.head(&file.key).await?.is_some_and(|copy| copy.size == file.size)
        {
            return Ok((file.clone(), false));
        }
        let file = self.as_it_is_now(file).await?;
        if before.revising.is_some() && self.difference(&file, &file.key).await?.is_none() {
            return Ok((file, false));
        }
        let key = before.revising.map_or_else(|| file.key.clone(), |revising| revising.waiting_key(&file.key));
        if before.doubts || self.difference(&file, &key).await?.is_some() {
            let copying = self.copy_one(&file, &key).await;
            let now = self.as_it_is_now(&file).await?;
            // Some servers give an unchanged file a new version in every answer.
            if now != file && self.difference(&now, &key).await?.is_some() {
                return Err(self.unsteady(&file, "it changed while it was being copied"));
            }
            copying?;
        }
        Ok((file, before.revising.is_some()))
    }

    async fn copy_one(&self, file: &Attachment, key: &str) -> Result<()> {
        let Meter { total, done, files, file_bytes, outflow, .. } = self.meter;
        let announced = [total, &outflow.planned, &outflow.uncompressed];
        announced.iter().for_each(|counter| _ = counter.add(file.size));
        let moved = [done, file_bytes, &outflow.decoded, &outflow.encoded];
        let count = |len: u64| moved.iter().for_each(|counter| _ = counter.add(len));
        self.object(file).copy_to(self.target, key, &self.pool, count).await?;
        files.add(1);
        Ok(())
    }

    pub async fn compare(&self) -> Result<()> {
        let compare = |number: usize| async move {
            let file = &self.files[number];
            let difference = self.difference(file, &file.key).await?;
            self.meter.files.add(1);
            self.meter.file_bytes.add(file.size);
            difference.map_or(Ok(()), |difference| Err(Error::Different { node: file.key.clone(), difference }))
        };
        stream::iter(0..self.files.len()).map(compare).buffered(ATTACHMENTS_AT_ONCE).try_collect().await
    }

    /// How the target's object at `key` differs from `file`.
    async fn difference(&self, file: &Attachment, key: &str) -> Result<Option<String>> {
        let size = match self.target.measure(key).await? {
            None => return Ok(Some("this file is in the source and missing from the target".to_owned())),
            Some(found) => found.size,
        };
        if size != file.size {
            return Ok(Some(format!("this file has {} bytes in the source, and {size} in the target", file.size)));
        }
        let offset = self.object(file).first_difference(Object { store: self.target, key, size }, &self.pool).await?;
        Ok(offset.map(|offset| format!("this file has other bytes in the target, from offset {offset}")))
    }

    fn object<'b>(&'b self, file: &'b Attachment) -> Object<'b> {
        Object { store: self.source, key: &file.key, size: file.size }
    }

    async fn as_it_is_now(&self, file: &Attachment) -> Result<Attachment> {
        let now = self.source.measure(&file.key).await?.map(Attachment::new);
        let now = now.ok_or_else(|| self.unsteady(file, "it was deleted during the run"))?;
        if attachment_buffers(std::slice::from_ref(&now), self.target.takes_whole_objects()) > self.pool.capacity() {
            return Err(self.unsteady(file, "it has grown since the run began"));
        }
        Ok(now)
    }

    fn unsteady(&self, file: &Attachment, what: &str) -> Error {
        let problem = format!("{what}. Run the same command again, or start afresh with --drop {}", file.key);
        Error::Store { location: self.source.url(&file.key), problem }
    }
}
