//! The command itself: arguments, help, output, reports and signals.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Array, Run, Sandbox, files_under, opens, signal, wait_until, write_group};

const JOB: &str = "--source in.zarr --target out.zarr --chunks time=-1,y=5,x=6 --max-mem 100MB";

fn maps() -> Array {
    Array::new(&[48, 20, 30], &[2, 20, 30]).dims(&["time", "y", "x"])
}

fn with_maps() -> Sandbox {
    let sandbox = Sandbox::new();
    write_group(sandbox.path("in.zarr"), &[("wind", &maps())]);
    sandbox
}

#[test]
fn a_run_states_its_settings_and_figures_on_standard_error() {
    let sandbox = with_maps();
    let run = sandbox.run(&format!("{JOB} --report report.json")).succeeds();
    assert!(run.stderr.starts_with(&format!("rechunk {} (", env!("CARGO_PKG_VERSION"))));
    assert!(run.stdout.is_empty() && !run.stderr.contains(['\x1b', '\r']));
    run.says("100 MB").says("done: 115 kB in").says("peak memory").says("20 objects");
    maps().assert_at(sandbox.path("out.zarr/wind"), &[48, 5, 6]);

    let report = sandbox.read_json("report.json");
    let figures = ["bytes_read", "bytes_written", "read_requests", "write_requests", "retries", "exit_status"];
    assert_eq!(figures.map(|name| report[name].as_u64().unwrap()), [115_200, 115_200, 24, 20, 0, 0]);
    assert!((1..=100_000_000).contains(&report["peak_memory_bytes"].as_u64().unwrap()));

    sandbox.run(JOB).succeeds().says("already done");
    assert_eq!(sandbox.run(&format!("{JOB} --overwrite -q")).succeeds().stderr, "");
}

#[test]
fn a_failure_and_a_refusal_are_reported_too() {
    let sandbox = with_maps();
    sandbox.run(&format!("{JOB} --chunks tim=1 --report refused.json")).exits(2).says("did you mean 'time'");
    assert_eq!(sandbox.read_json("refused.json")["exit_status"], 2);
    sandbox.run(&format!("{JOB} --report nowhere/report.json")).exits(2).says("--report");
    assert!(!sandbox.path("out.zarr").exists());

    fs::write(sandbox.path("in.zarr/wind/7.0.0"), "short").unwrap();
    sandbox.run(&format!("{JOB} -q --report failed.json")).exits(1).says("7.0.0");
    let report = sandbox.read_json("failed.json");
    assert!(report["error"].as_str().unwrap().contains("7.0.0"));
    assert_eq!((&report["version"], &report["complete"]), (&json!(env!("CARGO_PKG_VERSION")), &json!(false)));
}

#[test]
fn values_may_start_with_a_hyphen_and_paths_need_not_be_text() {
    let sandbox = with_maps();
    sandbox.run("--source in.zarr --target=-out --chunks -1,5,6").succeeds();
    maps().assert_at(sandbox.path("-out/wind"), &[48, 5, 6]);

    let latin1 = OsStr::from_bytes(b"caf\xe9");
    let run = Run::of(sandbox.command("--source in.zarr --chunks -1,5,6 --target").arg(latin1));
    let expected = if run.status == Some(0) {
        vec![latin1.to_owned()]
    } else {
        run.exits(2).says("UTF-8").stdout.lines().map(Into::into).collect()
    };
    let names = fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    let written: Vec<_> = names.filter(|name| name.as_bytes().starts_with(b"caf") && name.len() < 8).collect();
    assert_eq!(written, expected);
}

#[test]
fn bad_arguments_are_refused_with_the_remedy() {
    let sandbox = with_maps();
    for (line, remedy) in [
        (format!("{JOB} --tasks 2 --task-id"), "$ARRAY_ID"),
        (format!("--task-id {JOB}"), "$ARRAY_ID"),
        (format!("{JOB} --task-id="), "$ARRAY_ID"),
        (format!("{JOB} --task-id $ARRAY_ID"), "not filled in"),
        (format!("{JOB} --task-id -1"), "0 or more"),
        (format!("{JOB} --tasks 0"), "1 or more"),
        (format!("{JOB} --max-mem lots"), "such as 500MB"),
        (format!("{JOB} --retry-for soon"), "such as 90s"),
        (format!("{JOB} --vars wnid"), "did you mean 'wind'"),
        (format!("{JOB} --max-memory 1GB"), "--max-mem"),
        (format!("{JOB} --target="), "--target is empty"),
        (format!("{JOB} plan --source in.zarr"), "rechunk plan --source"),
        ("--source in.zarr --chunks 1,1,1".to_owned(), "--target"),
        (String::new(), "Usage"),
    ] {
        sandbox.run(&line).exits(2).says(remedy);
        assert!(!sandbox.path("out.zarr").exists() && !sandbox.path("out.zarr.rechunk").exists(), "{line}");
    }
}

#[test]
fn a_password_in_a_url_is_not_repeated() {
    let run = Sandbox::new().run("plan --source s3://key:hunter2@bucket/in.zarr --chunks 1").exits(2);
    assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
}

