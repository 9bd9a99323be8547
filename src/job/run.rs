//! `init` and `run`: from a checked session through its turns to a published target.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing::{info, warn};

use super::entry::Way;
use super::prepared::Prepared;
use super::turn::Taking;
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::plan::{Budget, Staging, Strategy};
use crate::record::{Record, Stage, Turn};
use crate::runtime::until;
use crate::setup::{JobSpec, Output, Plan, Purpose, Scratch, Setup, TurnPlan, predict};
use crate::store::Location;
use crate::target::{Contents, Intermediate, TargetStore};
use crate::text::{id_ranges, join};
use crate::units::Size;
use crate::{key, spill};

/// A process that writes more parts than this publishes them in batches, for each check surveys the whole source.
const MOST_SOURCE_CHECKS: usize = 32;

pub async fn init(job: &JobSpec) -> Result<Plan> {
    let prepared =
        until(&job.cancel, Prepared::open(job, Purpose::Init, &Arc::default())).await.map_err(Error::into_refusal)?;
    let outcome = until(&job.cancel, record_for_tasks(&prepared)).await;
    prepared.leave(outcome).await
}

async fn record_for_tasks(prepared: &Prepared) -> Result<Plan> {
    let checks = async {
        let outlook = prepared.outlook().await?;
        let recorded = outlook.recorded.as_deref();
        let (plan, stagings) = predict(&prepared.setup, &prepared.division, recorded)?;
        Ok((prepared.claim_way(&outlook).await?, outlook, plan, stagings))
    };
    let (way, outlook, plan, stagings) = checks.await.map_err(Error::into_refusal)?;
    let again = matches!(way, Way::Recorded(_));
    let record = prepared.record(&outlook, way, stagings).await?;
    let target = prepared.target(&prepared.division.whole);
    if again {
        if !prepared.division.one_store_per_task {
            review(prepared, &target, None, &target.tasks).await?;
        }
        renew(prepared, record).await?;
    } else if !prepared.division.one_store_per_task {
        target.ledger.put_manifest(None, &target.manifest).await?;
    }
    prepared.folder.store.sync().await?;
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

/// Returns whether the whole target is complete.
pub async fn run(job: &JobSpec, meter: &Arc<Meter>) -> Result<bool> {
    let prepared = until(&job.cancel, Prepared::open(job, Purpose::Run, meter)).await.map_err(Error::into_refusal)?;
    let outcome = async { until(&job.cancel, Run::start(&prepared)).await?.finish().await }.await;
    prepared.leave(outcome).await
}

/// A session whose job is on record.
pub struct Run<'a> {
    pub prepared: &'a Prepared,
    pub record: Record,
    pub budget: Budget,
    pub scratch: Scratch,
    pub intermediate: Option<Intermediate>,
    /// Whether the source has been read since it was last found unchanged.
    pub has_read_unchecked: AtomicBool,
}

/// How far a process has brought one store.
enum Filled {
    Published,
    /// This process's tasks are done.
    Written,
    Scattered,
}

impl<'a> Run<'a> {
    async fn start(prepared: &'a Prepared) -> Result<Self> {
        let Prepared { setup, division, .. } = prepared;
        let Setup { spec: job, limits, policy, .. } = setup;
        let checks = async {
            let scratch = Scratch::find(&job.options).await?;
            let budget = setup.budget(limits.memory.amount, scratch.cap);
            policy.meter.enter("checking");
            let outlook = prepared.outlook().await?;
            let stagings = match &outlook.recorded {
                // It may be done already, and is then not refused for what its work would have needed.
                Some(stagings) if limits.can_be_kept(job.is_remote()) => stagings.clone(),
                recorded => prepared.fit(recorded.as_deref())?,
            };
            check_stage(prepared, &stagings, outlook.recorded.is_some())?;
            if outlook.recorded.is_none() {
                scratch.store_for(most_scratch(prepared, &stagings, &budget)?, policy).await?;
                check_shared_space(prepared, &stagings)?;
            }
            let way = prepared.claim_way(&outlook).await?;
            if outlook.recorded.is_some() && !matches!(way, Way::Recorded(_)) {
                prepared.fit(Some(&stagings))?;
            }
            Ok((way, outlook, scratch, budget, stagings))
        };
        let (way, outlook, scratch, budget, stagings) = checks.await.map_err(Error::into_refusal)?;
        division.warnings.iter().for_each(|warning| warn!("{warning}"));
        let record = prepared.record(&outlook, way, stagings).await?;
        let ledger = prepared.ledger();
        let intermediate = Intermediate::open(&record, ledger, job.shared_scratch.as_ref(), policy).await?;
        let intermediate = intermediate.map(|intermediate| intermediate.with_fence(prepared.claim.fence()));
        crate::machine::release_free_heap();
        Ok(Self { prepared, record, budget, scratch, intermediate, has_read_unchecked: AtomicBool::new(false) })
    }

