//! Publishing a finished target by hand.

use super::recorded::{OpenRecord, RecordedSpec, TargetStores, done_tasks};
use crate::error::{Error, Result};
use crate::runtime::until;
use crate::target::{Claim, Clearing, Sharing};
use crate::text::id_ranges;

pub async fn finalize(spec: &RecordedSpec) -> Result<()> {
    let opened = until(&spec.cancel, OpenRecord::open(spec, "finalize")).await.map_err(Error::into_refusal)?;
    let claim = Claim::new(&opened.folder.store, opened.targets.destination.name());
    let outcome = until(&spec.cancel, publish(opened, &claim)).await;
    claim.lower(&outcome).await;
    outcome
}

async fn publish(seen: OpenRecord<'_>, claim: &Claim) -> Result<()> {
    let opened = claim_and_read_again(seen, claim).await.map_err(Error::into_refusal)?;
    let stores = finished_stores(&opened).await.map_err(Error::into_refusal)?;
    let intermediate = opened.intermediate().await.unwrap_or_else(|error| {
        tracing::warn!("the intermediate stays: {error}");
        None
    });
    let intermediate = intermediate.map(|intermediate| intermediate.with_fence(claim.fence()));
    for (target, contents) in &stores {
        target.check_is_ours(contents).await?;
        target.conclude(contents, intermediate.as_ref()).await?;
    }
    opened.ledger().end_overwriting().await?;
    claim.sweep().await
}

/// Raises the claim, and reads the record again: only then can no other job change it.
async fn claim_and_read_again<'a>(seen: OpenRecord<'a>, claim: &Claim) -> Result<OpenRecord<'a>> {
    claim.raise(&Sharing::Job(seen.record.fingerprint.id())).await?;
    let record = seen.folder.read().await?.filter(|now| now.fingerprint == seen.record.fingerprint);
    let record = record.ok_or_else(|| not_ready("its record has just been replaced".to_owned()))?;
    if let Some(array) = record.spoiled_by {
        return Err(not_ready(format!("the source of '{array}' changed while it ran. Start afresh with --overwrite")));
    }
    if Clearing::interrupted(&seen.folder).await?.is_some() {
        return Err(Clearing::unfinished(seen.targets.destination.name()));
    }
    Ok(OpenRecord { record, targets: seen.targets.with_fence(claim.fence()), ..seen })
}

/// Refuses unless every task is done.
async fn finished_stores(opened: &OpenRecord<'_>) -> Result<TargetStores> {
    let stores = opened.stores().await?;
    stores.iter().try_for_each(|(target, contents)| target.check_no_hole(contents))?;
    let (done, base) = (done_tasks(&stores), opened.record.fingerprint.task_base);
    let missing: Vec<u32> = opened.record.fingerprint.ids().filter(|id| !done.contains(&(id - base))).collect();
    if !missing.is_empty() {
        return Err(not_ready(format!("these tasks are not done: {}. Run them first", id_ranges(&missing))));
    }
    Ok(stores)
}

fn not_ready(problem: String) -> Error {
    Error::NotReady { step: "finalize", problem }
}
