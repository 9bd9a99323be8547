//! References as an index: from a key to the bytes that it stands for.

use std::ops::ControlFlow;

use async_trait::async_trait;
use bytes::Bytes;

use super::listing::Listing;
use super::origins::Origins;
use super::parquet::Records;
use super::table::{Keyed, Reference, Table};
use super::template::Templates;
use crate::error::Result;
use crate::key;
use crate::store::backend::{Visit, VisitOrigin};
use crate::store::entry::Children;
use crate::store::gather::Member;
use crate::store::handle::Store;
use crate::store::indexed::Index;
use crate::store::location::Location;

pub struct ReferenceIndex {
    /// Everything in JSON references; the metadata of Parquet ones.
    pub(super) keyed: Keyed,
    pub(super) templates: Templates,
    pub(super) records: Option<Records>,
    pub(super) origins: Origins,
}

impl ReferenceIndex {
    async fn member(&self, reference: Reference<'_>) -> Result<Option<Member>> {
        Ok(match reference {
            Reference::Absent => None,
            Reference::Inline(bytes) => Some(Member::Inline(Bytes::copy_from_slice(bytes))),
            Reference::Stored { url, range } => {
                let (store, key) = self.origins.resolve(&self.expand(&url)?).await?;
                Some(Member::Stored { store, key, range })
            }
        })
    }

    fn expand(&self, url: &str) -> Result<String> {
        self.origins.expand(&self.templates, url)
    }
}

#[async_trait]
impl Index for ReferenceIndex {
    async fn find(&self, key: &str) -> Result<Option<Member>> {
        if let Some(reference) = self.keyed.get(key) {
            return self.member(reference).await;
        }
        let Some(records) = &self.records else { return Ok(None) };
        let Some((table, row)) = records.find(key, &self.origins).await? else { return Ok(None) };
        self.member(table.get(row)).await
    }

    async fn list(&self, folder: &str, visit: Visit<'_>) -> Result<bool> {
        let mut listing = Listing::new(&self.templates, &self.origins, visit);
        for (key, reference) in self.keyed.under(folder) {
            if let ControlFlow::Break(holds) = listing.add(key.to_owned(), reference).await? {
                return Ok(holds);
            }
        }
        if let Some(records) = &self.records
            && let ControlFlow::Break(holds) = records.list(folder, &self.origins, &mut listing).await?
        {
            return Ok(holds);
        }
        listing.flush().await.map(|_| true)
    }

    async fn origins(&self, visit: VisitOrigin<'_>) -> Result<()> {
        let mut last_folder = None;
        let mut visit_folders = |table: &Table| {
            for url in table.urls() {
                let url = self.expand(&url)?;
                if last_folder.as_deref() != Some(key::parent(&url)) {
                    visit(self.origins.locate(&url)?)?;
                    last_folder = Some(key::parent(&url).to_owned());
                }
            }
            Ok(())
        };
        visit_folders(&self.keyed.table)?;
        match &self.records {
            Some(records) => records.for_each_table(&self.origins, visit_folders).await,
            None => Ok(()),
        }
    }

    async fn children(&self, folder: &str) -> Result<Option<Children>> {
        Ok(Some(self.keyed.children(folder)))
    }

    fn resident_bytes(&self) -> u64 {
        self.keyed.resident_bytes() + self.records.as_ref().map_or(0, Records::resident_bytes)
    }

    fn most_resident_bytes(&self) -> u64 {
        self.keyed.resident_bytes() + self.records.as_ref().map_or(0, Records::most_resident_bytes)
    }

    async fn open_origin(&self, origin: &Location) -> Result<Option<Store>> {
        self.origins.open_unless_down(origin).await
    }

    fn is_remote(&self) -> bool {
        self.origins.any_remote()
    }
}
