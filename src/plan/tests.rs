use fastrand::Rng;

use super::*;
use crate::error::Error;
use crate::grid::{ChunkSet, Region, SourceAxis, product};

const GB: u64 = 1_000_000_000;

fn spec(shape: &[u64], item: u64, source: &[u64], target: &[u64]) -> ArraySpec {
    let coding = |chunk| Coding { encoded: product(chunk) * item + 16, workspace: 2_000_000, ..Coding::default() };
    let axis = |(&len, &chunk)| SourceAxis::new(chunk, std::slice::from_ref(&(0..len)));
    ArraySpec {
        axes: shape.iter().zip(source).map(axis).collect(),
        item,
        content: Content::Items,
        source_shards: None,
        source_order: (0..shape.len()).collect(),
        grain: None,
        decode_effort: 1,
        present: None,
        chunks: target.to_vec(),
        shards: None,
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
    assert_eq!(stage(&spec, 400, 19, GB), None);
}

#[test]
fn tasks_that_share_an_intermediate_read_the_source_once() {
    let (spec, budget) = (era5(), budget(20 * GB));
    let regions: Vec<Region> = divide(&[era5()], 200).concat().into_iter().map(|share| share.region).collect();
    let staging = stage(&spec, regions.iter().map(|region| spec.steps(region).len()).sum(), 200, 20 * GB / 3).unwrap();
    let read = (0..200).map(|task| {
        let route = Route::Scatter(staging.clone(), staging.blocks_of(&spec, task, 200).collect());
        TaskPlan::new(vec![(spec.clone(), route)], &budget).unwrap().steps[0].costs.source_bytes
    });
    assert_eq!(read.sum::<u64>(), spec.needed_bytes());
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

    let staging: Staging =
        serde_json::from_str(r#"{"read": [30, 1, 1], "write": [350640, 10, 270], "cut": [350640, 10, 270]}"#).unwrap();
    assert_eq!([0, 1, 9, 18].map(|task| staging.blocks_of(&era5(), task, 19)), [0..20, 20..40, 180..199, 359..378]);
}
