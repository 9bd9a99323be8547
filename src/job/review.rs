//! What a target already holds, before any turn.

use std::ops::Range;

use tracing::warn;

use super::prepared::Prepared;
use crate::error::Result;
use crate::target::{Contents, TargetStore};

/// Finds how far a store is, closes it if it opens but lacks something, and records what is to be published.
pub async fn review(
    prepared: &Prepared,
    target: &TargetStore,
    part: Option<u32>,
    tasks: &Range<u32>,
) -> Result<Contents> {
    prepared.setup.policy.meter.enter("checking");
    let contents = target.contents(tasks).await?;
    target.check_is_ours(&contents).await?;
    if !contents.finished && !contents.documents.is_empty() {
        warn!("the target was published but has lost chunks: it is closed until they are written again");
        target.unpublish().await?;
    }
    match target.ledger.manifest(part).await? {
        Some(recorded) if recorded == *target.manifest => {}
        Some(_) if contents.finished && contents.published => {
            warn!("the source's attributes have changed since the target was published; --overwrite writes it afresh");
        }
        _ => target.ledger.put_manifest(part, &target.manifest).await?,
    }
    Ok(contents)
}
