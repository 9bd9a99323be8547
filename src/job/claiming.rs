//! From a prepared job to one that is on record: claiming the target, clearing it, and leaving.

use futures::future::{join, join_all};
use tracing::warn;

use super::action::{FirstLook, TargetAction};
use super::prepared::Prepared;
use crate::budget::lock;
use crate::error::{Error, Result};
use crate::plan::SharedStaging;
use crate::record::{Record, Stage};
use crate::setup::{Purpose, Setup};
use crate::store::Store;
use crate::target::{Clearing, Intermediate, Sharing, check_outside, withdraw_from_groups_above};

/// Claims the target, and decides what to do now that no other job can change it. Leaves only the claim.
pub async fn claim_target(prepared: &Prepared, look: &FirstLook) -> Result<TargetAction> {
    check_places(prepared, look.recorded.is_none()).await?;
    prepared.claim.raise(&if look.may_delete { Sharing::Alone } else { with_siblings(prepared) }).await?;
    match TargetAction::decide(prepared).await? {
        TargetAction::Overwrite { .. } if !look.may_delete => {
            Err(Clearing::unfinished(prepared.targets.destination.name()))
        }
        action => Ok(action),
    }
}

/// Carries out `action` and records the job. Returns the record that stands, which may be a sibling's.
pub async fn put_on_record(
    prepared: &Prepared,
    look: &FirstLook,
    action: TargetAction,
    stagings: Vec<Option<SharedStaging>>,
) -> Result<Record> {
    let is_ours = |record: &Record| record.fingerprint == prepared.fingerprint;
    let is_recorded = || async { Ok(prepared.folder.read().await?.as_ref().is_some_and(is_ours)) };
    let is_new = matches!(action, TargetAction::Start { .. } | TargetAction::Revise { .. });
    let follows = is_new && prepared.give_way(&prepared.folder.store, is_recorded).await?;
    let action = if follows { TargetAction::decide(prepared).await? } else { action };
    let is_resumed = matches!(action, TargetAction::Resume(_));
    let slabs =
        lock(&prepared.survey.slabs).take().filter(|_| !is_resumed && prepared.setup.source.appending.is_none());
    let record = match action {
        TargetAction::Resume(record) => record,
        TargetAction::Start { stale } => {
            release(prepared, stale).await?;
            // What was there has been deleted by hand.
            if withdraw(prepared).await? {
                prepared.ledger().begin_overwriting().await?;
            }
            prepared.recorder().take(prepared.new_record(stagings)).await?
        }
        TargetAction::Revise { old } => {
            if old.as_ref().is_some_and(|old| old.open_revision().is_some()) {
                warn!(
                    "an earlier update or append did not finish, and was of another source: this one takes its place"
                );
            }
            release(prepared, old).await?;
            let record = prepared.new_record(stagings);
            prepared.folder.replace(&record).await?;
            prepared.recorder().settled(record).await?
        }
        TargetAction::Overwrite { clearing, old } => {
            release(prepared, old).await?;
            withdraw(prepared).await?;
            clearing.carry_out(&prepared.folder, &prepared.targets).await?;
            if prepared.setup.spec.overwrite {
                prepared.ledger().begin_overwriting().await?;
            }
            prepared.recorder().take(prepared.new_record(stagings)).await?
        }
    };
    if let Some(slabs) = slabs {
        prepared.ledger().put_slabs(&slabs).await?;
    }
    let source = &prepared.setup.source;
    let archive = source.archive.as_ref().filter(|_| source.appending.is_none());
    if let Some(scans) = archive.and_then(|archive| archive.take_scans()).filter(|_| !is_resumed) {
        prepared.ledger().put_scans(scans).await?;
    }
    if let Some(index) = archive.filter(|_| !follows).and_then(|archive| archive.index_to_save(&source.dataset)) {
        prepared.ledger().put_index(index).await?;
    }
    if let Some(file) = prepared.survey.file.as_ref().filter(|_| prepared.revision.is_none()) {
        match (prepared.setup.purpose, prepared.setup.task) {
            // It checks the source before its last marker only, so any task that follows must check all of it.
            (Purpose::Run, None) => prepared.ledger().remove_survey().await?,
            (Purpose::Run, Some(_)) if is_resumed => {}
            _ => prepared.ledger().put_survey(file).await?,
        }
    }
    if look.may_delete {
        prepared.claim.share(&with_siblings(prepared)).await?;
    }
    // An equal fingerprint, but not a second copy.
    Ok(Record { fingerprint: prepared.fingerprint.clone(), ..record })
}

