//! Files inside a group that are not Zarr.

use std::fs;

use serde_json::json;

use super::nodes::{array, group, put};
use crate::support::{S3, Sandbox, files_under, opens};

const RUN: &str = "--source in --target out --chunks x=-1";
const VERIFY: &str = "verify --source in --target out";
const FILES: [(&str, &[u8]); 4] = [
    ("README ü.md", b"read me"),
    ("points/_SUCCESS", b""),
    ("points/all.parquet/part=0/0.parquet", b"PAR1\xff\x00"),
    ("images/OME/METADATA.ome.xml", b"<OME/>"),
];

fn with_files() -> Sandbox {
    let sandbox = Sandbox::new();
    ["in", "in/images", "in/points"].iter().for_each(|path| group(&sandbox, path, json!({"of": path})));
    ["in/images/a", "in/images/b"]
        .iter()
        .for_each(|path| drop(array(&sandbox, path, &[("t", 4), ("x", 4)], json!({}))));
    FILES.iter().for_each(|(key, bytes)| put(&sandbox, &format!("in/{key}"), bytes));
    sandbox
}

/// Those of the files that `target` has, byte for byte.
fn copied(sandbox: &Sandbox, target: &str) -> Vec<&'static str> {
    let has =
        |(key, bytes): &(&str, &[u8])| fs::read(sandbox.path(target).join(key)).is_ok_and(|found| found == *bytes);
    FILES.into_iter().filter(has).map(|(key, _)| key).collect()
}

#[test]
fn they_are_copied_and_verified() {
    let sandbox = with_files();
    sandbox.run(&format!("plan {RUN}")).succeeds().prints("4 other files, 19 B");
    sandbox.run(RUN).succeeds().says("4 other files");
    assert_eq!(copied(&sandbox, "out").len(), 4);
    sandbox.run(VERIFY).succeeds().prints("4 other files");
    sandbox.run(RUN).succeeds().says("already done");

    put(&sandbox, "out/README ü.md", "read my");
    sandbox.run(VERIFY).exits(1).says("README ü.md").says("from offset 6");
    put(&sandbox, "out/README ü.md", "read");
    sandbox.run(VERIFY).exits(1).says("7 bytes in the source, and 4");
    fs::remove_file(sandbox.path("out/README ü.md")).unwrap();
    sandbox.run(VERIFY).exits(1).says("missing from the target");
    sandbox.run(RUN).succeeds().says("has lost files such as 'README ü.md'");
    sandbox.run(VERIFY).succeeds();
    put(&sandbox, "out/README ü.md", "");
    sandbox.run(&format!("{RUN} --update")).succeeds();
    sandbox.run(VERIFY).succeeds();
}

#[test]
fn one_that_is_rewritten_between_tasks_is_named() {
    let sandbox = with_files();
    sandbox.run(&format!("{RUN} --tasks 2 --task-id 0")).succeeds();
    put(&sandbox, "in/README ü.md", "rewritten");
    sandbox.run(&format!("{RUN} --tasks 2 --task-id 1")).succeeds().says("has rewritten 'README ü.md'");
}

#[test]
fn an_update_turns_a_folder_into_a_file_and_back() {
    let sandbox = with_files();
    sandbox.run(RUN).succeeds();
    fs::remove_dir_all(sandbox.path("in/points/all.parquet")).unwrap();
    put(&sandbox, "in/points/all.parquet", "one file");
    sandbox.run(&format!("{RUN} --update")).succeeds();
    sandbox.run(VERIFY).succeeds();
    fs::remove_file(sandbox.path("in/points/all.parquet")).unwrap();
    put(&sandbox, "in/points/all.parquet/0.parquet", "a part");
    sandbox.run(&format!("{RUN} --update")).succeeds();
    sandbox.run(VERIFY).succeeds();
}

#[test]
fn the_first_task_copies_them_and_the_target_waits_for_that() {
    let sandbox = with_files();
    sandbox.run(&format!("init {RUN} --tasks 2")).succeeds();
    sandbox.run(&format!("{RUN} --task-id 0")).succeeds();
    put(&sandbox, "in/late.txt", "late");
    sandbox.run(&format!("{RUN} --task-id 1")).succeeds().says("'late.txt'").says("Run them again");
    assert!(!opens(sandbox.path("out")));
    sandbox.run("finalize --target out").exits(2).says("not done: 0");
    put(&sandbox, "in/README ü.md", "rewritten");
    sandbox.run(&format!("{RUN} --task-id 0")).succeeds();
    sandbox.run(VERIFY).succeeds().prints("5 other files");
}

