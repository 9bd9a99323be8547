//! Random arrays, grids and budgets, against an `ndarray` oracle.

mod oracle;

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use object_store::memory::InMemory;

use super::*;
use crate::error::Error;
use crate::error::Result;
use crate::events::Meter;
use crate::grid::{ChunkSet, Picks, Region, product};
use crate::plan::{ArraySpec, Budget, Costs, Route, SharedGrid, Shares, Strategy, TaskPlan, divide, stage};
use crate::spill::Compression;
use crate::store::{Location, Policy, Store};
use crate::zarr::codec::Chain;
use crate::zarr::{Compressor, Encoding, Keys, Shards, Transfer};
use oracle::Ids;

const CASES: u64 = 240;
const DEADLOCKED_AFTER: std::time::Duration = std::time::Duration::from_secs(120);

fn random_encoding(random: &mut Rng, shape: &[u64], item: Option<usize>, has_fill: bool) -> Encoding {
    let lengths = |random: &mut Rng, len: u64| [1, len, len, random.u64(1..=len + 2), random.u64(1..=len.div_ceil(4))];
    let mut grid = || shape.iter().map(|&len| lengths(random, len)[random.usize(..5)]).collect::<Vec<u64>>();
    let few = |chunks: &Vec<u64>| product(&Region::whole(shape).split_counts(chunks)) <= 200;
    let chunks = std::iter::repeat_with(&mut grid).find(few).unwrap();
    let mut order: Vec<usize> = (0..shape.len()).collect();
    if random.u8(..3) == 0 {
        random.shuffle(&mut order);
    }
    let shard: Vec<u64> =
        chunks.iter().zip(shape).map(|(chunk, len)| chunk * random.u64(1..=len.div_ceil(*chunk))).collect();
    let compressor: Compressor = ["none", "blosc:lz4:5:shuffle", "zstd:1"][random.usize(..3)].parse().unwrap();
    Encoding {
        shape: shape.to_vec(),
        shards: (random.u8(..4) == 0).then(|| Shards::new(&shard, &chunks).unwrap()),
        codecs: Chain::new(compressor.codec(item.unwrap_or(1)).into_iter().collect()),
        fill: oracle::item(0, item),
        keys: Keys::V3,
        chunks,
        order,
        item,
        has_fill,
    }
}

fn random_transfer(random: &mut Rng) -> Transfer {
    let rank = [0, 1, 2, 2, 2, 3, 3, 3, 4, 5][random.usize(..10)];
    let longest = [1, 3000, 150, 30, 12, 7][rank];
    let shape: Vec<u64> = (0..rank).map(|_| random.u64(longest / 3 + 1..=longest)).collect();
    let item = [None, Some(1), Some(2), Some(3), Some(4), Some(8), Some(64), Some(200), Some(200)][random.usize(..9)];
    let has_fill = random.u8(..6) > 0;
    let source = random_encoding(random, &shape, item, has_fill);

    let selects = random.u8(..3) == 0;
    let mut select = |&len: &u64| if selects { Picks::random(random, len) } else { Picks::from(0..len) };
    let picks: Vec<Picks> = shape.iter().map(&mut select).collect();
    let selected: Vec<u64> = picks.iter().map(Picks::len).collect();
    let mut target = random_encoding(random, &selected, item, has_fill);
    if !selects && random.u8(..6) == 0 {
        target = Encoding { shards: source.shards.clone().filter(|_| random.bool()), ..source.clone() };
    }
    let items = crate::zarr::DataType::from_numpy(&format!("V{}", source.fill.len().max(1))).unwrap();
    Transfer {
        path: String::new(),
        source,
        target,
        items,
        picks,
        rewrite: None,
        rounding: None,
        members: None,
        base: None,
    }
}

struct Case {
    random: Rng,
    transfer: Arc<Transfer>,
    stored: Arc<Stored>,
    expected: Ids,
    store: Store,
    _folder: tempfile::TempDir,
}

impl Case {
    async fn new(seed: u64) -> Self {
        Self::such_that(seed, |_| true).await
    }

    async fn such_that(seed: u64, suits: fn(&Transfer) -> bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let transfer = std::iter::repeat_with(|| random_transfer(&mut random)).find(suits).unwrap();
        let Transfer { source, picks, .. } = &transfer;
        let shape = &source.shape;
        let (total, gaps) = (product(shape) as u32, random.u8(..3) == 0);
        let kept = if gaps { random.u32(..total)..random.u32(..=total) } else { 0..total };
        let ids = (0..total).map(|position| if kept.contains(&position) { position + 1 } else { 0 });
        let ids =
            Ids::from_shape_vec(shape.iter().map(|&len| len as usize).collect::<Vec<_>>(), ids.collect()).unwrap();

        let folder = tempfile::tempdir().unwrap();
        let location =
            if random.bool() { folder.path().into() } else { Location::in_store(Arc::new(InMemory::new()), "") };
        let store = Store::open(&location, "source", &Policy::default()).await.unwrap().transient();
        let present = oracle::write(&store.sub("source"), &ids, source).await;
        Self {
            stored: Arc::new(Stored { present: random.bool().then_some(present), ..Stored::default() }),
            expected: oracle::select(&ids, picks),
            transfer: Arc::new(transfer),
            random,
            store,
            _folder: folder,
        }
    }

