//! `init` and `run`: from a checked session through its turns to a published target.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use tracing::{info, warn};

use super::intermediate::Intermediate;
use super::layout::{Output, TurnPlan, fit_all, stages};
use super::options::Job;
use super::prediction::{self, Plan, budget};
use super::record::{Record, Stage, Turn};
use super::resources::Scratch;
use super::runtime::until;
use super::session::{Session, Way};
use super::standing::{Site, Standing};
use super::turn::Taking;
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::key;
use crate::plan::{Budget, Staging, Strategy};
use crate::spill;
use crate::store::Location;
use crate::text::{id_ranges, join};
use crate::units::Size;

pub async fn init(job: &Job) -> Result<Plan> {
    let checks = async {
        let session = Session::open(job, &Arc::default(), true).await?;
        let way = session.find_way().await?;
        let recorded = if let Way::Recorded(record) = &way { Some(&record.stagings[..]) } else { None };
        let (plan, stagings) = prediction::predict(&session.job, &session.layout, &session.resources, recorded)?;
        session.check_writable().await?;
        Ok((session, way, plan, stagings))
    };
    let (session, way, plan, stagings) = checks.await.map_err(Error::into_refusal)?;
    let again = matches!(way, Way::Recorded(_));
    let record = session.record(way, stagings).await?;
    let site = session.site(&session.layout.whole);
    if again {
        if !session.layout.parts {
            review(&session, &site, None, &site.tasks).await?;
        }
        renew(&session, record).await?;
    } else if !session.layout.parts {
        site.ledger.put_manifest(None, &site.manifest).await?;
    }
    session.state.store.sync().await?;
    Ok(plan)
}

/// Gives a record the limits of a repeated `init`, and forgets work whose objects are all gone.
async fn renew(session: &Session, old: Record) -> Result<()> {
    let ledger = session.state.ledger(&session.fingerprint);
    let marked: Vec<Turn> = ledger.marked().await?.into_iter().filter(|turn| turn.stage == Stage::Gather).collect();
    if session.targets.occupant(session.fingerprint.ids()).await?.is_none() {
        let markers = ledger.markers(|turn| marked.contains(&turn)).await?.into_iter();
        let gone: Vec<Turn> = markers
            .filter(|(_, done)| done.written.values().any(|set| !set.is_empty()))
            .map(|(turn, _)| turn)
            .collect();
        ledger.remove_markers(&gone).await?;
    }
    session.state.write(&Record { intermediate: old.intermediate, ..session.new_record(old.stagings) }).await
}

/// Returns whether the whole target is complete.
pub async fn run(job: &Job, meter: &Arc<Meter>) -> Result<bool> {
    let run = until(&job.cancel, Run::start(job, meter)).await?;
    let (session, mut published) = (&run.session, true);
    for tasks in session.layout.by_output(session.tasks()) {
        published &= run.fill(&*session.layout.output(tasks.start)?, tasks).await?;
    }
    if !(session.layout.parts && session.task.is_some()) {
        return Ok(published);
    }
    let ledger = session.state.ledger(&session.fingerprint);
    Ok(published && run.unmarked(&until(&job.cancel, ledger.marked()).await?, 0..session.layout.tasks).is_empty())
}

/// A session whose job is on record.
pub struct Run {
    pub session: Session,
    pub record: Record,
    pub budget: Budget,
    pub scratch: Scratch,
    pub intermediate: Option<Intermediate>,
}

impl Run {
    async fn start(job: &Job, meter: &Arc<Meter>) -> Result<Self> {
        let checks = async {
            let session = Session::open(job, meter, false).await?;
            let scratch = Scratch::find(&session.job.options).await?;
            let budget = Budget { scratch: scratch.cap, ..budget(&session.job, &session.layout, &session.resources) };
            meter.enter("checking");
            let way = session.find_way().await?;
            let stagings = match &way {
                Way::Recorded(record) => record.stagings.clone(),
                _ if session.job.shared_scratch.is_some() => session.layout.stagings(&budget)?,
                _ => Vec::new(),
            };
            check_stage(&session, &stagings, matches!(way, Way::Recorded(_)))?;
            // A recorded job may be done already, and is then not refused for what its work would have needed.
            if !matches!(way, Way::Recorded(_)) {
                scratch.store_for(most_scratch(&session, &stagings, &budget)?, &session.policy).await?;
                check_shared_space(&session, &stagings)?;
            }
            session.check_writable().await?;
            Ok((session, scratch, budget, way, stagings))
        };
        let (session, scratch, budget, way, stagings) = checks.await.map_err(Error::into_refusal)?;
        session.layout.warnings.iter().for_each(|warning| warn!("{warning}"));
        let record = session.record(way, stagings).await?;
        let (ledger, shared) = (session.state.ledger(&session.fingerprint), session.job.shared_scratch.as_ref());
        let intermediate = Intermediate::open(&record, ledger, shared, &session.policy).await?;
        Ok(Self { session, record, budget, scratch, intermediate })
    }

