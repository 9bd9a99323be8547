//! The cap that a refusal names works and holds. `benches/cap.py` tries the same on random jobs.

use std::fs;
use std::io::Write;
use std::process::Command;

use rechunk::Size;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::support::{Array, Run, Sandbox, files_under, write_group};

/// The binary at a fixed address, unless the system forbids that. Where it lies decides which pages of code are mapped
/// along with those that it touches, and that moves a debug build's peak by over a megabyte from run to run.
fn at_a_fixed_address(sandbox: &Sandbox, line: &str) -> Command {
    let mut probe = sandbox.program("setarch");
    if !probe.args(["-R", "true"]).status().is_ok_and(|status| status.success()) {
        return sandbox.command(line);
    }
    let mut command = sandbox.program("setarch");
    command.args(["-R", Sandbox::BINARY]).args(line.split_whitespace());
    command
}

/// Runs `line` at the cap that its refusal names, and returns its peak and that cap.
#[track_caller]
fn holds_at_the_least_cap(sandbox: &Sandbox, line: &str) -> (u64, u64) {
    let refusal = sandbox.run(&format!("{line} --max-mem 1MB")).exits(2).stderr;
    let Size(cap) = refusal.rsplit_once("the smallest that works is ").expect(&refusal).1.parse().unwrap();
    Run::of(&mut at_a_fixed_address(sandbox, &format!("{line} --max-mem {cap} --report run.json"))).succeeds();
    let peak = sandbox.read_json("run.json")["peak_memory_bytes"].as_u64().unwrap();
    assert!(peak <= cap, "{line}: {peak} under a cap of {cap}");
    (peak, cap)
}

/// Compares growth, because a debug build is allowed far more for itself than it takes, which would hide any excess.
#[track_caller]
fn assert_cap_grows_with_peak(sandbox: &Sandbox, small: &str, large: &str) {
    let (small, large) = (holds_at_the_least_cap(sandbox, small), holds_at_the_least_cap(sandbox, large));
    // Two jobs differ by this much in what every cap allows for: the code that they touch, and I/O threads.
    const NOISE: u64 = 1 << 20;
    assert!(large.0.saturating_sub(small.0) <= large.1 - small.1 + NOISE, "peaks and caps: {small:?}, {large:?}");
}

#[test]
fn large_and_many_other_files_are_counted_in_a_run_and_in_verify() {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[4, 8], &[2, 8]));
    ["none", "files"].iter().for_each(|name| write_group(sandbox.path(name), &[("v", &array)]));
    fs::File::create(sandbox.path("files/large")).unwrap().set_len(60 << 20).unwrap();
    (0..1000).for_each(|number| fs::write(sandbox.path(&format!("files/{number}.txt")), "text").unwrap());
    for verb in ["", "verify"] {
        let line = |name: &str| format!("{verb} --source {name} --target {name}.out --chunks 4,2");
        assert_cap_grows_with_peak(&sandbox, &line("none"), &line("files"));
    }
}

#[test]
fn many_arrays_are_counted_in_a_run_and_in_verify() {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[4, 8], &[2, 8]));
    write_group(sandbox.path("one"), &[("v", &array)]);
    write_group(sandbox.path("many"), &[]);
    (0..800).for_each(|number| array.write(sandbox.path(&format!("many/v{number}"))));
    for verb in ["", "verify"] {
        let line = |source| format!("{verb} --source {source} --target {source}.out --chunks 4,4");
        assert_cap_grows_with_peak(&sandbox, &line("one"), &line("many"));
    }
}

#[test]
fn many_arrays_are_counted_in_a_deflated_zip() {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[4, 8], &[2, 8]));
    write_group(sandbox.path("in"), &[("v", &array)]);
    for (name, arrays) in [("one.zip", 1), ("many.zip", 400)] {
        let mut archive = ZipWriter::new(fs::File::create(sandbox.path(name)).unwrap());
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        let files = files_under(sandbox.path("in/v"));
        let members =
            (0..arrays).flat_map(|n| files.iter().map(move |file| (format!("v{n}/{file}"), format!("v/{file}"))));
        for (member, file) in members.chain([(".zgroup".to_owned(), ".zgroup".to_owned())]) {
            archive.start_file(member, options).unwrap();
            archive.write_all(&fs::read(sandbox.path("in").join(file)).unwrap()).unwrap();
        }
        archive.finish().unwrap();
    }
    let line = |source| format!("--source {source}.zip --target {source}.out --chunks 4,4");
    assert_cap_grows_with_peak(&sandbox, &line("one"), &line("many"));
}

#[test]
fn large_attributes_are_counted_in_a_run_and_in_verify() {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[4, 8], &[2, 8]));
    for source in ["plain", "wordy"] {
        write_group(sandbox.path(source), &[("u", &array), ("v", &array)]);
    }
    fs::write(sandbox.path("wordy/v/.zattrs"), format!(r#"{{"history": "{}"}}"#, r#"é\""#.repeat(200_000))).unwrap();
    for verb in ["", "verify"] {
        let line = |source| format!("{verb} --source {source} --target {source}.out --chunks 4,4");
        assert_cap_grows_with_peak(&sandbox, &line("plain"), &line("wordy"));
    }
}

#[test]
fn many_tasks_in_one_process_are_counted() {
    let sandbox = Sandbox::new();
    Array::new(&[2, 1500], &[2, 1500]).write(sandbox.path("in"));
    let line = |tasks| format!("--source in --target out{tasks} --chunks 2,1 --tasks {tasks}");
    assert_cap_grows_with_peak(&sandbox, &line(1), &line(1500));
}

#[test]
fn the_cap_that_is_named_for_a_shared_intermediate_works_and_so_do_those_above() {
    let sandbox = Sandbox::new();
    let (maps, strips) = (Array::new(&[200, 16_384], &[1, 16_384]), Array::new(&[64, 40_000], &[2, 40_000]));
    write_group(sandbox.path("in"), &[("maps", &maps), ("strips", &strips)]);
    let job = "--source in --target out --chunks -1,400 --tasks 20 --shared-scratch shared";
    let (_, least) = holds_at_the_least_cap(&sandbox, job);
    for above in (0..30).map(|step| least + step * step * 20_000) {
        sandbox.run(&format!("plan {job} --max-mem {above}")).succeeds();
    }
    sandbox.run(&format!("plan {job} --max-mem {}", least - 200_000)).exits(2);
}

#[test]
fn a_job_that_is_done_is_not_found_so_under_a_cap_that_no_process_could_keep() {
    let (sandbox, job) = (Sandbox::new(), "--source in --target out --chunks 4,4");
    Array::new(&[4, 8], &[2, 8]).write(sandbox.path("in"));
    sandbox.run(job).succeeds();
    holds_at_the_least_cap(&sandbox, job);
}

#[test]
fn slabs_of_many_arrays_are_counted_with_a_shared_intermediate() {
    let sandbox = Sandbox::new();
    write_group(sandbox.path("in"), &[]);
    for number in 0..40 {
        Array::new(&[0, 2000], &[1, 2000]).dims(&["t", "x"]).write(sandbox.path(&format!("in/v{number}")));
        sandbox.edit_json(&format!("in/v{number}/.zarray"), |array| array["shape"][0] = 2.into());
    }
    let line = |slab: u32| {
        let stage = "--shared-scratch shared --stage scatter --task-id 0 --threads 1";
        format!("--source in --target out{slab} --chunks t=-1,x=1 --split x={slab} {stage}")
    };
    assert_cap_grows_with_peak(&sandbox, &line(500), &line(1));
}