#[test]
fn every_part_gets_them() {
    let sandbox = with_files();
    sandbox.run("--source in --target out/{task} --chunks x=-1 --split t=2").succeeds().says("copied whole");
    assert_eq!(["out/0", "out/1"].map(|part| copied(&sandbox, part).len()), [4, 4]);
    sandbox.run("verify --source in --target out/{task}").succeeds();
}

#[test]
fn vars_and_drop_choose_among_them() {
    let [readme, success, parquet, xml] = FILES.map(|(key, _)| key);
    let sandbox = with_files();
    let cases = [
        ("--drop images/b", vec![readme, success, parquet, xml]),
        ("--drop *.parquet,images/OME", vec![readme, success]),
        ("--drop points", vec![readme, xml]),
        ("--vars images/a", vec![readme, xml]),
        ("--vars images/a,points/all.parquet", vec![readme, parquet, xml]),
    ];
    for (number, (options, expected)) in cases.into_iter().enumerate() {
        let (target, has_points) = (format!("out{number}"), expected.iter().any(|key| key.starts_with("points")));
        let said = sandbox.run(&format!("--source in --target {target} --chunks keep {options}")).succeeds();
        assert_eq!(said.stderr.contains("left out: points/_SUCCESS"), options.starts_with("--vars"), "{}", said.stderr);
        assert_eq!(copied(&sandbox, &target), expected, "{options}");
        assert_eq!(sandbox.path(&target).join("points/.zattrs").exists(), has_points, "{options}");
        sandbox.run(&format!("verify --source in --target {target}")).succeeds();
    }
    sandbox.run(&format!("{RUN} --vars points")).exits(2).says("names no array");
}

#[test]
fn an_update_adds_replaces_and_removes_them() {
    let sandbox = with_files();
    sandbox.run(RUN).succeeds();
    sandbox.run(&format!("{RUN} --update")).succeeds().says("up to date");
    put(&sandbox, "out/mine.txt", "the user's");
    put(&sandbox, "in/README ü.md", "read it");
    sandbox.run(RUN).succeeds().says("has rewritten 'README ü.md'");
    put(&sandbox, "in/points/all.parquet/1.parquet", "new");
    fs::remove_dir_all(sandbox.path("in/points/all.parquet/part=0")).unwrap();
    sandbox.run(&format!("{RUN} --update")).succeeds().says("2 other files");
    sandbox.run(VERIFY).succeeds();
    assert_eq!(files_under(sandbox.path("out/points")), [".zattrs", ".zgroup", "_SUCCESS", "all.parquet/1.parquet"]);
    assert!(sandbox.path("out/mine.txt").exists());
    sandbox.run(&format!("{RUN} --update")).succeeds().says("up to date");
}

#[test]
fn overwrite_deletes_those_that_were_copied_and_no_others() {
    let sandbox = with_files();
    sandbox.run(RUN).succeeds();
    put(&sandbox, "out/mine.txt", "the user's");
    sandbox.run(&format!("{RUN} --drop points --overwrite")).exits(2).says("mine.txt");
    fs::remove_file(sandbox.path("out/mine.txt")).unwrap();
    sandbox.run(&format!("{RUN} --drop points --overwrite")).succeeds();
    assert!(copied(&sandbox, "out").len() == 2 && !sandbox.path("out/points").exists());
}

#[test]
fn those_of_joined_parts_are_named() {
    let sandbox = with_files();
    sandbox.run(&format!("{RUN} --concat t")).succeeds().says("cannot be joined").says("in/README ü.md");
}

#[test]
fn a_large_one_goes_to_a_bucket_in_parts_and_back() {
    let mut sandbox = with_files();
    let server = S3::start(&mut sandbox);
    let mut large = vec![0; (10 << 20) + 3];
    fastrand::Rng::with_seed(1).fill(&mut large);
    put(&sandbox, "in/large.bin", &large);
    sandbox.run("--source in --target s3://bucket/copy --chunks keep").succeeds();
    sandbox.run("--source s3://bucket/copy --target out --chunks keep").succeeds();
    assert!(fs::read(sandbox.path("out/large.bin")).unwrap() == large && server.open_uploads() == 0);
    large[(10 << 20) + 1] ^= 1;
    put(&sandbox, "out/large.bin", &large);
    sandbox.run("verify --source s3://bucket/copy --target out").exits(1).says("offset 10485761");
}
