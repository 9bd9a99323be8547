//! The consolidated metadata of the groups that a target lies in, as xarray writes it for `to_zarr(group=…)`.

use tracing::warn;

use crate::error::{Error, Result};
use crate::key;
use crate::record::Manifest;
use crate::store::Store;
use crate::zarr::{Attributes, MAX_GROUP_DEPTH, V2_CONSOLIDATED, V2_GROUP, V3_NODE, ZarrFormat, graft};

/// Takes the target out of those groups, whose readers would decode its new chunks by the old metadata. Returns whether
/// any had it.
pub async fn withdraw_from_groups_above(target: &Store, memory: u64) -> Result<bool> {
    let mut was_listed = false;
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        was_listed |= or_warn(tell_groups_above(target, format, None, memory).await)?;
    }
    Ok(was_listed)
}

/// For a job that may have no right to those groups, or no room for them, and can do its own work all the same.
pub fn or_warn(told: Result<bool>) -> Result<bool> {
    match told {
        Err(error @ (Error::Store { .. } | Error::Metadata { .. } | Error::Chunk { .. })) => {
            warn!("a group above the target may describe it wrongly, so consolidate its metadata again: {error}");
            Ok(false)
        }
        told => told,
    }
}

/// Makes those groups say what `manifest` does of the target, or without one, nothing. Returns whether any has changed.
pub async fn tell_groups_above(
    target: &Store,
    format: ZarrFormat,
    manifest: Option<&Manifest>,
    memory: u64,
) -> Result<bool> {
    let mut has_changed = false;
    let absolute = target.local_path().and_then(|path| std::path::absolute(path).ok());
    let root = absolute.map_or_else(|| target.root().to_owned(), |path| path.display().to_string());
    let (root, name) = (root.trim_end_matches('/'), if format == ZarrFormat::V2 { V2_CONSOLIDATED } else { V3_NODE });
    let above = key::splits(root)
        .filter(|(folder, path)| !path.is_empty() && (!folder.is_empty() || target.local_path().is_none()));
    for (folder, path) in above.take(MAX_GROUP_DEPTH) {
        let group = target.with_path(folder);
        // The rights to the target may end at its root.
        match group.head(if format == ZarrFormat::V2 { V2_GROUP } else { V3_NODE }).await {
            Ok(Some(_)) => {}
            Ok(None) | Err(Error::Store { .. } | Error::Access { .. }) => break,
            Err(error) => return Err(error),
        }
        let too_large =
            || "it holds a copy of the target's metadata, and is too large to edit; raise --max-mem".to_owned();
        let Some(bytes) = group.get_document(name, memory / 8, too_large).await? else { continue };
        let mut holder =
            Attributes::parse(&bytes, memory).map_err(|problem| Error::metadata(group.url(name), problem))?;
        if graft(&mut holder, format, path, &manifest.map(nodes).transpose()?.unwrap_or_default()) {
            group.put(name, holder.to_bytes().into()).await?;
            group.sync().await?;
            has_changed = true;
        }
    }
    Ok(has_changed)
}

/// The documents that are JSON, by key.
fn nodes(manifest: &Manifest) -> Result<Vec<(String, Attributes)>> {
    let mut nodes = Vec::new();
    for document in &manifest.documents {
        nodes.extend(Attributes::parse(&document.bytes()?, u64::MAX).ok().map(|parsed| (document.key.clone(), parsed)));
    }
    Ok(nodes)
}
