//! Runs that are killed, stopped, repeated or changed.

use std::fs;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Action, Array, Proxy, Run, S3, Sandbox, files_under, opens, signal, wait_until, write_group};

const JOB: &str = "--source in --target out --chunks t=-1,x=2048";
const CHUNKS: [u64; 2] = [32, 2048];
const OBJECTS: u64 = 32;

/// 8 MiB of maps in a group.
fn maps() -> (Sandbox, Array) {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[32, 65_536], &[1, 65_536]).dims(&["t", "x"]));
    write_group(sandbox.path("in"), &[("v", &array)]);
    (sandbox, array)
}

fn chunks_written(sandbox: &Sandbox) -> u64 {
    files_under(sandbox.path("out/v")).iter().filter(|name| !name.starts_with('.')).count() as u64
}

/// Starts the job slowly, and returns once it is on record and has written `chunks`.
fn start_until(sandbox: &Sandbox, chunks: u64) -> Child {
    let child = sandbox.start(&format!("{JOB} --max-bandwidth 2MB"));
    wait_until(|| attempt_file(sandbox).is_some() && chunks_written(sandbox) >= chunks);
    child
}

fn kill_after(sandbox: &Sandbox, chunks: u64) {
    let child = start_until(sandbox, chunks);
    signal(&child, Signal::KILL);
    assert_eq!(Run::wait(child).status, None);
    assert!(!opens(sandbox.path("out")));
}

fn attempt_file(sandbox: &Sandbox) -> Option<String> {
    sandbox.record_file("attempts/0.")
}

/// Runs to the end, and returns how many objects it wrote.
fn finish(sandbox: &Sandbox, line: &str) -> u64 {
    sandbox.run(&format!("{line} --report report.json")).succeeds();
    sandbox.read_json("report.json")["objects_written"].as_u64().unwrap()
}

#[test]
fn a_job_killed_three_times_writes_only_what_is_missing() {
    let (sandbox, array) = maps();
    for chunks in [0, 5, 18] {
        kill_after(&sandbox, chunks);
    }
    let missing = OBJECTS - chunks_written(&sandbox);
    sandbox.run(&format!("{JOB} --max-mem 90MB --threads 1 --report report.json")).succeeds().says("skipping");
    assert_eq!(sandbox.read_json("report.json")["objects_written"], missing);
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
    assert_eq!(attempt_file(&sandbox), None);

    sandbox.run(JOB).succeeds().says("already done");
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    assert_eq!(finish(&sandbox, JOB), OBJECTS);
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
}

#[test]
fn scratch_of_a_killed_run_is_removed_by_the_next() {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[512, 32_768], &[1, 32_768]));
    array.write(sandbox.path("in"));
    let job = "--source in --target out --chunks -1,512 --threads 1";
    let child = sandbox.start(&format!("{job} --max-mem 60MB --max-bandwidth 1MB"));
    wait_until(|| files_under(sandbox.path("tmp")).len() > 1);
    signal(&child, Signal::KILL);
    Run::wait(child);
    sandbox.run(&format!("{job} --max-mem 300MB")).succeeds();
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
    array.assert_at(sandbox.path("out"), &[512, 512]);
}

#[test]
fn after_a_restart_of_the_machine_only_the_checkpoint_counts() {
    let (sandbox, array) = maps();
    let child = start_until(&sandbox, 4);
    signal(&child, Signal::TERM);
    Run::wait(child).exits(143);
    kill_after(&sandbox, chunks_written(&sandbox) + 8);

    // The last file was renamed into place, but its contents never reached the disk.
    let by_time = |name: &String| fs::metadata(sandbox.path("out/v").join(name)).unwrap().modified().unwrap();
    let last = files_under(sandbox.path("out/v")).into_iter().filter(|name| !name.starts_with('.')).max_by_key(by_time);
    fs::write(sandbox.path("out/v").join(last.unwrap()), vec![0; 4 * 32 * 2048]).unwrap();
    sandbox
        .edit_json(&attempt_file(&sandbox).unwrap(), |attempt| attempt["pulse"]["process"]["boot"] = json!("earlier"));

    let written = finish(&sandbox, JOB);
    assert!((OBJECTS - 20..=OBJECTS - 3).contains(&written), "{written}");
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
}

#[test]
fn a_dead_attempts_temporary_files_go_and_a_live_ones_stay() {
    let (sandbox, array) = maps();
    let frozen = start_until(&sandbox, 1);
    signal(&frozen, Signal::STOP);
    let id = sandbox.read_json(&attempt_file(&sandbox).unwrap())["pulse"]["id"].as_str().unwrap().to_owned();
    let temporary = sandbox.path(&format!("out/v/.rechunk-tmp.{id}.1"));
    fs::write(&temporary, "half a chunk").unwrap();

    let second = sandbox.run(JOB);
    let stayed = temporary.exists();
    signal(&frozen, Signal::KILL);
    Run::wait(frozen);
    second.succeeds();
    assert!(stayed);
    sandbox.run(JOB).succeeds();
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
}

