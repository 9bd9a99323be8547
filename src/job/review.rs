//! What a target already holds, before any turn.

use std::ops::Range;

use tracing::warn;

use super::prepared::Prepared;
use super::resume::kept_objects;
use crate::error::Result;
use crate::record::{Done, Presence, Revision, Turn, worker};
use crate::setup::Output;
use crate::target::{Contents, TargetStore};
use crate::text::some_names;

/// Finds how far a store is, closes it if it opens but lacks something, and records what is to be published.
pub async fn review(
    prepared: &Prepared,
    target: &TargetStore,
    output: &Output,
    tasks: &Range<u32>,
) -> Result<Contents> {
    prepared.setup.policy.meter.enter("checking");
    let (mut contents, part) = (target.contents(tasks).await?, output.part);
    let has_copied = !output.attachments_of(tasks.start).is_empty() && contents.done.contains_key(&tasks.start);
    let rewritten = if has_copied { rewritten_attachments(target, output).await? } else { Vec::new() };
    if !rewritten.is_empty() && contents.published && target.revising.is_none() {
        warn_of_rewritten(&rewritten);
    } else if !rewritten.is_empty() && target.revising.as_ref().is_none_or(|revising| !revising.is_publishing) {
        target.ledger.remove_markers(&[Turn::gather(tasks.start)]).await?;
        contents = target.contents(tasks).await?;
    }
    if let Some(revision) = prepared.open_revision() {
        return review_revision(prepared, revision, target, output, tasks, contents).await;
    }
    target.check_is_ours(&contents).await?;
    if !contents.finished && !contents.documents.is_empty() {
        warn!("the target was published but has lost {}: it is closed until they are written again", contents.loss());
        target.unpublish().await?;
    }
    match target.ledger.manifest(part).await? {
        Some(recorded) if recorded == *target.manifest => {}
        Some(_) if contents.finished && contents.published => {
            warn!(
                "the source's attributes have changed since the target was published, or it has other files; --update \
                 takes them over"
            );
        }
        _ => record_manifest(prepared, target, part).await?,
    }
    Ok(contents)
}

pub fn warn_of_rewritten(keys: &[&String]) {
    if !keys.is_empty() {
        warn!("the source has rewritten {} since it was copied; --update takes that over", some_names(keys));
    }
}

/// The attachments that the source has rewritten since the first task was done.
pub async fn rewritten_attachments<'a>(target: &TargetStore, output: &'a Output) -> Result<Vec<&'a String>> {
    let attachments = &output.attachments;
    if attachments.is_empty() {
        return Ok(Vec::new());
    }
    let copied = target.ledger.attachments(output.part).await?;
    let rewritten = attachments.iter().filter(|file| copied.get(&file.key).is_some_and(|then| *then != file.version));
    Ok(rewritten.map(|file| &file.key).collect())
}

async fn record_manifest(prepared: &Prepared, target: &TargetStore, part: Option<u32>) -> Result<()> {
    let is_recorded = || async { Ok(target.ledger.manifest(part).await?.as_ref() == Some(&*target.manifest)) };
    if part.is_none() && prepared.give_way(&prepared.folder.store, is_recorded).await? {
        return Ok(());
    }
    target.ledger.put_manifest(part, &target.manifest).await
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
        record_manifest(prepared, target, output.part).await?;
    }
    let presence = Presence::new();
    for task in tasks.clone().filter(|&task| prepared.division.is_idle(output, task)) {
        if contents.done.insert(task, 0).is_none() {
            let covers = prepared.division.owned(output, task);
            let written = kept_objects(output, &covers, &contents, revision).written;
            let (blocks, attachments, revised) = Default::default();
            let done = Done { worker: worker(&presence), written, covers: Some(covers), blocks, attachments, revised };
            target.ledger.put_marker(Turn::gather(task), &done).await?;
        }
    }
    Ok(contents)
}
