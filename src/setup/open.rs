//! The one set-up that every verb starts with.

use std::sync::Arc;

use super::checks::{check_names, check_options, check_patterns, task_number, warn_of_undivided};
use super::earlier::Earlier;
use super::limits::Limits;
use super::merge::{Merged, merge};
use super::recall::Recall;
use super::source::Source;
use super::spec::{JobSpec, Purpose};
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::record::{Record, RecordFolder};
use crate::store::Policy;
use crate::target::Destination;
use crate::units::MIB;

/// A job with its options complete and its source open.
pub struct Setup {
    pub purpose: Purpose,
    /// With what the record adds to it.
    pub spec: JobSpec,
    pub limits: Limits,
    pub policy: Policy,
    pub source: Source,
    /// The one task to run, counted from 0.
    pub task: Option<u32>,
    pub is_recorded: bool,
    pub earlier: Earlier,
    /// A plan may have no target, and needs no record if it says what it wants.
    places: Option<(Destination, RecordFolder)>,
}

/// A job whose record has been read, if it needs one.
pub struct Unopened<'a> {
    given: &'a JobSpec,
    purpose: Purpose,
    destination: Option<Destination>,
    recall: Option<Recall>,
}

impl<'a> Unopened<'a> {
    pub async fn recall(given: &'a JobSpec, purpose: Purpose, meter: &Arc<Meter>) -> Result<Self> {
        meter.enter("opening");
        let destination = destination(given, purpose)?;
        let needs_record = purpose != Purpose::Plan || !given.options.has_request() || given.revises();
        let recall = match destination.as_ref().filter(|_| needs_record) {
            Some(destination) => Some(Recall::read(given, destination, purpose, meter).await?),
            None => None,
        };
        Ok(Self { given, purpose, destination, recall })
    }

    pub fn record(&self) -> Option<&Record> {
        self.recall.as_ref()?.record.as_ref()
    }

    pub fn folder(&self) -> Option<&RecordFolder> {
        self.recall.as_ref().map(|recall| &recall.folder)
    }

    /// Whether the recorded job's target holds anything.
    pub async fn is_occupied(&self) -> Result<bool> {
        let Some((recall, record)) = self.recall.as_ref().zip(self.record()) else { return Ok(false) };
        Ok(recall.targets.occupant(record.fingerprint.ids()).await?.is_some())
    }

    pub async fn open(self, meter: &Arc<Meter>) -> Result<Setup> {
        let Merged { mut spec, recorded } = merge(self.given, self.record(), self.purpose)?;
        let one_store_per_task = self.destination.as_ref().is_some_and(|destination| destination.template.is_some());
        if let Some(record) = self.record().filter(|_| one_store_per_task && spec.options.request.append.is_some()) {
            // The parts stay as they are cut and numbered.
            (spec.options.request.split, spec.options.task_base) =
                (record.options.request.split.clone(), record.options.task_base);
        }
        let is_recorded = match (&self.recall, self.record()) {
            (_, Some(record)) if self.purpose == Purpose::Verify => record.full_job().is_some(),
            (recall, _) => recall.as_ref().is_some_and(|recall| recall.is_recorded),
        };
        let Self { purpose, destination, recall, .. } = self;
        let places = destination.zip(recall.as_ref().map(|recall| recall.folder.clone()));

        let written = places.as_ref().filter(|_| purpose.writes());
        if let Some((destination, _)) = written {
            check_names(&spec, spec.sources.iter(), destination, 0..u32::from(!one_store_per_task))?;
            check_patterns(&spec, destination)?;
        }
        let limits = Limits::new(&spec.options, &recorded, purpose)?;
        if spec.update {
            // The update's record takes the place of the one that holds them.
            (spec.options.max_mem, spec.options.threads) =
                (spec.options.max_mem.or(recorded.max_mem), spec.options.threads.or(recorded.threads));
        }
        let chosen = if purpose == Purpose::Run { spec.chosen_task()? } else { None };
        if purpose != Purpose::Verify {
            let searched_in_vain = written.filter(|_| !is_recorded).map(|(_, folder)| folder);
            check_options(&spec, purpose, chosen.is_some(), one_store_per_task, searched_in_vain)?;
        }
        if purpose == Purpose::Run {
            warn_of_undivided(&spec);
        }
        if purpose != Purpose::Plan {
            limits.log();
        }

        let policy = limits.policy(&spec.options, meter);
        let earlier = match recall {
            Some(recall) => Earlier::new(&spec, recall, purpose).await?,
            None => Earlier::default(),
        };
        let source = Source::open(&spec, &earlier, one_store_per_task, purpose, &limits, &policy).await?;
        let base = spec.options.task_base.unwrap_or(0);
        let task = chosen.map(|(id, variable)| task_number(id, variable, base, source.tasks)).transpose()?;
        if let Some((destination, _)) = written {
            let parts = source.archive.iter().flat_map(|archive| &archive.places).map(|place| &place.location);
            check_names(&spec, spec.sources.iter().chain(parts), destination, base..base + source.tasks)?;
        }
        Ok(Setup { purpose, spec, limits, policy, source, task, is_recorded, earlier, places })
    }
}

impl Setup {
    pub async fn open(given: &JobSpec, purpose: Purpose, meter: &Arc<Meter>) -> Result<Self> {
        Unopened::recall(given, purpose, meter).await?.open(meter).await
    }

    /// The memory in which the source is surveyed and an old target is examined, while no pool is in use.
    pub fn spare_memory(&self) -> u64 {
        let room = self.limits.for_metadata(self.spec.is_remote());
        // Where the job does not fit, the planner is about to say so, and has the better advice.
        room.saturating_sub(self.source.resident_bytes(self.limits.memory.amount)).max(2 * MIB)
    }

    /// Where the job writes, and the folder of its record.
    pub fn places(&self) -> Result<&(Destination, RecordFolder)> {
        self.places.as_ref().ok_or_else(Destination::missing)
    }
}

fn destination(given: &JobSpec, purpose: Purpose) -> Result<Option<Destination>> {
    let (target, state) = (given.target.as_ref(), given.state.as_ref());
    match (Destination::new(target, state), purpose) {
        (Err(Error::Missing { .. }), Purpose::Plan) => Ok(None),
        // A target at a root has no room beside it, so it is searched for a record in vain.
        (Err(_), Purpose::Verify) => Destination::new(target, state.or(target)).map(Some),
        (destination, _) => destination.map(Some),
    }
}