#[test]
fn a_killed_runs_multipart_uploads_are_aborted() {
    let mut sandbox = Sandbox::new();
    let s3 = S3::start(&mut sandbox);
    Array::new(&[16, 262_144], &[1, 262_144]).write(sandbox.path("in"));
    let stalled = Arc::new(AtomicBool::new(false));
    let seen = stalled.clone();
    let proxy = Proxy::start(s3.address, move |request| {
        if !request.target.contains("partNumber") {
            return Action::Pass;
        }
        seen.store(true, SeqCst);
        Action::Refuse(503, "SlowDown")
    });
    let job = "--source in --target s3://bucket/out --chunks 1,65536 --shards -1,-1 --max-mem 100MB";
    let child = sandbox.start(&format!("{job} --endpoint {}", proxy.endpoint()));
    wait_until(|| stalled.load(SeqCst));
    signal(&child, Signal::KILL);
    Run::wait(child);
    assert_eq!(s3.open_uploads(), 1);
    sandbox.run(job).succeeds();
    assert_eq!(s3.open_uploads(), 0);
    sandbox.run("verify --source in --target s3://bucket/out").succeeds();
}

#[test]
fn a_changed_job_or_source_is_refused_with_what_differs() {
    let (sandbox, array) = maps();
    kill_after(&sandbox, 1);
    let changed = |options: &str| sandbox.run(&format!("--source in --target out {options}")).exits(2);
    changed("--chunks t=-1,x=4096").says("(32, 2048)").says("(32, 4096)").says("--overwrite");
    changed("--chunks t=-1,x=2048 --compressor zstd:1").says("codecs");
    changed("--chunks t=-1,x=2048 --isel x=0:4096").says("selection");
    changed("--chunks t=-1,x=2048 --tasks 2").says("--tasks was 1");

    fs::copy(sandbox.path("in/v/4.0"), sandbox.path("in/v/3.0")).unwrap();
    sandbox.run(JOB).exits(2).says("the source changed").says("'v'");
    array.write(sandbox.path("in/v"));
    sandbox.run(&format!("{JOB} --overwrite")).succeeds();
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
}

#[test]
fn the_same_job_in_other_words_or_in_none_resumes() {
    let (sandbox, array) = maps();
    kill_after(&sandbox, 1);
    assert!(finish(&sandbox, "--source ./in/ --target out/ --chunks 32,2048") < OBJECTS);
    assert_eq!(finish(&sandbox, "--source in --target out"), 0);
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
}

#[test]
fn a_source_that_grew_outside_the_selection_still_resumes() {
    let sandbox = Sandbox::new();
    let write = |folder, steps| {
        let (v, t) = (Array::new(&[steps, 8], &[1, 8]).dims(&["t", "x"]), Array::new(&[steps], &[64]).dims(&["t"]));
        write_group(sandbox.path(folder), &[("v", &v), ("t", &t)]);
    };
    write("in", 6);
    write("longer", 8);
    sandbox.run("init --source in --target out --chunks t=-1,x=2 --isel t=0:6 --tasks 2").succeeds();
    sandbox.run("--source in --target out --task-id 0").succeeds();
    for key in ["v/6.0", "v/7.0", "v/.zarray", "t/0", "t/.zarray"] {
        fs::copy(sandbox.path("longer").join(key), sandbox.path("in").join(key)).unwrap();
    }
    fs::write(sandbox.path("in/.zattrs"), r#"{"updated": "today"}"#).unwrap();
    sandbox.run("--source in --target out --task-id 1").succeeds();
    Array::new(&[6, 8], &[1, 8]).assert_at(sandbox.path("out/v"), &[6, 2]);
    sandbox.run("verify --source in --target out").succeeds();
}

#[test]
fn a_published_target_that_lost_a_chunk_is_closed_and_mended() {
    let (sandbox, array) = maps();
    sandbox.run(JOB).succeeds();
    fs::remove_file(sandbox.path("out/v/0.7")).unwrap();
    fs::write(sandbox.path("out/v/0.9"), "").unwrap();
    sandbox.run("status --target out").exits(1);
    assert_eq!(finish(&sandbox, JOB), 2);
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
}

#[test]
fn the_record_of_a_deleted_target_gives_way_to_another_job() {
    let (sandbox, array) = maps();
    sandbox.run(JOB).succeeds();
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    sandbox.run("--source in --target out --chunks t=8,x=8192").succeeds();
    array.assert_at(sandbox.path("out/v"), &[8, 8192]);
    assert_eq!(fs::read_dir(sandbox.path("out.rechunk")).unwrap().count(), 2, "job.json and one ledger");
}
