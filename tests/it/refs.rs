//! `rechunk refs`: what it refuses, and that its output reads back. Python's readers are tried in `tests/peers`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Array, Sandbox, files_under, snapshot, write_group};

const REFS: &str = "refs parts/*/a.zarr --concat time --output";

fn values() -> Array {
    Array::new(&[22, 6], &[1, 6]).dims(&["time", "x"])
}

/// Three parts, of 8, 8 and 6 steps.
fn parts(options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let x = Array::new(&[6], &[6]).dims(&["x"]);
    write_group(
        sandbox.path("in"),
        &[("v", &values()), ("x", &x), ("time", &Array::new(&[22], &[22]).dims(&["time"]))],
    );
    fs::write(sandbox.path("in/time/0"), (1..=22u32).flat_map(u32::to_le_bytes).collect::<Vec<_>>()).unwrap();
    sandbox.run(&format!("--source in --target parts/{{task:02}}/a.zarr --split time=8 {options}")).succeeds();
    sandbox
}

/// Changes one field of a part's document, which readers then find without the consolidated copy.
fn set(sandbox: &Sandbox, part: &str, document: &str, field: &str, value: Value) {
    let name = format!("parts/{part}/a.zarr/{document}");
    let mut fields = sandbox.read_json(&name);
    fields[field] = value;
    fs::write(sandbox.path(&name), fields.to_string()).unwrap();
    fs::remove_file(sandbox.path(&format!("parts/{part}/a.zarr/.zmetadata"))).ok();
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, part: &str, reason: &str) {
    for output in ["all.parq", "all.json"] {
        sandbox.run(&format!("{REFS} {output}")).exits(2).says(&format!("parts/{part}/a.zarr")).says(reason);
        assert!(!sandbox.path(output).exists());
    }
}

#[test]
fn the_parts_read_back_as_one_store() {
    let sandbox = parts("--chunks time=4,x=4");
    for output in ["all.parq", "all.json"] {
        sandbox.run(&format!("{REFS} {output}")).succeeds().says("3 parts").prints("xr.open_dataset(");
        sandbox.run(&format!("--source {output} --target one --chunks time=5,x=6 --overwrite")).succeeds();
        values().assert_at(sandbox.path("one/v"), &[5, 6]);
    }
}

#[test]
fn a_missing_file_of_records_is_fill_only_when_that_is_allowed() {
    let sandbox = parts("--chunks time=4,x=4");
    sandbox.run(&format!("{REFS} all.parq")).succeeds();
    fs::remove_file(sandbox.path("all.parq/v/refs.0.parq")).unwrap();
    let job = "--source all.parq --target one --chunks time=5,x=6 --tasks 2";
    sandbox.run(job).exits(2).says("refs.0.parq").says("--allow-missing-references");
    sandbox.run(&format!("init {job} --allow-missing-references")).succeeds().says("read as fill");
    for command in ["--task-id 0", "--task-id 1", "verify"] {
        sandbox.run(&format!("{command} --source all.parq --target one")).succeeds();
    }
    assert_eq!(files_under(sandbox.path("one/v")), [".zarray", ".zattrs"]);
    assert!(sandbox.path("one/x/0").exists());
}

#[test]
fn the_data_behind_references_is_never_overwritten() {
    let sandbox = parts("--chunks time=4");
    let before = files_under(sandbox.path("parts"));
    for output in ["all.parq", "all.json"] {
        sandbox.run(&format!("{REFS} {output}")).succeeds();
        let job = format!("--source {output} --target parts/01/a.zarr --chunks time=5 --overwrite");
        sandbox.run(&job).exits(2).says("source's data");
    }
    assert_eq!(files_under(sandbox.path("parts")), before);
}

#[test]
fn a_file_that_was_rewritten_behind_references_is_a_changed_source() {
    let sandbox = Sandbox::new();
    let zarray = json!({"zarr_format": 2, "shape": [8], "chunks": [4], "dtype": "|u1", "order": "C", "fill_value": 0});
    let references = json!({".zarray": zarray.to_string(), "0": ["data.bin", 0, 4], "1": ["data.bin", 4, 4]});
    fs::write(sandbox.path("all.json"), references.to_string()).unwrap();
    fs::write(sandbox.path("data.bin"), [1; 8]).unwrap();
    let task = |id: u32| sandbox.run(&format!("--source all.json --target out --chunks 2 --tasks 2 --task-id {id}"));
    task(0).succeeds();
    fs::write(sandbox.path("data.bin"), [2; 9]).unwrap();
    task(1).exits(2).says("the source changed");
}

#[test]
fn a_missing_last_part_is_known_from_the_record() {
    let sandbox = parts("--chunks time=4");
    fs::remove_dir_all(sandbox.path("parts/02")).unwrap();
    assert_refused(&sandbox, "02", "missing or unfinished");
}

#[test]
fn an_unfinished_part() {
    let sandbox = parts("--chunks time=4");
    for key in files_under(sandbox.path("parts/01")).iter().filter(|key| key.contains("/.z")) {
        fs::remove_file(sandbox.path(&format!("parts/01/{key}"))).unwrap();
    }
    assert_refused(&sandbox, "01", "missing or unfinished");
}

#[test]
fn coordinates_that_overlap() {
    let sandbox = parts("--chunks time=4");
    let times: Vec<u8> = (8..16u32).flat_map(u32::to_le_bytes).collect();
    fs::write(sandbox.path("parts/01/a.zarr/time/0"), times).unwrap();
    assert_refused(&sandbox, "01", "overlaps");
}

