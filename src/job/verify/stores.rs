//! Compares each store of a job with the part of the source that it should hold.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::drift::{RecordedAttributes, take_recorded};
use super::metadata::{compare_consolidated, compare_nodes, different, parse_documents};
use crate::engine::{Mode, Outcome, describe_check};
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::grid::Region;
use crate::job::attachments::Attachments;
use crate::job::execute::{Execution, StepArray};
use crate::plan::{Route, TaskPlan};
use crate::record::{Change, Ledger, Record};
use crate::runtime::until;
use crate::setup::{Division, JobSpec, Purpose, Scratch, Setup, SurveyOnce, within_cap};
use crate::store::{Location, Store};
use crate::target::Targets;
use crate::text::tuple;
use crate::zarr::{self, Array, Compressor, Dataset, Encoding, Transfer};

struct Check<'a> {
    setup: &'a Setup,
    scratch: &'a Scratch,
    survey: SurveyOnce,
    /// That of the last job that read all of the source.
    ledger: Option<Ledger>,
    has_drifted: AtomicBool,
}

pub async fn verify(given: &JobSpec, meter: &Arc<Meter>) -> Result<()> {
    until(&given.cancel, compare_all(given, meter)).await
}

async fn compare_all(given: &JobSpec, meter: &Arc<Meter>) -> Result<()> {
    let opening = async {
        let setup = Setup::open(given, Purpose::Verify, meter).await?;
        Ok((setup.places()?.0.open(&setup.policy).await?, setup))
    };
    let (targets, setup) = opening.await.map_err(Error::into_refusal)?;
    let Setup { spec, limits, source, .. } = &setup;
    let (scratch, folder) = (&Scratch::find(&spec.options).await?, &setup.places()?.1);
    let record = if setup.is_recorded { folder.read().await? } else { None };
    let ledger = record.as_ref().and_then(Record::full_job).map(|job| folder.ledger(&job.fingerprint));
    drop(record);
    let check = Check { setup: &setup, scratch, survey: SurveyOnce::default(), ledger, has_drifted: false.into() };
    if let Some(appending) = &source.appending {
        return Box::pin(check.compare_appended(&targets, &appending.change)).await;
    }
    if targets.destination.template.is_none() {
        let planned = check.prepare(&targets.store(0), None).await?;
        return check.compare(targets.store(0), planned).await;
    }
    let (base, mut needed) = (spec.options.task_base.unwrap_or(0), None);
    for task in 0..source.tasks {
        let compared = match check.prepare(&targets.store(base + task), Some(task)).await {
            // The other parts are only planned, so that the advice serves them all.
            Err(Error::BudgetTooSmall { smallest, .. }) => {
                needed = needed.max(Some(smallest));
                continue;
            }
            Ok(_) if needed.is_some() => continue,
            Ok(planned) => check.compare(targets.store(base + task), planned).await,
            Err(error) => Err(error),
        };
        compared.map_err(|error| match error {
            Error::Different { node, difference } => {
                different(&node, format!("in {}, {difference}", targets.destination.location(base + task)))
            }
            other => other,
        })?;
    }
    needed.map_or(Ok(()), |smallest| Err(Error::budget_too_small(limits.memory.amount, smallest)))
}

