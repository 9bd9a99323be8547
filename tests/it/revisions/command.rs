//! The binary on a disk and in a bucket: what it touches, says and refuses.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::time::SystemTime;

use fastrand::Rng;
use serde_json::json;

use super::model::{Model, WIDTH};
use crate::support::{Action, Files, Proxy, Run, S3, Sandbox, files_under, snapshot, wait_until};

const JOB: &str = "--source in --target out --chunks t=4,x=2";

/// Without any fill.
fn dense(length: usize) -> Model {
    let mut random = Rng::with_seed(1);
    let mut model = Model::new(&mut random, length);
    let mut data = model.0.pop_first().unwrap().1;
    data.values = (1..=(length * WIDTH) as u32).collect();
    model.0.insert("a".to_owned(), data);
    model
}

/// Touches only the files that change.
fn write(sandbox: &Sandbox, name: &str, model: &Model) {
    let (old, new) = (snapshot(sandbox.path(""), name), model.files(name));
    old.keys().filter(|key| !new.contains_key(*key)).for_each(|key| fs::remove_file(sandbox.path(key)).unwrap());
    for (key, bytes) in new.iter().filter(|(key, bytes)| old.get(*key) != Some(bytes)) {
        fs::create_dir_all(sandbox.path(key).parent().unwrap()).unwrap();
        fs::write(sandbox.path(key), bytes).unwrap();
    }
}

