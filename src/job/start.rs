//! The checks before a run, and what it then holds.

use tracing::warn;

use super::action::{FirstLook, TargetAction};
use super::claiming::{claim_target, put_on_record};
use super::prepared::Prepared;
use super::watch::SourceWatch;
use crate::error::{Error, Result};
use crate::events::{Cancel, Meter};
use crate::machine::release_free_heap;
use crate::plan::{Budget, SharedStaging};
use crate::record::{Record, Stage};
use crate::setup::{Scratch, Setup, TurnPlan};
use crate::spill;
use crate::store::Location;
use crate::target::Intermediate;
use crate::text::id_ranges;
use crate::units::Size;

/// A prepared job that is on record, with its budget and scratch.
pub struct Run<'a> {
    pub prepared: &'a Prepared,
    pub record: Record,
    pub budget: Budget,
    pub scratch: Scratch,
    pub intermediate: Option<Intermediate>,
    pub watch: SourceWatch<'a>,
}

impl<'a> Run<'a> {
    pub async fn start(prepared: &'a Prepared) -> Result<Self> {
        let Setup { spec, limits, policy, .. } = &prepared.setup;
        let scratch = Scratch::find(&spec.options).await?;
        let budget = prepared.setup.budget(limits.memory.amount, scratch.cap);
        let checks = async {
            policy.meter.enter("checking");
            let look = FirstLook::take(prepared).await?;
            let stagings = check_room(prepared, &look, &scratch, &budget).await?;
            let action = claim_target(prepared, &look).await?;
            if look.recorded.is_some() && !matches!(action, TargetAction::Resume(_)) {
                prepared.fit(Some(&stagings))?;
            }
            Ok((look, action, stagings))
        };
        let (look, action, stagings) = checks.await.map_err(Error::into_refusal)?;
        prepared.division.warnings.iter().for_each(|warning| warn!("{warning}"));

        let record = put_on_record(prepared, &look, action, stagings).await?;
        if prepared.surveyed_for.as_ref().is_some_and(|stagings| *stagings != record.stagings) {
            let difference =
                "its intermediate was recorded anew while this task started, so run the task again".to_owned();
            return Err(Error::job_changed(prepared.folder.url(), difference));
        }
        let intermediate = Intermediate::open(&record, prepared.ledger(), spec.shared_scratch.as_ref(), policy).await?;
        let intermediate = intermediate.map(|intermediate| intermediate.with_fence(prepared.claim.fence()));
        release_free_heap();
        Ok(Self { prepared, record, budget, scratch, intermediate, watch: SourceWatch::new(prepared) })
    }

    pub fn cancel(&self) -> &Cancel {
        &self.prepared.setup.spec.cancel
    }

    pub fn meter(&self) -> &Meter {
        &self.prepared.setup.policy.meter
    }
}

/// Refuses a run that lacks memory or scratch, and returns the grids of its intermediate.
async fn check_room(
    prepared: &Prepared,
    look: &FirstLook,
    scratch: &Scratch,
    budget: &Budget,
) -> Result<Vec<Option<SharedStaging>>> {
    let Setup { spec, limits, policy, .. } = &prepared.setup;
    let stagings = match &look.recorded {
        // It may be done already, and is then not refused for what its work would have needed.
        Some(stagings) if limits.can_be_kept(spec.is_remote()) => stagings.clone(),
        recorded => prepared.fit(recorded.as_deref())?,
    };
    check_stage(prepared, &stagings, look.recorded.is_some())?;
    if look.recorded.is_none() {
        scratch.store_for(most_scratch(prepared, &stagings, budget)?, policy).await?;
        check_shared_space(prepared, &stagings)?;
    }
    Ok(stagings)
}

pub fn not_scattered(ids: &[u32]) -> Error {
    let problem =
        format!("these tasks have not finished their scatter: {}. Run them with --stage scatter first", id_ranges(ids));
    Error::NotReady { step: "gather", problem }
}

fn check_stage(prepared: &Prepared, stagings: &[Option<SharedStaging>], recorded: bool) -> Result<()> {
    match prepared.setup.spec.stage {
        _ if stagings.is_empty() => Ok(()),
        None if prepared.setup.task.is_some() => {
            let reason =
                "this job has a shared intermediate: run every task with --stage scatter, then with --stage gather";
            Err(Error::Missing { option: "--stage", reason: reason.to_owned() })
        }
        Some(Stage::Gather) if !recorded => Err(not_scattered(&prepared.fingerprint.ids().collect::<Vec<_>>())),
        _ => Ok(()),
    }
}

fn check_shared_space(prepared: &Prepared, stagings: &[Option<SharedStaging>]) -> Result<()> {
    let Some(folder) = prepared.setup.spec.shared_scratch.as_ref().and_then(Location::local_path) else {
        return Ok(());
    };
    let specs = prepared.division.whole.specs(Some(&prepared.survey.stored));
    let grids = prepared.division.shared_grids(stagings)?;
    let dense = specs.iter().zip(grids).filter(|(spec, _)| spec.present.is_none());
    let needed = dense.filter_map(|(_, grid)| Some(grid?.bytes())).fold(0, u64::saturating_add);
    spill::check_space(folder, needed).map_err(|error| match error {
        Error::ScratchTooSmall { path, free, .. } => {
            let problem = format!(
                "it has {} free, and the intermediate takes up to {}: choose another place",
                Size(free),
                Size(needed)
            );
            Error::invalid("--shared-scratch", path, problem)
        }
        other => other,
    })
}

/// Plans every turn of this process, and returns the most scratch that any needs.
fn most_scratch(prepared: &Prepared, stagings: &[Option<SharedStaging>], budget: &Budget) -> Result<u64> {
    let mut most = 0;
    prepared.division.visit_turns(
        &prepared.setup.source,
        prepared.tasks(),
        stagings,
        Some(&prepared.survey.stored),
        |_, specs, routes| {
            most = TurnPlan::new(specs, routes, budget)?.plan.scratch.max(most);
            Ok(())
        },
    )?;
    Ok(most)
}
