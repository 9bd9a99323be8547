//! Bad input: the cause, the remedy, and nothing written.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Array, Run, Sandbox, files_under, opens, write_group};

const JOB: &str = "--source in --target out --chunks time=-1,x=4";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    write_group(sandbox.path("in"), &[("v", &Array::new(&[12, 16], &[1, 16]).dims(&["time", "x"]))]);
    sandbox
}

/// Asserts that `line` exits 2 and changes no file.
#[track_caller]
fn refused(sandbox: &Sandbox, line: &str) -> Run {
    let snapshot = || -> Vec<_> {
        files_under(sandbox.path("")).into_iter().map(|key| (fs::read(sandbox.path(&key)).ok(), key)).collect()
    };
    let (before, had_target) = (snapshot(), sandbox.path("out").exists());
    let run = sandbox.run(line).exits(2);
    assert!(before == snapshot() && had_target == sandbox.path("out").exists(), "'{line}' wrote something");
    run
}

#[test]
fn options_that_cannot_work() {
    let sandbox = sandbox();
    refused(&sandbox, "--source nowhere --target out --chunks 1").says("nowhere");
    refused(&sandbox, "--source in --target out").says("--chunks");
    refused(&sandbox, "--source in --target out --chunks tme=3").says("did you mean 'time'");
    refused(&sandbox, "--source in --target out --chunks time=0").says("time=0");
    refused(&sandbox, &format!("{JOB} --max-mem 900TB")).says("--max-mem").says("allows");
    refused(&sandbox, &format!("{JOB} --threads 0")).says("--threads");
    refused(&sandbox, &format!("{JOB} --tasks 0")).says("--tasks");
    refused(&sandbox, &format!("{JOB} --stage scatter")).says("--shared-scratch");
    refused(&sandbox, "--source in --target out/{task} --chunks x=4").says("--split");
    refused(&sandbox, "--source in --target out/{task:x} --chunks x=4 --split time=4").says("{task:02}");
    refused(&sandbox, "status --target out").says("no job is recorded");
}

#[test]
fn a_budget_too_small_names_the_smallest_that_works() {
    let sandbox = sandbox();
    let run = refused(&sandbox, &format!("{JOB} --max-mem 1MB")).says("the smallest that works is ");
    let smallest = run.stderr.rsplit("works is ").next().unwrap().trim().replace(' ', "");
    refused(&sandbox, &format!("plan {JOB} --max-mem 1MB"));
    sandbox.run(&format!("{JOB} --max-mem {smallest}")).succeeds();
}

#[test]
fn too_little_scratch_space_stops_a_run_but_not_a_plan() {
    let sandbox = sandbox();
    // With a null fill value every chunk is written, so the absent ones of this 40 TB array do not make it cheap.
    let mut metadata = sandbox.read_json("in/v/.zarray");
    (metadata["shape"], metadata["chunks"]) = (json!([1_000_000, 10_000_000]), json!([1, 10_000_000]));
    metadata["fill_value"] = json!(null);
    fs::write(sandbox.path("in/v/.zarray"), metadata.to_string()).unwrap();
    refused(&sandbox, &format!("{JOB} --max-mem 2GB")).says("scratch space").says("--max-scratch");
    sandbox.run(&format!("plan {JOB} --max-mem 2GB")).succeeds();
    sandbox.run(&format!("init {JOB} --max-mem 900TB")).succeeds();
}

#[test]
fn places_that_overlap() {
    let sandbox = sandbox();
    symlink("in", sandbox.path("alias")).unwrap();
    for target in ["in", "in/v", "in/new", ".", "alias/new", "out/../in"] {
        refused(&sandbox, &format!("--source in --target {target} --chunks x=4 --overwrite")).says("inside the source");
    }
    refused(&sandbox, "--source in --target in/{task} --chunks x=4 --split time=4").says("inside the source");
    for (option, place) in [("--state", "in/state"), ("--scratch", "alias"), ("--shared-scratch", "in/v")] {
        refused(&sandbox, &format!("{JOB} {option} {place}")).says("inside the source");
        refused(&sandbox, &format!("{JOB} {option} out/inner")).says("inside the target");
    }
    sandbox.run(&format!("{JOB} --scratch . --shared-scratch .")).succeeds();
}

#[test]
fn a_target_that_is_not_this_jobs_work() {
    let sandbox = sandbox();
    fs::write(sandbox.path("file"), "notes").unwrap();
    refused(&sandbox, "--source in --target file --chunks x=4 --overwrite").says("is a file");
    let other = Array::new(&[12, 16], &[6, 4]);
    write_group(sandbox.path("out"), &[("v", &other)]);
    refused(&sandbox, JOB).says("in the way").says("--overwrite");
    sandbox.run(&format!("{JOB} --overwrite")).succeeds();

    // This job's record is still there, beside another store that has all of its keys.
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    write_group(sandbox.path("out"), &[("v", &other)]);
    refused(&sandbox, JOB).says("in the way").says("chunks");
}

