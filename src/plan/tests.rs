use fastrand::Rng;

use super::*;
use crate::error::Error;
use crate::grid::{ChunkSet, Region, SourceAxis, product};

const GB: u64 = 1_000_000_000;

fn spec(shape: &[u64], item: u64, source: &[u64], target: &[u64]) -> ArraySpec {
    let coding = |chunk| Coding { encoded: product(chunk) * item + 16, workspace: 2_000_000, ..Coding::default() };
    let axis = |(&len, &chunk)| SourceAxis::new(chunk, &(0..len).into());
    ArraySpec {
        axes: shape.iter().zip(source).map(axis).collect(),
        item,
        source_item: item,
        content: Content::Items,
        source_shape: shape.to_vec(),
        source_shards: None,
        source_order: (0..shape.len()).collect(),
        grain: None,
        can_hold_chunks: true,
        holds_chunks: false,
        decode_effort: 1,
        present: None,
        chunks: target.to_vec(),
        shards: None,
        has_index_first: false,
        decode: coding(source),
        encode: coding(target),
    }
}

fn budget(memory: u64) -> Budget {
    let (remote_source, remote_target, remote_scratch) = (false, false, false);
    Budget {
        memory,
        threads: 8,
        scratch: None,
        resident: 0,
        remote_source,
        remote_target,
        remote_scratch,
        cheap_ranges: true,
        copies_uploads: false,
        whole_uploads: false,
    }
}

fn plan(spec: &ArraySpec, budget: &Budget) -> crate::Result<TaskPlan> {
    TaskPlan::new(vec![(spec.clone(), Route::Own(spec.whole()))], budget)
}

fn read_factor(plan: &TaskPlan) -> f64 {
    plan.steps[0].costs.source_bytes as f64 / plan.steps[0].spec.needed_bytes() as f64
}

fn era5() -> ArraySpec {
    spec(&[350_640, 721, 1440], 4, &[31, 721, 1440], &[350_640, 10, 10])
}

fn random_spec(random: &mut Rng, longest: u64) -> ArraySpec {
    let shape: Vec<u64> = (0..random.usize(..5)).map(|_| random.u64(1..=longest)).collect();
    let mut grid = || shape.iter().map(|&len| (random.u64(1..=len) >> random.u32(..10)).max(1)).collect::<Vec<_>>();
    let mut spec = spec(&shape, 4, &grid(), &grid());
    spec.shards = (random.u8(..4) == 0).then(|| spec.chunks.iter().map(|chunk| chunk * random.u64(1..5)).collect());
    spec
}

#[test]
fn large_jobs_read_the_source_about_once_in_few_requests() {
    for (spec, memory, strategy) in [
        (era5(), 20 * GB, Strategy::TwoStage),
        (spec(&[11_087, 2500, 10_000], 2, &[40, 1024, 1024], &[128, 128, 128]), 8 * GB, Strategy::Direct),
        (spec(&[1_000_000, 1000, 1000], 4, &[1, 100, 100], &[1000, 10, 10]), 4 * GB, Strategy::Direct),
    ] {
        let plan = plan(&spec, &budget(memory)).unwrap();
        assert_eq!(plan.steps[0].strategy, strategy);
        assert!(plan.peak_memory <= memory && read_factor(&plan) <= 1.25, "{plan:?}");
        assert!(plan.steps[0].costs.scratch_requests <= 250_000, "{plan:?}");
    }
}

#[test]
fn capped_scratch_is_kept_by_reading_again() {
    for (cap, factors) in [(400 * GB, 4.0..=5.0), (0, 73.0..=146.0)] {
        let plan = plan(&era5(), &Budget { scratch: Some(cap), ..budget(20 * GB) }).unwrap();
        assert_eq!(plan.steps[0].strategy, Strategy::Rescan);
        assert!(plan.scratch <= cap && factors.contains(&read_factor(&plan)), "{}", read_factor(&plan));
    }
}

#[test]
fn a_plan_fits_its_budget_or_names_one_that_works() {
    let mut random = Rng::with_seed(1);
    for _ in 0..400 {
        let spec = random_spec(&mut random, 2000);
        let scratch = random.bool().then(|| random.u64(..100 * GB) >> random.u32(..20));
        let mut budget =
            Budget { scratch, remote_target: random.bool(), ..budget(random.u64(..10 * GB) >> random.u32(..10)) };
        if let Err(Error::BudgetTooSmall { smallest, .. }) = plan(&spec, &budget) {
            assert!(plan(&spec, &Budget { memory: smallest / 10 * 9, ..budget.clone() }).is_err());
            budget.memory = smallest;
        }
        let plan = plan(&spec, &budget).unwrap();
        assert!(plan.peak_memory <= budget.memory && plan.scratch <= scratch.unwrap_or(u64::MAX), "{plan:?}");
        assert!(plan.steps[0].block_memory <= plan.pools.hold && plan.open_objects > 0, "{plan:?}");
    }
}

