//! What released versions stored still opens and resumes. `testdata/make_released.py` had their binaries write it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, copy_folder, files_under, opens};

/// Records and references name their stores by path, and a fingerprint holds the times of the source's files.
const WORK: &str = "/tmp/rechunk-released";
const MODIFIED: Duration = Duration::from_secs(1_600_000_000);
const TESTDATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata");

/// The files of one release, laid out where it wrote them. One test at a time has them.
struct Released {
    sandbox: Sandbox,
    _turn: File,
}

impl Released {
    fn new(version: &str) -> Self {
        let turn = File::open(Path::new(WORK).parent().unwrap()).unwrap();
        turn.lock().unwrap();
        fs::remove_dir_all(WORK).ok();
        copy_folder(format!("{TESTDATA}/released/{version}"), WORK);
        copy_folder(format!("{TESTDATA}/weather.zarr"), path("weather.zarr"));
        for key in files_under(path("weather.zarr")) {
            File::open(path("weather.zarr").join(key))
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH + MODIFIED)
                .unwrap();
        }
        Self { sandbox: Sandbox::new(), _turn: turn }
    }

    fn run(&self, line: &str) -> Run {
        Run::of(self.sandbox.command(line).current_dir(WORK))
    }

    /// Runs the recorded job of `target`, and returns its report.
    #[track_caller]
    fn resume(&self, target: &str, options: &str) -> Value {
        self.run(&format!("--source weather.zarr --target {target} {options} --report report.json")).succeeds();
        serde_json::from_slice(&fs::read(path("report.json")).unwrap()).unwrap()
    }
}

impl Drop for Released {
    fn drop(&mut self) {
        fs::remove_dir_all(WORK).ok();
    }
}

fn path(name: &str) -> PathBuf {
    Path::new(WORK).join(name)
}

fn contents(store: &str) -> BTreeMap<String, Vec<u8>> {
    files_under(path(store)).into_iter().map(|key| (key.clone(), fs::read(path(store).join(key)).unwrap())).collect()
}

fn chunks_in(store: &str) -> usize {
    files_under(path(store)).iter().filter(|key| !key.contains(".z")).count()
}

#[test]
fn a_finished_job_is_found_done() {
    let released = Released::new("0.1.0");
    let before = contents("finished.zarr");
    assert_eq!(released.resume("finished.zarr", "")["objects_written"], 0);
    released.run("status --target finished.zarr").succeeds();
    released.run("verify --source weather.zarr --target finished.zarr").succeeds();
    assert_eq!(contents("finished.zarr"), before);

    before
        .keys()
        .filter(|key| key.contains(".z"))
        .for_each(|key| fs::remove_file(path("finished.zarr").join(key)).unwrap());
    released.run("finalize --target finished.zarr").succeeds();
    assert_eq!(contents("finished.zarr"), before);
}

#[test]
fn a_job_with_half_its_tasks_done_gets_the_other_half() {
    let released = Released::new("0.1.0");
    assert_eq!(released.run("status --target half.zarr --json").exits(1).json()["missing"], json!([1, 3]));
    let missing = chunks_in("finished.zarr") - chunks_in("half.zarr");
    let written =
        [0, 1, 2, 3].map(|id| released.resume("half.zarr", &format!("--task-id {id}"))["objects_written"].clone());
    assert_eq!((&written[0], &written[2]), (&json!(0), &json!(0)));
    assert_eq!(written.iter().filter_map(Value::as_u64).sum::<u64>(), missing as u64);
    assert_eq!(contents("half.zarr"), contents("finished.zarr"));
}

#[test]
fn a_job_that_was_stopped_goes_on_from_its_checkpoint() {
    let released = Released::new("0.1.0");
    assert!(released.resume("stopped.zarr", "--max-bandwidth 1GB")["objects_resumed"].as_u64().unwrap() > 0);
    assert_eq!(contents("stopped.zarr"), contents("finished.zarr"));
}

