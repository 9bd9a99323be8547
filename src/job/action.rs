//! Whether a job resumes, starts or overwrites its target. Writes nothing.

use tracing::info;

use super::prepared::Prepared;
use crate::error::{Error, Result};
use crate::plan::SharedStaging;
use crate::record::Record;
use crate::setup::{Setup, read_replaceable};
use crate::store::Store;
use crate::target::{Clearing, Found};

pub enum TargetAction {
    Resume(Record),
    /// The target is empty.
    Start {
        stale: Option<Record>,
    },
    Overwrite {
        clearing: Clearing,
        old: Option<Record>,
    },
    /// The job is a revision that is not on record yet.
    Revise {
        old: Option<Record>,
    },
}

/// What is seen before the target is claimed. It is enough to plan by.
pub struct FirstLook {
    /// The grids of the intermediate, if this job is on record.
    pub recorded: Option<Vec<Option<SharedStaging>>>,
    pub may_delete: bool,
}

impl FirstLook {
    /// Refuses a target that is plainly in the way.
    pub async fn take(prepared: &Prepared) -> Result<Self> {
        if prepared.setup.spec.overwrite {
            let recorded = unfinished_overwrite(prepared).await?.map(|record| record.stagings);
            return Ok(Self { recorded, may_delete: true });
        }
        Ok(match TargetAction::decide(prepared).await? {
            TargetAction::Resume(record) => Self { recorded: Some(record.stagings), may_delete: false },
            TargetAction::Start { .. } | TargetAction::Revise { .. } => Self { recorded: None, may_delete: false },
            TargetAction::Overwrite { .. } => Self { recorded: None, may_delete: true },
        })
    }
}

impl TargetAction {
    /// The answer holds only while the target is claimed.
    pub async fn decide(prepared: &Prepared) -> Result<Self> {
        if prepared.setup.spec.overwrite {
            return Self::for_overwrite(prepared).await;
        }
        let (Prepared { folder, targets, .. }, recorder) = (prepared, prepared.recorder());
        if let Some(clearing) = Clearing::check_none(folder, targets, recorder.is_task).await? {
            return Ok(Self::Overwrite { clearing, old: folder.read().await? });
        }
        if prepared.open_revision().is_some() {
            return Self::for_revision(prepared).await;
        }
        Ok(match recorder.look().await? {
            Found::Ours(record) => Self::Resume(record),
            Found::Vacant(stale) => Self::Start { stale },
        })
    }

    /// The revision was worked out from the record and the target as they were before the claim.
    async fn for_revision(prepared: &Prepared) -> Result<Self> {
        let (now, seen) = (prepared.folder.read().await?, prepared.setup.earlier.record.as_ref());
        let state = |record: &Record| (record.fingerprint.clone(), record.phase());
        match now {
            Some(record) if record.fingerprint == prepared.fingerprint => Ok(Self::Resume(record)),
            old if old.as_ref().map(state) == seen.map(state) => Ok(Self::Revise { old }),
            _ => {
                let problem =
                    "another run has just changed it. Let that one finish, and run this command again".to_owned();
                Err(Error::TargetInTheWay { target: prepared.targets.destination.name(), problem })
            }
        }
    }

    async fn for_overwrite(prepared: &Prepared) -> Result<Self> {
        if let Some(record) = unfinished_overwrite(prepared).await?
            && holds_only_own_work(prepared).await?
        {
            info!("this job has overwritten the target already and did not finish, so it goes on where it stopped");
            return Ok(Self::Resume(record));
        }
        let Prepared { setup, division, fingerprint, folder, targets, .. } = prepared;
        let Setup { spec, limits, source, .. } = setup;
        let old = read_replaceable(spec, folder).await?;
        let (ids, own, memory) = (fingerprint.ids(), &division.whole.manifest, limits.for_metadata(spec.is_remote()));
        // A record that cannot be read no longer says which arrays are its own: they are taken to be this job's.
        let is_damaged = old.is_none() && folder.read().await.is_err();
        let arrays = fingerprint.arrays.keys().filter(|_| is_damaged).cloned().collect();
        let clearing = Clearing::prepare(folder, old.as_ref(), arrays, own, targets, ids, memory).await;
        let clearing = clearing.map_err(|error| limits.restate(error))?;
        let mut inputs = Vec::new();
        for input in &spec.inputs {
            inputs.push((input.clone(), Store::open(input, "source's input", &setup.policy).await?));
        }
        clearing
            .check_source(&source.store, &source.dataset, &inputs, targets, old.is_some(), setup.spare_memory() / 2)
            .await?;
        Ok(Self::Overwrite { clearing, old })
    }
}

/// The record of this very job, if it began by overwriting, has not finished, and can go on.
async fn unfinished_overwrite(prepared: &Prepared) -> Result<Option<Record>> {
    let Prepared { setup: Setup { spec, .. }, fingerprint, folder, .. } = prepared;
    let is_ours = |record: &Record| record.fingerprint == *fingerprint && record.spoiled_by.is_none();
    let Some(record) = read_replaceable(spec, folder).await?.filter(is_ours) else { return Ok(None) };
    let suits = match prepared.fit(Some(&record.stagings)) {
        // A lower cap asks for another intermediate. The same command on a smaller node must not lose its work.
        Err(Error::BudgetTooSmall { .. }) => record.options.max_mem == spec.options.max_mem,
        outcome => outcome.is_ok(),
    };
    let is_unfinished = prepared.ledger().is_overwriting().await?;
    Ok((suits && is_unfinished && Clearing::interrupted(folder).await?.is_none()).then_some(record))
}

async fn holds_only_own_work(prepared: &Prepared) -> Result<bool> {
    for tasks in prepared.division.by_output(0..prepared.division.tasks) {
        let target = prepared.target(&prepared.output(tasks.start)?);
        match target.check_is_ours(&target.contents(&tasks).await?).await {
            Err(Error::TargetInTheWay { .. }) => return Ok(false),
            outcome => outcome?,
        }
    }
    Ok(true)
}
