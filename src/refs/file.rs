//! A file that `refs` writes.

use super::{find, opening};
use crate::error::Result;
use crate::key;
use crate::store::{Location, Policy, Store};

/// A name in a folder.
pub struct File {
    pub folder: Store,
    pub name: String,
}

impl File {
    pub(super) async fn open(location: &Location, role: &'static str, policy: &Policy) -> Result<Self> {
        let folder = Store::open(&location.with_path(find::folder_of(location.path())), role, policy).await?;
        Ok(Self { folder, name: key::base_name(location.path()).to_owned() })
    }

    pub fn url(&self) -> String {
        opening::url(&self.folder, &self.name)
    }
}
