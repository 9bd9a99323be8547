//! What `submit` asks of Slurm, seen through stand-ins for its commands. tests/peers has the real one.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Array, Run, Sandbox};

const JOB: &str = "--source in.zarr --target out.zarr --max-mem 100MB --tasks 4";
const SLABS: &str = "--chunks 12,8,8";
const TRANSPOSED: &str = "--chunks -1,8,8 --shared-scratch shared";

fn maps() -> Array {
    Array::new(&[48, 32, 32], &[1, 32, 32])
}

/// `sbatch` numbers its jobs from 1, keeps `script.N` and `options.N`, and ends its answer with the file `answer`. It
/// refuses a script with a line of the file `rejected`. The others print a file of their name and any cluster's.
fn cluster() -> Sandbox {
    let mut sandbox = Sandbox::new();
    maps().write(sandbox.path("in.zarr"));
    fs::create_dir(sandbox.path("bin")).unwrap();
    let sbatch = r#"cat >script; if grep -qsFf rejected script; then echo not here >&2; exit 1; fi
        echo >>count; n=$(wc -l <count); mv script "script.$n"; echo "$*" >"options.$n"; echo "$n$(cat answer)""#;
    let scripts =
        [("sbatch", sbatch), ("scancel", r#"echo "$*" >>cancelled"#)].map(|(name, text)| (name, text.to_owned()));
    let printer =
        r#"name=${0##*/}; case $1 in --clusters=*) name=$name.${1#*=};; esac; echo $name >>asked; cat $name; true"#;
    let printers = ["squeue", "scontrol", "sinfo"].map(|name| (name, printer.to_owned()));
    for (name, text) in scripts.into_iter().chain(printers) {
        let path = sandbox.path(&format!("bin/{name}"));
        fs::write(&path, format!("#!/bin/sh\n{text}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    sandbox.set("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display()));
    sandbox
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    fs::read_to_string(sandbox.path(name)).unwrap()
}

fn directive(sandbox: &Sandbox, job: u32, name: &str) -> Option<String> {
    let prefix = format!("#SBATCH --{name}=");
    read(sandbox, &format!("script.{job}")).lines().find_map(|line| line.strip_prefix(&prefix)).map(str::to_owned)
}

fn run_tasks(sandbox: &Sandbox, script: &str, indexes: &[u32]) {
    for index in indexes {
        let mut task = sandbox.program("bash");
        Run::of(task.arg(sandbox.path(script)).current_dir("/").env("SLURM_ARRAY_TASK_ID", index.to_string()))
            .succeeds();
    }
}

#[test]
fn a_dry_run_writes_nothing_and_its_script_keeps_odd_paths_and_no_secret() {
    let mut sandbox = cluster();
    sandbox.set("AWS_SECRET_ACCESS_KEY", "hunter2");
    let target = "it's a \"$(touch ran)\" `touch ran`\n#SBATCH $HOME.zarr";
    let mut command =
        sandbox.command(&format!("submit --dry-run {JOB} {SLABS} --concurrent 2 --report r.json --target"));
    let run = Run::of(command.args([target, "--", "--time=5", "--export=KEY=hunter2"])).succeeds();
    let script = run.prints("#SBATCH --array=0-3%2\n").prints("#SBATCH --mem=170M\n").prints("--time=5").stdout;
    assert!(!script.contains("hunter2") && !script.contains("\n#SBATCH $HOME"));
    assert!(!sandbox.path(&format!("{target}.rechunk")).exists() && !sandbox.path("count").exists());

    fs::write(sandbox.path("script"), script).unwrap();
    run_tasks(&sandbox, "script", &[0, 1, 2, 3]);
    maps().assert_at(sandbox.path(target), &[12, 8, 8]);
    assert_eq!(sandbox.read_json("r.3.json")["complete"], true);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn only_what_is_neither_done_nor_queued_is_submitted_again() {
    let sandbox = cluster();
    sandbox.run(&format!("submit {JOB} {SLABS} --task-base 1 --threads 3")).succeeds().prints("job 1: tasks 1-4");
    run_tasks(&sandbox, "script.1", &[1]);
    let name = directive(&sandbox, 1, "job-name").unwrap();
    fs::write(sandbox.path("squeue"), format!("1|3|R|None|{name}\n1|4|CG|None|{name}\n9|2|R|None|another\n")).unwrap();

    sandbox.run(&format!("submit {JOB} {SLABS} --overwrite")).exits(2).says("scancel 1");
    sandbox.run("submit --source in.zarr --target ./out.zarr/").succeeds().prints("already in the queue: tasks 3");
    let asked = ["array", "mem", "cpus-per-task"].map(|name| directive(&sandbox, 2, name).unwrap());
    assert_eq!(asked, ["2,4", "170M", "3"]);

    run_tasks(&sandbox, "script.2", &[2, 3, 4]);
    sandbox.run("submit --source in.zarr --target out.zarr --wait").succeeds().says("already done");
    assert!(!sandbox.path("script.3").exists());
    maps().assert_at(sandbox.path("out.zarr"), &[12, 8, 8]);
}

#[test]
fn a_gather_that_waits_for_a_failed_scatter_is_replaced() {
    let sandbox = cluster();
    let submit = format!("submit {JOB} {TRANSPOSED} -- --partition=big");
    sandbox.run(&submit).succeeds();
    assert_eq!(read(&sandbox, "options.2"), "--parsable --partition=big --dependency=afterok:1\n");
    assert_eq!(directive(&sandbox, 2, "kill-on-invalid-dep").unwrap(), "yes");

    run_tasks(&sandbox, "script.1", &[0, 1]);
    let [scatter, gather] = [1, 2].map(|job| directive(&sandbox, job, "job-name").unwrap());
    let waiting: String = (0..4).map(|index| format!("2|{index}|PD|Dependency|{gather}\n")).collect();
    fs::write(sandbox.path("squeue"), format!("1|3|R|None|{scatter}\n{waiting}")).unwrap();
    sandbox.run(&submit).succeeds().prints("job 3: scatter tasks 2\n").prints("job 4: gather tasks 0-3");
    assert_eq!(read(&sandbox, "cancelled"), "--quiet --state=PENDING 2\n");
    assert!(read(&sandbox, "options.4").ends_with("--dependency=afterany:1,afterok:3\n"));

    run_tasks(&sandbox, "script.3", &[2, 3]);
    run_tasks(&sandbox, "script.4", &[0, 1, 2, 3]);
    maps().assert_at(sandbox.path("out.zarr"), &[48, 8, 8]);
}

#[test]
fn ids_past_the_clusters_largest_index_go_into_further_arrays() {
    let sandbox = cluster();
    fs::write(sandbox.path("scontrol"), "MaxArraySize            = 3\n").unwrap();
    sandbox.run(&format!("submit {JOB} {SLABS} --concurrent 2")).succeeds().prints("job 2: tasks 3");
    assert_eq!([1, 2].map(|job| directive(&sandbox, job, "array").unwrap()), ["0-2%2", "0%2"]);
    assert!(read(&sandbox, "options.2").contains("--dependency=afterany:1"));
    run_tasks(&sandbox, "script.2", &[0]);
    run_tasks(&sandbox, "script.1", &[0, 1, 2]);
    maps().assert_at(sandbox.path("out.zarr"), &[12, 8, 8]);
}

#[test]
fn an_array_has_no_more_tasks_than_the_cluster_takes() {
    let sandbox = cluster();
    fs::write(sandbox.path("scontrol"), "MaxArraySize = 9\nSchedulerParameters = defer,max_array_tasks=3\n").unwrap();
    sandbox.run(&format!("submit {JOB} {TRANSPOSED}")).succeeds();
    assert_eq!([1, 2, 3, 4].map(|job| directive(&sandbox, job, "array").unwrap()), ["0-2", "3", "0-2", "3"]);
    assert!(read(&sandbox, "options.4").ends_with("--dependency=afterok:1,afterok:2\n"));
}

#[test]
fn memory_is_not_asked_for_where_the_site_rejects_that() {
    let sandbox = cluster();
    fs::write(sandbox.path("rejected"), "--mem=").unwrap();
    sandbox.run(&format!("submit {JOB} {SLABS}")).exits(1).says("not here").says("--no-mem");
    sandbox.run(&format!("submit {JOB} {SLABS} --no-mem")).succeeds().says("170 MiB");
    sandbox.run(&format!("submit {JOB} {SLABS} -- --mem=0")).succeeds();
    run_tasks(&sandbox, "script.1", &[0]);
}

#[test]
fn every_command_gets_the_cluster_however_it_is_named() {
    for (options, variable) in
        [("-- -M far", "A"), ("-- --cluster=far", "A"), ("", "SBATCH_CLUSTERS"), ("", "SLURM_CLUSTERS")]
    {
        let mut sandbox = cluster();
        sandbox.set(variable, "far");
        fs::write(sandbox.path("scontrol.far"), "MaxArraySize = 3\n").unwrap();
        sandbox
            .run(&format!("submit {JOB} {SLABS} --wait {options}"))
            .exits(1)
            .prints("job 2: tasks 3, on the cluster far");
        assert_eq!(read(&sandbox, "asked"), "squeue.far\nscontrol.far\nsqueue.far\n");
    }
}

#[test]
fn the_record_knows_the_cluster_that_sbatch_chose() {
    let sandbox = cluster();
    fs::write(sandbox.path("answer"), ";far").unwrap();
    sandbox.run(&format!("submit {JOB} {TRANSPOSED} -- -Mnear,far")).succeeds();
    assert_eq!(read(&sandbox, "options.2"), "--parsable -Mnear,far --clusters=far --dependency=afterok:1\n");
    sandbox.run("status --target out.zarr").exits(1).prints("to resubmit: --clusters=far --array=0-3");

    let [scatter, gather] = [1, 2].map(|job| directive(&sandbox, job, "job-name").unwrap());
    let queue = format!("CLUSTER: far\n1|3|R|None|{scatter}\n2|0|PD|Dependency|{gather}\n");
    fs::write(sandbox.path("squeue.far"), queue).unwrap();
    let again = format!("submit {JOB} {TRANSPOSED}");
    sandbox.run(&format!("{again} --overwrite")).exits(2).says("`scancel --clusters=far 1 2`");
    sandbox.run(&format!("{again} -- -M near")).exits(2).says("another cluster");
    sandbox.run(&again).succeeds().prints("already in the queue: scatter tasks 3");
    assert_eq!(read(&sandbox, "cancelled"), "--clusters=far --quiet --state=PENDING 2\n");
    assert_eq!(read(&sandbox, "options.4"), "--parsable --clusters=far --dependency=afterany:1,afterok:3\n");
}

#[test]
fn tasks_in_the_usual_queue_are_not_doubled_on_another_cluster() {
    let sandbox = cluster();
    sandbox.run(&format!("submit {JOB} {SLABS}")).succeeds();
    fs::write(sandbox.path("squeue"), format!("1|3|R|None|{}\n", directive(&sandbox, 1, "job-name").unwrap())).unwrap();
    sandbox.run(&format!("submit {JOB} {SLABS} -- -M far")).succeeds().prints("job 2: tasks 0-2, on the cluster far");
    sandbox.run(&format!("submit {JOB} {SLABS} --overwrite -- -M far")).exits(2).says("`scancel 1`");
}

#[test]
fn scratch_is_reserved_only_where_the_nodes_declare_disks() {
    let sandbox = cluster();
    let mut metadata = sandbox.read_json("in.zarr/.zarray");
    metadata["shape"] = serde_json::json!([48_000, 320, 320]);
    metadata["chunks"] = serde_json::json!([4, 320, 320]);
    fs::create_dir(sandbox.path("large.zarr")).unwrap();
    fs::write(sandbox.path("large.zarr/.zarray"), metadata.to_string()).unwrap();
    let preview = "submit --dry-run --source large.zarr --target out.zarr --chunks -1,8,8 --max-mem 1GB";
    assert!(!sandbox.run(preview).succeeds().says("temporary folder").stdout.contains("--tmp"));
    fs::write(sandbox.path("sinfo"), "900000\n").unwrap();
    sandbox.run(preview).succeeds().prints("#SBATCH --tmp=");
    fs::write(sandbox.path("sinfo.far"), "CLUSTER: far\n900000\n").unwrap();
    sandbox.run(&format!("{preview} -- -M far")).succeeds().prints("#SBATCH --tmp=");
}

#[test]
fn waiting_fails_when_the_queue_empties_first_and_nothing_is_recorded_without_slurm() {
    let mut sandbox = cluster();
    sandbox.run(&format!("submit {JOB} {SLABS} --wait")).exits(1).prints("tasks 0-3 are missing").says("submit again");
    sandbox.run(&format!("submit {JOB} {SLABS} -- --array=0-9")).exits(2).says("--tasks");
    sandbox.run(&format!("submit {JOB} {SLABS} --task-id 1")).exits(2).says("leave them out");

    sandbox.set("PATH", "/nonexistent");
    sandbox.run(&format!("submit {JOB} {SLABS} --target other.zarr")).exits(2).says("needs Slurm");
    assert!(!sandbox.path("other.zarr.rechunk").exists());
}