fn times(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, SystemTime> {
    let time = |key: String| (key.clone(), fs::metadata(sandbox.path(folder).join(key)).unwrap().modified().unwrap());
    files_under(sandbox.path(folder)).into_iter().map(time).collect()
}

/// The files of `out` that `line` writes.
fn touched(sandbox: &Sandbox, line: &str) -> (Run, Vec<String>) {
    let before = times(sandbox, "out");
    let run = sandbox.run(line).succeeds();
    (
        run,
        times(sandbox, "out")
            .into_iter()
            .filter(|(key, time)| before.get(key) != Some(time))
            .map(|(key, _)| key)
            .collect(),
    )
}

fn shown(sandbox: &Sandbox) -> Option<Model> {
    Model::consolidated(&snapshot(sandbox.path(""), "out"), "out")
}

fn written(length: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    write(&sandbox, "in", &dense(length));
    sandbox.run(JOB).succeeds();
    sandbox
}

#[test]
fn only_what_changed_is_read_and_written() {
    let sandbox = written(22);
    let update = format!("{JOB} --update --report report.json");
    let record = times(&sandbox, "out.rechunk");
    assert_eq!(touched(&sandbox, &update).1, [""; 0]);
    assert_eq!(times(&sandbox, "out.rechunk"), record);

    let mut model = dense(25);
    write(&sandbox, "in", &model);
    sandbox.run(JOB).exits(2).says("the source has grown: 'a' was (22, 6) and is now (25, 6)").says("--update");
    let plan = sandbox.run(&format!("plan {JOB} --update --json")).succeeds().json();
    assert_eq!(
        plan["arrays"][0]["change"],
        json!({"shape_before": [22, 6], "added": 3, "extended": 0, "replaced": 3, "left": 15})
    );
    let (run, files) = touched(&sandbox, &update);
    assert_eq!(
        files,
        [".zmetadata", "a/.zarray", "a/5.0", "a/5.1", "a/5.2", "a/6.0", "a/6.1", "a/6.2", "t/.zarray", "t/1"]
    );
    assert!(!run.stderr.contains("closed"), "the rewritten last source chunk has the same old values: {run:?}");

    model.0.get_mut("a").unwrap().values[7 * WIDTH] = 9999;
    write(&sandbox, "in", &model);
    sandbox.run(JOB).exits(2).says("the source changed").says("--update");
    let (run, files) = touched(&sandbox, &update);
    run.says("is closed to readers while values of 'a' are replaced");
    assert_eq!(files, [".zgroup", ".zmetadata", "a/.zarray", "a/1.0"]);
    // One source chunk, and the two rows of target chunks that it meets.
    assert_eq!(sandbox.read_json("report.json")["read_requests"], 1 + 6);

    model.0.get_mut("a").unwrap().note = json!("kelvin");
    write(&sandbox, "in", &model);
    assert_eq!(touched(&sandbox, &update).1, [".zmetadata", "a/.zattrs"]);

    fs::remove_file(sandbox.path("out/a/2.1")).unwrap();
    assert!(touched(&sandbox, &update).1.contains(&"a/2.1".to_owned()));
    fs::remove_file(sandbox.path("out/a/3.2")).unwrap();
    sandbox.run(JOB).succeeds().says("has lost chunks");
    assert_eq!(shown(&sandbox), Some(model));
    sandbox.run("status --target out").succeeds();
}

#[test]
fn bad_sources_are_refused_with_the_target_untouched() {
    let sandbox = written(10);
    let edited = |length: usize, edit: &dyn Fn(&mut Model)| {
        let mut model = dense(length);
        edit(&mut model);
        model
    };
    let wider = |model: &mut Model| {
        model.0.remove("x");
        let data = model.0.get_mut("a").unwrap();
        (data.shape[1], data.values) = (WIDTH + 1, vec![1; data.shape[0] * (WIDTH + 1)]);
    };
    let lagging = |model: &mut Model| drop(model.0.insert("a".to_owned(), dense(10).0["a"].clone()));
    let updates = [
        (dense(9), "the source shrank: 'a' was (10, 6) and is now (9, 6)"),
        (edited(10, &|model| drop(model.0.remove("a"))), "the array 'a' is no longer part of it"),
        (dense(14).cut(2..14), "'t' no longer has 1, and later steps have moved up"),
        (dense(20).cut(10..20), "'t' no longer has 1, and has 11 in its place: the source shrank"),
        (dense(24).cut(10..24), "add a source of further steps with --append"),
        (edited(12, &|model| model.0.get_mut("t").unwrap().values[11] = 3), "'t' goes backwards, from 11 to 3"),
        (edited(12, &lagging), "'a' lacks the new steps"),
        (
            edited(12, &|model| {
                wider(model);
                model.0.insert("x".to_owned(), dense(7).0["t"].clone());
            }),
            "another grid",
        ),
    ];
    let appends = [
        (dense(12).cut(8..12), "the target already has 2 labels, from 9 to 10"),
        (
            edited(12, &|model| model.0.get_mut("t").unwrap().values[10..].reverse()).cut(10..12),
            "goes backwards, from 12 to 11",
        ),
        (edited(12, &|model| drop(model.0.remove("a"))).cut(10..12), "'a' is in the target, and the new steps lack it"),
        (edited(12, &|model| model.0.get_mut("x").unwrap().values[5] = 60).cut(10..12), "'x' has other values"),
        (edited(12, &|model| model.0.get_mut("x").unwrap().values.reverse()).cut(10..12), "in another order"),
        (edited(12, &wider).cut(10..12), "another grid"),
        (edited(12, &|model| model.add_array(&mut Rng::with_seed(0))).cut(10..12), "would lack the earlier steps"),
    ];
    let all = || (times(&sandbox, "out"), times(&sandbox, "out.rechunk"));
    let before = all();
    for (model, message) in updates {
        write(&sandbox, "in", &model);
        sandbox.run(&format!("{JOB} --update")).exits(2).says(message);
    }
    for (model, message) in appends {
        write(&sandbox, "new", &model);
        sandbox.run("--source new --target out --append t").exits(2).says(message);
    }
    write(&sandbox, "in", &dense(12));
    sandbox
        .run("--source in --target out --chunks t=5,x=2 --update")
        .exits(2)
        .says("had chunks (4, 2) and now has (5, 2)");
    sandbox.run(&format!("{JOB} --update --overwrite")).exits(2).says("give one of them");
    sandbox.run("--source in --target out --append time").exits(2).says("no dimension named 'time'");
    sandbox.run("--source in --target none --append t").exits(2).says("--append needs a finished target");
    assert_eq!(all(), before);

    write(&sandbox, "new", &dense(15).cut(13..15));
    sandbox.run("--source new --target out --append t").succeeds().says("'t' has a gap, from 10 to 14");
}

#[test]
fn corrected_labels_are_no_lost_steps() {
    let sandbox = Sandbox::new();
    let labelled = |label: &dyn Fn(u32) -> u32, first_value: u32| {
        let mut model = dense(10);
        model.0.get_mut("t").unwrap().values = (1..=10).map(label).collect();
        model.0.get_mut("a").unwrap().values[0] = first_value;
        model
    };
    let history = [
        labelled(&|step| step * 10, 1),
        // To the middle of each step, with other data; then to another origin, with the same data.
        labelled(&|step| step * 10 - 5, 2),
        labelled(&|step| step * 10 + 1000, 2),
    ];
    for model in history {
        write(&sandbox, "in", &model);
        sandbox.run(&format!("{JOB} --update")).succeeds();
        assert_eq!(shown(&sandbox), Some(model));
    }
}

fn unlabelled(steps: Range<usize>) -> Model {
    let mut model = dense(12).cut(steps);
    model.0.remove("t");
    model
}

#[test]
fn a_part_without_labels_is_known_among_others() {
    let sandbox = Sandbox::new();
    for (name, steps) in [("out", 0..5), ("one", 5..7), ("two", 7..9), ("three", 9..12)] {
        write(&sandbox, name, &unlabelled(steps));
    }
    let append = |sources: &str| sandbox.run(&format!("--source {sources} --target out --append t"));
    append("one two").succeeds();
    for sources in ["two", "two three", "one two three"] {
        append(sources).exits(2).says("it was appended before, and 't' has no labels");
    }
    append("three").succeeds();
    assert_eq!(Model::arrays(&snapshot(sandbox.path(""), "out"), "out"), unlabelled(0..12));
    for _ in 0..2 {
        append("two --overlap all").succeeds();
        assert_eq!(sandbox.read_json("out/a/.zarray")["shape"][0], 14);
    }
}

#[test]
fn steps_without_labels_are_appended_once() {
    let sandbox = Sandbox::new();
    write(&sandbox, "out", &unlabelled(0..5));
    write(&sandbox, "one", &unlabelled(5..7));
    write(&sandbox, "two", &unlabelled(7..12));
    for source in ["one", "one", "two", "one", "two"] {
        sandbox.run(&format!("--source {source} --target out --append t")).succeeds();
    }
    sandbox.run("--source two --target out --append t --overlap last").succeeds();
    sandbox.run("verify --source one --target out --append t").succeeds();
    assert_eq!(
        snapshot(sandbox.path(""), "out").into_keys().collect::<Vec<_>>(),
        unlabelled(0..12).files("out").into_keys().collect::<Vec<_>>()
    );
    assert_eq!(Model::arrays(&snapshot(sandbox.path(""), "out"), "out"), unlabelled(0..12));

    // The record outlives a target that another program writes afresh.
    sandbox.run("finalize --target out").succeeds();
    write(&sandbox, "out", &unlabelled(0..5));
    sandbox.run("finalize --target out").exits(2).says("are not done");
    for (source, length) in [("two", 10), ("one", 12)] {
        sandbox.run(&format!("--source {source} --target out --append t")).succeeds();
        assert_eq!(sandbox.read_json("out/a/.zarray")["shape"][0], length);
    }
    sandbox.run("--source two --target out --append time").exits(2).says("in the target, there is no dimension");
}

#[test]
fn a_target_that_another_program_has_changed_is_not_updated() {
    let sandbox = written(10);
    sandbox.edit_json("out/a/.zarray", |array| array["order"] = json!("F"));
    sandbox.run(&format!("{JOB} --update")).exits(2).says("'a' has another type, fill value or codec");
    fs::create_dir(sandbox.path("out/b")).unwrap();
    fs::copy(sandbox.path("out/a/.zarray"), sandbox.path("out/b/.zarray")).unwrap();
    sandbox.run(&format!("{JOB} --update")).exits(2).says("it holds b/.zarray");
}

#[test]
fn a_short_part_that_is_written_alone_has_full_chunks() {
    let sandbox = Sandbox::new();
    write(&sandbox, "in", &dense(5));
    let job = "--source in --target out/{task} --split t=8 --chunks t=-1,x=3";
    sandbox.run(job).succeeds();
    assert_eq!(sandbox.read_json("out/0/a/.zarray")["chunks"], json!([8, 3]));
    write(&sandbox, "in", &dense(19));
    sandbox.run(job).exits(2).says("the source has grown").says("--update");
    sandbox.run(&format!("{job} --update")).succeeds();
    let files: Files = snapshot(sandbox.path(""), "out");
    assert_eq!(Model::consolidated(&files, "out/0"), Some(dense(19).cut(0..8)));
    assert_eq!(Model::consolidated(&files, "out/2"), Some(dense(19).cut(16..19)));
}

#[test]
fn an_update_takes_over_from_a_first_run_that_was_cut_off() {
    let sandbox = Sandbox::new();
    write(&sandbox, "in", &dense(10));
    sandbox.run(&format!("{JOB} --update --tasks 2 --task-id 0")).succeeds();
    write(&sandbox, "in", &dense(13));
    sandbox.run(&format!("{JOB} --update")).succeeds();
    assert_eq!(shown(&sandbox), Some(dense(13)));
}

#[test]
fn an_update_does_not_open_the_files_that_it_knows() {
    let mut sandbox = Sandbox::new();
    let s3 = S3::start(&mut sandbox);
    let add = |month: &str| {
        fs::create_dir_all(s3.path("nc")).unwrap();
        fs::copy(format!("{}/testdata/months/{month}", env!("CARGO_MANIFEST_DIR")), s3.path("nc").join(month)).unwrap();
    };
    let job = "--source s3://bucket/nc/*.nc --target out --chunks time=40";
    ["2000-01.nc", "2000-02.nc"].into_iter().for_each(add);
    sandbox.run(job).succeeds();
    add("2000-03.nc");
    let proxy = Proxy::start(s3.address, |_| Action::Pass);
    let run = sandbox.run(&format!("{job} --update --endpoint {}", proxy.endpoint())).succeeds();
    assert!(!run.stderr.contains("warning"), "{run:?}");
    let reads = |month: &str| proxy.count(|request, _| request.method == "GET" && request.target.ends_with(month));
    assert!(reads("02.nc") == 0 && reads("03.nc") > 0, "{} reads of February", reads("02.nc"));
    sandbox.run(&format!("verify {job}")).succeeds();
}

#[test]
fn of_two_at_once_one_is_refused_and_a_killed_one_is_finished() {
    let mut sandbox = Sandbox::new();
    let s3 = S3::start(&mut sandbox);
    let job = "--source in --target s3://bucket/out --chunks t=4,x=2 --update";
    write(&sandbox, "in", &dense(10));
    sandbox.run(job).succeeds();
    let mut model = dense(14);
    model.0.get_mut("a").unwrap().values[0] = 9999;
    write(&sandbox, "in", &model);

    let is_held = |target: &str| target.ends_with("/a/3.1");
    let proxy =
        Proxy::start(
            s3.address,
            move |request| if is_held(&request.target) { Action::Refuse(503, "SlowDown") } else { Action::Pass },
        );
    let mut first = sandbox.start(&format!("{job} --endpoint {}", proxy.endpoint()));
    wait_until(|| proxy.count(|request, _| is_held(&request.target)) > 0);
    sandbox.run(job).exits(2).says("another run is writing it");
    sandbox.run(&format!("{job} --task-id 0")).exits(2).says("another run is writing it");
    sandbox.run("status --target s3://bucket/out").exits(1);
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(Model::consolidated(&snapshot(s3.path(""), "out"), "out"), Some(dense(10)));

    sandbox.run(job).succeeds();
    let files = snapshot(s3.path(""), "out");
    assert_eq!(Model::consolidated(&files, "out"), Some(model));
    assert!(files.keys().all(|key| !key.contains("rechunk")), "{:?}", files.keys());
}
