//! From a plan and its stores to a run of the engine.

use std::sync::{Arc, Mutex};

use crate::budget::lock;
use crate::engine::{self, Context, Mode, Outcome, Stored, Work};
use crate::error::Result;
use crate::events::Meter;
use crate::plan::TaskPlan;
use crate::spill::Compression;
use crate::store::{Caching, Store};
use crate::zarr::Transfer;

/// The stores of one run of the engine.
pub struct Execution<'a> {
    pub mode: Mode,
    /// See [`Context::revision`].
    pub revision: Option<String>,
    pub meter: &'a Arc<Meter>,
    pub source: &'a Store,
    pub target: Store,
    pub scratch: Option<Store>,
    pub shared_scratch: Option<Store>,
}

/// The array of one step. The objects that its outcome holds already are skipped.
pub struct StepArray {
    pub number: usize,
    pub transfer: Arc<Transfer>,
    pub stored: Arc<Stored>,
    pub outcome: Arc<Mutex<Outcome>>,
}

impl Execution<'_> {
    /// `arrays` has one for each step of `plan`.
    pub async fn run(self, plan: &TaskPlan, arrays: Vec<StepArray>) -> Result<()> {
        let Self { mode, revision, meter, source, target, scratch, shared_scratch } = self;
        let compression = Compression::for_local(plan.scratch);
        // Scratch that is only packed is small enough to stay in the page cache.
        let (target, scratch) = match (scratch, compression) {
            (None, _) => (target, None),
            (scratch, Compression::Packing) => (target.with_caching(Caching::WrittenBack), scratch),
            (Some(scratch), _) => (target, Some(scratch.with_caching(Caching::WrittenBack))),
        };
        let work = |StepArray { number, transfer, stored, outcome }| {
            let mut finished = lock(&outcome).written.clone();
            finished.add(&lock(&outcome).empty);
            let (source, target, finished) = (source.clone(), target.clone(), Arc::new(finished));
            Work { array: number, transfer, stored, source, target, finished, outcome }
        };
        let work = arrays.into_iter().map(work).collect();
        engine::run(plan, work, &Context { meter: meter.clone(), mode, revision, scratch, shared_scratch, compression })
            .await
    }
}