    /// Runs `tasks`, which all write to `output`. Returns whether that store is published.
    async fn fill(&self, output: &Output, tasks: Range<u32>) -> Result<bool> {
        let (session, cancel, meter) = (&self.session, &self.session.job.cancel, &self.session.policy.meter);
        let site = session.site(output);
        let standing = until(cancel, review(session, &site, output.part, &tasks)).await?;
        let specs = output.specs(Some(&session.survey.stored));
        let taking = |turn, scattered| Taking {
            run: self,
            site: &site,
            output,
            specs: &specs,
            standing: &standing,
            scattered,
            turn,
        };

        let scattered = match &self.intermediate {
            Some(intermediate) if !standing.finished && session.job.stage != Some(Stage::Gather) => {
                Some(until(cancel, intermediate.scattered(|task| tasks.contains(&task))).await?)
            }
            _ => None,
        };
        if let Some(scattered) = &scattered {
            for task in tasks.clone() {
                if scattered.done.contains_key(&task) {
                    info!("task {} has already scattered its blocks", session.id(task));
                } else {
                    self.take(taking(Turn { stage: Stage::Scatter, task }, Some(scattered))).await?;
                }
            }
        }
        if session.job.stage == Some(Stage::Scatter) && !standing.finished {
            if self.intermediate.is_none() {
                info!("nothing to scatter: the tasks hardly overlap, so the gather stage reads the source itself");
            }
            return Ok(false);
        }

        let mut unchecked = self.intermediate.as_ref();
        for task in tasks {
            if let Some(done) = standing.done.get(&task) {
                let objects: u64 = done.written.values().map(|objects| objects.len()).sum();
                meter.resumed.add(objects);
                let what =
                    if session.layout.tasks == 1 { "the job".to_owned() } else { format!("task {}", session.id(task)) };
                info!("{what} is already done: skipping its {objects} target objects");
                continue;
            }
            let turn = taking(Turn::gather(task), None);
            if let Some(intermediate) = unchecked.take()
                && let Err(error) = until(cancel, self.check_scattered(intermediate)).await
            {
                // The intermediate is gone, too, when a twin has just finished the job.
                until(cancel, turn.is_done()).await?.then_some(()).ok_or(error)?;
                continue;
            }
            self.take(turn).await?;
        }
        until(cancel, self.conclude(&site, &standing)).await
    }

    /// While a turn runs, the meter holds an estimate of the turns that this process has yet to take.
    async fn take(&self, taking: Taking<'_>) -> Result<()> {
        let (session, Turn { stage, task }) = (&self.session, taking.turn);
        let gathers_next = stage == Stage::Scatter && session.job.stage.is_none();
        let turns =
            u64::from(session.tasks().end - task - 1) + if gathers_next { session.tasks().len() as u64 } else { 0 };
        let data = taking.specs.iter().map(|spec| spec.bytes(&spec.whole().shape())).fold(0, u64::saturating_add);
        let ahead = (data / taking.site.tasks.len() as u64).saturating_mul(turns).min(u64::MAX / 2);
        session.policy.meter.ahead.add(ahead);
        let outcome = taking.take().await;
        session.policy.meter.ahead.subtract(ahead);
        outcome
    }

    async fn check_scattered(&self, intermediate: &Intermediate) -> Result<()> {
        let done = intermediate.scattered(|_| true).await?.done;
        let missing = (0..self.session.layout.tasks).filter(|task| !done.contains_key(task));
        let missing: Vec<u32> = missing.map(|task| self.session.id(task)).collect();
        if missing.is_empty() { Ok(()) } else { Err(not_scattered(&missing)) }
    }

    /// The ids among `tasks` that have no marker.
    fn unmarked(&self, marked: &[Turn], tasks: Range<u32>) -> Vec<u32> {
        let marked: std::collections::HashSet<u32> =
            marked.iter().filter(|turn| turn.stage == Stage::Gather).map(|turn| turn.task).collect();
        let missing: Vec<u32> = tasks.filter(|task| !marked.contains(task)).map(|task| self.session.id(task)).collect();
        if !missing.is_empty() {
            info!("the target is complete once these tasks are done too: {}", id_ranges(&missing));
        }
        missing
    }

