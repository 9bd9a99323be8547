//! From a location to a store.

use std::sync::Arc;

use super::backend::Backend;
use super::local::Disk;
use super::location::Place;
use super::remote::Remote;
use super::{Location, Policy, Store};
use crate::error::{Error, Result};

impl Store {
    /// Resolves the credentials, and writes nothing. Messages call the store by its `role`.
    pub async fn open(location: &Location, role: &'static str, policy: &Policy) -> Result<Self> {
        let backend: Arc<dyn Backend> = match &location.place {
            Place::Disk => Arc::new(Disk::new(policy)),
            Place::NotUnicode => {
                return Err(Error::invalid("path", location, "it is not UTF-8: rename it, or link to it"));
            }
            _ => Arc::new(Remote::open(location, role, policy).await?),
        };
        Ok(Self::new(backend, location.path()))
    }

    /// Like [`Self::open`], but the location may also be a zip or kerchunk references.
    pub async fn open_source(location: &Location, policy: &Policy) -> Result<Self> {
        Self::open(location, "source", policy).await
    }
}