#[test]
fn chunks_that_appear_between_init_and_the_first_task() {
    let sandbox = sandbox();
    sandbox.run(&format!("init {JOB} --tasks 2")).succeeds();
    fs::create_dir_all(sandbox.path("out/v")).unwrap();
    fs::write(sandbox.path("out/v/0.0"), "another tool's").unwrap();
    refused(&sandbox, "--source in --target out --task-id 0").says("no task of this job has run");
}

#[test]
fn a_damaged_record_gives_way_to_overwrite() {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[8, 6], &[1, 6]));
    write_group(sandbox.path("in"), &[("v", &array)]);
    let job = "--source in --target out --chunks 2,3";
    sandbox.run(&format!("{job} --tasks 2 --task-id 1")).succeeds();
    fs::write(sandbox.path("out.rechunk/job.json"), "{").unwrap();
    sandbox.run(job).exits(2).says("--overwrite");
    sandbox.run(&format!("{job} --overwrite")).succeeds();
    array.assert_at(sandbox.path("out/v"), &[2, 3]);
}

#[test]
fn a_report_inside_the_source() {
    let sandbox = Sandbox::new();
    Array::new(&[8], &[2]).write(sandbox.path("in"));
    sandbox.run("--source in --target out --chunks 4 --report in/run.json").exits(2).says("inside the source");
    assert!(!sandbox.path("in/run.json").exists());
}

#[test]
fn metadata_and_grids_that_outgrow_the_cap_name_one_that_holds() {
    let sandbox = Sandbox::new();
    write_group(sandbox.path("many"), &[]);
    for number in 0..150 {
        Array::new(&[4], &[2]).write(sandbox.path(&format!("many/{number}")));
        let attributes = format!(r#"{{"history": "{}"}}"#, "x".repeat(50_000));
        fs::write(sandbox.path(&format!("many/{number}/.zattrs")), attributes).unwrap();
    }
    fs::create_dir(sandbox.path("vast")).unwrap();
    let vast = r#"{"zarr_format": 2, "shape": [200000000, 200000000], "chunks": [1000, 1000], "dtype": "|u1",
        "order": "C", "fill_value": 0, "compressor": null, "filters": null}"#;
    fs::write(sandbox.path("vast/.zarray"), vast).unwrap();
    for job in [
        "--source many --target a --chunks 4",
        "verify --source many --target a",
        "--source vast --target b --chunks 2000,500",
    ] {
        let refusal = sandbox.run(&format!("{job} --max-mem 30MB")).exits(2).stderr;
        let cap: rechunk::Size = refusal.rsplit_once("works is ").expect(&refusal).1.parse().unwrap();
        sandbox.run(&format!("{job} --max-mem {} --report run.json", cap.0)).succeeds();
        let peak = sandbox.read_json("run.json")["peak_memory_bytes"].as_u64().unwrap();
        assert!(peak <= cap.0, "{job}: {peak} under a cap of {cap}");
    }
}

#[test]
fn overwrite_deletes_nothing_but_zarr() {
    let sandbox = sandbox();
    let overwrite = format!("{JOB} --overwrite");
    write_group(sandbox.path("out/one.zarr"), &[("v", &Array::new(&[2], &[1]))]);
    refused(&sandbox, &overwrite).says("deletes only Zarr data");
    fs::remove_dir_all(sandbox.path("out")).unwrap();

    sandbox.run(&format!("{JOB} --zarr-format 3")).succeeds();
    for name in ["thesis.tex", "2024", "v/notes.txt"] {
        fs::write(sandbox.path("out").join(name), "mine").unwrap();
        refused(&sandbox, &overwrite).says(name);
        fs::remove_file(sandbox.path("out").join(name)).unwrap();
    }
    symlink("../in/v", sandbox.path("out/link")).unwrap();
    refused(&sandbox, &overwrite).says("symbolic link");
    fs::remove_file(sandbox.path("out/link")).unwrap();
    refused(&sandbox, &format!("{overwrite} --max-mem 1MB"));
    refused(&sandbox, &format!("{overwrite} --tasks 2 --task-id 0")).says("init");

    // A source that is a view of the target would go with it.
    fs::create_dir(sandbox.path("view")).unwrap();
    fs::copy(sandbox.path("out/zarr.json"), sandbox.path("view/zarr.json")).unwrap();
    symlink("../out/v", sandbox.path("view/v")).unwrap();
    refused(&sandbox, "--source view --target out --chunks x=2 --overwrite").says("source's data");

    sandbox.run(&overwrite).succeeds();
    Array::new(&[12, 16], &[1, 16]).assert_at(sandbox.path("out/v"), &[12, 4]);
}

