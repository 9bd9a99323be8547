//! Source chunks that take much of the cap.

use rechunk::Size;

use crate::support::{Array, Sandbox};

/// The two caps of a refusal: the one that reads the source once, if it is another, and the smallest.
fn advised(sandbox: &Sandbox, line: &str) -> (Option<u64>, u64) {
    let refusal = sandbox.run(&format!("{line} --max-mem 1MB")).exits(2).stderr;
    let size = |text: &str| text.parse::<Size>().unwrap().0;
    let (rest, smallest) = refusal.rsplit_once(": the smallest that works is ").expect(&refusal);
    (rest.split_once("reads the source once with ").map(|(_, cap)| size(cap)), size(smallest))
}

fn read_factor(sandbox: &Sandbox, line: &str, cap: u64) -> f64 {
    sandbox.run(&format!("plan {line} --max-mem {cap} --json")).succeeds().json()["source_read_factor"]
        .as_f64()
        .unwrap()
}

#[test]
fn they_are_read_once_at_the_smallest_cap() {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[20, 500, 470], &[8, 500, 500]));
    array.write(sandbox.path("in"));
    for (target, chunks, options) in [("direct", [8, 50, 40], "--max-scratch 0"), ("staged", [20, 50, 40], "")] {
        let line = format!("--source in --target {target} --chunks {},50,40 {options} --threads 2", chunks[0]);
        let (reads_once, cap) = advised(&sandbox, &line);
        assert_eq!((reads_once, read_factor(&sandbox, &line, cap)), (None, 1.0));
        sandbox.run(&format!("{line} --max-mem {cap} --report run.json")).succeeds();
        let report = sandbox.read_json("run.json");
        assert!(report["read_requests"] == 3 && report["peak_memory_bytes"].as_u64().unwrap() <= cap, "{report}");
        array.assert_at(sandbox.path(target), &chunks);
    }
}

#[test]
fn a_refusal_names_the_cap_that_reads_the_source_once() {
    let sandbox = Sandbox::new();
    Array::new(&[0, 1000, 1000], &[100, 1000, 1000]).write(sandbox.path("in"));
    sandbox.edit_json("in/.zarray", |array| {
        array["shape"][0] = 1000.into();
        array["compressor"] = serde_json::json!({"id": "zlib", "level": 1});
    });
    let line = "--source in --chunks 1000,50,50 --max-scratch 0 --threads 2";
    let (reads_once, smallest) = advised(&sandbox, &format!("plan {line}"));
    let reads_once = reads_once.expect("the smallest cap holds little of the array");
    assert!(read_factor(&sandbox, line, smallest) > 10.0 && read_factor(&sandbox, line, reads_once / 5 * 4) > 1.25);
    assert_eq!(read_factor(&sandbox, line, reads_once), 1.0);
}
