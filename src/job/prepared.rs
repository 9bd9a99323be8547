//! Everything that is opened and checked before a job writes its first byte.

use std::ops::Range;
use std::sync::Arc;

use tracing::info;
use xxhash_rust::xxh3::xxh3_64;

use super::finalize::settle;
use super::own_survey;
use super::recorded::RecordedSpec;
use super::revision::{Goal, Publisher, decide};
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::plan::SharedStaging;
use crate::record::{ArrayPrint, Fingerprint, Ledger, Phase, Record, RecordFolder, Revision, StoredLocation};
use crate::setup::{
    Division, JobSpec, Limits, Output, Plan, Purpose, Setup, Survey, Unopened, choose_compressors, fit, place_name,
    predict, upload_rate,
};
use crate::store::{Pacer, Store};
use crate::target::{Claim, Destination, Precedence, Recorder, Revising, TargetStore, Targets};
use crate::units::Rate;
use crate::version::VERSION;
use crate::zarr::LeftOut;

pub struct Prepared {
    pub setup: Setup,
    pub division: Arc<Division>,
    pub survey: Survey,
    /// If the survey covers only what this task reads: the grids by which it reads that.
    pub surveyed_for: Option<Vec<Option<SharedStaging>>>,
    pub fingerprint: Fingerprint,
    pub revision: Option<Revision>,
    /// Whether that would change nothing.
    pub is_needless: bool,
    /// Not raised yet. Once it is, the stores below make no change without it.
    pub claim: Claim,
    precedence: Precedence,
    pub folder: RecordFolder,
    pub targets: Targets,
}

impl Prepared {
    /// Writes nothing, unless it finds a revision that was cut off while it was being published.
    pub async fn open(given: &JobSpec, purpose: Purpose, meter: &Arc<Meter>) -> Result<Self> {
        loop {
            let unopened = Unopened::recall(given, purpose, meter).await?;
            let open = unopened.record().filter(|record| record.open_revision().is_some() && !given.overwrite);
            // The record of a target that has been deleted is stale.
            if let Some(record) = open.filter(|record| record.phase() != Some(Phase::Writing))
                && unopened.is_occupied().await?
            {
                let memory = Limits::new(&given.options, &record.options, purpose)?.for_metadata(given.is_remote());
                Box::pin(settle(&RecordedSpec::of(given)?, memory / 2)).await?;
                continue;
            }
            let state = |record: &Record| (record.fingerprint.clone(), record.phase());
            let seen = open.map(state).zip(unopened.folder().cloned());
            let prepared = Box::pin(async { Self::new(unopened.open(meter).await?).await }).await;
            // The last task of a revision may have published it while this one looked at the target.
            let Some(((fingerprint, phase), folder)) = seen else { return prepared };
            if !folder.read().await?.is_some_and(|now| now.fingerprint == fingerprint && now.phase() != phase) {
                return prepared;
            }
        }
    }