    /// Takes this process's turns. Returns whether the whole target is complete.
    async fn finish(&self) -> Result<bool> {
        let (prepared, cancel) = (self.prepared, &self.prepared.setup.spec.cancel);
        let (ledger, outputs) = (prepared.ledger(), prepared.division.by_output(prepared.tasks()));
        let mut complete = true;
        for batch in outputs.chunks(outputs.len().div_ceil(MOST_SOURCE_CHECKS)) {
            complete &= self.fill_and_publish(batch).await?;
        }
        let tidy = async {
            let is_one_part = prepared.division.one_store_per_task && prepared.setup.task.is_some();
            if !complete || is_one_part && !self.are_all_marked(0..prepared.division.tasks).await? {
                return Ok(false);
            }
            ledger.end_overwriting().await?;
            prepared.claim.sweep().await.map(|()| true)
        };
        until(cancel, tidy).await
    }

    /// Fills the store of each range of tasks, checks the source, and returns whether all of them are published.
    async fn fill_and_publish(&self, batch: &[Range<u32>]) -> Result<bool> {
        let (prepared, cancel) = (self.prepared, &self.prepared.setup.spec.cancel);
        let tasks = batch[0].start..batch[batch.len() - 1].end;
        let last = until(cancel, self.unmarked(tasks.clone())).await?.pop().unwrap_or(tasks.end - 1);
        let mut states = Vec::new();
        for tasks in batch {
            states.push(self.fill(&prepared.output(tasks.start)?, tasks.clone(), last).await?);
        }
        if self.has_read_unchecked.load(Relaxed) {
            until(cancel, self.check_source()).await?;
        }
        let mut published = true;
        for (tasks, folder) in batch.iter().zip(states) {
            published &= match folder {
                Filled::Published => true,
                Filled::Written => {
                    until(cancel, self.conclude(&prepared.target(&prepared.output(tasks.start)?))).await?
                }
                Filled::Scattered => false,
            };
        }
        Ok(published)
    }

    /// Fails if the source is no longer as it was surveyed, and then keeps the job from resuming.
    pub async fn check_source(&self) -> Result<()> {
        let Prepared { setup, division, survey, folder, .. } = self.prepared;
        setup.policy.meter.enter("surveying");
        let transfers = &division.whole.transfers;
        let Some(changed) = survey.first_change(&setup.source, transfers, self.prepared.setup.spare_memory()).await?
        else {
            self.has_read_unchecked.store(false, Relaxed);
            return Ok(());
        };
        let array = key::shown(&transfers[changed].path).to_owned();
        folder.write(&Record { spoiled_by: Some(array.clone()), ..self.record.clone() }).await?;
        folder.store.sync().await?;
        Err(Error::SourceChanged { array })
    }