#[test]
fn the_plan_says_what_the_layout_buys_and_writes_nothing() {
    let sandbox = with_maps();
    let before = files_under(sandbox.path(""));
    let printed = sandbox.run(&format!("plan {JOB}")).succeeds().stdout;
    let row = |label: &str| {
        let cells = printed.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap();
        cells.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect::<Vec<_>>()
    };
    assert_eq!(row("a read along time"), ["24 chunks, 115 kB", "1 chunk, 5.76 kB"]);
    assert_eq!(row("a read at one time"), ["1 chunk, 4.8 kB", "20 chunks, 115 kB"]);
    assert_eq!(row("requests"), ["24 reads, 20 writes, 0 to scratch"]);

    let plan = sandbox.run("plan --source in.zarr --chunks -1,5,6 --json").succeeds().json();
    assert_eq!((&plan["tasks"], &plan["source_read_factor"]), (&json!(1), &json!(1.0)));
    assert_eq!(files_under(sandbox.path("")), before);
}

#[test]
fn names_stay_text_in_the_picture_and_on_the_terminal() {
    let sandbox = Sandbox::new();
    maps().dims(&["<script>&", "\x1b[2J", "x"]).write(sandbox.path("in.zarr"));
    let plan = sandbox.run("plan --source in.zarr --chunks -1,5,6 --picture plan.svg").succeeds();
    let info = sandbox.run("info in.zarr").succeeds();
    let picture = fs::read_to_string(sandbox.path("plan.svg")).unwrap();
    assert!(picture.contains("&lt;script&gt;&amp;") && !picture.contains("<script"));
    assert!(![picture, plan.stdout, info.stdout].concat().contains('\x1b'));
}

#[test]
fn every_rank_and_extreme_shapes_have_a_small_picture() {
    let sandbox = Sandbox::new();
    for (shape, from, to) in [
        (json!([]), json!([]), ""),
        (json!([1_000_000_000]), json!([1000]), "1000000"),
        (json!([0, 5]), json!([1, 5]), "2,2"),
        (json!([350_640, 721, 1440]), json!([31, 721, 1440]), "-1,10,10"),
        (json!([2, 1, 300, 4000, 4000]), json!([1, 1, 1, 4000, 4000]), "1,1,64,64,64"),
    ] {
        Array::new(&[0], &[1]).write(sandbox.path("in.zarr"));
        let mut metadata = sandbox.read_json("in.zarr/.zarray");
        (metadata["shape"], metadata["chunks"]) = (shape, from);
        fs::write(sandbox.path("in.zarr/.zarray"), metadata.to_string()).unwrap();
        sandbox.run(&format!("plan --source in.zarr --chunks={to} --max-mem 20GB --picture plan.svg")).succeeds();
        let picture = fs::read_to_string(sandbox.path("plan.svg")).unwrap();
        assert!(picture.contains("Target") && !picture.contains("NaN") && picture.len() < 100_000, "{metadata}");
    }
}

#[test]
fn info_lists_the_arrays() {
    let sandbox = with_maps();
    sandbox.run("info in.zarr").succeeds().prints("(time: 48, y: 20, x: 30)").prints("(2, 20, 30)").prints("115 kB");
    assert_eq!(sandbox.run("info in.zarr --json").succeeds().json()["arrays"][0]["shape"], json!([48, 20, 30]));
    sandbox.run("info absent.zarr").exits(2).says("absent.zarr");
}

#[test]
fn status_is_a_failure_until_the_job_is_complete() {
    let sandbox = with_maps();
    sandbox.run("status --target out.zarr").exits(2);
    sandbox.run(&format!("init {JOB} --tasks 2")).succeeds().says("--task-id 0 to 1");
    sandbox.run("--source in.zarr --target out.zarr --task-id 0").succeeds().says("rechunk status");
    sandbox.run("status --target out.zarr").exits(1).prints("1 of 2 tasks done; task 1 is missing").prints("--array=1");
    sandbox.run("finalize --target out.zarr").exits(2);

    sandbox.run("--source in.zarr --target out.zarr --task-id 1").succeeds();
    sandbox.run("finalize --target out.zarr").succeeds();
    assert_eq!(sandbox.run("status --target out.zarr --json").succeeds().json()["done"], json!([0, 1]));
    sandbox.run("verify --source in.zarr --target out.zarr").succeeds().prints("no difference");
}

#[test]
fn status_keeps_up_with_a_running_task_and_names_it() {
    let sandbox = Sandbox::new();
    Array::new(&[12, 512, 512], &[1, 512, 512]).write(sandbox.path("in"));
    let mut task =
        sandbox.start("--source in --target out.zarr --chunks 1,-1,256 --tasks 3 --task-id 0 --max-bandwidth 1MB");
    let share = || {
        let run = sandbox.run("status --target out.zarr --json");
        if run.stdout.is_empty() { 0.0 } else { run.json()["details"][0]["progress"].as_f64().unwrap() }
    };
    // The task ends before its first regular heartbeat.
    wait_until(|| share() > 0.0);
    signal(&task, Signal::STOP);
    let (share, status) = (share(), sandbox.run("status --target out.zarr"));
    task.kill().and_then(|()| task.wait()).unwrap();
    assert!(share < 1.0, "{share}");
    status.exits(1).prints("0 of 3 tasks done; task 0 is running; tasks 1-2 are missing");
}