#[test]
fn a_scattered_job_is_gathered_from_its_intermediate() {
    let released = Released::new("0.1.0");
    assert!(!opens(path("scattered.zarr")));
    // Only the intermediate can supply the values now: these files keep their size and time, and lose their contents.
    for key in files_under(path("weather.zarr/temperature")).iter().filter(|key| !key.starts_with('.')) {
        let chunk = path("weather.zarr/temperature").join(key);
        fs::write(&chunk, vec![0; fs::metadata(&chunk).unwrap().len() as usize]).unwrap();
        File::open(chunk).unwrap().set_modified(SystemTime::UNIX_EPOCH + MODIFIED).unwrap();
    }
    for id in 0..4 {
        released.resume("scattered.zarr", &format!("--stage gather --task-id {id}"));
    }
    assert_eq!(contents("scattered.zarr"), contents("finished.zarr"));
    assert_eq!(files_under(path("shared")), [""; 0]);
}

#[test]
fn missing_parts_are_added() {
    let released = Released::new("0.1.0");
    released.run("status --target parts/{task}.zarr").succeeds();
    assert_eq!(released.resume("some-parts/{task}.zarr", "")["objects_resumed"], chunks_in("parts/1.zarr"));
    for task in 0..3 {
        assert_eq!(contents(&format!("some-parts/{task}.zarr")), contents(&format!("parts/{task}.zarr")));
    }
}

#[test]
fn a_finished_target_is_updated() {
    let released = Released::new("0.1.0");
    let update = |target: &str, steps: u64, chunks: &str| {
        let report =
            released.resume(target, &format!("--update --isel time=0:{steps},latitude=0:4,longitude=0:6 {chunks}"));
        released.run(&format!("verify --source weather.zarr --target {target}")).succeeds();
        [&report["read_requests"], &report["objects_written"]].map(|count| count.as_u64().unwrap())
    };
    let series = |steps| update("finished.zarr", steps, "--chunks time=-1,latitude=2,longitude=3");
    let parts = |steps| update("parts/{task}.zarr", steps, "--chunks time=-1,latitude=2 --split time=16");
    assert_eq!([series(48), parts(48)], [[0, 0]; 2]);
    // The old stretch is known by its digest: one chunk of maps is read, and one of labels.
    assert_eq!(series(60), [1 + 1, 4 + 1]);

    // That one digest says only that something has changed. The first part's two chunks turn out to differ.
    fs::copy(path("weather.zarr/temperature/3.0.0"), path("weather.zarr/temperature/0.0.0")).unwrap();
    assert_eq!(parts(60)[1], 2 + (2 + 3));
    released.run("refs parts/*.zarr --concat time --output parts.json").succeeds();
}

#[test]
fn references_in_both_forms_open_and_can_be_replaced() {
    let released = Released::new("0.1.0");
    for references in ["parts.json", "parts.parq"] {
        released.run(&format!("verify --source {references} --target finished.zarr --state none")).succeeds();
        released.run(&format!("refs parts/*.zarr --concat time --output {references}")).succeeds();
        released.run(&format!("verify --source {references} --target finished.zarr --state none")).succeeds();
    }
}

/// The id hashes the names of codecs and the order of the fingerprint's fields. Another id orphans a running job.
#[test]
fn fingerprints_keep_their_ids() {
    let released = Released::new("0.1.0");
    fs::create_dir(path("array")).unwrap();
    for line in fs::read_to_string(path("fingerprints.jsonl")).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        fs::write(path("array/.zarray"), case["zarray"].to_string()).unwrap();
        released.run(&format!("init --source array --target out {}", case["options"].as_str().unwrap())).succeeds();
        assert!(path("out.rechunk").join(case["id"].as_str().unwrap()).is_dir(), "another id for {line}");
        fs::remove_dir_all(path("out.rechunk")).unwrap();
    }
}