/// Gives up the claim. A failed write-back is reported only once, so the record has to remember it.
pub async fn leave<T>(prepared: &Prepared, outcome: Result<T>) -> Result<T> {
    if let Err(Error::WriteBack { .. }) = outcome {
        prepared.ledger().doubt_attempts().await.unwrap_or_else(|error| {
            warn!("the failure could not be recorded, so check the finished target with `rechunk verify`: {error}");
        });
    }
    prepared.claim.lower(&outcome).await;
    outcome
}

/// Returns whether a group above the target listed it. A job that overwrites lists it again when it publishes.
async fn withdraw(Prepared { setup, targets, .. }: &Prepared) -> Result<bool> {
    let is_one_store = targets.destination.template.is_none();
    Ok(is_one_store && withdraw_from_groups_above(&targets.store(0), setup.spare_memory() / 2).await?)
}

fn with_siblings(prepared: &Prepared) -> Sharing {
    let (Setup { spec, purpose, task, .. }, id) = (&prepared.setup, prepared.fingerprint.id());
    // Two attempts at one task of a revision would each read the objects that the other replaces.
    match task {
        _ if *purpose != Purpose::Run || !(spec.revises() || prepared.open_revision().is_some()) => Sharing::Job(id),
        Some(task) => Sharing::OtherTasks(id, *task),
        None => Sharing::Alone,
    }
}

/// Checks that each place can be written, and for a new job that none is the source. Leaves nothing behind.
async fn check_places(prepared: &Prepared, is_new: bool) -> Result<()> {
    let Setup { spec, policy, source, .. } = &prepared.setup;
    let target = prepared.targets.store(prepared.id(prepared.tasks().start));
    let mut places = vec![("target", target), ("job's record", prepared.folder.store.clone())];
    if let Some(location) = &spec.shared_scratch {
        places.push(("shared scratch", Store::open(location, "shared scratch", policy).await?));
    }
    let check_is_outside =
        async |role, store: &Store| if is_new { check_outside(role, store, &source.store).await } else { Ok(()) };
    // A bucket may take a second to give up each probe, so those are checked side by side.
    let (buckets, others): (Vec<_>, Vec<_>) = places.into_iter().partition(|(_, store)| store.is_bucket());
    for (role, store) in &others {
        store.check_writable().await?;
        check_is_outside(role, store).await?;
    }
    let checks = buckets.iter().map(|(role, store)| join(store.check_writable(), check_is_outside(role, store)));
    join_all(checks).await.into_iter().try_for_each(|(writable, outside)| writable.and(outside))
}

/// Frees what a job that is being replaced holds outside its target's keys: uploads and an intermediate.
async fn release(prepared: &Prepared, old: Option<Record>) -> Result<()> {
    let Some(old) = old else { return Ok(()) };
    let Prepared { setup, fingerprint, claim, folder, targets, .. } = prepared;
    let ledger = folder.ledger(&old.fingerprint);
    for file in ledger.attempts(|turn| turn.stage == Stage::Gather).await? {
        file.abort_uploads(&targets.store(old.fingerprint.task_base.saturating_add(file.turn.task))).await;
    }
    let same_place = old.fingerprint.shared_scratch == fingerprint.shared_scratch;
    let given = setup.spec.shared_scratch.as_ref().filter(|_| same_place);
    let removal = async {
        match Intermediate::open(&old, ledger, given, &setup.policy).await? {
            Some(intermediate) => intermediate.with_fence(claim.fence()).remove().await,
            None => Ok(()),
        }
    };
    removal.await.unwrap_or_else(|error| warn!("the earlier job's intermediate stays: {error}"));
    Ok(())
}
