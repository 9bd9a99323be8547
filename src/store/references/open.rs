//! Recognises references at a location, and reads their index.

use std::sync::Arc;

use super::index::ReferenceIndex;
use super::origins::{Origins, Others};
use super::template::Templates;
use super::{json, parquet};
use crate::error::Result;
use crate::store::handle::Store;
use crate::store::location::Location;
use crate::store::policy::Policy;

/// The store that `location` describes, if it is references or a node inside them. `store` is open at `location`.
pub async fn open(store: &Store, location: &Location, others: &Others, policy: &Policy) -> Result<Option<Store>> {
    let path = location.path();
    let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    for (outer, inner) in ends.map(|end| path.split_at(end)) {
        let (folder, name) = outer.rsplit_once('/').unwrap_or(("", outer));
        let folder = if folder.is_empty() && outer.starts_with('/') { "/" } else { folder };
        let origins = || Origins::new(location.with_path(folder), store.clone(), others.clone(), policy.clone());
        let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        let references = match extension.as_deref() {
            Some("json") if name != "zarr.json" => open_json(&store.with_path(folder), name, origins(), policy).await?,
            Some("parq" | "parquet") => open_parquet(store.with_path(outer), origins(), policy).await?,
            _ if inner.is_empty() && is_bare_consolidated(store).await => {
                open_parquet(store.clone(), origins(), policy).await?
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

async fn open_json(folder: &Store, name: &str, origins: Origins, policy: &Policy) -> Result<Option<ReferenceIndex>> {
    let found = json::open(folder, name, &origins, policy).await?;
    Ok(found.map(|(keyed, templates)| ReferenceIndex { keyed, templates, records: None, origins }))
}

async fn open_parquet(store: Store, origins: Origins, policy: &Policy) -> Result<Option<ReferenceIndex>> {
    let found = parquet::open(store, &origins, policy).await?;
    let templates = Templates::default();
    Ok(found.map(|(keyed, records)| ReferenceIndex { keyed, templates, records: Some(records), origins }))
}
