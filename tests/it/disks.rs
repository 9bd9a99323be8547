//! The binary on a local disk that fails, and killed, at every system call in turn.

use std::fs;

use crate::support::{
    Array, Call, Files, Kind, Run, Sandbox, Traced, assert_closed_or_exact, copy_folder, opens, snapshot, write_group,
};

const JOB: &str = "--source in --target out --chunks t=-1,x=3 --threads 1";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Failure,
    Kill,
}

fn source() -> (Sandbox, Array) {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[2, 6], &[1, 6]).dims(&["t", "x"]));
    write_group(sandbox.path("in"), &[("v", &array)]);
    (sandbox, array)
}

/// A disk that loses, when a sync fails, the contents of the files that were named in `out` since the last one.
struct Disk<'a> {
    sandbox: &'a Sandbox,
    unsynced: Vec<String>,
    can_exchange: bool,
}

impl<'a> Disk<'a> {
    fn new(sandbox: &'a Sandbox) -> Self {
        Self { sandbox, unsynced: Vec::new(), can_exchange: true }
    }

    fn allow(&mut self, process: &Traced, call: Call) {
        match call.kind {
            Kind::Exchange if !self.can_exchange => return process.fail(call, libc::EINVAL),
            Kind::Name if call.path.starts_with("out/") => self.unsynced.push(call.path.clone()),
            Kind::Sync => self.unsynced.clear(),
            _ => {}
        }
        process.allow(call);
    }

    fn fail(&mut self, process: &Traced, call: Call) {
        for path in self.unsynced.iter().filter(|_| call.kind == Kind::Sync).map(|name| self.sandbox.path(name)) {
            if let Ok(file) = fs::metadata(&path) {
                fs::write(path, vec![0; file.len() as usize]).unwrap();
            }
        }
        process.fail(call, libc::EIO);
    }

    /// Runs `line`, with `fault` at the call that `is_due` picks. Returns that call's kind and path, if it came.
    fn run(
        &mut self,
        line: &str,
        fault: Fault,
        mut is_due: impl FnMut(&Call) -> bool,
    ) -> (Run, Option<(Kind, String)>) {
        let (process, mut hit) = (Traced::start(self.sandbox, line), None);
        while let Some(call) = process.next() {
            if hit.is_some() || !is_due(&call) {
                self.allow(&process, call);
                continue;
            }
            hit = Some((call.kind, call.path.clone()));
            match fault {
                Fault::Failure => self.fail(&process, call),
                Fault::Kill => return (process.kill(call), hit),
            }
        }
        (process.finish(), hit)
    }

    #[track_caller]
    fn run_well(&mut self, line: &str) -> Run {
        self.run(line, Fault::Kill, |_| false).0.succeeds()
    }
}

/// Runs `line` with each fault at each call, every time from the present state of the folders `written`. `judge` gets
/// the files of the first of them before, after the fault, and after a run without one.
fn sweep(mut disk: Disk, line: &str, written: &[&str], judge: impl Fn([&Files; 3], Fault, &str)) {
    let sandbox = disk.sandbox;
    let saved = |name: &str| sandbox.path("home").join(name);
    written.iter().for_each(|name| copy_folder(sandbox.path(name), saved(name)));
    let files = || snapshot(sandbox.path(""), written[0]);
    let before = files();
    disk.run_well(line);
    let exact = files();

    for fault in [Fault::Failure, Fault::Kill] {
        let mut faults = 0;
        loop {
            for name in written {
                fs::remove_dir_all(sandbox.path(name)).ok();
                copy_folder(saved(name), sandbox.path(name));
            }
            // A kill leaves the same files at any call between two that change a name.
            let counts =
                |call: &Call| if fault == Fault::Kill { call.changes_a_name() } else { !call.path.starts_with("in/") };
            let mut calls = 0..;
            let (run, hit) = disk.run(line, fault, |call| counts(call) && calls.next() == Some(faults));
            let Some((kind, path)) = hit else { break };
            faults += 1;
            let (when, found) = (format!("after a {fault:?} at {kind:?} {path}: {run:?}"), files());
            assert!(matches!(run.status, Some(0..=2)) || fault == Fault::Kill, "{when}");
            assert!(run.status != Some(0) || kind != Kind::Sync, "{when}");
            assert!(run.status != Some(0) || exact.iter().all(|(key, bytes)| found.get(key) == Some(bytes)), "{when}");
            judge([&before, &found, &exact], fault, &when);

            let again = disk.run(line, fault, |_| false).0;
            assert_eq!(again.status, Some(0), "{when}, and then {again:?}");
            let mut mended = files();
            // Nothing lists the folder of a single file of references for what a kill has left there.
            mended.retain(|key, _| !key.starts_with("refs/.rechunk-tmp."));
            assert_eq!(mended, exact, "{when}");
        }
        assert!(faults >= 3, "only {faults} calls");
    }
}

fn sweep_job(sandbox: &Sandbox, line: &str) {
    sweep(Disk::new(sandbox), line, &["out", "out.rechunk", "shared"], |[before, found, exact], _, when| {
        assert_closed_or_exact(found, &[exact, before], when);
    });
}

#[test]
fn a_plain_job() {
    sweep_job(&source().0, JOB);
}

#[test]
fn tasks_with_a_shared_intermediate_writing_shards() {
    let (sandbox, _) = source();
    let job = format!("{JOB} --shards t=-1,x=3 --tasks 2 --shared-scratch shared");
    assert_eq!(sandbox.run(&format!("plan {job} --json")).json()["stages"], 2);
    sweep_job(&sandbox, &job);
}

