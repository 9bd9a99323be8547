//! Reads the sample of one array.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::sites::{Allowance, Site, sites};
use crate::block::{self, Layout};
use crate::engine::{self, Context, Mode, Outcome, Work, describe_sample};
use crate::error::Result;
use crate::events::Meter;
use crate::grid::{ChunkSet, Region, product};
use crate::plan::{Budget, Route, TaskPlan};
use crate::setup::weight::filled_bytes;
use crate::spill::Compression;
use crate::store::Store;
use crate::zarr::Transfer;

pub struct Sample {
    sites: Vec<(Site, Vec<u8>)>,
    /// The source chunks that were read for it: their decoded size, that without their padding, and their stored size.
    pub fetched_bytes: u64,
    pub filled_bytes: u64,
    pub download_bytes: u64,
    /// How long that took, and with how many threads.
    pub seconds: f64,
    pub threads: usize,
    /// Whether its chunks have the shape of the target's.
    pub has_real_shape: bool,
}

/// One of a sample's chunks, ready for the codecs.
pub struct Chunk<'a> {
    pub items: &'a [u8],
    /// Without its padding.
    pub filled_bytes: u64,
}

impl Sample {
    /// `budget` has room for it beside the engine. The array must have items, of a fixed size.
    pub async fn take(
        source: &Store,
        transfer: &Transfer,
        anchors: &[Vec<u64>],
        allowance: Allowance,
        budget: &Budget,
    ) -> Result<Self> {
        let sites = sites(transfer, anchors, allowance);
        let steps = sites
            .iter()
            .map(|site| describe_sample(&site.transfer))
            .map(|spec| (spec.clone(), Route::Own(spec.whole())));
        let only_reading = Budget {
            scratch: Some(0),
            cheap_ranges: false,
            remote_target: false,
            remote_scratch: false,
            copies_uploads: false,
            ..budget.clone()
        };
        let plan = TaskPlan::new(steps.collect(), &only_reading)?;

        let meter = Arc::<Meter>::default();
        let context = Context {
            meter: meter.clone(),
            mode: Mode::Sample,
            revision: None,
            scratch: None,
            shared_scratch: None,
            compression: Compression::Packing,
        };
        let started = Instant::now();
        let items = engine::read(&plan, sites.iter().map(|site| work(source, site)).collect(), &context).await?;
        let seconds = started.elapsed().as_secs_f64();

        let fetched_bytes = plan.steps.iter().map(|step| step.costs.source_bytes).sum();
        let read_factor =
            fetched_bytes as f64 / plan.steps.iter().map(|step| step.spec.needed_bytes()).sum::<u64>() as f64;
        Ok(Self {
            fetched_bytes,
            filled_bytes: (sites.iter().map(|site| filled_bytes(&site.transfer)).sum::<u64>() as f64 * read_factor)
                as u64,
            download_bytes: meter.source.bytes.get(),
            seconds,
            threads: plan.threads,
            has_real_shape: sites.iter().all(|site| site.window == transfer.target.chunks),
            sites: sites.into_iter().zip(items).map(|(site, items)| fold(site, items)).collect(),
        })
    }

    /// From each site in turn, so that the first few speak for all.
    pub fn chunks(&self) -> impl Iterator<Item = Chunk<'_>> {
        let counts = self.sites.iter().map(|(site, _)| product(&site.transfer.target.objects()));
        (0..counts.max().unwrap_or(0)).flat_map(|number| {
            self.sites.iter().filter_map(move |(site, items)| {
                let (target, item) = (&site.transfer.target, site.transfer.target.fill.len() as u64);
                let items = items.chunks_exact((product(&target.chunks) * item) as usize).nth(number as usize)?;
                let cell = Region::cell(&Region::whole(&target.objects()).index_at(number), &target.chunks);
                Some(Chunk { items, filled_bytes: cell.intersect(&Region::whole(&target.shape)).len() * item })
            })
        })
    }
}

fn work(source: &Store, Site { transfer, .. }: &Site) -> Work {
    let objects = transfer.target.objects();
    Work {
        array: 0,
        transfer: Arc::new(transfer.clone()),
        stored: Arc::default(),
        source: source.clone(),
        target: source.clone(),
        finished: Arc::new(ChunkSet::new(&objects)),
        outcome: Arc::new(Mutex::new(Outcome::new(&objects))),
    }
}

/// Lays the windows of each chunk one after another.
fn fold(site: Site, mut items: Vec<u8>) -> (Site, Vec<u8>) {
    let target = &site.transfer.target;
    if site.window != target.chunks {
        let layout =
            |cell: &[u64]| Layout::cells(&Region::whole(&target.chunks), cell, &target.order, target.fill.len());
        let (whole, in_windows) = (layout(&target.chunks), layout(&site.window));
        for chunk in items.chunks_exact_mut(whole.len() as usize) {
            block::copy(&Vec::from(&*chunk), &whole, chunk, &in_windows);
        }
    }
    (site, items)
}
