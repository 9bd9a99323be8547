//! What a target already holds, before any turn.

use std::ops::Range;

use tracing::warn;

use super::prepared::Prepared;
use super::resume::kept_objects;
use crate::error::Result;
use crate::record::{Done, Presence, Revised, Revision, Turn, worker};
use crate::setup::Output;
use crate::target::{Contents, TargetStore};

/// Finds how far a store is, closes it if it opens but lacks something, and records what is to be published.
pub async fn review(
    prepared: &Prepared,
    target: &TargetStore,
    output: &Output,
    tasks: &Range<u32>,
) -> Result<Contents> {
    prepared.setup.policy.meter.enter("checking");
    let (contents, part) = (target.contents(tasks).await?, output.part);
    if let Some(revision) = prepared.open_revision() {
        return review_revision(prepared, revision, target, output, tasks, contents).await;
    }
    target.check_is_ours(&contents).await?;
    if !contents.finished && !contents.documents.is_empty() {
        warn!("the target was published but has lost chunks: it is closed until they are written again");
        target.unpublish().await?;
    }
    match target.ledger.manifest(part).await? {
        Some(recorded) if recorded == *target.manifest => {}
        Some(_) if contents.finished && contents.published => {
            warn!("the source's attributes have changed since the target was published; --update takes them over");
        }
        _ => target.ledger.put_manifest(part, &target.manifest).await?,
    }
    Ok(contents)
}

/// The store stays open. Those of `tasks` that have nothing to write are marked as done, and so need no turn.
async fn review_revision(
    prepared: &Prepared,
    revision: &Revision,
    target: &TargetStore,
    output: &Output,
    tasks: &Range<u32>,
    mut contents: Contents,
) -> Result<Contents> {
    target.check_no_link(&contents)?;
    // Attributes are no part of the fingerprint, and may have changed since an earlier attempt.
    if target.ledger.manifest(output.part).await?.is_none_or(|recorded| recorded != *target.manifest) {
        // A job that was cut off while it published has left arrays that open.
        if revision.change.new_parts.contains(&output.part.unwrap_or(0)) && !contents.documents.is_empty() {
            target.unpublish().await?;
        }
        target.ledger.put_manifest(output.part, &target.manifest).await?;
    }
    let presence = Presence::new();
    for task in tasks.clone().filter(|&task| prepared.division.is_idle(output, task)) {
        if contents.done.insert(task, 0).is_none() {
            let covers = prepared.division.owned(output, task);
            let written = kept_objects(output, &covers, &contents, revision).written;
            let (worker, blocks, revised) = (worker(&presence), Default::default(), Revised::default());
            target
                .ledger
                .put_marker(Turn::gather(task), &Done { worker, written, covers: Some(covers), blocks, revised })
                .await?;
        }
    }
    Ok(contents)
}
