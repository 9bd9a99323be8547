//! Everything that is opened and checked before a job writes its first byte.

use std::ops::Range;
use std::sync::Arc;

use tracing::info;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::events::Meter;
use crate::plan::Staging;
use crate::record::{ArrayPrint, FORMAT, Fingerprint, Ledger, Place, Record, State};
use crate::setup::{JobSpec, Layout, Output, Purpose, Setup, Survey, fit, predict, upload_rate};
use crate::store::{Location, Pacer};
use crate::target::{Claim, Destination, Recorder, Site, Targets};
use crate::units::Rate;
use crate::version::VERSION;

pub struct Session {
    pub setup: Setup,
    pub layout: Arc<Layout>,
    pub survey: Survey,
    pub fingerprint: Fingerprint,
    /// Not raised yet. Once it is, the stores below make no change without it.
    pub claim: Claim,
    pub state: State,
    pub targets: Targets,
}

impl Session {
    /// Writes nothing.
    pub async fn open(given: &JobSpec, purpose: Purpose, meter: &Arc<Meter>) -> Result<Self> {
        let mut setup = Setup::open(given, purpose, meter).await?;
        let layout = Arc::new(Layout::new(&setup)?);
        info!("source {} ({})", setup.spec.source, setup.source.store.describe());
        if let Some(rate) = upload_rate(&setup.spec.options, if setup.task.is_some() { layout.tasks } else { 1 }) {
            info!("uploads are held to {}", Rate(rate));
            setup.policy.upload = Some(Pacer::new(rate));
        }
        let (destination, state) = setup.places()?;
        let claim = Claim::new(&state.store, destination.name());
        let targets = destination.open(&setup.policy).await?.with_fence(claim.fence());
        let state = State::new(state.store.with_fence(claim.fence()));
        let own = setup.spec.options.task_base.unwrap_or(0) + setup.task.unwrap_or(0);
        info!("target {} ({}), record {}", destination.location(own), targets.store(own).describe(), state.url());

        meter.enter("surveying");
        let survey = Survey::take(&setup.source, &layout.whole.transfers, setup.spare_memory()).await;
        if let Err(Error::BudgetTooSmall { .. }) = survey {
            // Too little for one coordinate: the planner knows what is enough for all of the job.
            predict(&setup, &layout, None)?;
        }
        let survey = survey?;
        let fingerprint = fingerprint(&setup, &layout, &survey, destination);
        Ok(Self { setup, layout, survey, fingerprint, claim, state, targets })
    }

    pub fn recorder(&self) -> Recorder<'_> {
        let is_task = self.setup.task.is_some() || self.setup.spec.stage.is_some();
        Recorder { state: &self.state, targets: &self.targets, fingerprint: &self.fingerprint, is_task }
    }

    pub fn ledger(&self) -> Ledger {
        self.state.ledger(&self.fingerprint)
    }

    /// The store that `task` writes to.
    pub fn output(&self, task: u32) -> Result<Arc<Output>> {
        self.layout.output(&self.setup.source, task)
    }

    /// See [`fit`].
    pub fn fit(&self, recorded: Option<&[Option<Staging>]>) -> Result<Vec<Option<Staging>>> {
        fit(&self.setup, &self.layout, self.setup.limits.memory.amount, self.tasks(), recorded)
    }

    /// The tasks that this process runs, counted from 0.
    pub fn tasks(&self) -> Range<u32> {
        self.setup.task.map_or(0..self.layout.tasks, |task| task..task + 1)
    }

    /// A task's id, as the user counts.
    pub fn id(&self, task: u32) -> u32 {
        self.fingerprint.task_base + task
    }

    pub fn site(&self, output: &Arc<Output>) -> Site {
        let (layout, whole) = (self.layout.clone(), output.clone());
        Site {
            store: self.targets.store(self.id(output.part.unwrap_or(0))),
            ledger: self.state.ledger(&self.fingerprint),
            manifest: output.manifest.clone(),
            tasks: output.part.map_or(0..self.layout.tasks, |task| task..task + 1),
            owned: Some(Arc::new(move |task| layout.owned(&whole, task))),
        }
    }

    pub fn new_record(&self, stagings: Vec<Option<Staging>>) -> Record {
        let target = Place::of(&self.targets.destination.location(0)).location;
        let identity = serde_json::json!([self.fingerprint.id(), stagings, target]).to_string();
        Record {
            format: FORMAT,
            version: VERSION.to_owned(),
            by_init: self.setup.purpose == Purpose::Init,
            source: Place::of(&self.setup.spec.source),
            shared_scratch: self.setup.spec.shared_scratch.as_ref().map(Place::of),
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
    layout: &Layout,
    survey: &Survey,
    destination: &Destination,
) -> Fingerprint {
    let place = |location: &Location| match location.local_path() {
        Some(_) => location.canonical(),
        None => location.path().trim_matches('/').to_owned(),
    };
    let arrays = layout.whole.transfers.iter().enumerate().map(|(number, transfer)| {
        (transfer.path.clone(), ArrayPrint::new(source.array(number), transfer, survey.digests[number].versions))
    });
    Fingerprint {
        source: place(&spec.source),
        zarr_format: source.format().to_string(),
        tasks: layout.tasks,
        task_base: spec.options.task_base.unwrap_or(0),
        split: source.resolved.slabs.as_ref().map(|slabs| format!("{}={}", slabs.dim, slabs.length)),
        parts: destination.template.as_ref().map(|template| template.text().to_owned()),
        shared_scratch: spec.shared_scratch.as_ref().map(place),
        arrays: Arc::new(arrays.collect()),
    }
}