    /// A budget a little above the least that `attempt` accepts.
    fn tight<T>(&mut self, attempt: impl Fn(&Budget) -> Result<T>) -> T {
        let remote = self.store.is_remote();
        let data = self.expected.len() as u64 * self.transfer.source.item.unwrap_or(0) as u64;
        let mut budget = Budget {
            memory: 0,
            threads: self.random.usize(1..4),
            scratch: [None, None, Some(0), Some(data / 2)][self.random.usize(..4)],
            resident: 0,
            remote_source: remote && self.random.bool(),
            cheap_ranges: true,
            remote_target: remote,
            remote_scratch: remote,
            copies_uploads: remote,
            whole_uploads: false,
        };
        let spare =
            if self.transfer.source.item.is_none() { 8 << 20 } else { self.random.u64(..=data) >> self.random.u8(..3) };
        loop {
            match attempt(&budget) {
                Err(Error::BudgetTooSmall { smallest, .. }) => budget.memory = smallest + spare,
                outcome => return outcome.unwrap(),
            }
        }
    }

    async fn run(&mut self, spec: &ArraySpec, route: Route, finished: &ChunkSet, mode: Mode) -> Result<Run> {
        let plan = self.tight(|budget| TaskPlan::new(vec![(spec.clone(), route.clone())], budget));
        let scratch = tempfile::tempdir().unwrap();
        let context = Context {
            revision: None,
            meter: Arc::default(),
            mode,
            scratch: Some(Store::open(&scratch.path().into(), "scratch", &Policy::default()).await?.transient()),
            compression: if self.random.bool() { Compression::Packing } else { Compression::Adaptive },
            shared_scratch: Some(self.store.sub("shared")),
        };
        let outcome = Arc::new(Mutex::new(Outcome::new(&self.transfer.target.objects())));
        let work = Work {
            array: 0,
            transfer: self.transfer.clone(),
            stored: self.stored.clone(),
            source: self.store.sub("source"),
            target: self.store.sub("target"),
            finished: Arc::new(finished.clone()),
            outcome: outcome.clone(),
        };
        let running = tokio::time::timeout(DEADLOCKED_AFTER, run(&plan, vec![work], &context));
        running.await.unwrap_or_else(|_| panic!("deadlock in {plan:?}"))?;
        let left = context.scratch.as_ref().unwrap().list("", &mut |entry| panic!("{} is left", entry.key)).await;
        left.unwrap();
        if matches!(route, Route::Own(_)) {
            assert!(context.meter.peak_scratch.get() <= plan.scratch, "{plan:?}");
        }
        let (step, outcome) = (&plan.steps[0], outcome.lock().unwrap().clone());
        let in_bands = step.staging.is_some() && step.band.iter().zip(&step.wave).any(|(band, wave)| band < wave);
        assert!(context.meter.scratch_in_use.get() == 0 || !matches!(route, Route::Own(_)));
        Ok(Run { strategy: step.strategy, in_bands, predicted: step.costs, meter: context.meter, outcome })
    }

    fn no_objects(&self) -> ChunkSet {
        ChunkSet::new(&self.transfer.target.objects())
    }

    /// A random set of target objects, with up to this share of them.
    fn some_objects(&mut self, most: f64) -> ChunkSet {
        let (mut some, share) = (self.no_objects(), most * self.random.f64());
        let objects = Region::whole(&self.transfer.target.objects());
        objects.indices().filter(|_| self.random.f64() < share).for_each(|index| _ = some.insert(&index));
        some
    }

    /// Whether no chunk is absent or all fill, so that a plan from metadata alone can be exact.
    fn is_predictable(&self) -> bool {
        let Transfer { source, target, .. } = &*self.transfer;
        source.item.is_some_and(|item| item > 1)
            && !self.expected.iter().any(|&id| id == 0)
            && source.shards.is_none()
            && target.shards.is_none()
    }

    async fn check(&self, runs: &[Run], skipped: &ChunkSet) {
        oracle::check(&self.store.sub("target"), &self.expected, &self.transfer.target, skipped).await;
        let objects = product(&self.transfer.target.objects()) - skipped.len();
        let sum = |count: fn(&Run) -> u64| runs.iter().map(count).sum::<u64>();
        assert_eq!(sum(|run| run.meter.written.get() + run.meter.empty.get()), objects, "each object is finished once");
        assert_eq!(sum(|run| run.outcome.written.len() + run.outcome.empty.len()), objects);
        for Run { predicted, meter, .. } in runs.iter().filter(|_| self.is_predictable() && skipped.is_empty()) {
            let made = [&meter.source, &meter.target, &meter.scratch].map(|traffic| traffic.requests.get());
            assert_eq!(made, [predicted.read_requests, predicted.write_requests, predicted.scratch_requests]);
        }
    }
}

struct Run {
    strategy: Strategy,
    in_bands: bool,
    predicted: Costs,
    meter: Arc<Meter>,
    outcome: Outcome,
}