#[test]
fn every_object_has_exactly_one_owner() {
    let mut random = Rng::with_seed(2);
    for _ in 0..300 {
        let specs: Vec<ArraySpec> = (0..random.usize(1..5)).map(|_| random_spec(&mut random, 12)).collect();
        let shares: Vec<Share> = divide(&specs, random.u32(1..40)).concat();
        for (array, spec) in specs.iter().enumerate() {
            let objects = |region: &Region| region.cells_touched(spec.object());
            let mut owned = ChunkSet::new(&objects(&spec.whole()).shape());
            for share in shares.iter().filter(|share| share.array == array) {
                assert!(objects(&share.region).indices().all(|index| owned.insert(&index)), "{share:?}");
            }
            assert_eq!(owned.len(), objects(&spec.whole()).len());
        }
    }
}

#[test]
fn tasks_are_even_and_cut_between_source_chunks_where_they_can() {
    let spec = spec(&[9600, 720, 1440], 4, &[24, 720, 1440], &[96, 8, 8]);
    let regions: Vec<Region> = divide(std::slice::from_ref(&spec), 19).concat().into_iter().map(|s| s.region).collect();
    assert_eq!(regions.iter().map(|region| spec.steps(region).len()).sum::<u64>(), 400);
    assert!(regions.len() == 19 && regions.iter().all(|region| (480..=576).contains(&region.shape()[0])));
    assert_eq!(stage(&spec, &Shares::Listed(regions), 19, GB), None);
}

#[test]
fn tasks_that_share_an_intermediate_read_the_source_once_in_few_requests() {
    for (tasks, most, remote_scratch) in [(200, 500_000, true), (200, 500_000, false), (1000, 2_500_000, true)] {
        let (spec, budget) = (era5(), Budget { remote_scratch, ..budget(20 * GB) });
        let shares: Vec<Region> = divide(&[era5()], tasks).concat().into_iter().map(|share| share.region).collect();
        let listed = Shares::Listed(shares.clone());
        let grid = SharedGrid::new(&spec, &stage(&spec, &listed, tasks, 20 * GB / 3).unwrap(), listed).unwrap();
        let scatter = (0..tasks).map(|task| Route::Scatter(grid.clone(), grid.blocks_of(task, tasks).collect()));
        let mut costs = Costs::default();
        for route in scatter.chain(shares.into_iter().map(|share| Route::Gather(grid.clone(), share))) {
            costs += TaskPlan::new(vec![(spec.clone(), route)], &budget).unwrap().steps[0].costs;
        }
        assert_eq!(costs.source_bytes, spec.needed_bytes());
        assert!(costs.scratch_requests <= most, "{tasks} tasks: {costs:?}");
    }
}

#[test]
fn recorded_write_blocks_must_suit_the_shards() {
    let spec = ArraySpec { shards: Some(vec![16, 32]), ..spec(&[16, 256], 4, &[1, 256], &[8, 8]) };
    for (write, suits) in [([8, 24], true), ([16, 64], true), ([16, 48], false), ([8, 64], false)] {
        let staging =
            serde_json::from_value(serde_json::json!({"read": [4, 1], "write": write, "cut": write})).unwrap();
        assert_eq!(SharedGrid::new(&spec, &staging, Shares::Listed(Vec::new())).is_ok(), suits, "{write:?}");
    }
}

#[test]
fn a_shard_of_a_prime_count_of_chunks_is_read_once() {
    for chunk in [4096, 4000] {
        let shard = GB.next_multiple_of(chunk);
        let spec = ArraySpec { shards: Some(vec![shard]), ..spec(&[GB], 4, &[1_000_000], &[chunk]) };
        let plan = plan(&spec, &Budget { scratch: Some(0), ..budget(GB) }).unwrap();
        assert!(read_factor(&plan) <= 1.25, "{plan:?}");
    }
}

#[test]
fn a_source_chunk_of_nearly_half_the_cap_is_read_once() {
    for (target, scratch) in [([100, 50, 50], Some(0)), ([1000, 50, 50], None), ([64, 64, 64], None)] {
        let spec = ArraySpec { decode_effort: 8, ..spec(&[1000, 1000, 1000], 4, &[100, 1000, 1000], &target) };
        let budget = |memory| Budget { threads: 2, scratch, ..budget(memory) };
        let Err(Error::BudgetTooSmall { smallest, .. }) = plan(&spec, &budget(GB / 10)) else { panic!("it fits") };
        for plan in [GB, smallest].map(|memory| plan(&spec, &budget(memory)).unwrap()) {
            assert!(read_factor(&plan) <= 1.25 && plan.peak_memory <= GB, "{plan:?}");
        }
    }
}

