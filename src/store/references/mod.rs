//! Kerchunk references: a Zarr store whose chunks are byte ranges of other files.

mod generate;
mod json;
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
use xxhash_rust::xxh3::xxh3_64;

use self::origins::Origins;
use self::parquet::Records;
use self::table::{Keyed, Reference};
use self::template::Templates;
use super::{Children, Entry, Index, Location, Member, Policy, Store, Visit};
use crate::error::{Error, Result};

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

/// Shows `visit` one reference. The break is whether the listing holds: a whole object has no known size.
fn show(key: String, reference: Reference<'_>, visit: Visit<'_>) -> ControlFlow<bool> {
    let (size, version) = match reference {
        Reference::Absent => return ControlFlow::Continue(()),
        Reference::Stored { range: None, .. } => return ControlFlow::Break(false),
        Reference::Inline(bytes) => (bytes.len() as u64, format!("{:x}", xxh3_64(bytes))),
        Reference::Stored { url, range: Some(range) } => {
            (range.end - range.start, format!("{:x}-{}", xxh3_64(url.as_bytes()), range.start))
        }
    };
    visit(Entry { key, size, version, through_link: false }).map_break(|()| true)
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
        for (key, reference) in self.keyed.under(folder) {
            if let ControlFlow::Break(holds) = show(key.to_owned(), reference, visit) {
                return Ok(holds);
            }
        }
        match &self.records {
            Some(records) => records.list(folder, &self.origins, visit).await,
            None => Ok(true),
        }
    }

    async fn children(&self, folder: &str) -> Result<Option<Children>> {
        Ok(Some(self.keyed.children(folder)))
    }

    fn resident_bytes(&self) -> u64 {
        self.keyed.resident_bytes() + self.records.as_ref().map_or(0, Records::resident_bytes)
    }

    fn is_remote(&self) -> bool {
        self.origins.any_remote()
    }
}
