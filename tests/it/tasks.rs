//! Job arrays: tasks that share nothing but storage.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Array, Run, S3, Sandbox, files_under, opens, write_group};

const PLACES: &str = "--source in --target out";

/// Two variables of 48 maps, and a time coordinate.
fn weather() -> (Sandbox, Array) {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[48, 16, 24], &[2, 16, 24]).dims(&["time", "y", "x"]));
    let time = Array::new(&[48], &[12]).dims(&["time"]);
    write_group(sandbox.path("in"), &[("t2m", &array), ("sp", &array), ("time", &time)]);
    (sandbox, array)
}

#[track_caller]
fn assert_exact(sandbox: &Sandbox, array: &Array, chunks: &[u64]) {
    for name in ["out/t2m", "out/sp"] {
        array.assert_at(sandbox.path(name), chunks);
    }
    Array::new(&[48], &[12]).assert_at(sandbox.path("out/time"), &[48]);
    assert!(sandbox.path("out/.zmetadata").exists());
}

fn at_once(sandbox: &Sandbox, lines: impl IntoIterator<Item = String>) -> Vec<Run> {
    let children: Vec<_> = lines.into_iter().map(|line| sandbox.start(&line)).collect();
    children.into_iter().map(Run::wait).collect()
}

#[track_caller]
fn all_succeed(sandbox: &Sandbox, line: &str, ids: impl IntoIterator<Item = u32>) {
    let own =
        |(id, n): (u32, u32)| format!("{line} --task-id {id} --max-mem {}MB --threads {}", 80 + 40 * n, 1 + n % 3);
    for run in at_once(sandbox, ids.into_iter().zip(0..).map(own)) {
        run.succeeds();
    }
}

fn status(sandbox: &Sandbox, exit: i32) -> Value {
    sandbox.run("status --target out --json").exits(exit).json()
}

#[test]
fn the_last_of_five_tasks_publishes() {
    let (sandbox, array) = weather();
    sandbox.run(&format!("init {PLACES} --tasks 5 --chunks time=12,y=8,x=8")).succeeds();
    all_succeed(&sandbox, PLACES, [4, 0, 3, 1, 1]);
    assert!(!opens(sandbox.path("out")));
    let partial = status(&sandbox, 1);
    assert_eq!((&partial["missing"], &partial["done"]), (&json!([2]), &json!([0, 1, 3, 4])));
    assert_eq!((&partial["resubmit"], &partial["settings"]["tasks"]), (&json!("--array=2"), &json!("5")));
    assert!(
        partial["details"][0]["peak_memory_bytes"].as_u64().unwrap() > 0 && partial["details"][0]["host"].is_string()
    );
    sandbox.run("finalize --target out").exits(2).says("not done: 2");

    all_succeed(&sandbox, PLACES, [2]);
    assert_exact(&sandbox, &array, &[12, 8, 8]);
    assert_eq!(status(&sandbox, 0)["complete"], true);
    sandbox.run(&format!("{PLACES} --task-id 3")).succeeds().says("already done");
}

#[test]
fn tasks_started_at_once_agree_without_init() {
    for division in ["--tasks 4", "--split time=12"] {
        let (sandbox, array) = weather();
        all_succeed(&sandbox, &format!("{PLACES} --chunks time=6,y=8,x=8 {division}"), [0, 1, 2, 3, 3, 0]);
        assert_exact(&sandbox, &array, &[6, 8, 8]);
    }
}

#[test]
fn of_two_jobs_started_at_once_at_most_one_writes() {
    for _ in 0..5 {
        let (sandbox, array) = weather();
        let runs =
            at_once(&sandbox, [6, 8].map(|length| format!("{PLACES} --chunks time={length} --tasks 1 --task-id 0")));
        match (runs[0].status, runs[1].status) {
            (Some(0), Some(2)) => assert_exact(&sandbox, &array, &[6, 16, 24]),
            (Some(2), Some(0)) => assert_exact(&sandbox, &array, &[8, 16, 24]),
            (Some(2), Some(2)) => assert_eq!(files_under(sandbox.path("out")), [""; 0]),
            _ => panic!("{runs:?}"),
        }
    }
}

