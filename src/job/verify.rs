//! Comparing a target with its source: first the metadata, then every value.

use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::layout::Source;
use super::overhead::Purpose;
use super::prediction::budget;
use super::resources::{Resources, Scratch, within_cap};
use super::survey;
use super::verify_metadata::{compare_consolidated, compare_nodes, different, parse_documents};
use crate::engine::{self, Context, Mode, Outcome, Stored, Work, describe_check};
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::grid::ChunkSet;
use crate::plan::{Budget, Route, TaskPlan};
use crate::runtime::until;
use crate::setup::JobSpec;
use crate::store::{Policy, SMALL_REQUESTS, Store};
use crate::target::Destination;
use crate::zarr::{self, Array, Choice, Dataset, Encoding, Transfer};

struct Check<'a> {
    job: &'a JobSpec,
    source: &'a Source,
    resources: &'a Resources,
    policy: &'a Policy,
    scratch: &'a Scratch,
    is_recorded: bool,
}

pub async fn verify(given: &JobSpec, meter: &Arc<Meter>) -> Result<()> {
    until(&given.cancel, compare_all(given, meter)).await
}

async fn compare_all(given: &JobSpec, meter: &Arc<Meter>) -> Result<()> {
    meter.enter("opening");
    let resources = Resources::here(&given.options, &Default::default())?;
    resources.log();
    let opening = async {
        let destination = Destination::for_reading(given.target.as_ref(), given.state.as_ref())?;
        let policy = resources.policy(&given.options, meter);
        let targets = destination.open(&policy).await?;
        targets.store(0).check_readable().await?;
        let state = destination.open_state(&policy).await?;
        let fitting = state.check_size(resources.for_metadata(given.is_remote()));
        let record = match fitting.map_err(|error| resources.restate(error)).and_then(|()| state.read()).await {
            // A reader's rights may end at the target.
            Err(Error::Store { .. } | Error::Access { .. }) if given.state.is_none() => None,
            other => other?,
        };
        let job = record.as_ref().map_or_else(|| Ok(given.clone()), |record| given.completed_from(record))?;
        let policy = resources.policy(&job.options, meter);
        let source = Source::open(&job, destination.template.is_some(), Purpose::Verify, &resources, &policy).await?;
        Ok((destination.open(&policy).await?, record.is_some(), job, policy, source))
    };
    let (targets, is_recorded, mut job, policy, source) = opening.await.map_err(Error::into_refusal)?;
    // The recorded scratch folder is that of the compute nodes.
    job.options.scratch.clone_from(&given.options.scratch);
    let scratch = Scratch::find(&job.options).await?;
    let check =
        Check { job: &job, source: &source, resources: &resources, policy: &policy, scratch: &scratch, is_recorded };
    if targets.destination.template.is_none() {
        return check.compare(check.prepare(&targets.store(0), source.resolved.choices.clone()).await?).await;
    }
    let (base, mut needed) = (job.options.task_base.unwrap_or(0), None);
    for task in 0..source.tasks {
        let compared = match check.prepare(&targets.store(base + task), source.resolved.part(task)).await {
            // The other parts are only planned, so that the advice serves them all.
            Err(Error::BudgetTooSmall { smallest, .. }) => {
                needed = needed.max(Some(smallest));
                continue;
            }
            Ok(_) if needed.is_some() => continue,
            Ok(prepared) => check.compare(prepared).await,
            Err(error) => Err(error),
        };
        compared.map_err(|error| match error {
            Error::Different { node, difference } => {
                different(&node, format!("in {}, {difference}", targets.destination.location(base + task)))
            }
            other => other,
        })?;
    }
    needed.map_or(Ok(()), |smallest| Err(Error::BudgetTooSmall { given: resources.memory.amount, smallest }))
}