#[test]
fn a_part_that_ends_inside_a_chunk_before_the_last() {
    assert_refused(&parts("--chunks time=3"), "00", "no multiple");
}

#[test]
fn an_array_without_the_dimension_that_differs() {
    let sandbox = parts("--chunks time=4");
    fs::write(sandbox.path("parts/02/a.zarr/x/0"), [1; 24]).unwrap();
    assert_refused(&sandbox, "02", "'x' has other values");
}

#[test]
fn parts_that_are_stored_or_packed_differently() {
    for (document, field, value) in [
        ("v/.zarray", "chunks", json!([4, 3])),
        ("v/.zarray", "shape", json!([8, 5])),
        ("v/.zarray", "fill_value", json!(9)),
        ("v/.zarray", "dtype", json!("<i4")),
        ("v/.zarray", "compressor", json!({"id": "zlib", "level": 1})),
        ("v/.zattrs", "scale_factor", json!(0.5)),
        ("v/.zattrs", "units", json!("K")),
        ("time/.zattrs", "units", json!("days since 2000-01-01")),
    ] {
        let sandbox = parts("--chunks time=4");
        set(&sandbox, "01", document, field, value);
        assert_refused(&sandbox, "01", field);
    }
}

#[test]
fn references_that_fail_to_be_replaced_still_open() {
    let sandbox = parts("--chunks time=4");
    for output in ["all.parq", "all.json"] {
        sandbox.run(&format!("{REFS} {output}")).succeeds();
        let mut limited = sandbox.program("bash");
        limited.args(["-c", &format!("set -f; ulimit -f 1; exec \"$0\" {REFS} {output}"), Sandbox::BINARY]);
        crate::support::Run::of(&mut limited).exits(1);
        sandbox.run(&format!("verify --source {output} --target in")).succeeds();
    }
}

#[test]
fn references_still_open_when_their_successors_are_refused_late() {
    let sandbox = parts("--chunks time=4");
    sandbox.run(&format!("{REFS} all.parq")).succeeds();
    let before = snapshot(sandbox.path(""), "all.parq");
    // Its absent chunks are too large to make one of fill values, which shows only when its rows are written.
    write_group(sandbox.path("vast"), &[("v", &Array::new(&[0, 1], &[1, 1]).dims(&["time", "x"]))]);
    sandbox.edit_json("vast/v/.zarray", |zarray| {
        (zarray["shape"], zarray["chunks"]) = (json!([1, 1 << 30]), json!([1, 1 << 30]))
    });
    sandbox.run("refs vast --concat time --output all.parq").exits(2).says("too large");
    assert_eq!(snapshot(sandbox.path(""), "all.parq"), before);
    assert!(!sandbox.path("all.parq.rechunk").exists());
}

#[test]
fn a_file_that_holds_no_references_is_not_replaced() {
    let sandbox = parts("--chunks time=4");
    let consolidated = fs::read_to_string(sandbox.path("parts/00/a.zarr/.zmetadata")).unwrap();
    for (output, file, text) in [
        ("notes.json", "notes.json", r#"{"title": "my notes"}"#),
        ("list.json", "list.json", "[1, 2]"),
        ("empty.json", "empty.json", "{}"),
        ("like.json", "like.json", r#"{"version": 1, "refs": {"paper": "Smith 1999"}}"#),
        ("copy.json", "copy.json", &consolidated),
        ("other/zarr.json", "other/zarr.json", r#"{"zarr_format": 3, "node_type": "group"}"#),
        ("table.parquet", "table.parquet", "PAR1"),
        ("store.parq", "store.parq/.zmetadata", &consolidated),
    ] {
        fs::create_dir_all(sandbox.path(file).parent().unwrap()).unwrap();
        fs::write(sandbox.path(file), text).unwrap();
        sandbox.run(&format!("{REFS} {output}")).exits(2).says("Only references are replaced");
        assert_eq!(fs::read_to_string(sandbox.path(file)).unwrap(), text);
    }
    for text in
        ["", r#"{".zgroup": "{}"}"#, r#"{"version": 1, "templates": {}, "refs": {"a/0": ["x"], "a/.zarray": "{}"}}"#]
    {
        fs::write(sandbox.path("all.json"), text).unwrap();
        sandbox.run(&format!("{REFS} all.json")).succeeds();
    }
}

#[test]
fn a_catalog_keeps_its_bytes_or_is_refused() {
    let sandbox = parts("--chunks time=4");
    let (line, catalog) = (format!("{REFS} all.json --catalog catalog.yaml"), sandbox.path("catalog.yaml"));
    let saved = "\u{feff}# Météo\r\nsources:\n  old: {driver: csv}\r\n".as_bytes();
    fs::write(&catalog, saved).unwrap();
    sandbox.run(&line).succeeds();
    assert!(fs::read(&catalog).unwrap().strip_prefix(saved).unwrap().starts_with(b"  all:\r\n"));

    let latin = [saved, b"# 5 \xb5m\n"].concat();
    fs::write(&catalog, &latin).unwrap();
    sandbox.run(&line).exits(2).says("line 4 is not UTF-8");
    assert_eq!(fs::read(&catalog).unwrap(), latin);
}

#[test]
fn an_output_that_holds_something_else_is_left_alone() {
    let sandbox = parts("--chunks time=4");
    fs::create_dir(sandbox.path("all.parq")).unwrap();
    fs::write(sandbox.path("all.parq/notes.txt"), "mine").unwrap();
    sandbox.run(&format!("{REFS} all.parq")).exits(2).says("notes.txt");
    assert_eq!(files_under(sandbox.path("all.parq")), ["notes.txt"]);
}
