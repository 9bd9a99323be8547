//! Planning from metadata alone, as arrays and jobs grow: `cargo bench --bench planner`.

use divan::Bencher;
use rechunk::{Job, Size};
use serde_json::json;

fn main() {
    divan::main();
}

/// Times the plan for turning `hours` global maps into time series.
fn plan(bencher: Bencher, hours: u64, configure: impl FnOnce(Job) -> Job) {
    let source = tempfile::tempdir().expect("a temporary folder");
    let metadata = json!({
        "zarr_format": 2, "shape": [hours, 721, 1440], "chunks": [1, 721, 1440], "dtype": "<f4", "order": "C",
        "fill_value": 0, "filters": null, "compressor": {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1},
    });
    std::fs::write(source.path().join(".zarray"), metadata.to_string()).expect("room for the metadata");
    let job = Job::from_source(source.path()).chunks("744,10,10".parse().expect("valid chunks"));
    let job = configure(job.max_mem("2GB".parse::<Size>().expect("a valid size")).threads(8));
    bencher.bench_local(|| job.plan().expect("a plan"));
}

/// A month, forty years, and an array of 10⁸ target chunks.
#[divan::bench(args = [744, 350_640, 7_200_000], max_time = 2)]
fn by_hours(bencher: Bencher, hours: u64) {
    plan(bencher, hours, |job| job);
}

#[divan::bench(args = [2, 20, 200], max_time = 2)]
fn by_tasks(bencher: Bencher, tasks: u32) {
    plan(bencher, 350_640, |job| job.tasks(tasks));
}
