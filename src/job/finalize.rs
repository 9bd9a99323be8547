//! Publishing a finished target by hand.

use super::recorded::{Opened, RecordedSpec, Sites, done_tasks};
use crate::error::{Error, Result};
use crate::runtime::until;
use crate::target::{Claim, Clearing, Scope};
use crate::text::id_ranges;

pub async fn finalize(spec: &RecordedSpec) -> Result<()> {
    let opened = until(&spec.cancel, Opened::open(spec, "finalize")).await.map_err(Error::into_refusal)?;
    let claim = Claim::new(&opened.state.store, opened.targets.destination.name());
    let outcome = until(&spec.cancel, publish(opened, &claim)).await;
    claim.lower(&outcome).await;
    outcome
}

async fn publish(seen: Opened<'_>, claim: &Claim) -> Result<()> {
    let opened = claim_target(seen, claim).await.map_err(Error::into_refusal)?;
    let sites = finished_stores(&opened).await.map_err(Error::into_refusal)?;
    let intermediate = opened.intermediate().await.unwrap_or_else(|error| {
        tracing::warn!("the intermediate stays: {error}");
        None
    });
    let intermediate = intermediate.map(|intermediate| intermediate.with_fence(claim.fence()));
    for (site, standing) in &sites {
        site.check_is_ours(standing).await?;
        site.conclude(standing, intermediate.as_ref()).await?;
    }
    opened.ledger().end_overwriting().await?;
    claim.sweep().await
}

/// Raises the claim, and reads the record again: only then can no other job change it.
async fn claim_target<'a>(seen: Opened<'a>, claim: &Claim) -> Result<Opened<'a>> {
    claim.raise(&Scope::Job(seen.record.fingerprint.id())).await?;
    let record = seen.state.read().await?.filter(|now| now.fingerprint == seen.record.fingerprint);
    let record = record.ok_or_else(|| not_ready("its record has just been replaced".to_owned()))?;
    if let Some(array) = record.spoiled_by {
        return Err(not_ready(format!("the source of '{array}' changed while it ran. Start afresh with --overwrite")));
    }
    if Clearing::interrupted(&seen.state).await?.is_some() {
        return Err(Clearing::unfinished(seen.targets.destination.name()));
    }
    Ok(Opened { record, targets: seen.targets.with_fence(claim.fence()), ..seen })
}

/// Refuses unless every task is done.
async fn finished_stores(opened: &Opened<'_>) -> Result<Sites> {
    let sites = opened.sites().await?;
    sites.iter().try_for_each(|(site, standing)| site.check_no_hole(standing))?;
    let (done, base) = (done_tasks(&sites), opened.record.fingerprint.task_base);
    let missing: Vec<u32> = opened.record.fingerprint.ids().filter(|id| !done.contains(&(id - base))).collect();
    if !missing.is_empty() {
        return Err(not_ready(format!("these tasks are not done: {}. Run them first", id_ranges(&missing))));
    }
    Ok(sites)
}

fn not_ready(problem: String) -> Error {
    Error::NotReady { step: "finalize", problem }
}
