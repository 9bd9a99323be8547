//! Kerchunk references: a Zarr store whose chunks are byte ranges of other files.

mod generate;
mod json;
mod listing;
mod origins;
mod parquet;
mod splitter;
mod table;
mod template;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

pub use self::json::is_json_references;
use self::listing::Listing;
use self::origins::Origins;
use self::parquet::Records;
pub use self::parquet::is_parquet_index;
use self::table::{Keyed, Reference, Table};
use self::template::Templates;
use super::{Children, Index, Location, Member, Policy, Store, Visit, VisitOrigin};
use crate::error::{Error, Result};
use crate::key;

struct References {
    /// Everything in JSON references; the metadata of Parquet ones.
    keyed: Keyed,
    templates: Templates,
    records: Option<Records>,
    origins: Origins,
}

/// The store that `location` describes, if it is references or a node inside them. `store` is open at `location`.
pub async fn open(store: &Store, location: &Location, policy: &Policy) -> Result<Option<Store>> {
    let path = location.path();
    let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    for (outer, inner) in ends.map(|end| path.split_at(end)) {
        let (folder, name) = outer.rsplit_once('/').unwrap_or(("", outer));
        let folder = if folder.is_empty() && outer.starts_with('/') { "/" } else { folder };
        let origins = || Origins::new(location.with_path(folder), store.clone(), policy.clone());
        let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        let references = match extension.as_deref() {
            Some("json") if name != "zarr.json" => {
                json::open(&store.with_path(folder), name, origins(), policy).await?
            }
            Some("parq" | "parquet") => parquet::open(store.with_path(outer), origins(), policy).await?,
            _ if inner.is_empty() && is_bare_consolidated(store).await => {
                parquet::open(store.clone(), origins(), policy).await?
            }
            _ => None,
        };
        if let Some(references) = references {
            let description = format!("kerchunk references; {}", store.describe());
            let root = Store::indexed(Arc::new(references), store.with_path(outer).url(""), description);
            return Ok(Some(root.sub(inner)));
        }
    }
    Ok(None)
}

/// Whether a local folder looks like Parquet references under another name. Remotely it is not worth the requests.
async fn is_bare_consolidated(store: &Store) -> bool {
    !store.is_remote()
        && matches!(store.head(".zmetadata").await, Ok(Some(_)))
        && matches!(store.head(".zgroup").await, Ok(None))
}

impl References {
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
        self.templates.render(url, &[]).map_err(|problem| Error::metadata(self.origins.home(), problem))
    }
}

#[async_trait]
impl Index for References {
    async fn find(&self, key: &str) -> Result<Option<Member>> {
        if let Some(reference) = self.keyed.get(key) {
            return self.member(reference).await;
        }
        let Some(records) = &self.records else { return Ok(None) };
        let Some((table, row)) = records.find(key, &self.origins).await? else { return Ok(None) };
        self.member(table.get(row)).await
    }

    async fn list(&self, folder: &str, visit: Visit<'_>) -> Result<bool> {
        let mut listing = Listing::new(self, visit);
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
