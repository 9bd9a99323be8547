//! Publishing a finished target by hand.

use super::recorded::{OpenRecord, RecordedSpec, TargetStores, done_tasks};
use super::revision::Publisher;
use crate::error::{Error, Result};
use crate::record::RecordFolder;
use crate::runtime::until;
use crate::target::{Claim, Clearing, Sharing};
use crate::text::id_ranges;
use crate::units::MIB;

/// What publishing a revision may take, where no job has given a cap.
const MEMORY: u64 = 256 * MIB;

pub async fn finalize(spec: &RecordedSpec) -> Result<()> {
    under_claim(spec, publish).await
}

/// See [`Publisher::settle`].
pub async fn settle(spec: &RecordedSpec, memory: u64) -> Result<()> {
    under_claim(spec, async |opened: OpenRecord<'_>, _: &Claim| publisher(&opened, memory).settle().await).await
}

async fn under_claim(spec: &RecordedSpec, work: impl AsyncFnOnce(OpenRecord<'_>, &Claim) -> Result<()>) -> Result<()> {
    let seen = until(&spec.cancel, OpenRecord::open(spec, "finalize")).await.map_err(Error::into_refusal)?;
    let claim = Claim::new(&seen.folder.store, seen.targets.destination.name());
    let claimed = async { work(claim_and_read_again(seen, &claim).await.map_err(Error::into_refusal)?, &claim).await };
    let outcome = until(&spec.cancel, claimed).await;
    claim.lower(&outcome).await;
    outcome
}

fn publisher<'a>(opened: &'a OpenRecord<'_>, memory: u64) -> Publisher<'a> {
    let OpenRecord { spec, record, folder, targets, policy } = opened;
    Publisher {
        folder,
        targets,
        fingerprint: &record.fingerprint,
        shared_scratch: spec.shared_scratch.as_ref(),
        policy,
        memory,
    }
}

async fn publish(opened: OpenRecord<'_>, claim: &Claim) -> Result<()> {
    if opened.record.open_revision().is_some() {
        let missing = publisher(&opened, MEMORY).publish().await?;
        check_none_missing(missing.into_iter().map(|task| opened.record.fingerprint.task_base + task).collect())?;
        return claim.sweep().await;
    }
    let stores = finished_stores(&opened).await.map_err(Error::into_refusal)?;
    if opened.record.is_append() {
        // It is published, and the documents are the target's own again, so they are not restored from the record.
        if !stores.iter().all(|(_, contents)| contents.published) {
            return Err(not_ready("metadata was removed from the target since the append. Restore it".to_owned()));
        }
        return claim.sweep().await;
    }
    let intermediate = opened.intermediate().await.unwrap_or_else(|error| {
        tracing::warn!("the intermediate stays: {error}");
        None
    });
    let intermediate = intermediate.map(|intermediate| intermediate.with_fence(claim.fence()));
    for (target, contents) in &stores {
        target.check_is_ours(contents).await?;
        target.conclude(contents, intermediate.as_ref(), MEMORY).await?;
        target.abort_left_uploads().await?;
    }
    opened.ledger().end_overwriting().await?;
    claim.sweep().await
}

/// Raises the claim, and reads the record again: only then can no other job change it.
async fn claim_and_read_again<'a>(seen: OpenRecord<'a>, claim: &Claim) -> Result<OpenRecord<'a>> {
    claim.raise(&Sharing::Job(seen.record.fingerprint.id())).await?;
    let record = seen.folder.read().await?.filter(|now| now.fingerprint == seen.record.fingerprint);
    let record = record.ok_or_else(|| not_ready("its record has just been replaced".to_owned()))?;
    if let Some(array) = &record.spoiled_by {
        let remedy =
            if record.open_revision().is_some() { "Run its command again" } else { "Start afresh with --overwrite" };
        return Err(not_ready(format!("the source of '{array}' changed while it ran. {remedy}")));
    }
    if Clearing::interrupted(&seen.folder).await?.is_some() {
        return Err(Clearing::unfinished(seen.targets.destination.name()));
    }
    let (folder, targets) =
        (RecordFolder::new(seen.folder.store.with_fence(claim.fence())), seen.targets.with_fence(claim.fence()));
    Ok(OpenRecord { record, folder, targets, ..seen })
}

/// Refuses unless every task is done.
async fn finished_stores(opened: &OpenRecord<'_>) -> Result<TargetStores> {
    let stores = opened.stores().await?;
    stores.iter().try_for_each(|(target, contents)| target.check_no_hole(contents))?;
    let (done, base) = (done_tasks(&stores), opened.record.fingerprint.task_base);
    check_none_missing(opened.record.fingerprint.ids().filter(|id| !done.contains(&(id - base))).collect())?;
    Ok(stores)
}

fn check_none_missing(ids: Vec<u32>) -> Result<()> {
    if ids.is_empty() {
        Ok(())
    } else {
        Err(not_ready(format!("these tasks are not done: {}. Run them first", id_ranges(&ids))))
    }
}

fn not_ready(problem: String) -> Error {
    Error::NotReady { step: "finalize", problem }
}
