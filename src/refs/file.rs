//! A file that `refs` writes.

use super::opening;
use crate::error::Result;
use crate::formats::folder_of;
use crate::key;
use crate::store::{Location, Policy, Store};

/// A name in a folder.
pub struct File {
    pub folder: Store,
    pub name: String,
}

impl File {
    pub(super) async fn open(location: &Location, role: &'static str, policy: &Policy) -> Result<Self> {
        let folder = Store::open(&location.with_path(folder_of(location.path())), role, policy).await?;
        Ok(Self { folder, name: key::base_name(location.path()).to_owned() })
    }

    pub fn url(&self) -> String {
        opening::url(&self.folder, &self.name)
    }
}