#[tokio::test(flavor = "multi_thread")]
async fn every_strategy_gives_the_oracles_result_with_the_predicted_requests() {
    let mut reached = HashSet::new();
    for seed in 0..CASES * 5 / 4 {
        println!("seed {seed}");
        // Few cases are large enough to be scanned again.
        let suits = if seed < CASES { |_: &Transfer| true } else { is_a_transposition };
        let mut case = Case::such_that(seed, suits).await;
        let (spec, none) = (describe(&case.transfer, &case.stored), case.no_objects());
        let run = case.run(&spec, Route::Own(spec.whole()), &none, Mode::Write).await.unwrap();
        reached.extend(case.is_predictable().then_some(run.strategy));
        case.check(&[run], &none).await;
    }
    assert_eq!(reached.len(), 4, "{reached:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn finished_objects_are_not_written_again() {
    for seed in CASES..CASES * 5 / 4 {
        println!("seed {seed}");
        let mut case = Case::new(seed).await;
        let (spec, finished) = (describe(&case.transfer, &case.stored), case.some_objects(1.0));
        let run = case.run(&spec, Route::Own(spec.whole()), &finished, Mode::Write).await.unwrap();
        case.check(&[run], &finished).await;
    }
}

/// Whether each chunk of either side meets many of the other's.
fn is_a_transposition(Transfer { source, target, .. }: &Transfer) -> bool {
    let met = |one: &[u64], other: &[u64]| product(&Region::whole(one).split_counts(other));
    source.item >= Some(64) && met(&source.chunks, &target.chunks).min(met(&target.chunks, &source.chunks)) >= 24
}

#[tokio::test(flavor = "multi_thread")]
async fn scratch_in_bands_gives_the_oracles_result_also_for_shards_and_when_resuming() {
    let mut reached = HashSet::new();
    for seed in 3 * CASES..CASES * 7 / 2 {
        println!("seed {seed}");
        let mut case = Case::such_that(seed, is_a_transposition).await;
        let (spec, finished) = (describe(&case.transfer, &case.stored), case.some_objects((seed % 2) as f64));
        let run = case.run(&spec, Route::Own(spec.whole()), &finished, Mode::Write).await.unwrap();
        reached.extend(run.in_bands.then_some((spec.shards.is_some(), finished.is_empty())));
        case.check(&[run], &finished).await;
    }
    assert_eq!(reached.len(), 4, "{reached:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_make_one_target_with_or_without_a_shared_intermediate() {
    let mut staged = 0;
    for seed in 2 * CASES..CASES * 9 / 4 {
        println!("seed {seed}");
        let mut case = Case::new(seed).await;
        let (spec, none, tasks) = (describe(&case.transfer, &case.stored), case.no_objects(), case.random.u32(2..6));
        let shares = divide(std::slice::from_ref(&spec), tasks).concat();
        let regions: Vec<Region> = shares.into_iter().map(|share| share.region).collect();
        let staging = stage(&spec, &Shares::Listed(regions.clone()), tasks, u64::MAX).filter(|_| seed % 4 > 0);
        let mut routes: Vec<Route> = regions.iter().cloned().map(Route::Own).collect();
        if let Some(staging) = staging {
            let grid = SharedGrid::new(&spec, &staging, Shares::Listed(regions.clone())).unwrap();
            let scatter = (0..tasks).map(|task| Route::Scatter(grid.clone(), grid.blocks_of(task, tasks).collect()));
            routes = scatter.chain(regions.into_iter().map(|region| Route::Gather(grid.clone(), region))).collect();
            staged += 1;
        }
        let mut runs = Vec::new();
        for route in routes {
            runs.push(case.run(&spec, route, &none, Mode::Write).await.unwrap());
        }
        case.check(&runs, &none).await;
    }
    assert!(staged >= 10, "{staged}");
}

#[tokio::test(flavor = "multi_thread")]
async fn verifying_accepts_the_right_target_and_misses_no_object() {
    for seed in 3 * CASES..CASES * 13 / 4 {
        println!("seed {seed}");
        let mut case = Case::new(seed).await;
        let (spec, none, target) =
            (describe_check(&case.transfer, &case.stored), case.no_objects(), case.store.sub("target"));
        oracle::write(&target, &case.expected, &case.transfer.target).await;
        case.run(&spec, Route::Own(spec.whole()), &none, Mode::Verify).await.unwrap();

        let mut keys = Vec::new();
        let mut note = |entry: crate::store::Entry| {
            keys.push(entry.key);
            ControlFlow::Continue(())
        };
        target.list("", &mut note).await.unwrap();
        if case.transfer.target.has_fill && !keys.is_empty() {
            target.delete(vec![keys.swap_remove(case.random.usize(..keys.len()))]).await.unwrap();
        } else {
            oracle::write(&target, &(&case.expected + 1), &case.transfer.target).await;
        }
        let outcome = case.run(&spec, Route::Own(spec.whole()), &none, Mode::Verify).await;
        assert!(matches!(outcome, Err(Error::Different { .. })), "{:?}", outcome.err());
    }
}