    /// Writes nothing.
    pub async fn new(mut setup: Setup) -> Result<Self> {
        settle_compressors(&mut setup).await?;
        let (division, meter) = (Division::new(&setup)?, setup.policy.meter.clone());
        info!("source {} ({})", setup.spec.sources[0], setup.source.store.describe());
        if let Some(rate) = upload_rate(&setup.spec.options, if setup.task.is_some() { division.tasks } else { 1 }) {
            info!("uploads are held to {}", Rate(rate));
            setup.policy.upload = Some(Pacer::new(rate));
            meter.outflow.rate.add(rate);
        }
        let (destination, folder) = setup.places()?;
        let claim = Claim::new(&folder.store, destination.name());
        let targets = destination.open(&setup.policy).await?.with_fence(claim.fence());
        let folder = RecordFolder::new(folder.store.with_fence(claim.fence()));
        let own = setup.spec.options.task_base.unwrap_or(0) + setup.task.unwrap_or(0);
        info!("target {} ({}), record {}", destination.location(own), targets.store(own).describe(), folder.url());

        meter.enter("surveying");
        let surveying = async {
            let fingerprint = |digests: &[u128]| fingerprint(&setup, &division, digests, destination);
            if let Some((survey, record)) =
                own_survey::take(&setup, &division, (&folder, &targets), fingerprint).await?
            {
                return Ok((survey, record.fingerprint, Some(record.stagings)));
            }
            let survey = Survey::take(&setup.source, &division.whole.transfers, setup.spare_memory()).await?;
            let digests: Vec<u128> = survey.digests.iter().map(|digest| digest.versions).collect();
            Ok((survey, fingerprint(&digests), None))
        };
        let surveyed = surveying.await;
        if let Err(Error::BudgetTooSmall { .. }) = surveyed {
            // Too little for one coordinate: the planner knows what is enough for all of the job.
            predict(&setup, &division, None)?;
        }
        let (survey, mut fingerprint, surveyed_for) = surveyed?;

        let goal = Goal {
            setup: &setup,
            division: &division,
            survey: &survey,
            fingerprint: &fingerprint,
            folder: &folder,
            targets: &targets,
        };
        let course = Box::pin(decide(&goal)).await?;
        let (revision, is_needless) = (course.revision, course.is_needless);
        let mut division = match &revision {
            Some(revision) => division.revised(&revision.change, revision.is_done()),
            None => division,
        };
        division.warnings.extend(course.warnings.into_iter().chain(LeftOut::warnings(&survey.left_out)));
        meter.leave_out(setup.source.dataset.left_out.iter().chain(&survey.left_out).map(|left_out| &left_out.path));
        fingerprint.revision = revision.as_ref().map(Revision::id);
        let division = Arc::new(division);
        let precedence = Precedence::default();
        Ok(Self {
            setup,
            division,
            survey,
            surveyed_for,
            fingerprint,
            revision,
            is_needless,
            claim,
            precedence,
            folder,
            targets,
        })
    }

    /// Lets another task write to `store` what all of them would. Returns whether it `is_done`.
    pub async fn give_way<F>(&self, store: &Store, is_done: impl Fn() -> F) -> Result<bool>
    where
        F: Future<Output = Result<bool>>,
    {
        Ok(self.setup.task.is_some() && store.is_bucket() && self.precedence.give_way(&self.claim, is_done).await?)
    }

    /// Its revision, unless that has been published.
    pub fn open_revision(&self) -> Option<&Revision> {
        self.revision.as_ref().filter(|revision| !revision.is_done())
    }