    /// Runs `tasks`, which all write to `output`. The task `last` checks the source before it counts as done.
    async fn fill(&self, output: &Arc<Output>, tasks: Range<u32>, last: u32) -> Result<Filled> {
        let (prepared, cancel, meter) =
            (self.prepared, &self.prepared.setup.spec.cancel, &self.prepared.setup.policy.meter);
        let target = prepared.target(output);
        let contents = until(cancel, review(prepared, &target, output.part, &tasks)).await?;
        let specs = output.specs(Some(&prepared.survey.stored));
        let taking = |turn, scattered| Taking {
            run: self,
            target: &target,
            output,
            specs: &specs,
            contents: &contents,
            scattered,
            turn,
            is_last: turn == Turn::gather(last),
        };

        let scattered = match &self.intermediate {
            Some(intermediate) if !contents.finished && prepared.setup.spec.stage != Some(Stage::Gather) => {
                Some(until(cancel, intermediate.scattered(|task| tasks.contains(&task))).await?)
            }
            _ => None,
        };
        if let Some(scattered) = &scattered {
            for task in tasks.clone() {
                if scattered.done.contains(&task) {
                    info!("task {} has already scattered its blocks", prepared.id(task));
                } else {
                    self.take(taking(Turn { stage: Stage::Scatter, task }, Some(scattered))).await?;
                }
            }
        }
        if prepared.setup.spec.stage == Some(Stage::Scatter) && !contents.finished {
            if self.intermediate.is_none() {
                info!("nothing to scatter: the tasks hardly overlap, so the gather stage reads the source itself");
            }
            return Ok(Filled::Scattered);
        }

        let mut unchecked = self.intermediate.as_ref();
        for task in tasks {
            if let Some(&objects) = contents.done.get(&task) {
                meter.resumed.add(objects);
                let what = if prepared.division.tasks == 1 {
                    "the job".to_owned()
                } else {
                    format!("task {}", prepared.id(task))
                };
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
        if !contents.finished {
            return Ok(Filled::Written);
        }
        meter.enter("publishing");
        until(cancel, target.conclude(&contents, self.intermediate.as_ref())).await.map(|()| Filled::Published)
    }

    /// While a turn runs, the meter holds an estimate of the turns that this process has yet to take.
    async fn take(&self, taking: Taking<'_>) -> Result<()> {
        let (prepared, Turn { stage, task }) = (&self.prepared, taking.turn);
        let gathers_next = stage == Stage::Scatter && prepared.setup.spec.stage.is_none();
        let turns =
            u64::from(prepared.tasks().end - task - 1) + if gathers_next { prepared.tasks().len() as u64 } else { 0 };
        let data = taking.specs.iter().map(|spec| spec.bytes(&spec.whole().shape())).fold(0, u64::saturating_add);
        let ahead = (data / taking.target.tasks.len() as u64).saturating_mul(turns).min(u64::MAX / 2);
        prepared.setup.policy.meter.ahead.add(ahead);
        let outcome = taking.take().await;
        prepared.setup.policy.meter.ahead.subtract(ahead);
        if let Err(Error::BudgetTooSmall { .. }) = outcome {
            // The advice must serve this process's later turns too.
            prepared.fit(Some(&self.record.stagings))?;
        }
        outcome
    }

    async fn check_scattered(&self, intermediate: &Intermediate) -> Result<()> {
        let done = intermediate.scattered(|_| true).await?.done;
        let missing = (0..self.prepared.division.tasks).filter(|task| !done.contains(task));
        let missing: Vec<u32> = missing.map(|task| self.prepared.id(task)).collect();
        if missing.is_empty() { Ok(()) } else { Err(not_scattered(&missing)) }
    }

    /// Those of `tasks` that have no marker.
    async fn unmarked(&self, tasks: Range<u32>) -> Result<Vec<u32>> {
        let ledger = self.prepared.ledger();
        let mut marked = ledger.marked(|turn| turn.stage == Stage::Gather && tasks.contains(&turn.task)).await?;
        marked.sort_unstable();
        Ok(tasks.filter(|&task| marked.binary_search(&Turn::gather(task)).is_err()).collect())
    }

    async fn are_all_marked(&self, tasks: Range<u32>) -> Result<bool> {
        let missing: Vec<u32> = self.unmarked(tasks).await?.into_iter().map(|task| self.prepared.id(task)).collect();
        if !missing.is_empty() {
            info!("the target is complete once these tasks are done too: {}", id_ranges(&missing));
        }
        Ok(missing.is_empty())
    }

    /// The last task to finish publishes. Each writes its marker before it looks for the others', so one always does.
    async fn conclude(&self, target: &TargetStore) -> Result<bool> {
        if !self.are_all_marked(target.tasks.clone()).await? {
            return Ok(false);
        }
        self.prepared.setup.policy.meter.enter("publishing");
        let contents = target.contents(&target.tasks).await?;
        target.check_no_hole(&contents)?;
        if !contents.finished {
            let lost = target.tasks.clone().filter(|task| !contents.done.contains_key(task));
            let lost: Vec<u32> = lost.map(|task| self.prepared.id(task)).collect();
            let problem = format!("chunks that these tasks own are missing: {}. Run them again", id_ranges(&lost));
            if self.prepared.tasks().any(|task| lost.contains(&self.prepared.id(task))) {
                return Err(Error::Store { location: target.store.url(""), problem });
            }
            warn!("the target stays closed, because {problem}");
            return Ok(false);
        }
        self.prepared.recorder().check_stands(&self.record).await?;
        target.conclude(&contents, self.intermediate.as_ref()).await?;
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
async fn review(prepared: &Prepared, target: &TargetStore, part: Option<u32>, tasks: &Range<u32>) -> Result<Contents> {
    prepared.setup.policy.meter.enter("checking");
    let contents = target.contents(tasks).await?;
    target.check_is_ours(&contents).await?;
    if !contents.finished && !contents.documents.is_empty() {
        warn!("the target was published but has lost chunks: it is closed until they are written again");
        target.unpublish().await?;
    }
    match target.ledger.manifest(part).await? {
        Some(recorded) if recorded == *target.manifest => {}
        Some(_) if contents.finished && contents.published => {
            warn!("the source's attributes have changed since the target was published; --overwrite writes it afresh");
        }
        _ => target.ledger.put_manifest(part, &target.manifest).await?,
    }
    Ok(contents)
}

fn not_scattered(ids: &[u32]) -> Error {
    let problem =
        format!("these tasks have not finished their scatter: {}. Run them with --stage scatter first", id_ranges(ids));
    Error::NotReady { step: "gather", problem }
}

fn check_stage(prepared: &Prepared, stagings: &[Option<Staging>], recorded: bool) -> Result<()> {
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

fn check_shared_space(prepared: &Prepared, stagings: &[Option<Staging>]) -> Result<()> {
    let Some(folder) = prepared.setup.spec.shared_scratch.as_ref().and_then(Location::local_path) else {
        return Ok(());
    };
    let specs = prepared.division.whole.specs(Some(&prepared.survey.stored));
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
fn most_scratch(prepared: &Prepared, stagings: &[Option<Staging>], budget: &Budget) -> Result<u64> {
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