#[test]
fn a_corrupt_chunk_fails_by_name_and_leaves_the_target_closed() {
    let sandbox = sandbox();
    fs::write(sandbox.path("in/v/7.0"), [1; 10]).unwrap();
    sandbox.run(JOB).exits(1).says("v/7.0");
    assert!(!opens(sandbox.path("out")));
}

#[test]
fn a_file_that_cannot_grow_is_a_clear_error() {
    let sandbox = Sandbox::new();
    Array::new(&[4, 65_536], &[1, 65_536]).write(sandbox.path("in"));
    let script = r#"trap '' XFSZ; ulimit -f 100; exec "$0" --source in --target out --chunks -1,-1"#;
    Run::of(sandbox.program("sh").args(["-c", script, Sandbox::BINARY])).exits(1).says("ulimit -f");
    assert_eq!(files_under(sandbox.path("out")), [""; 0]);
}

#[test]
fn shared_scratch_without_room_for_the_intermediate() {
    let sandbox = Sandbox::new();
    // Declared and never stored. Without a fill value, all 16 TB of it have to be written.
    Array::new(&[1, 1, 1], &[1, 1, 1]).write(sandbox.path("in"));
    sandbox.edit_json("in/.zarray", |array| {
        (array["shape"], array["chunks"]) = (json!([4_000_000, 1000, 1000]), json!([4, 1000, 1000]));
        array["fill_value"] = json!(null);
    });
    let job = "--source in --target out --chunks -1,2,2 --tasks 20 --max-mem 2GB --shared-scratch shared";
    refused(&sandbox, job).says("--shared-scratch").says("free, and the intermediate takes up to 16 TB");
}

#[test]
fn task_ids_and_options_that_do_not_suit_the_record() {
    let mut sandbox = sandbox();
    let task = "--source in --target out --task-id";
    refused(&sandbox, &format!("{task} 3")).says("rechunk init").says("`--chunks time=-1,lat=20,lon=20 --tasks 19`");
    refused(&sandbox, &format!("{JOB} --task-id 0")).says("--tasks");
    refused(&sandbox, &format!("{JOB} --split time=5 --chunks v:time=4")).says("two tasks");
    refused(&sandbox, "--source in --target out --chunks time=2 --split time=4 --tasks 2").says("makes 3 tasks");

    sandbox.run(&format!("init {JOB} --tasks 3")).succeeds();
    refused(&sandbox, &format!("{task} 7")).says("0 to 2");
    refused(&sandbox, &format!("{task} 3")).says("task 0 has not run").says("--task-base 1");
    refused(&sandbox, task).says("--task-id");
    refused(&sandbox, &format!("{task} 0 --chunks x=8")).says("(12, 4)").says("(1, 8)");
    refused(&sandbox, &format!("{task} 0 --tasks 4")).says("--tasks was 3 and is now 4");
    sandbox.set("SLURM_ARRAY_TASK_ID", "");
    refused(&sandbox, "--source in --target out").says("SLURM_ARRAY_TASK_ID");
}

#[test]
fn a_gather_before_its_scatter() {
    let sandbox = sandbox();
    let job = format!("{JOB} --tasks 2 --shared-scratch shared");
    refused(&sandbox, &format!("{job} --stage gather --task-id 0")).says("--stage scatter");
    refused(&sandbox, &format!("{job} --task-id 0")).says("--stage");
    sandbox.run(&format!("{job} --stage scatter --task-id 0")).succeeds();
    refused(&sandbox, &format!("{job} --stage gather --task-id 0")).says("scatter: 1");
}

#[test]
fn a_record_that_is_newer_or_damaged() {
    let sandbox = sandbox();
    sandbox.run(&format!("init {JOB}")).succeeds();
    let mut record = sandbox.read_json("out.rechunk/job.json");
    record["format"] = json!(3);
    fs::write(sandbox.path("out.rechunk/job.json"), record.to_string()).unwrap();
    for line in [JOB, "status --target out", "finalize --target out"] {
        refused(&sandbox, line).says("newer rechunk");
    }
    fs::write(sandbox.path("out.rechunk/job.json"), "{\"form").unwrap();
    refused(&sandbox, JOB).says("damaged").says("--overwrite");
    sandbox.run(&format!("{JOB} --overwrite")).succeeds();
}

#[test]
fn a_state_folder_keeps_the_users_files() {
    let sandbox = sandbox();
    fs::create_dir(sandbox.path("mine")).unwrap();
    fs::write(sandbox.path("mine/job.json"), r#"{"name": "my batch job"}"#).unwrap();
    refused(&sandbox, &format!("{JOB} --state mine --overwrite")).says("not a job's record");
    fs::rename(sandbox.path("mine/job.json"), sandbox.path("mine/other.json")).unwrap();
    sandbox.run(&format!("{JOB} --state mine")).succeeds();
    sandbox.run(&format!("{JOB} --state mine --overwrite")).succeeds();
    assert!(sandbox.path("mine/other.json").exists() && !sandbox.path("out.rechunk").exists());
}