    /// The last task to finish publishes. Each writes its marker before it looks for the others', so one always does.
    async fn conclude(&self, site: &Site, before: &Standing) -> Result<bool> {
        if !self.unmarked(&site.ledger.marked().await?, site.tasks.clone()).is_empty() {
            return Ok(false);
        }
        self.session.policy.meter.enter("publishing");
        let now = if before.finished { None } else { Some(site.standing(&site.tasks).await?) };
        let standing = now.as_ref().unwrap_or(before);
        if !standing.finished {
            let lost = site.tasks.clone().filter(|task| !standing.done.contains_key(task));
            let lost: Vec<u32> = lost.map(|task| self.session.id(task)).collect();
            let problem = format!("chunks that these tasks wrote are gone: {}. Run them again", id_ranges(&lost));
            if self.session.tasks().any(|task| lost.contains(&self.session.id(task))) {
                return Err(Error::Store { location: site.store.url(""), problem });
            }
            warn!("the target stays closed, because {problem}");
            return Ok(false);
        }
        site.conclude(standing, self.intermediate.as_ref()).await?;
        Ok(true)
    }

    /// Logs how a turn is going to work.
    pub fn explain(&self, output: &Output, TurnPlan { plan, arrays }: &TurnPlan) {
        let mut by_strategy: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for (step, &array) in plan.steps.iter().zip(arrays) {
            by_strategy.entry(step.strategy.to_string()).or_default().push(key::shown(&output.transfers[array].path));
        }
        let strategies = by_strategy.iter().map(|(strategy, names)| match names.len() {
            ..=4 => format!("{strategy} for {}", join(names, ", ")),
            count => format!("{strategy} for {count} arrays"),
        });
        if !plan.steps.is_empty() {
            let (memory, scratch) = (Size(plan.peak_memory), Size(plan.scratch));
            info!("strategy: {}; at most {memory} of memory and {scratch} of scratch", join(strategies, "; "));
        }
        let rescanned = plan.steps.iter().filter(|step| step.strategy == Strategy::Rescan);
        let factors = rescanned.map(|step| step.costs.source_bytes as f64 / step.spec.needed_bytes() as f64);
        if let Some(factor) = factors.reduce(f64::max) {
            self.scratch.explain_rescan(factor);
        }
    }
}

/// Finds how far a store is, closes it if it opens but lacks something, and records what is to be published.
async fn review(session: &Session, site: &Site, part: Option<u32>, tasks: &Range<u32>) -> Result<Standing> {
    session.policy.meter.enter("checking");
    let standing = site.standing(tasks).await?;
    site.check_is_ours(&standing).await?;
    if !standing.finished && !standing.documents.is_empty() {
        warn!("the target was published but has lost chunks: it is closed until they are written again");
        site.unpublish().await?;
    }
    match site.ledger.manifest(part).await? {
        Some(recorded) if recorded == *site.manifest => {}
        Some(_) if standing.finished && standing.published => {
            warn!("the source's attributes have changed since the target was published; --overwrite writes it afresh");
        }
        _ => site.ledger.put_manifest(part, &site.manifest).await?,
    }
    Ok(standing)
}

fn not_scattered(ids: &[u32]) -> Error {
    let problem =
        format!("these tasks have not finished their scatter: {}. Run them with --stage scatter first", id_ranges(ids));
    Error::NotReady { step: "gather", problem }
}

fn check_stage(session: &Session, stagings: &[Option<Staging>], recorded: bool) -> Result<()> {
    match session.job.stage {
        _ if stagings.is_empty() => Ok(()),
        None if session.task.is_some() => {
            let reason =
                "this job has a shared intermediate: run every task with --stage scatter, then with --stage gather";
            Err(Error::Missing { option: "--stage", reason: reason.to_owned() })
        }
        Some(Stage::Gather) if !recorded => Err(not_scattered(&session.fingerprint.ids().collect::<Vec<_>>())),
        _ => Ok(()),
    }
}

fn check_shared_space(session: &Session, stagings: &[Option<Staging>]) -> Result<()> {
    let Some(folder) = session.job.shared_scratch.as_ref().and_then(Location::local_path) else { return Ok(()) };
    let specs = session.layout.whole.specs(Some(&session.survey.stored));
    let dense = specs.iter().zip(stagings).filter(|(spec, _)| spec.present.is_none());
    let needed = dense.filter_map(|(spec, staging)| Some(staging.as_ref()?.bytes(spec))).fold(0, u64::saturating_add);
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
fn most_scratch(session: &Session, stagings: &[Option<Staging>], budget: &Budget) -> Result<u64> {
    let (layout, mut most) = (&session.layout, 0);
    let plan_output = |tasks: Range<u32>| {
        let specs = layout.output(tasks.start)?.specs(Some(&session.survey.stored));
        let turns = tasks.flat_map(|task| stages(stagings).iter().map(move |&stage| Turn { stage, task }));
        let plans = turns.map(|turn| TurnPlan::new(&specs, layout.routes(&specs, stagings, turn), budget));
        let mut scratch = 0;
        fit_all(plans, |turn| scratch = turn.plan.scratch.max(scratch)).map(|()| scratch)
    };
    fit_all(layout.by_output(session.tasks()).into_iter().map(plan_output), |scratch| most = scratch.max(most))?;
    Ok(most)
}