impl Check<'_> {
    /// Compares the metadata of one store, and plans the comparison of its values.
    async fn prepare(&self, target: &Store, choices: Vec<Choice>) -> Result<(TaskPlan, Vec<Work>)> {
        self.policy.meter.enter("checking");
        let transfers = self.metadata(target, choices).await.map_err(|error| self.resources.restate(error))?;
        crate::machine::release_free_heap();
        self.policy.meter.enter("surveying");
        let survey = |number: usize| {
            let Transfer { path, source, ranges, .. } = &*transfers[number];
            survey::objects(&self.source.store, path, source, ranges)
        };
        let stored: Vec<(Stored, _)> =
            stream::iter(0..transfers.len()).map(survey).buffered(SMALL_REQUESTS).try_collect().await?;

        let (mut steps, mut work) = (Vec::new(), Vec::new());
        for (array, (transfer, (stored, _))) in transfers.iter().zip(stored).enumerate() {
            let (spec, objects) = (describe_check(transfer, &stored), transfer.target.objects());
            let route = Route::Own(spec.whole());
            steps.push((spec, route));
            work.push(Work {
                array,
                transfer: transfer.clone(),
                stored: Arc::new(stored),
                source: self.source.store.clone(),
                target: target.clone(),
                finished: Arc::new(ChunkSet::new(&objects)),
                outcome: Arc::new(Mutex::new(Outcome::new(&objects))),
            });
        }
        let budget = |memory| Budget {
            scratch: self.scratch.cap,
            remote_scratch: false,
            copies_uploads: false,
            ..budget(self.job, self.source, self.resources, memory)
        };
        let budget = within_cap(self.resources.memory.amount, |memory| TaskPlan::check(&steps, &budget(memory)))?;
        Ok((TaskPlan::new(steps, &budget)?, work))
    }

    async fn compare(&self, (plan, work): (TaskPlan, Vec<Work>)) -> Result<()> {
        let scratch = self.scratch.store_for(plan.scratch, self.policy).await?;
        let compress_scratch = crate::spill::outgrows_page_cache(plan.scratch);
        let context = Context {
            meter: self.policy.meter.clone(),
            mode: Mode::Verify,
            scratch,
            compress_scratch,
            shared_scratch: None,
        };
        engine::run(&plan, work, &context).await
    }

    /// Compares the metadata, and returns the transfers that would have made the target as it really is.
    async fn metadata(&self, target: &Store, mut choices: Vec<Choice>) -> Result<Vec<Arc<Transfer>>> {
        let source = &self.source.dataset;
        let memory = self.resources.for_metadata(self.job.is_remote()).saturating_sub(source.resident_bytes());
        let found = Dataset::open(target, memory).await.map_err(|error| match error {
            Error::NoDataset { .. } if self.is_recorded => {
                different("", "the target does not open; `rechunk status` says which tasks are missing")
            }
            Error::Metadata { key, problem } if !problem.contains("--max-mem") => different(&key, problem),
            other => other,
        })?;
        let counterpart = |path: &str| found.arrays.binary_search_by(|array| array.path.as_str().cmp(path)).ok();
        for choice in &mut choices {
            let wanted = &source.arrays[choice.array];
            let array = counterpart(&wanted.path).map(|at| &found.arrays[at]);
            choice.shards = None;
            if let Some(array) = array.filter(|array| array.shape.len() == wanted.shape.len()) {
                choice.chunks.clone_from(&array.chunks);
            }
        }
        // The target's own codecs decode it, so the source's need not exist in its format.
        let compressor = self.job.options.request.compressor.as_ref();
        let converted = zarr::convert(source, &choices, Some(found.format), compressor)
            .or_else(|_| zarr::convert(source, &choices, Some(found.format), Some(&"none".parse()?)))?;
        let expected =
            parse_documents(converted.documents.into_iter().map(|file| (file.key, file.bytes)), memory).await?;
        compare_nodes(&expected, &found)?;

        // All three are sorted by path, and have the same paths.
        let arrays = choices.iter().zip(converted.transfers).zip(expected.arrays.into_iter().zip(&found.arrays));
        let transfers = arrays.map(|((choice, transfer), (expected, found))| {
            as_found(&source.arrays[choice.array], &transfer, &expected, found)
        });
        let transfers = transfers.collect::<Result<_>>()?;
        drop(expected.groups);
        compare_consolidated(target, &found, self.is_recorded, memory).await?;
        tracing::info!("the metadata agrees");
        Ok(transfers)
    }
}

/// `transfer`, with the encoding of the array that was `found` for its target.
fn as_found(source: &Array, transfer: &Transfer, expected: &Array, found: &Array) -> Result<Arc<Transfer>> {
    let (values, expected) = (found.values()?, expected.values()?);
    let is_packed = transfer.target.codecs != expected.codecs;
    let (source, target) = if !is_packed {
        (transfer.source.clone(), values)
    } else if values.codecs == expected.codecs {
        let Encoding { shards, keys, order, .. } = values;
        (transfer.source.clone(), Encoding { shards, keys, order, ..transfer.target.clone() })
    } else {
        (source.values()?, values)
    };
    if source.item != target.item {
        return Err(different(&transfer.path, "its items are stored in another size"));
    }
    let (path, ranges, rewrite) = (transfer.path.clone(), transfer.ranges.clone(), transfer.rewrite.clone());
    Ok(Arc::new(Transfer { path, source, target, ranges, rewrite }))
}
