//! The checks that run before any work.

use bytes::Bytes;
use object_store::ObjectStoreExt;
use object_store::list::PaginatedListOptions;

use super::connection::{Connection, unless_absent};
use super::failure::Failure;
use super::retry::GaveUp;
use crate::error::Result;
use crate::key;
use crate::store::temporary::temporary_name;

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
        // Always the same name, so that the next run removes what a killed one left.
        let probe = self.parse(&key::join(root, &temporary_name("check", 0)))?;
        self.write(root, || async { Ok(self.client.objects.put(&probe, Bytes::new().into()).await?) }).await?;
        self.write(root, || async { unless_absent(self.client.objects.delete(&probe).await) }).await.map(drop)
    }
}
