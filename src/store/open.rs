//! From a location to a store.

use std::sync::Arc;

use super::backend::Backend;
use super::handle::Store;
use super::local::Disk;
use super::location::{Location, StoreKind};
use super::policy::Policy;
use super::remote::Remote;
use super::span::Part;
use super::zarrs_backend::ZarrsBackend;
use super::{credentials, references, zip};
use crate::error::{Error, Result};

/// Opens any number of sources on one disk or in one bucket, which then share their clients.
pub(crate) struct Opener {
    store: Store,
    others: references::Others,
}

impl Opener {
    pub async fn new(location: &Location, policy: &Policy) -> Result<Self> {
        Ok(Self { store: Store::open(location, "source", policy).await?, others: Default::default() })
    }

    /// The file or folder at another [`Location::path`], whatever it holds.
    pub fn at(&self, path: &str) -> Store {
        self.store.with_path(path)
    }

    /// See [`Store::open_source`].
    pub async fn source(&self, location: &Location, policy: &Policy) -> Result<Store> {
        let store = self.at(location.path());
        match references::open(&store, location, &self.others, policy).await.map_err(Error::into_refusal)? {
            Some(references) => Ok(references),
            None => store.unpacked(policy).await.map_err(Error::into_refusal),
        }
    }
}

impl Store {
    /// Resolves the credentials, and writes nothing. Messages call the store by its `role`.
    pub async fn open(location: &Location, role: &'static str, policy: &Policy) -> Result<Self> {
        // Refused even where it does not apply, because a job's record would keep the secret in it.
        if let Some(Err(problem)) = location.access().endpoint.as_deref().map(credentials::endpoint_url) {
            return Err(Error::Access { location: format!("the {role} {location}"), problem });
        }
        let backend: Arc<dyn Backend> = match &location.kind {
            StoreKind::Disk => Arc::new(Disk::new(policy)),
            StoreKind::Zarrs(storage) => Arc::new(ZarrsBackend::new(storage, policy)),
            StoreKind::NotUnicode => {
                return Err(Error::invalid("path", location, "it is not UTF-8: rename it, or link to it"));
            }
            _ => Arc::new(Remote::open(location, role, policy).await?),
        };
        Ok(Self::new(backend, location.path()))
    }

    /// Like [`Self::open`], but the location may also be a zip or kerchunk references.
    pub async fn open_source(location: &Location, policy: &Policy) -> Result<Self> {
        Opener::new(location, policy).await?.source(location, policy).await
    }

    /// The store inside the zip that the root is, or passes through. Otherwise this store.
    async fn unpacked(self, policy: &Policy) -> Result<Self> {
        let ends = self.root.match_indices('/').map(|(end, _)| end).chain([self.root.len()]);
        for (path, folder) in ends.map(|end| self.root.split_at(end)) {
            let is_named = [".zip", ".ozx"].iter().any(|ending| path.to_lowercase().ends_with(ending));
            if !is_named && (self.is_remote() || !folder.is_empty()) {
                continue;
            }
            let file = self.with_path(path);
            file.check_readable().await?;
            let Some(size) = file.length("").await? else { continue };
            let magic = || file.get_part("", Part::Range(0..size.min(4)));
            if is_named || magic().await?.is_some_and(|magic| magic == b"PK\x03\x04"[..]) {
                return zip::open(file, size, folder.trim_start_matches('/'), policy).await;
            }
        }
        Ok(self)
    }
}
