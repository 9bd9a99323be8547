//! A task of a recorded job surveys only what it reads of a large source, and still notices a change there.

use std::fs;

use crate::support::{Action, Array, Proxy, S3, Sandbox, opens};

const ROWS: u64 = 1200;

fn source() -> Array {
    Array::new(&[ROWS, 4], &[1, 2]).dims(&["time", "x"])
}

/// The listings of the source, and the requests for the size of one of its chunks.
fn surveying(proxy: &Proxy) -> (usize, usize) {
    let is_chunk =
        |target: &str| target.strip_prefix("/bucket/in/").is_some_and(|key| key.starts_with(char::is_numeric));
    (
        proxy.count(|request, _| request.target.contains("prefix=in") && request.target.contains("max-keys=1000")),
        proxy.count(|request, _| request.method == "HEAD" && is_chunk(&request.target)),
    )
}

#[test]
fn a_task_lists_its_own_rows_and_verify_lists_once() {
    let mut sandbox = Sandbox::new();
    let server = S3::start(&mut sandbox);
    source().write(server.path("in"));
    let counted = |line: &str| {
        let proxy = Proxy::start(server.address, |_| Action::Pass);
        sandbox.run(&format!("{line} --source s3://bucket/in --endpoint {}", proxy.endpoint())).succeeds();
        surveying(&proxy)
    };
    let job = "--target parts/{task}.zarr --split time=300 --chunks 300,1";
    let (whole, _) = counted(&format!("init {job}"));
    assert_eq!(whole, 3);
    // Before and after its work. The last task has numbers of two lengths.
    for (task, listings) in [(1, 2), (2, 2), (3, 4)] {
        assert_eq!(counted(&format!("{job} --task-id {task}")), (listings, 0), "task {task}");
    }
    // This one asks for rows 0 to 9. This server then gives other versions than in a listing, which takes a whole survey.
    assert_eq!(counted(&format!("{job} --task-id 0")).1, 20);
    assert_eq!(counted("verify --target parts/{task}.zarr"), (whole, 0));
}

#[test]
fn a_change_in_a_tasks_own_rows_is_refused() {
    for stage in ["", "--stage scatter"] {
        let sandbox = Sandbox::new();
        source().write(sandbox.path("in"));
        let layout = if stage.is_empty() { "100,1" } else { "1200,1 --shared-scratch shared" };
        sandbox.run(&format!("init --source in --target out --tasks 4 --chunks {layout}")).succeeds();
        let task = |id: u32| sandbox.run(&format!("--source in --target out --task-id {id} {stage}"));
        task(1).succeeds();
        fs::remove_file(sandbox.path("in/1100.1")).unwrap();
        task(0).succeeds();
        task(3).exits(2).says("the source changed");
        assert!(!opens(sandbox.path("out")));
    }
}

#[test]
fn tasks_do_without_a_survey_file_that_is_damaged_or_wrong() {
    let sandbox = Sandbox::new();
    source().write(sandbox.path("in"));
    sandbox.run("init --source in --target out --tasks 4 --chunks 100,1").succeeds();
    let file = sandbox.record_file("survey").unwrap();
    let task = |id: u32| sandbox.run(&format!("--source in --target out --task-id {id}")).succeeds();
    task(0);
    sandbox.edit_json(&file, |survey| survey["arrays"]["0"]["first_row"] = 7.into());
    task(1).says("all of the source is surveyed");
    sandbox.edit_json(&file, |survey| survey["arrays"]["0"]["rows_in_each"] = 0.into());
    task(2);
    fs::write(sandbox.path(&file), "{").unwrap();
    task(3);
    source().assert_at(sandbox.path("out"), &[100, 1]);
}

#[test]
fn a_scatter_that_read_a_changing_source_leaves_no_marker() {
    let mut sandbox = Sandbox::new();
    let server = S3::start(&mut sandbox);
    source().write(server.path("in"));
    let job = "--source s3://bucket/in --target out";
    sandbox.run(&format!("init {job} --tasks 4 --chunks 1200,1 --shared-scratch shared")).succeeds();
    let read_earlier = server.path("in/400.1");
    let proxy = Proxy::start(server.address, move |request| {
        if request.method == "GET" && request.target.ends_with("/in/590.1") {
            fs::write(&read_earlier, [1; 12]).unwrap();
        }
        Action::Pass
    });
    let task = format!("{job} --stage scatter --task-id 1 --endpoint {}", proxy.endpoint());
    sandbox.run(&task).exits(1).says("changed");
    assert_eq!(sandbox.record_file("done/"), None);
}

#[test]
fn after_a_run_of_all_tasks_a_task_surveys_everything() {
    let sandbox = Sandbox::new();
    source().write(sandbox.path("in"));
    sandbox.run("init --source in --target out --tasks 4 --chunks 100,1").succeeds();
    // Such a run has marked its earlier tasks without a check when it fails in its last.
    fs::create_dir_all(sandbox.path("out/11.0")).unwrap();
    sandbox.run("--source in --target out").exits(1);
    assert!(sandbox.record_file("done/0").is_some());
    fs::remove_dir(sandbox.path("out/11.0")).unwrap();
    fs::remove_file(sandbox.path("in/5.1")).unwrap();
    sandbox.run("--source in --target out --task-id 3").exits(2).says("the source changed");
}