#[test]
fn without_an_id_all_tasks_run_in_turn() {
    let (sandbox, array) = weather();
    sandbox.run(&format!("{PLACES} --chunks time=-1,y=4,x=4 --tasks 3 --shared-scratch shared")).succeeds();
    assert_exact(&sandbox, &array, &[48, 4, 4]);
    assert_eq!(files_under(sandbox.path("shared")), [""; 0]);
}

#[test]
fn a_scheduler_gives_the_id_only_to_a_job_that_has_tasks() {
    let (mut sandbox, array) = weather();
    sandbox.set("LSB_JOBINDEX", "2");
    sandbox.run("--source in --target whole --chunks time=12").succeeds();
    assert!(opens(sandbox.path("whole")));

    sandbox.run(&format!("init {PLACES} --chunks time=12 --tasks 3 --task-base 1")).succeeds();
    sandbox.run(PLACES).succeeds().says("LSB_JOBINDEX");
    assert_eq!(status(&sandbox, 1)["resubmit"], "-J \"rechunk[1,3]\"");
    all_succeed(&sandbox, PLACES, [1, 3]);
    assert_exact(&sandbox, &array, &[12, 16, 24]);
}

#[test]
fn two_rounds_read_the_source_once_between_them() {
    let (mut sandbox, array) = weather();
    let s3 = S3::start(&mut sandbox);
    for (shared, folder) in [("shared", sandbox.path("shared")), ("s3://bucket/shared", s3.path("shared"))] {
        let job = format!("{PLACES} --vars t2m --chunks time=-1,y=4,x=4 --tasks 4 --shared-scratch {shared}");
        sandbox.run(&format!("init {job} --overwrite")).succeeds();
        let mut reads = 0;
        for (stage, id) in ["scatter", "gather"].iter().flat_map(|stage| (0..4).map(move |id| (stage, id))) {
            assert!(!opens(sandbox.path("out")));
            sandbox.run(&format!("{PLACES} --stage {stage} --task-id {id} --report report.json")).succeeds();
            reads += sandbox.read_json("report.json")["read_requests"].as_u64().unwrap();
        }
        assert_eq!(reads, 24 + 4);
        array.assert_at(sandbox.path("out/t2m"), &[48, 4, 4]);
        assert_eq!(files_under(&folder), [""; 0]);
        sandbox.run(&format!("{PLACES} --stage scatter --task-id 1")).succeeds();
        assert_eq!(files_under(&folder), [""; 0]);
    }
}

#[test]
fn a_lost_block_of_the_intermediate_is_scattered_again() {
    let (sandbox, array) = weather();
    let job = format!("{PLACES} --chunks time=-1,y=4,x=4 --tasks 4 --shared-scratch shared");
    all_succeed(&sandbox, &format!("{job} --stage scatter"), 0..4);
    fs::remove_file(sandbox.path("shared").join(&files_under(sandbox.path("shared"))[0])).unwrap();
    assert_eq!(status(&sandbox, 1)["scatter_missing"], json!([0]));
    sandbox.run(&format!("{PLACES} --stage gather --task-id 2")).exits(2).says("--stage scatter");
    all_succeed(&sandbox, &format!("{PLACES} --stage scatter"), [0]);
    all_succeed(&sandbox, &format!("{PLACES} --stage gather"), [0, 1, 2, 3, 3]);
    assert_exact(&sandbox, &array, &[48, 4, 4]);
}

