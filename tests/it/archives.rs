//! Many files as one source: naming them, and the job around them. Values are judged in `tests/peers`.

use std::fs;
use std::path::Path;

use rechunk::{Error, Job, Overlap};

use crate::support::{Array, Sandbox, copy_folder, files_under, write_group};

const TO: &str = "--target out --chunks time=-1,latitude=2";

/// Three files of 31, 29 and 31 days.
fn months() -> Sandbox {
    let sandbox = Sandbox::new();
    copy_folder(Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/months"), sandbox.path("in"));
    sandbox
}

#[track_caller]
fn assert_holds_days(sandbox: &Sandbox, days: std::ops::Range<u64>) {
    let count = days.end - days.start;
    let values = rechunk::read_region::<i32>(sandbox.path("out/count"), &[0..count, 0..4, 0..6]).unwrap();
    assert!(values.iter().copied().eq(24 * days.start as i32..24 * days.end as i32));
    assert_eq!(sandbox.read_json("out/count/zarr.json")["shape"][0], count);
}

#[test]
fn every_way_to_name_the_files() {
    let sandbox = months();
    fs::write(sandbox.path("list"), "in/2000-03.nc\nin/2000-0[12].nc\n").unwrap();
    for source in [
        "--source in",
        "--source in/*.nc",
        "--source **/2000-??.nc",
        "--source in/2000-03.nc in/2000-01.nc in/2000-02.nc",
        "--source in/2000-03.nc --source in/2000-0[12].nc --concat time",
        "--source-list list",
    ] {
        sandbox.run(&format!("{source} {TO} --overwrite")).succeeds().says("3 parts");
        assert_holds_days(&sandbox, 0..91);
        sandbox.run(&format!("verify {source} --target out")).succeeds();
    }
}

#[test]
fn without_concat_the_last_source_counts() {
    let sandbox = months();
    sandbox
        .run(&format!("--source in/2000-01.nc --source in/2000-02.nc {TO}"))
        .succeeds()
        .says("only the last --source");
    assert_holds_days(&sandbox, 31..60);
}

#[test]
fn names_that_lead_nowhere() {
    let sandbox = months();
    fs::write(sandbox.path("empty"), "# nothing\n").unwrap();
    std::os::unix::fs::symlink("gone", sandbox.path("in/broken.nc")).unwrap();
    for (source, reason) in [
        ("--source in/*.nc4", "nothing matches"),
        ("--source in/2000-01.nc in/2000-13.nc", "2000-13.nc: there is no such file"),
        ("--source in/2000-01.nc in/../in/2000-01.nc", "given twice"),
        ("--source in", "broken.nc"),
        ("--source-list empty", "names no part"),
        ("--source in/2*.nc --concat tiem", "did you mean 'time'"),
        ("--source in/2*.nc --drop *", "leaves no array"),
    ] {
        sandbox.run(&format!("{source} {TO}")).exits(2).says(reason);
    }
    assert!(!sandbox.path("out").exists() && !sandbox.path("out.rechunk").exists());
}

#[test]
fn the_parts_are_never_written_over() {
    let sandbox = months();
    let values = Array::new(&[4], &[2]).dims(&["time"]);
    ["in/a.zarr", "in/b.zarr"].iter().for_each(|store| write_group(sandbox.path(store), &[("v", &values)]));
    std::os::unix::fs::symlink("in/b.zarr", sandbox.path("alias")).unwrap();
    let before = files_under(sandbox.path("in"));
    for places in [
        "in/*.nc --target in",
        "in/*.nc --target in/2000-01.nc",
        "in/*.zarr --target in/new.zarr",
        "in/*.zarr --target alias",
        "in/a.zarr in/b.zarr --target in/b.zarr/v",
    ] {
        sandbox
            .run(&format!("--source {places} --chunks time=1 --concat time --overwrite"))
            .exits(2)
            .says("separate location");
    }
    assert_eq!(files_under(sandbox.path("in")), before);
}

#[test]
fn a_task_opens_only_the_files_that_it_reads() {
    let sandbox = months();
    sandbox.run("init --source in --target out --chunks time=10 --split time=50").succeeds();
    // The same size and time, so that nothing shows the damage but a look inside.
    let (march, last) = (sandbox.path("in/2000-03.nc"), fs::read(sandbox.path("in/2000-03.nc")).unwrap());
    let modified = fs::metadata(&march).unwrap().modified().unwrap();
    let rewrite = |bytes: &[u8]| {
        fs::write(&march, bytes).unwrap();
        fs::File::options().write(true).open(&march).unwrap().set_modified(modified).unwrap();
    };
    rewrite(&vec![0; last.len()]);
    sandbox.run("--source in --target out --task-id 0").succeeds();
    rewrite(&last);
    // An index that is damaged is made again.
    let index = files_under(sandbox.path("out.rechunk")).into_iter().find(|key| key.ends_with("index.bin")).unwrap();
    let (index, sound) = (
        sandbox.path(&format!("out.rechunk/{index}")),
        fs::read(sandbox.path(&format!("out.rechunk/{index}"))).unwrap(),
    );
    fs::write(&index, &sound[..sound.len() / 2]).unwrap();
    sandbox.run("--source in --target out --task-id 1").succeeds();
    assert_eq!(fs::read(index).unwrap(), sound);
    assert_holds_days(&sandbox, 0..91);
}

#[test]
fn the_record_keeps_the_options_for_joining() {
    let sandbox = months();
    fs::copy(sandbox.path("in/2000-02.nc"), sandbox.path("in/again.nc")).unwrap();
    let job = format!("init --source in {TO} --tasks 2 --shared-scratch shared");
    sandbox.run(&job).exits(2).says("again.nc").says("2000-02.nc").says("29 labels");
    sandbox.run(&format!("{job} --overlap last --drop longitude")).succeeds();
    assert_eq!(sandbox.run("status --target out --json").json()["settings"]["overlap"], "last");
    for turn in ["scatter --task-id 1", "scatter --task-id 0", "gather --task-id 0", "gather --task-id 1"] {
        sandbox.run(&format!("--source in --target out --stage {turn}")).succeeds();
    }
    assert_holds_days(&sandbox, 0..91);
    assert!(!sandbox.path("out/longitude").exists());
    sandbox.run("verify --source in --target out").succeeds();
    sandbox.run("--source in --target out --overlap first").exits(2).says("--overlap last");
}

#[test]
fn a_batch_script_names_every_source() {
    let sandbox = months();
    let script =
        sandbox.run(&format!("submit --dry-run --source in/2000-01.nc in/2000-02.nc {TO} --tasks 1")).succeeds().stdout;
    fs::write(sandbox.path("script"), script).unwrap();
    crate::support::Run::of(sandbox.program("bash").arg("script").env("SLURM_ARRAY_TASK_ID", "0")).succeeds();
    assert_holds_days(&sandbox, 0..60);
}

#[test]
fn the_library_joins_and_lists_every_problem() {
    let sandbox = months();
    let job = Job::new(sandbox.path("in/2000-02.nc"), sandbox.path("out")).add_sources([sandbox.path("in/*1.nc")]);
    let job = job.chunks("time=-1".parse().unwrap()).concat("time").overlap(Overlap::First);
    assert_eq!(job.info().unwrap().parts, Some(2));
    job.run().unwrap();
    assert_holds_days(&sandbox, 0..60);
    fs::write(sandbox.path("in/a1.nc"), "").unwrap();
    fs::write(sandbox.path("in/b1.nc"), "GRIB").unwrap();
    assert!(matches!(job.plan(), Err(Error::Parts { problems, .. }) if problems.len() == 2));
}
