//! `--overwrite` that is repeated, or meets another process.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Array, Call, Kind, Sandbox, Traced, assert_closed_or_exact, copy_folder, files_under, opens, snapshot, write_group,
};

const OVERWRITE: &str = "--source in --target out --chunks t=-1,x=2 --threads 1 --overwrite";
const CHUNKS: [u64; 2] = [4, 2];

/// With a finished target in other chunks.
fn sandbox() -> (Sandbox, Array) {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[4, 8], &[1, 8]).dims(&["t", "x"]));
    write_group(sandbox.path("in"), &[("v", &array)]);
    sandbox.run("--source in --target out --chunks t=2,x=2").succeeds();
    (sandbox, array)
}

fn on_chunk(kind: Kind) -> impl Fn(&Call) -> bool {
    move |call| call.kind == kind && call.path.strip_prefix("out/v/").is_some_and(|name| name.starts_with(['0', '1']))
}

fn kill_at_last_chunk(sandbox: &Sandbox, line: &str) {
    let process = Traced::start(sandbox, line);
    let call = process.run_to(|call| call.kind == Kind::Name && call.path == "out/v/0.3");
    process.kill(call);
}

fn objects_written(sandbox: &Sandbox, line: &str) -> u64 {
    sandbox.run(&format!("{line} --report report.json")).succeeds();
    sandbox.read_json("report.json")["objects_written"].as_u64().unwrap()
}

#[test]
fn the_same_command_resumes_its_own_work_and_starts_afresh_once_that_is_finished() {
    let (sandbox, array) = sandbox();
    kill_at_last_chunk(&sandbox, OVERWRITE);
    assert_eq!(objects_written(&sandbox, OVERWRITE), 1);
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
    assert_eq!(objects_written(&sandbox, OVERWRITE), 4);
}

#[test]
fn a_requeued_script_keeps_the_tasks_that_are_done() {
    let (sandbox, array) = sandbox();
    let init = format!("init {OVERWRITE} --tasks 2");
    for missing in [json!([0, 1]), json!([1])] {
        sandbox.run(&init).succeeds();
        assert_eq!(sandbox.run("status --target out --json").json()["missing"], missing);
        sandbox.run("--source in --target out --task-id 0").succeeds();
    }
    sandbox.run("--source in --target out --task-id 1").succeeds();
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
    sandbox.run(&init).succeeds();
    assert_eq!(files_under(sandbox.path("out")), [""; 0]);
}

#[test]
fn unfinished_work_that_is_not_this_commands_or_not_sound_is_deleted() {
    let (sandbox, array) = sandbox();
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    kill_at_last_chunk(&sandbox, &OVERWRITE.replace("--overwrite", ""));
    assert_eq!(objects_written(&sandbox, OVERWRITE), 4);

    kill_at_last_chunk(&sandbox, OVERWRITE);
    write_group(sandbox.path("out"), &[("v", &Array::new(&[4, 8], &[4, 4]))]);
    assert_eq!(objects_written(&sandbox, OVERWRITE), 4);
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
}

#[test]
fn chunks_without_metadata_or_record_are_overwritten_if_this_job_would_write_them() {
    let (sandbox, array) = sandbox();
    sandbox.run(OVERWRITE).succeeds();
    fs::remove_dir_all(sandbox.path("out.rechunk")).unwrap();
    for key in files_under(sandbox.path("out")).iter().filter(|key| key.contains(".z")) {
        fs::remove_file(sandbox.path("out").join(key)).unwrap();
    }
    fs::write(sandbox.path("out/v/2024.1"), "mine").unwrap();
    sandbox.run(OVERWRITE).exits(2).says("v/2024.1");
    fs::remove_file(sandbox.path("out/v/2024.1")).unwrap();
    sandbox.run(OVERWRITE).succeeds();
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
}

#[test]
fn while_one_deletes_every_other_is_refused() {
    let (sandbox, array) = sandbox();
    let first = Traced::start(&sandbox, OVERWRITE);
    let paused = first.run_to(on_chunk(Kind::Remove));
    for line in [OVERWRITE, "finalize --target out"] {
        sandbox.run(line).exits(2).says("another run is writing it");
    }
    sandbox.run("--source in --target out").exits(2);
    first.allow(paused);
    first.finish().succeeds();
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
}

/// Makes a pulse look like one from another machine, so many seconds ago.
fn move_elsewhere(pulse: &mut Value, silence: u64) {
    pulse["process"]["host"] = json!("elsewhere");
    pulse["at"] = json!(pulse["at"].as_u64().unwrap() - silence);
}