#[test]
fn overwriting_another_job() {
    let (sandbox, _) = source();
    sandbox.run("--source in --target out --chunks t=1,x=3").succeeds();
    sweep_job(&sandbox, &format!("{JOB} --overwrite"));
}

fn sweep_references(output: &str, can_exchange: bool) {
    let (sandbox, _) = source();
    sandbox.run("--source in --target in/../parts/{task} --split t=1 --chunks x=3").succeeds();
    fs::rename(sandbox.path("parts"), sandbox.path("in/parts")).unwrap();
    let refs = |parts: &str| format!("refs {parts} --concat t --output refs/{output}");
    sandbox.run(&refs("in/parts/1")).succeeds();
    let disk = Disk { can_exchange, ..Disk::new(&sandbox) };
    sweep(disk, &refs("in/parts/0 in/parts/1"), &["refs"], |[old, found, new], fault, when| {
        let holds = |files: &Files| files.iter().all(|(key, bytes)| found.get(key) == Some(bytes));
        let may_be_closed = fault == Fault::Kill && !can_exchange;
        assert!(holds(old) || holds(new) || may_be_closed && !found.contains_key("refs/all.parq/.zmetadata"), "{when}");
    });
}

#[test]
fn replacing_json_references() {
    sweep_references("all.json", true);
}

#[test]
fn replacing_parquet_references() {
    sweep_references("all.parq", true);
}

/// As in a bucket, or on a network file system.
#[test]
fn replacing_parquet_references_a_file_at_a_time() {
    sweep_references("all.parq", false);
}

/// 80 MiB, which take scratch under this cap, and are enough for the disk's cache to be flushed on the way.
fn large_job() -> (Sandbox, &'static str) {
    let sandbox = Sandbox::new();
    Array::new(&[16, 16_384], &[16, 16_384]).write(sandbox.path("in"));
    sandbox.edit_json("in/.zarray", |array| array["shape"][0] = (80 * 16).into());
    (1..80).for_each(|row| _ = fs::copy(sandbox.path("in/0.0"), sandbox.path(&format!("in/{row}.0"))).unwrap());
    (sandbox, "--source in --target out --chunks -1,64 --scratch scratch --max-mem 56MB")
}

#[test]
fn scratch_is_given_back_while_it_is_being_read() {
    let (sandbox, job) = large_job();
    let process = Traced::start(&sandbox, job);
    for kind in [Kind::Remove, Kind::Read] {
        process.allow(process.run_to(|call| call.kind == kind && call.path.ends_with(".spill")));
    }
    process.finish().succeeds();
    sandbox.run(&format!("verify {job}")).succeeds();
}

#[test]
fn a_flush_that_fails_fails_the_run() {
    let (sandbox, job) = large_job();
    let process = Traced::start(&sandbox, job);
    process.fail(process.run_to(|call| call.kind == Kind::Flush), libc::EIO);
    process.finish().exits(1).says("Input/output error");
    assert!(!opens(sandbox.path("out")));
    sandbox.run(job).succeeds().says("only its checkpoint counts");
}

/// The checkpoint of a run that is stopped is the one that comes without a wait of half a minute.
#[test]
fn a_checkpoint_whose_sync_fails_vouches_for_nothing() {
    let (sandbox, array) = source();
    let (mut disk, process) = (Disk::new(&sandbox), Traced::start(&sandbox, &format!("{JOB} --max-bandwidth 1kB")));
    while let Some(call) = process.next() {
        match call.kind {
            Kind::Sync if !disk.unsynced.is_empty() => disk.fail(&process, call),
            Kind::Name if call.path == "out/v/0.1" => {
                process.signal(&call, libc::SIGTERM);
                disk.allow(&process, call);
            }
            _ => disk.allow(&process, call),
        }
    }
    assert_ne!(process.finish().status, Some(0));
    disk.run_well(JOB).says("only its checkpoint counts");
    array.assert_at(sandbox.path("out/v"), &[2, 3]);
}

#[test]
fn a_sync_that_fails_in_the_middle_of_a_run_ends_it() {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[2, 40 * 16_384], &[1, 16_384]));
    array.write(sandbox.path("in"));
    let (mut disk, job) = (Disk::new(&sandbox), "--source in --target out --chunks 2,16384 --max-mem 50MB");
    let mut has_written = false;
    let (run, _) = disk.run(&format!("{job} --max-bandwidth 100kB"), Fault::Failure, |call| {
        has_written |= call.kind == Kind::Name && call.path.starts_with("out/");
        has_written && call.kind == Kind::Sync
    });
    run.exits(1).says("failed to keep what was written");
    assert!(!opens(sandbox.path("out")) && !sandbox.path("out/0.39").exists());
    disk.run_well(job);
    array.assert_at(sandbox.path("out"), &[2, 16_384]);
}

#[test]
fn the_files_of_a_killed_run_are_not_trusted_once_their_write_back_has_failed() {
    for verb in ["", "init"] {
        let (sandbox, array) = source();
        let mut disk = Disk::new(&sandbox);
        disk.run(JOB, Fault::Kill, |call| call.kind == Kind::Name && call.path == "out/v/0.1");
        assert_eq!(disk.unsynced, ["out/v/0.0"]);
        disk.run(&format!("{verb} {JOB}"), Fault::Failure, |call| call.kind == Kind::Sync).0.exits(1);
        disk.run_well(JOB);
        array.assert_at(sandbox.path("out/v"), &[2, 3]);
    }
}
