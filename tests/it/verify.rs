//! `rechunk verify`.

use std::fs;

use crate::support::{Array, Run, Sandbox, wait_until, write_group};

const VERIFY: &str = "verify --source in --target out";

fn rechunked(options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let (v, time) = (Array::new(&[12, 18], &[1, 18]).dims(&["time", "x"]), Array::new(&[12], &[5]).dims(&["time"]));
    write_group(sandbox.path("in"), &[("v", &v), ("w", &v), ("time", &time)]);
    fs::write(sandbox.path("in/.zattrs"), r#"{"title": "maps", "missing": NaN}"#).unwrap();
    sandbox.run(&format!("--source in --target out --chunks time=-1,x=4 {options}")).succeeds();
    sandbox.run(VERIFY).succeeds();
    sandbox
}

fn replace(sandbox: &Sandbox, name: &str, old: &str, new: &str) {
    let text = fs::read_to_string(sandbox.path(name)).unwrap();
    assert!(text.contains(old), "{text}");
    fs::write(sandbox.path(name), text.replacen(old, new, 1)).unwrap();
}

#[test]
fn an_earlier_runs_throttle_is_not_inherited() {
    let sandbox = rechunked("--max-bandwidth 1GB --max-read-bandwidth 1GB --job-bandwidth 1GB");
    // At this rate it would never end.
    sandbox.edit_json("out.rechunk/job.json", |record| record["options"]["max_read_bandwidth"] = 1.into());
    let mut verify = sandbox.start(VERIFY);
    wait_until(|| verify.try_wait().unwrap().is_some());
    assert!(!Run::wait(verify).succeeds().stderr.contains("held to"));
}

#[test]
fn one_flipped_bit() {
    let sandbox = rechunked("");
    let mut chunk = fs::read(sandbox.path("out/w/0.2")).unwrap();
    chunk[4 * (5 * 4 + 1)] ^= 1;
    fs::write(sandbox.path("out/w/0.2"), &chunk).unwrap();
    let number = u32::from_le_bytes(chunk[4 * (5 * 4 + 1)..][..4].try_into().unwrap());
    let said = sandbox.run(VERIFY).exits(1).says("'w'").says("(5, 9)");
    said.says(&format!("the source has {}, and", number ^ 1)).says(&format!("0.2 has {number}"));
}

#[test]
fn another_fill_value() {
    let sandbox = rechunked("");
    sandbox.edit_json("out/v/.zarray", |array| array["fill_value"] = 7.into());
    sandbox.run(VERIFY).exits(1).says("fill value: the source has 0, and the target has 7");
}

#[test]
fn attributes_that_the_source_changes_later_are_a_warning() {
    let sandbox = rechunked("");
    replace(&sandbox, "in/.zattrs", "\"maps\"", "\"charts\"");
    sandbox.edit_json("in/v/.zattrs", |attributes| attributes["last_updated"] = "today".into());
    sandbox.run(VERIFY).succeeds().says("warning").says("'title', 'v:last_updated'");
    let chunk = fs::read(sandbox.path("out/w/0.2")).unwrap();
    fs::copy(sandbox.path("out/w/0.1"), sandbox.path("out/w/0.2")).unwrap();
    sandbox.run(VERIFY).exits(1).says("at index");
    fs::write(sandbox.path("out/w/0.2"), chunk).unwrap();
    replace(&sandbox, "out/.zattrs", "\"maps\"", "\"plans\"");
    sandbox.run(VERIFY).exits(1).says("the source as recorded has \"maps\"").says("plans");

    sandbox.run("--source in --target out --chunks time=-1,x=4 --update").succeeds();
    assert!(!sandbox.run(VERIFY).succeeds().stderr.contains("warning"));
    replace(&sandbox, "in/.zattrs", "\"charts\"", "\"maps\"");
    fs::remove_dir_all(sandbox.path("out.rechunk")).unwrap();
    sandbox.run(VERIFY).exits(1).says("'title'");
}

#[test]
fn one_deleted_chunk() {
    let sandbox = rechunked("");
    fs::remove_file(sandbox.path("out/v/0.4")).unwrap();
    sandbox.run(VERIFY).exits(1).says("v/0.4").says("missing");
}

#[test]
fn one_changed_attribute_in_any_copy_of_it() {
    for (options, document) in [("", "out/.zattrs"), ("", "out/.zmetadata"), ("--zarr-format 3", "out/zarr.json")] {
        let sandbox = rechunked(options);
        replace(&sandbox, document, "\"maps\"", "\"charts\"");
        sandbox.run(VERIFY).exits(1).says("'title'").says("charts");
    }
}

#[test]
fn consolidated_metadata_that_describes_other_chunks() {
    let sandbox = rechunked("--zarr-format 3 --vars v");
    replace(&sandbox, "out/zarr.json", " 4\n", " 6\n");
    sandbox.run(VERIFY).exits(1).says("consolidated").says("(12, 6)");
}

#[test]
fn a_missing_array_and_an_unpublished_target() {
    let sandbox = rechunked("");
    fs::remove_dir_all(sandbox.path("out/w")).unwrap();
    sandbox.run(VERIFY).exits(1).says("'w'").says("missing from the target");
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    sandbox.run(VERIFY).exits(1).says("does not open");
}

#[test]
fn a_selection_and_a_conversion_come_from_the_record_or_the_options() {
    let sandbox = rechunked("--vars v --isel time=3:10 --shards time=-1,x=8 --compressor gzip:1");
    fs::remove_dir_all(sandbox.path("out.rechunk")).unwrap();
    sandbox.run(&format!("{VERIFY} --vars v --isel time=3:10")).succeeds();
    sandbox.run(&format!("{VERIFY} --vars v")).exits(1).says("shape");
    sandbox.run(&format!("{VERIFY} --vars v --isel time=2:9")).exits(1).says("at index");
}

#[test]
fn a_target_that_another_tool_wrote() {
    let sandbox = Sandbox::new();
    Array::new(&[9, 14], &[2, 14]).write(sandbox.path("in"));
    Array::new(&[9, 14], &[9, 3]).write(sandbox.path("out"));
    sandbox.run(VERIFY).succeeds();
    assert!(!sandbox.path("out.rechunk").exists());
    replace(&sandbox, "out/.zarray", "<u4", "<i4");
    sandbox.run(VERIFY).exits(1).says("data type");
}
