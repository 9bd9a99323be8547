//! Everything that is opened and checked before a job writes its first byte.

use std::ops::Range;
use std::sync::Arc;

use tracing::info;
use xxhash_rust::xxh3::xxh3_64;

use super::own_survey;
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::plan::SharedStaging;
use crate::record::{ArrayPrint, Fingerprint, Ledger, Record, RecordFolder, StoredLocation};
use crate::setup::{Division, JobSpec, Output, Purpose, Setup, Survey, fit, predict, upload_rate};
use crate::store::{Location, Pacer};
use crate::target::{Claim, Destination, Recorder, TargetStore, Targets};
use crate::units::Rate;
use crate::version::VERSION;

pub struct Prepared {
    pub setup: Setup,
    pub division: Arc<Division>,
    pub survey: Survey,
    /// If the survey covers only what this task reads: the grids by which it reads that.
    pub surveyed_for: Option<Vec<Option<SharedStaging>>>,
    pub fingerprint: Fingerprint,
    /// Not raised yet. Once it is, the stores below make no change without it.
    pub claim: Claim,
    pub folder: RecordFolder,
    pub targets: Targets,
}

impl Prepared {
    /// Writes nothing.
    pub async fn open(given: &JobSpec, purpose: Purpose, meter: &Arc<Meter>) -> Result<Self> {
        let mut setup = Setup::open(given, purpose, meter).await?;
        let division = Arc::new(Division::new(&setup)?);
        info!("source {} ({})", setup.spec.sources[0], setup.source.store.describe());
        if let Some(rate) = upload_rate(&setup.spec.options, if setup.task.is_some() { division.tasks } else { 1 }) {
            info!("uploads are held to {}", Rate(rate));
            setup.policy.upload = Some(Pacer::new(rate));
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
        let (survey, fingerprint, surveyed_for) = surveyed?;
        Ok(Self { setup, division, survey, surveyed_for, fingerprint, claim, folder, targets })
    }

    pub fn recorder(&self) -> Recorder<'_> {
        let is_task = self.setup.task.is_some() || self.setup.spec.stage.is_some();
        Recorder { folder: &self.folder, targets: &self.targets, fingerprint: &self.fingerprint, is_task }
    }

    pub fn ledger(&self) -> Ledger {
        self.folder.ledger(&self.fingerprint)
    }

    /// The store that `task` writes to.
    pub fn output(&self, task: u32) -> Result<Arc<Output>> {
        self.division.output(&self.setup.source, task)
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
        TargetStore {
            store: self.targets.store(self.id(output.part.unwrap_or(0))),
            ledger: self.folder.ledger(&self.fingerprint),
            manifest: output.manifest.clone(),
            tasks: output.part.map_or(0..self.division.tasks, |task| task..task + 1),
            owned: Some(Arc::new(move |task| division.owned(&whole, task))),
        }
    }

    pub fn new_record(&self, stagings: Vec<Option<SharedStaging>>) -> Record {
        let target = StoredLocation::of(&self.targets.destination.location(0)).location;
        let identity = serde_json::json!([self.fingerprint.id(), stagings, target]).to_string();
        Record {
            format: Record::format_for(&stagings),
            version: VERSION.to_owned(),
            by_init: self.setup.purpose == Purpose::Init,
            source: StoredLocation::of(&self.setup.spec.sources[0]),
            further_sources: Some(self.setup.spec.sources.len() - 1).filter(|&count| count > 0),
            shared_scratch: self.setup.spec.shared_scratch.as_ref().map(StoredLocation::of),
            options: self.setup.spec.options.clone(),
            fingerprint: self.fingerprint.clone(),
            stagings,
            intermediate: xxh3_64(identity.as_bytes()),
            spoiled_by: None,
        }
    }
}

fn fingerprint(
    Setup { spec, source, .. }: &Setup,
    division: &Division,
    digests: &[u128],
    destination: &Destination,
) -> Fingerprint {
    let place = |location: &Location| match location.local_path() {
        Some(_) => location.canonical(),
        None => location.path().trim_matches('/').to_owned(),
    };
    let arrays = division.whole.transfers.iter().enumerate().map(|(number, transfer)| {
        (transfer.path.clone(), ArrayPrint::new(source.array(number), transfer, &spec.options.joining, digests[number]))
    });
    let sources = match &spec.sources[..] {
        [_, _, ..] => {
            // Their order shows in the arrays, where it matters. A shell's depends on its language.
            let digest =
                spec.sources.iter().fold(0u64, |sum, source| sum.wrapping_add(xxh3_64(place(source).as_bytes())));
            format!("{} locations ({digest:016x})", spec.sources.len())
        }
        sources => place(&sources[0]),
    };
    Fingerprint {
        source: sources,
        zarr_format: source.format().to_string(),
        tasks: division.tasks,
        task_base: spec.options.task_base.unwrap_or(0),
        split: source.resolved.slabs.as_ref().map(|slabs| format!("{}={}", slabs.dim, slabs.length)),
        parts: destination.template.as_ref().map(|template| template.text().to_owned()),
        shared_scratch: spec.shared_scratch.as_ref().map(place),
        arrays: Arc::new(arrays.collect()),
    }
}