#[test]
fn a_job_without_tasks_warns_in_a_schedulers_array() {
    let mut sandbox = with_maps();
    assert!(!sandbox.run(JOB).succeeds().stderr.contains("warning"));
    sandbox.set("SGE_TASK_ID", "2");
    sandbox.run(&format!("{JOB} -q")).succeeds().says("SGE_TASK_ID").says("no --tasks");
    sandbox.run("--source in.zarr --target new.zarr").exits(2).says("--chunks").says("--tasks 19");
    assert!(!sandbox.run(&format!("{JOB} --target new.zarr --tasks 3")).succeeds().stderr.contains("no --tasks"));
}

#[test]
fn the_sample_prints_a_command_that_works_and_replaces_nothing() {
    let sandbox = Sandbox::new();
    let next = Run::of(sandbox.command("sample").arg("it's $here.zarr")).succeeds().stdout;
    let script = format!("rechunk() {{ \"$0\" \"$@\"; }}; {next}");
    Run::of(sandbox.program("bash").args(["-c", &script, Sandbox::BINARY])).succeeds();
    assert_eq!(sandbox.read_json("it's $here-series.zarr/2m_temperature/.zarray")["chunks"], json!([744, 10, 10]));
    Run::of(sandbox.command("sample").arg("it's $here.zarr")).exits(2).says("not empty");
}

#[test]
fn short_help_fits_a_screen_and_long_help_is_grouped() {
    let sandbox = Sandbox::new();
    for command in ["", "plan", "init", "submit", "status", "finalize", "verify", "refs", "info", "sample"] {
        let short = Run::of(sandbox.command(&format!("{command} -h")).env("COLUMNS", "80")).succeeds().stdout;
        assert!(short.lines().count() <= 24 && short.lines().all(|line| line.chars().count() <= 80), "{short}");
    }
    sandbox.run("--help").succeeds().prints("Job arrays:").prints("--target-env-file").prints("Examples:");
    sandbox.run("--version").succeeds().prints(env!("RECHUNK_COMMIT"));
    sandbox.run("man").succeeds().prints(".TH rechunk 1").prints(r"\-\-max\-mem").prints(r"\-\-dry\-run");
    let completions = sandbox.run("completions bash").succeeds().prints("--shared-scratch").stdout;
    fs::write(sandbox.path("completions"), completions).unwrap();
    Run::of(sandbox.program("bash").args(["-n", "completions"])).succeeds();
}

#[test]
fn closed_pipes_change_no_outcome() {
    let sandbox = with_maps();
    for line in ["--help", "man", "completions zsh", "info in.zarr", &format!("plan {JOB} --json"), JOB] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Run::of(sandbox.command(line).stdout(writer.try_clone().unwrap()).stderr(writer)).succeeds();
    }
    maps().assert_at(sandbox.path("out.zarr/wind"), &[48, 5, 6]);
}

#[test]
fn a_slow_run_shows_progress_and_a_signal_stops_it_resumably() {
    let sandbox = with_maps();
    for (sent, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let mut child = sandbox.start(&format!("{JOB} --max-bandwidth 2kB --report report.json"));
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let line = log.find(|line| line.contains("% done")).unwrap();
        assert!(["write", "retries", "memory", "left", "waiting for"].iter().all(|word| line.contains(word)), "{line}");

        signal(&child, sent);
        assert!(log.last().unwrap().contains("again to resume"));
        Run::wait(child).exits(status);
        assert_eq!(sandbox.read_json("report.json")["exit_status"], status);
        assert!(!opens(sandbox.path("out.zarr")));
    }
    sandbox.run(&format!("{JOB} --max-bandwidth 1GB")).succeeds();
    maps().assert_at(sandbox.path("out.zarr/wind"), &[48, 5, 6]);
}

#[test]
fn a_signal_ends_a_command_that_is_stuck_in_a_system_call() {
    let sandbox = with_maps();
    Run::of(sandbox.program("mkfifo").arg("never")).succeeds();
    let mut child = sandbox.start(&format!("{JOB} --chunks-file never"));
    BufReader::new(child.stderr.take().unwrap()).lines().next();
    signal(&child, Signal::TERM);
    Run::wait(child).exits(143);
}

#[test]
fn it_runs_under_tight_limits_and_a_file_too_large_is_an_error() {
    let sandbox = with_maps();
    let under = |limits: &str| {
        let script = format!("ulimit {limits} && exec \"$0\" {JOB} --overwrite --threads 2");
        Run::of(sandbox.program("bash").args(["-c", &script, Sandbox::BINARY]))
    };
    under("-v 400000 -n 64").succeeds();
    maps().assert_at(sandbox.path("out.zarr/wind"), &[48, 5, 6]);
    under("-f 5").exits(1).says("too large");
    assert!(!opens(sandbox.path("out.zarr")));
}
