//! Recording a job for tasks that run later.

use std::sync::Arc;

use super::action::{FirstLook, TargetAction};
use super::claiming::{claim_target, leave, put_on_record};
use super::prepared::Prepared;
use super::review::review;
use crate::error::{Error, Result};
use crate::record::{Phase, Record};
use crate::runtime::until;
use crate::setup::{JobSpec, Plan, Purpose};

pub async fn init(given: &JobSpec) -> Result<Plan> {
    let meter = Arc::default();
    let opening = Prepared::open(given, Purpose::Init, &meter);
    let prepared = until(&given.cancel, opening).await.map_err(Error::into_refusal)?;
    let outcome = until(&given.cancel, record_for_tasks(&prepared)).await;
    leave(&prepared, outcome).await
}

async fn record_for_tasks(prepared: &Prepared) -> Result<Plan> {
    let Prepared { division, folder, .. } = prepared;
    if prepared.is_needless {
        return prepared.plan(None).map(|(plan, _)| plan);
    }
    let checks = async {
        let look = FirstLook::take(prepared).await?;
        let (plan, stagings) = prepared.plan(look.recorded.as_deref())?;
        Ok((claim_target(prepared, &look).await?, look, plan, stagings))
    };
    let (action, look, plan, stagings) = checks.await.map_err(Error::into_refusal)?;
    let is_repeated = matches!(action, TargetAction::Resume(_));
    let record = put_on_record(prepared, &look, action, stagings).await?;
    if prepared.open_revision().is_some() {
        for tasks in
            division.by_output(0..division.tasks).into_iter().filter(|_| record.phase() == Some(Phase::Writing))
        {
            let output = prepared.output(tasks.start)?;
            review(prepared, &prepared.target(&output), &output, &tasks).await?;
        }
        return folder.store.sync().await.map(|()| plan);
    }
    if !division.one_store_per_task {
        let target = prepared.target(&division.whole);
        if is_repeated {
            review(prepared, &target, &division.whole, &target.tasks).await?;
        } else {
            target.ledger.put_manifest(None, &target.manifest).await?;
        }
    }
    if is_repeated {
        renew(prepared, record).await?;
    }
    folder.store.sync().await?;
    Ok(plan)
}

/// Gives a record the limits of a repeated `init`, and forgets work whose objects are all gone.
async fn renew(prepared: &Prepared, old: Record) -> Result<()> {
    let ledger = prepared.ledger();
    if prepared.targets.occupant(prepared.fingerprint.ids()).await?.is_none() {
        ledger.remove_markers(&ledger.marked_with_objects().await?).await?;
    }
    prepared.folder.write(&Record { intermediate: old.intermediate, ..prepared.new_record(old.stagings) }).await
}
