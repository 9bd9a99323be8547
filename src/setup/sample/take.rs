//! Reads the sample of one array.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::screen::{Kept, Screened, screen};
use super::sites::{Allowance, Site, sites};
use crate::block::{self, Layout};
use crate::engine::{self, Context, Mode, Outcome, Work, describe_sample};
use crate::error::Result;
use crate::events::Meter;
use crate::grid::{ChunkSet, Region, product, unravel};
use crate::plan::{Budget, Route, TaskPlan};
use crate::setup::weight::filled_bytes;
use crate::spill::Compression;
use crate::store::Store;
use crate::zarr::{Encoding, Transfer};

const MOST_KEPT_AT_A_SITE: u64 = 256;
/// A window with fewer items may be all fill by chance.
const TELLING_WINDOW: u64 = 256;

pub struct Sample {
    /// For each site: what was seen there, and the items of the chunks that were kept.
    sites: Vec<(Screened, Vec<u8>)>,
    /// The decoded size of the chunks that were screened, without their padding, and the share of them that is stored.
    pub screened_bytes: u64,
    pub occupied: f64,
    /// The source chunks that were read for it: their decoded size, that without their padding, and their stored size.
    pub fetched_bytes: u64,
    pub filled_bytes: u64,
    pub download_bytes: u64,
    /// How long that took, times the threads that it had.
    pub seconds: f64,
    /// Whether its chunks have the shape of the target's.
    pub has_real_shape: bool,
}

/// One of a sample's chunks, ready for the codecs.
pub struct Chunk<'a> {
    pub items: &'a [u8],
    /// How many of the screened chunks it stands for, and what share of their detail.
    pub count: f64,
    pub share: f64,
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
        let (started, mut screened) = (Instant::now(), Vec::new());
        let visit =
            |at: usize, items: &[u8]| screened.push(keep(&sites[at], items, allowance.bytes / sites.len() as u64));
        let gathering =
            engine::read(&plan, sites.iter().map(|site| work(source, site)).collect(), &context, visit).await?;
        let seconds = started.elapsed().as_secs_f64() * plan.threads as f64 - gathering.as_secs_f64();
        let targets = || sites.iter().map(|site| &site.transfer.target);
        let windows: f64 = sites.iter().map(|site| windows_in(site, &Region::whole(&site.transfer.target.shape))).sum();
        let occupied: f64 = sites.iter().zip(&screened).map(|(site, kept)| occupied_windows(site, kept)).sum();

        let fetched_bytes = plan.steps.iter().map(|step| step.costs.source_bytes).sum();
        let read_factor =
            fetched_bytes as f64 / plan.steps.iter().map(|step| step.spec.needed_bytes()).sum::<u64>() as f64;
        Ok(Self {
            fetched_bytes,
            filled_bytes: (sites.iter().map(|site| filled_bytes(&site.transfer)).sum::<u64>() as f64 * read_factor)
                as u64,
            download_bytes: meter.source.bytes.get(),
            seconds,
            screened_bytes: targets().map(|target| product(&target.shape) * target.fill.len() as u64).sum(),
            occupied: occupied / windows,
            has_real_shape: sites.iter().all(|site| site.window == transfer.target.chunks),
            sites: screened,
        })
    }

    /// From each site in turn, so that the first few speak for all.
    pub fn chunks(&self) -> impl Iterator<Item = Chunk<'_>> {
        let all_detail: u64 = self.sites.iter().map(|(seen, _)| seen.detail).sum();
        let most = self.sites.iter().map(|(seen, _)| seen.kept.len()).max().unwrap_or(0);
        (0..most).flat_map(move |at| {
            self.sites.iter().filter_map(move |(seen, items)| {
                let Kept { count, detail, .. } = *seen.kept.get(at)?;
                let items = items.chunks_exact(items.len() / seen.kept.len()).nth(at)?;
                Some(Chunk { items, count, share: detail / all_detail as f64 })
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

/// Screens the chunks of a site, and copies up to so many `bytes` of them, with their windows one after another.
fn keep(Site { transfer, window }: &Site, items: &[u8], bytes: u64) -> (Screened, Vec<u8>) {
    let Encoding { chunks, order, fill, has_fill, .. } = &transfer.target;
    let layout = |cell: &[u64]| Layout::cells(&Region::whole(chunks), cell, order, fill.len());
    let (whole, in_windows) = (layout(chunks), layout(window));
    let (len, most) = (whole.len() as usize, (bytes / whole.len()).clamp(1, MOST_KEPT_AT_A_SITE));
    let screened = screen(items.chunks_exact(len), fill.len(), has_fill.then_some(fill), most);
    let mut copies = vec![0; screened.kept.len() * len];
    for (kept, copy) in screened.kept.iter().zip(copies.chunks_exact_mut(len)) {
        block::copy(&items[kept.number * len..][..len], &whole, copy, &in_windows);
    }
    (screened, copies)
}

/// How many windows a `region` of the site's target has.
fn windows_in(Site { transfer, window }: &Site, region: &Region) -> f64 {
    product(&region.intersect(&Region::whole(&transfer.target.shape)).split_counts(window)) as f64
}

/// Each window of a site stands for a real chunk. So many of those would be stored: not those over a mask, for one.
fn occupied_windows(site @ Site { transfer, window }: &Site, (screened, items): &(Screened, Vec<u8>)) -> f64 {
    let target @ Encoding { chunks, fill, .. } = &transfer.target;
    let windows_of =
        |number: usize| windows_in(site, &Region::cell(&unravel(number as u64, &target.objects()), chunks));
    let in_occupied_chunks: f64 = screened.occupied.iter().map(|&number| windows_of(number)).sum();
    if !target.has_fill || product(window) < TELLING_WINDOW || screened.occupied.is_empty() {
        return in_occupied_chunks;
    }
    let (mut occupied, mut all) = (0.0, 0.0);
    for (kept, items) in screened.kept.iter().zip(items.chunks_exact(product(chunks) as usize * fill.len())) {
        let windows = items.chunks_exact(product(window) as usize * fill.len());
        occupied += kept.count * windows.filter(|items| !block::is_filled(items, fill)).count() as f64;
        all += kept.count * windows_of(kept.number);
    }
    in_occupied_chunks * occupied / all
}