impl Check<'_> {
    /// Compares the metadata of one store, and plans the comparison of its values.
    async fn prepare(&self, target: &Store, part: Option<u32>) -> Result<(TaskPlan, Vec<StepArray>)> {
        self.setup.policy.meter.enter("checking");
        let transfers = self.metadata(target, part).await.map_err(|error| self.setup.limits.restate(error))?;
        crate::machine::release_free_heap();
        self.plan(&transfers).await
    }

    /// Compares the steps of an append with those that the target has under the same labels.
    async fn compare_appended(&self, targets: &Targets, change: &Change) -> Result<()> {
        let Setup { spec, source, .. } = self.setup;
        let division = Division::new(self.setup)?.revised(change, false);
        for Transfer { path, target, base, .. } in division.whole.transfers.iter().map(Arc::as_ref) {
            if let Some(base) = base.as_ref().filter(|base| base.shape != target.shape) {
                let shapes = format!("it is {}, and would be {} with them", tuple(&base.shape), tuple(&target.shape));
                return Err(different(path, format!("the target lacks steps of the source: {shapes}")));
            }
        }
        for tasks in division.by_output(0..division.tasks) {
            let output = division.output(source, tasks.start)?;
            if output.transfers.iter().any(|transfer| transfer.fresh_hull().is_some()) {
                let target = targets.store(spec.options.task_base.unwrap_or(0) + output.part.unwrap_or(0));
                let memory = self.setup.spare_memory() / 2;
                compare_consolidated(&target, &Dataset::open(&target, memory).await?, false, memory).await?;
                self.compare(target, self.plan(&output.transfers).await?).await?;
            }
        }
        Ok(())
    }

    async fn plan(&self, transfers: &[Arc<Transfer>]) -> Result<(TaskPlan, Vec<StepArray>)> {
        self.setup.policy.meter.enter("surveying");
        let stored = self.survey.stored(&self.setup.source, transfers).await?;
        let (mut steps, mut arrays) = (Vec::new(), Vec::new());
        for (number, (transfer, stored)) in transfers.iter().zip(stored).enumerate() {
            let (spec, objects) = (describe_check(transfer, &stored), transfer.target.objects());
            let route = Route::Own(transfer.fresh_hull().unwrap_or_else(|| Region::whole(&vec![0; objects.len()])));
            steps.push((spec, route));
            let outcome = Arc::new(Mutex::new(Outcome::new(&objects)));
            arrays.push(StepArray { number, transfer: transfer.clone(), stored: Arc::new(stored), outcome });
        }
        let budget = |memory| self.setup.budget(memory, self.scratch.cap);
        let budget = within_cap(self.setup.limits.memory.amount, |memory| TaskPlan::check(&steps, &budget(memory)))?;
        Ok((TaskPlan::new(steps, &budget)?, arrays))
    }

    async fn compare(&self, target: Store, (plan, arrays): (TaskPlan, Vec<StepArray>)) -> Result<()> {
        let Setup { policy, source, .. } = self.setup;
        Box::pin(Attachments::new(&source.dataset.attachments, &source.store, &target, &policy.meter).compare())
            .await?;
        let (meter, source, scratch) =
            (&policy.meter, &source.store, self.scratch.store_for(plan.scratch, policy).await?);
        Execution { mode: Mode::Verify, revision: None, meter, source, target, scratch, shared_scratch: None }
            .run(&plan, arrays)
            .await
    }

    /// Compares the metadata, and returns the transfers that would have made the target as it really is.
    async fn metadata(&self, target: &Store, part: Option<u32>) -> Result<Vec<Arc<Transfer>>> {
        let (source, resolved) = (&self.setup.source.dataset, &self.setup.source.resolved);
        let mut choices = part.map_or_else(|| resolved.choices.clone(), |task| resolved.part(task));
        let memory =
            self.setup.limits.for_metadata(self.setup.spec.is_remote()).saturating_sub(source.resident_bytes());
        let found = Dataset::open(target, memory).await.map_err(|error| match error {
            Error::NoDataset { .. } if self.setup.is_recorded => {
                different("", "the target does not open; `rechunk status` says which tasks are missing")
            }
            Error::Metadata { key, problem } if !problem.contains("--max-mem") => different(&key, problem),
            other => other,
        })?;
        let recorded = self.recorded(part, &found, memory).await?;
        crate::machine::release_free_heap();
        for choice in &mut choices {
            let wanted = &source.arrays[choice.array];
            let array = found.array(&wanted.path);
            choice.shards = None;
            if let Some(array) = array.filter(|array| array.shape.len() == wanted.shape.len()) {
                choice.chunks.clone_from(&array.chunks);
            }
        }
        // The target's own codecs decode it, so the source's need not exist in its format.
        let converted = zarr::convert(source, &choices, Some(found.format)).or_else(|_| {
            choices.iter_mut().for_each(|choice| choice.compressor = Some(Compressor::NONE));
            zarr::convert(source, &choices, Some(found.format))
        })?;
        let mut expected =
            parse_documents(converted.documents.into_iter().map(|file| (file.key, file.bytes)), memory).await?;
        if let Some(recorded) = recorded
            && let Some(drift) = take_recorded(&mut expected, &recorded, &found)
            && !self.has_drifted.swap(true, Relaxed)
        {
            tracing::warn!("{drift}");
        }
        compare_nodes(&expected, &found, self.has_drifted.load(Relaxed))?;

        // All three are sorted by path, and have the same paths.
        let arrays = choices.iter().zip(converted.transfers).zip(expected.arrays.into_iter().zip(&found.arrays));
        let transfers = arrays.map(|((choice, transfer), (expected, found))| {
            as_found(&source.arrays[choice.array], &transfer, &expected, found)
        });
        let transfers = transfers.collect::<Result<_>>()?;
        drop(expected.groups);
        // The caller's own store may have no use for it, as Icechunk has not.
        let is_expected = self.setup.is_recorded && !self.setup.spec.target.as_ref().is_some_and(Location::is_custom);
        compare_consolidated(target, &found, is_expected, memory).await?;
        tracing::info!("the metadata agrees");
        Ok(transfers)
    }

    /// The attributes that the job published, if they are on record.
    async fn recorded(&self, part: Option<u32>, found: &Dataset, memory: u64) -> Result<Option<RecordedAttributes>> {
        let Some(ledger) = &self.ledger else { return Ok(None) };
        ledger.check_manifest_size(part, memory).await?;
        let Some(manifest) = ledger.manifest(part).await? else { return Ok(None) };
        let documents = manifest.documents.into_iter().filter_map(|file| Some((file.bytes().ok()?, file.key)));
        let recorded = parse_documents(documents.map(|(bytes, key)| (key, bytes)), memory).await?;
        Ok((recorded.format == found.format).then(|| RecordedAttributes::new(&recorded, found)))
    }
}

/// `transfer`, with the encoding of the array that was `found` for its target.
fn as_found(source: &Array, transfer: &Transfer, expected: &Array, found: &Array) -> Result<Arc<Transfer>> {
    let (values, expected) = (found.values()?, expected.values()?);
    let is_packed = transfer.target.codecs != expected.codecs && transfer.members.is_none();
    let mut items = transfer.items.clone();
    let (source, target) = if !is_packed {
        (transfer.source.clone(), values)
    } else if values.codecs == expected.codecs {
        let Encoding { shards, keys, order, .. } = values;
        (transfer.source.clone(), Encoding { shards, keys, order, ..transfer.target.clone() })
    } else {
        items = source.data_type()?.clone();
        (source.values()?, values)
    };
    if transfer.rounding.as_ref().map_or(source.item, |rounding| Some(rounding.to.size)) != target.item {
        return Err(different(&transfer.path, "its items are stored in another size"));
    }
    Ok(Arc::new(Transfer { source, target, items, ..transfer.clone() }))
}
