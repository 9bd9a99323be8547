//! The checks that run before any work.

use bytes::Bytes;
use object_store::ObjectStoreExt;
use object_store::list::PaginatedListOptions;
use object_store::path::Path;

use super::connection::{Connection, unless_absent};
use super::failure::Failure;
use super::retry::GaveUp;
use super::spacing::Change;
use crate::error::{Error, Result};
use crate::key;
use crate::machine::unique_id;
use crate::store::temporary::temporary_name;

/// The owner in the name of the object that shows that a store can be written.
const CHECK: &str = "check";

impl Connection {
    /// Lists one key. A listing, unlike a HEAD, is refused with a document that says why.
    async fn list_one(&self, root: &str) -> Option<Result<(), GaveUp>> {
        let pages = self.client.pages.as_ref()?;
        let prefix = (!root.is_empty()).then(|| format!("{root}/"));
        let options = PaginatedListOptions { max_keys: Some(1), ..PaginatedListOptions::default() };
        let list = || async { Ok(pages.list_paginated(prefix.as_deref(), options.clone()).await.map(drop)?) };
        Some(self.retrier.run(list).await)
    }

    /// The region that the store names when it is asked in a wrong one.
    pub(super) async fn true_region(&self, root: &str) -> Result<Option<String>> {
        match self.list_one(root).await {
            Some(Err(GaveUp { failure: Failure::Answer(answer), waited: None })) => Ok(answer.region),
            Some(Err(gave_up)) => Err(self.error(root, gave_up).into_refusal()),
            _ => Ok(None),
        }
    }

    pub(super) async fn check_readable(&self, root: &str) -> Result<()> {
        let mut denied = match self.list_one(root).await {
            Some(Err(gave_up)) if gave_up.failure.is_denied() => Some(gave_up),
            Some(result) => return result.map_err(|gave_up| self.error(root, gave_up)),
            None if self.is_custom() => return Ok(()),
            None => None,
        };
        // Without the right to list, a missing object is denied too. So try each that a dataset may start with.
        let paths = ["zarr.json", ".zmetadata", ".zgroup", ".zarray", ""].map(|name| key::join(root, name));
        for path in paths.iter().filter(|path| !path.is_empty()) {
            let object = self.parse(path)?;
            match self.retrier.run(|| async { unless_absent(self.client.objects.head(&object).await) }).await {
                Err(gave_up) if gave_up.failure.is_denied() => denied = denied.or(Some(gave_up)),
                result => return result.map(drop).map_err(|gave_up| self.error(root, gave_up)),
            }
        }
        denied.map_or(Ok(()), |gave_up| Err(self.error(root, gave_up)))
    }

    pub(super) async fn check_writable(&self, root: &str) -> Result<()> {
        // A bucket's is this call's own, because all tasks check at once, and a key may take one write a second.
        let number = self.spacing.as_ref().and_then(|_| u64::from_str_radix(&unique_id(), 16).ok()).unwrap_or(0);
        let own = self.parse(&key::join(root, &temporary_name(CHECK, number)))?;
        let earlier = self.checks(root).await;
        let checking = async {
            let put = || async { Ok(self.client.objects.put(&own, Bytes::new().into()).await?) };
            self.change(Change::Write, &[&own], put).await?;
            self.remove_check(&own).await
        };
        checking.await.map_err(|error| match error {
            Error::Store { problem, .. } => Error::Store { location: self.kind.url(root), problem },
            other => other,
        })?;
        // One that has outlasted this check was left by a run that was killed.
        if !earlier.is_empty() {
            for left in self.checks(root).await.iter().filter(|check| earlier.contains(check)) {
                self.remove_check(left).await.ok();
            }
        }
        Ok(())
    }

    async fn remove_check(&self, check: &Path) -> Result<()> {
        let delete = || async { unless_absent(self.client.objects.delete(check).await) };
        self.change(Change::Delete, &[check], delete).await.map(drop)
    }

    async fn checks(&self, root: &str) -> Vec<Path> {
        let Some(pages) = &self.client.pages else { return Vec::new() };
        let prefix = key::join(root, temporary_name(CHECK, 0).trim_end_matches('0'));
        let options = PaginatedListOptions { max_keys: Some(100), delimiter: Some("/".into()), ..Default::default() };
        let list = || async { Ok(pages.list_paginated(Some(&prefix), options.clone()).await?) };
        let objects = self.retrier.run(list).await.into_iter().flat_map(|page| page.result.objects);
        objects.map(|meta| meta.location).filter(|path| path.as_ref().starts_with(&prefix)).collect()
    }
}