/// The bytes that a plan moves, with a request taken for a small read. Not the planner's own measure.
fn burden(plan: &TaskPlan) -> f64 {
    let Step { spec, costs, staging, .. } = &*plan.steps[0];
    let data = spec.bytes(&spec.whole().shape()) as f64;
    let requests = costs.read_requests as f64 + costs.write_requests as f64 + costs.scratch_requests as f64;
    costs.source_bytes as f64 + data * if staging.is_some() { 3.0 } else { 1.0 } + requests * 16_384.0
}

#[test]
fn a_slightly_different_length_or_cap_costs_about_the_same() {
    let mut random = Rng::with_seed(3);
    for _ in 0..400 {
        let rank = random.usize(1..4);
        let longest = [2 * GB, 100_000, 3000][rank - 1];
        let shape: Vec<u64> = (0..rank).map(|_| random.u64(longest / 10..longest)).collect();
        let mut grid = || {
            let any =
                || shape.iter().map(|&len| (random.u64(1..=len) >> random.u32(..20 / rank as u32)).max(1)).collect();
            std::iter::repeat_with(any)
                .find(|chunks: &Vec<u64>| (2_000..100_000_000).contains(&product(chunks)))
                .unwrap()
        };
        let (source, target, is_one_shard) = (grid(), grid(), random.bool());
        let scratch = random.bool().then_some(0);
        let planned = |shape: &[u64], memory: u64| {
            let shard = shape.iter().zip(&target).map(|(len, &chunk)| len.next_multiple_of(chunk)).collect();
            let spec = ArraySpec { shards: is_one_shard.then_some(shard), ..spec(shape, 4, &source, &target) };
            plan(&spec, &Budget { scratch, ..budget(memory) })
        };
        // Right above the smallest cap, a little more of it is many times the room for blocks.
        let Err(Error::BudgetTooSmall { smallest, .. }) = planned(&shape, 0) else { panic!("it fits") };
        let memory = (smallest as f64 * 1.5 * 30f64.powf(random.f64())) as u64;
        let mut nudged = |value: u64| (value as f64 * (0.99 + 0.02 * random.f64())) as u64;
        let (other_shape, other_memory) = (shape.iter().map(|&len| nudged(len)).collect::<Vec<_>>(), nudged(memory));
        let plan = planned(&shape, memory).unwrap();
        for other in [planned(&other_shape, memory).unwrap(), planned(&shape, other_memory).unwrap()] {
            let ratio = burden(&plan) / burden(&other);
            assert!((0.5..=2.0).contains(&ratio), "{ratio:.2} times:\n{plan:?}\n{other:?}");
        }
    }
}

/// Tasks of one job may run under different versions, so these are the results of version 0.1.0, for good. Another
/// division needs a new format of the record.
#[test]
fn the_division_into_tasks_is_that_of_the_first_release() {
    let volume = ArraySpec {
        shards: Some(vec![512, 512, 512]),
        ..spec(&[11_087, 2500, 10_000], 2, &[40, 1024, 1024], &[128, 128, 128])
    };
    let slabs = spec(&[9600, 720, 1440], 4, &[24, 720, 1440], &[96, 8, 8]);
    let (time, scalar, empty) = (spec(&[9600], 8, &[24], &[9600]), spec(&[], 8, &[], &[]), spec(&[0], 4, &[1], &[1]));
    let small = (1..40).map(|n| spec(&[7 * n, 100 - n], 1 << (n % 4), &[n, 9], &[5, n])).collect();
    let jobs = [vec![era5()], vec![volume], vec![slabs.clone(), scalar, time, empty, slabs], small];

    let digest = |specs: &Vec<ArraySpec>| {
        let mut numbers = Vec::new();
        for tasks in (1..=40).chain([64, 200, 1000]) {
            for (task, shares) in (0..).zip(divide(specs, tasks)) {
                for Share { array, region } in shares {
                    numbers.extend([task, array as u64]);
                    numbers.extend(region.0.iter().flat_map(|range| [range.start, range.end]));
                }
            }
        }
        xxhash_rust::xxh3::xxh3_64(crate::text::join(numbers, " ").as_bytes())
    };
    assert_eq!(
        jobs.each_ref().map(digest),
        [12018614893685381016, 14995776228177883561, 16904212071179980078, 12987251604359668041]
    );

    let staging: SharedStaging =
        serde_json::from_str(r#"{"read": [30, 1, 1], "write": [350640, 10, 270], "cut": [350640, 10, 270]}"#).unwrap();
    let grid = SharedGrid::new(&era5(), &staging, Shares::Listed(Vec::new())).unwrap();
    assert_eq!([0, 1, 9, 18].map(|task| grid.blocks_of(task, 19)), [0..20, 20..40, 180..199, 359..378]);
}