#[test]
fn each_part_is_published_by_its_own_task() {
    let (sandbox, _) = weather();
    let places = "--source in --target parts/{task:02}/usa.zarr";
    sandbox.run(&format!("init {places} --split time=20 --chunks time=-1,y=8")).succeeds();
    all_succeed(&sandbox, places, [0, 2]);
    assert!(opens(sandbox.path("parts/00")) && !sandbox.path("parts/01").exists());
    let last = sandbox.read_json("parts/02/usa.zarr/t2m/.zarray");
    assert_eq!((&last["shape"], &last["chunks"]), (&json!([8, 16, 24]), &json!([20, 8, 24])));
    let status = |exit| sandbox.run("status --target parts/{task:02}/usa.zarr --json").exits(exit).json();
    assert_eq!(status(1)["missing"], json!([1]));
    sandbox.run(&format!("verify {places}")).exits(1).says("parts/01");

    all_succeed(&sandbox, places, [1]);
    status(0);
    sandbox.run(&format!("verify {places}")).succeeds();
    sandbox.run(&format!("{places} --split time=24 --chunks time=-1 --overwrite")).succeeds();
    assert_eq!(files_under(sandbox.path("parts/02")), [""; 0]);
    sandbox.run(&format!("verify {places}")).succeeds();
}

#[test]
fn finalize_publishes_without_the_source() {
    let (sandbox, array) = weather();
    sandbox.run(&format!("{PLACES} --chunks time=12 --tasks 2")).succeeds();
    // As if the last task had been killed between its marker and the metadata.
    for key in files_under(sandbox.path("out")).iter().filter(|key| key.contains(".z")) {
        fs::remove_file(sandbox.path("out").join(key)).unwrap();
    }
    fs::remove_dir_all(sandbox.path("in")).unwrap();
    assert_eq!(status(&sandbox, 1)["missing"], json!([]));
    sandbox.run("finalize --target out").succeeds();
    assert_exact(&sandbox, &array, &[12, 16, 24]);
}

#[test]
fn the_status_shows_why_a_task_failed() {
    let (sandbox, _) = weather();
    fs::write(sandbox.path("in/sp/0.0.0"), "short").unwrap();
    sandbox.run(&format!("{PLACES} --chunks time=12 --tasks 2 --task-id 0")).exits(1);
    let details = &status(&sandbox, 1)["details"];
    assert_eq!((&details[0]["state"], &details[1]["state"]), (&json!("failed"), &json!("missing")));
    assert!(details[0]["error"].as_str().unwrap().contains("sp/0.0.0"));
}

#[test]
fn a_new_array_of_tasks_replaces_the_record_of_a_deleted_target() {
    let (sandbox, array) = weather();
    sandbox.run(&format!("{PLACES} --vars sp --chunks time=12 --tasks 2")).succeeds();
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    all_succeed(&sandbox, &format!("{PLACES} --chunks time=6 --tasks 4"), 0..4);
    assert_exact(&sandbox, &array, &[6, 16, 24]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_task_joins_a_sibling_that_replaces_a_stale_record_at_any_step_of_its_start() {
    use crate::support::{Kind, Traced, copy_folder};

    let (sandbox, array) = (Sandbox::new(), Array::new(&[4, 2], &[4, 1]).dims(&["time", "x"]));
    write_group(sandbox.path("in"), &[("t2m", &array), ("sp", &array)]);
    sandbox.run(&format!("{PLACES} --vars sp --chunks time=1 --tasks 2")).succeeds();
    fs::rename(sandbox.path("out.rechunk"), sandbox.path("stale")).unwrap();
    let line = |id: u32| format!("{PLACES} --chunks time=2 --tasks 2 --task-id {id} --threads 1");
    for step in 0.. {
        fs::remove_dir_all(sandbox.path("out")).unwrap();
        copy_folder(sandbox.path("stale"), sandbox.path("out.rechunk"));
        let (held, mut steps) = (Traced::start(&sandbox, &line(0)), 0..);
        let paused =
            held.run_to(|call| call.kind != Kind::Read && call.path.starts_with("out") && steps.next() == Some(step));
        let is_at_work = paused.kind == Kind::Name && paused.path.contains("/attempts/");
        sandbox.run(&line(1)).succeeds();
        held.allow(paused);
        held.finish().succeeds();
        for name in ["out/t2m", "out/sp"] {
            array.assert_at(sandbox.path(name), &[2, 1]);
        }
        if is_at_work {
            break;
        }
        fs::remove_dir_all(sandbox.path("out.rechunk")).unwrap();
    }
}