#[test]
fn the_claim_of_a_run_that_was_killed_on_another_machine_is_waited_out() {
    let (sandbox, array) = sandbox();
    let first = Traced::start(&sandbox, OVERWRITE);
    let call = first.run_to(on_chunk(Kind::Remove));
    first.kill(call);
    sandbox.edit_json(&sandbox.record_file("claim.").unwrap(), |pulse| move_elsewhere(pulse, 57));
    sandbox.run(OVERWRITE).succeeds();
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
    assert_eq!(files_under(sandbox.path("out.rechunk")).iter().find(|key| key.starts_with("claim.")), None);
}

#[test]
fn an_attempt_is_in_the_way_only_if_no_claim_speaks_for_it() {
    let (sandbox, array) = sandbox();
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    kill_at_last_chunk(&sandbox, &OVERWRITE.replace("--overwrite", ""));
    let attempt = sandbox.record_file("attempts/").unwrap();
    sandbox.edit_json(&sandbox.record_file("claim.").unwrap(), |pulse| move_elsewhere(pulse, 61));
    sandbox.edit_json(&attempt, |attempt| move_elsewhere(&mut attempt["pulse"], 0));
    let claimed = fs::read(sandbox.path(&attempt)).unwrap();

    // As version 0.1.0 writes it.
    sandbox.edit_json(&attempt, |attempt| drop(attempt.as_object_mut().unwrap().remove("has_claim")));
    sandbox.run(OVERWRITE).exits(2).says("another run is writing it");
    fs::write(sandbox.path(&attempt), claimed).unwrap();
    sandbox.run(OVERWRITE).succeeds();
    array.assert_at(sandbox.path("out/v"), &CHUNKS);
}

#[test]
fn two_processes_whose_steps_interleave_leave_the_target_closed_or_exact() {
    let (sandbox, _) = sandbox();
    let files = || snapshot(sandbox.path(""), "out");
    let stores = ["out", "out.rechunk"].map(|name| (sandbox.path(name), sandbox.path("home").join(name)));
    stores.iter().for_each(|(store, saved)| copy_folder(store, saved));
    let other = "--source in --target out --chunks t=-1,x=4 --threads 1 --overwrite";
    let before = files();
    let complete = [OVERWRITE, other].map(|line| {
        sandbox.run(line).succeeds();
        files()
    });
    let complete = [&complete[0], &complete[1], &before];
    let rivals = [OVERWRITE, OVERWRITE, other, "--source in --target out", "finalize --target out"];

    for seed in 0..60 {
        for (store, saved) in &stores {
            fs::remove_dir_all(store).unwrap();
            copy_folder(saved, store);
        }
        let mut random = fastrand::Rng::with_seed(seed);
        let lines = [OVERWRITE, rivals[seed as usize % rivals.len()]];
        if seed % 2 == 0 {
            // The old job then has a chunk to write and its target to publish.
            ["v/0.0", ".zmetadata", ".zgroup", "v/.zarray"]
                .iter()
                .for_each(|key| fs::remove_file(stores[0].0.join(key)).unwrap());
        }
        let processes = lines.map(|line| Traced::start(&sandbox, line));
        let (mut running, longest) = (vec![0, 1], 1 << random.u32(1..9));
        while let Some(&turn) = random.choice(&running) {
            for _ in 0..random.usize(1..=longest) {
                let Some(call) = processes[turn].next() else {
                    running.retain(|&other| other != turn);
                    break;
                };
                if call.changes_a_name() {
                    assert_closed_or_exact(&files(), &complete, &format!("with seed {seed}, before {call:?}"));
                }
                processes[turn].allow(call);
            }
        }
        let runs = processes.map(Traced::finish);
        let when = format!("with seed {seed}, after {runs:#?}");
        assert!(runs.iter().all(|run| matches!(run.status, Some(0 | 2))), "{when}");
        assert_closed_or_exact(&files(), &complete, &when);
        assert!(opens(sandbox.path("out")) || runs.iter().all(|run| run.status == Some(2)), "{when}");
        Traced::start(&sandbox, OVERWRITE).finish().succeeds();
        assert_eq!(&files(), complete[0], "{when}");
    }
}

#[test]
fn a_consolidated_group_above_never_describes_the_target_wrongly() {
    let (sandbox, array) = sandbox();
    let chunks_above = || sandbox.read_json("out/.zmetadata")["metadata"]["v/.zarray"]["chunks"].clone();
    let member = "--source in/v --target out/v --state record --chunks t=-1,x=2 --threads 1";
    kill_at_last_chunk(&sandbox, &format!("{member} --overwrite"));
    assert_eq!(chunks_above(), Value::Null);
    sandbox.run(member).succeeds();
    assert_eq!(chunks_above(), json!(CHUNKS));

    fs::remove_dir_all(sandbox.path("out/v")).unwrap();
    sandbox.run(&member.replace("x=2", "x=4")).succeeds();
    assert_eq!(chunks_above(), json!([4, 4]));
    array.assert_at(sandbox.path("out/v"), &[4, 4]);
}