    pub fn publisher(&self) -> Publisher<'_> {
        let Self { setup, fingerprint, folder, targets, .. } = self;
        let (shared_scratch, policy) = (setup.spec.shared_scratch.as_ref(), &setup.policy);
        Publisher { folder, targets, fingerprint, shared_scratch, policy, memory: setup.spare_memory() / 2 }
    }

    pub fn recorder(&self) -> Recorder<'_> {
        let is_task = self.setup.task.is_some() || self.setup.spec.stage.is_some();
        let (options, is_archive) = (&self.setup.spec.options, self.setup.source.archive.is_some());
        Recorder {
            folder: &self.folder,
            targets: &self.targets,
            fingerprint: &self.fingerprint,
            options,
            is_archive,
            is_task,
        }
    }

    pub fn ledger(&self) -> Ledger {
        self.folder.ledger(&self.fingerprint)
    }

    /// The store that `task` writes to.
    pub fn output(&self, task: u32) -> Result<Arc<Output>> {
        self.division.output(&self.setup.source, task)
    }

    /// See [`predict`].
    pub fn plan(&self, recorded: Option<&[Option<SharedStaging>]>) -> Result<(Plan, Vec<Option<SharedStaging>>)> {
        let (mut plan, stagings) = predict(&self.setup, &self.division, recorded)?;
        plan.up_to_date = self.open_revision().map(|_| self.is_needless);
        Ok((plan, stagings))
    }

    /// See [`fit`].
    pub fn fit(&self, recorded: Option<&[Option<SharedStaging>]>) -> Result<Vec<Option<SharedStaging>>> {
        fit(&self.setup, &self.division, self.setup.limits.memory.amount, self.tasks(), recorded)
    }

    /// The tasks that this process runs, counted from 0.
    pub fn tasks(&self) -> Range<u32> {
        self.setup.task.map_or(0..self.division.tasks, |task| task..task + 1)
    }

    /// A task's id, as the user counts.
    pub fn id(&self, task: u32) -> u32 {
        self.fingerprint.task_base + task
    }

    pub fn target(&self, output: &Arc<Output>) -> TargetStore {
        let (division, whole) = (self.division.clone(), output.clone());
        let store = self.targets.store(self.id(output.part.unwrap_or(0)));
        let revising = Revising::new(&self.fingerprint, self.revision.as_ref());
        TargetStore {
            store: if revising.is_some() { store.replacing() } else { store },
            revising,
            ledger: self.folder.ledger(&self.fingerprint),
            manifest: output.manifest.clone(),
            tasks: self.fingerprint.writers_of(output.part),
            owned: Some(Arc::new(move |task| division.owned(&whole, task))),
        }
    }

    pub fn new_record(&self, stagings: Vec<Option<SharedStaging>>) -> Record {
        let target = StoredLocation::of(&self.targets.destination.location(0)).location;
        let identity = serde_json::json!([self.fingerprint.id(), stagings, target]).to_string();
        Record {
            format: Record::format_for(&self.setup.spec.options, &stagings, self.revision.is_some()),
            version: VERSION.to_owned(),
            by_init: self.setup.purpose == Purpose::Init,
            source: StoredLocation::of(&self.setup.spec.sources[0]),
            further_sources: Some(self.setup.spec.sources.len() - 1).filter(|&count| count > 0),
            shared_scratch: self.setup.spec.shared_scratch.as_ref().map(StoredLocation::of),
            options: self.setup.spec.options.clone(),
            fingerprint: self.fingerprint.clone(),
            compressors: self.setup.source.chosen_compressors.clone(),
            stagings,
            intermediate: xxh3_64(identity.as_bytes()),
            spoiled_by: None,
            revision: self.revision.clone(),
            origin: self
                .open_revision()
                .and(self.setup.earlier.record.as_ref())
                .and_then(Record::full_job)
                .cloned()
                .map(Box::new),
        }
    }
}

/// Chooses for `auto`, unless this is a plan that reads no data.
pub async fn settle_compressors(setup: &mut Setup) -> Result<()> {
    if setup.purpose == Purpose::Plan && !setup.spec.sample {
        return Ok(());
    }
    let chosen = Box::pin(choose_compressors(setup)).await;
    if let Err(Error::BudgetTooSmall { .. }) = chosen {
        // The planner knows what is enough for all of the job.
        predict(setup, &Division::new(setup)?, None)?;
    }
    chosen
}

fn fingerprint(
    Setup { spec, source, .. }: &Setup,
    division: &Division,
    digests: &[u128],
    destination: &Destination,
) -> Fingerprint {
    let arrays = division.whole.transfers.iter().enumerate().map(|(number, transfer)| {
        (transfer.path.clone(), ArrayPrint::new(source.array(number), transfer, &spec.options.joining, digests[number]))
    });
    Fingerprint {
        source: spec.source_name(),
        zarr_format: source.format().to_string(),
        tasks: division.tasks,
        task_base: spec.options.task_base.unwrap_or(0),
        split: source.resolved.slabs.as_ref().map(|slabs| format!("{}={}", slabs.dim, slabs.length)),
        parts: destination.template.as_ref().map(|template| template.text().to_owned()),
        shared_scratch: spec.shared_scratch.as_ref().map(place_name),
        arrays: Arc::new(arrays.collect()),
        revision: None,
    }
}
