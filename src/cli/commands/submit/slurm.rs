//! Slurm's commands, and what they print.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use rechunk::Stage;

type Result<T> = std::result::Result<T, String>;

const DEFAULT_MAX_ARRAY_SIZE: u32 = 1001;

/// One task in the queue.
#[derive(Debug, PartialEq)]
pub struct Queued {
    pub array: u64,
    pub stage: Option<Stage>,
    pub id: u32,
    pub is_pending: bool,
    /// It has finished or was cancelled, and Slurm is cleaning up.
    pub is_ending: bool,
    pub never_starts: bool,
}

/// The name says which tasks an array's indexes stand for: `JOB-gather+1001`.
pub fn array_name(job: &str, stage: Option<Stage>, offset: u32) -> String {
    let stage = stage.map(|stage| format!("-{stage}")).unwrap_or_default();
    if offset == 0 { format!("{job}{stage}") } else { format!("{job}{stage}+{offset}") }
}

pub fn arrays<'a>(tasks: impl IntoIterator<Item = &'a Queued>) -> BTreeSet<u64> {
    tasks.into_iter().map(|task| task.array).collect()
}

/// This user's tasks of the job named `job`.
pub fn queue(job: &str) -> Result<Vec<Queued>> {
    queue_with(job, &[])
}

/// Also those of `renamed` arrays, which the user may have given another name.
pub fn queue_with(job: &str, renamed: &[u64]) -> Result<Vec<Queued>> {
    let user = format!("--user={}", rustix::process::getuid().as_raw());
    let printed = run("squeue", ["--noheader", "--all", "--array", &user, "--format=%F|%K|%t|%r|%j"], Stdio::null())?;
    Ok(printed.lines().filter_map(|line| parse_queued(line, job, renamed)).collect())
}

fn parse_queued(line: &str, job: &str, renamed: &[u64]) -> Option<Queued> {
    let [array, index, state, reason, name] = line.trim().splitn(5, '|').collect::<Vec<_>>().try_into().ok()?;
    let array = array.parse().ok()?;
    let suffix = name.strip_prefix(job).or(renamed.contains(&array).then_some(""))?;
    let (stage, offset) = suffix.split_once('+').unwrap_or((suffix, "0"));
    Some(Queued {
        array,
        stage: [Stage::Scatter, Stage::Gather].into_iter().find(|known| stage.ends_with(&known.to_string())),
        id: index.parse::<u32>().ok()?.checked_add(offset.parse().ok()?)?,
        is_pending: state == "PD",
        is_ending: state == "CG",
        never_starts: reason == "DependencyNeverSatisfied",
    })
}

/// Returns the array's job id.
pub fn submit(script: &str, options: &[OsString]) -> Result<u64> {
    let in_file = || -> std::io::Result<std::fs::File> {
        let mut file = tempfile::tempfile()?;
        file.write_all(script.as_bytes())?;
        file.rewind().map(|()| file)
    };
    let script =
        in_file().map_err(|error| format!("cannot write the batch script to the temporary folder: {error}"))?;
    let options = [OsStr::new("--parsable")].into_iter().chain(options.iter().map(OsString::as_os_str));
    let printed = run("sbatch", options, script.into())?;
    // Sites wrap sbatch in scripts that print notices, and a federation appends `;cluster`.
    let id = printed.lines().rev().find_map(|line| line.trim().split(';').next()?.parse().ok());
    id.ok_or_else(|| format!("sbatch printed no job id: '{}'", printed.trim()))
}

pub fn cancel_pending(arrays: &BTreeSet<u64>) -> Result<()> {
    if arrays.is_empty() {
        return Ok(());
    }
    let options = ["--quiet", "--state=PENDING"].map(String::from).into_iter().chain(arrays.iter().map(u64::to_string));
    run("scancel", options, Stdio::null()).map(drop)
}

/// One more than the largest index of an array.
pub fn max_array_size() -> u32 {
    let config = run("scontrol", ["show", "config"], Stdio::null()).unwrap_or_default();
    let size =
        config.lines().find_map(|line| line.strip_prefix("MaxArraySize")?.split_once('=')?.1.trim().parse().ok());
    size.filter(|&size| size > 0).unwrap_or(DEFAULT_MAX_ARRAY_SIZE)
}

/// Whether `--tmp` can ask for this much. Most clusters declare no disks, and there Slurm refuses any amount.
pub fn can_reserve_disk(mebibytes: u64) -> bool {
    let printed = run("sinfo", ["--noheader", "--exact", "--format=%d"], Stdio::null()).unwrap_or_default();
    let disks: Vec<u64> = printed.lines().map(|line| line.trim().parse().unwrap_or(0)).collect();
    !disks.contains(&0) && disks.iter().any(|&disk| disk >= mebibytes)
}

fn run(program: &str, options: impl IntoIterator<Item = impl AsRef<OsStr>>, stdin: Stdio) -> Result<String> {
    let mut command = Command::new(program);
    // Tasks would take the memory of the allocation that they were submitted from for their own, and the user's
    // habits for squeue would hide tasks from us.
    for (name, _) in std::env::vars_os() {
        if ["SLURM_MEM_PER_", "SQUEUE_", "SCANCEL_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    let output = command.args(options).stdin(stdin).output().map_err(|error| {
        format!(
            "cannot run {program}: {error}. `rechunk submit` needs Slurm; under another scheduler use `rechunk init`"
        )
    })?;
    if !output.status.success() {
        return Err(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_found_by_its_arrays_name() {
        let line = format!("17|3|PD|DependencyNeverSatisfied|{}", array_name("rechunk-ab", Some(Stage::Gather), 1001));
        let task = parse_queued(&line, "rechunk-ab", &[]).unwrap();
        assert_eq!((task.array, task.stage, task.id), (17, Some(Stage::Gather), 1004));
        assert!(task.is_pending && task.never_starts);

        assert_eq!(parse_queued(&line, "rechunk-cd", &[]), None);
        assert_eq!(parse_queued("18|N/A|R|None|rechunk-ab", "rechunk-ab", &[]), None);
        assert_eq!(parse_queued("19|2|R|None|my|job", "rechunk-ab", &[19]).unwrap().id, 2);
    }

    #[test]
    fn arbitrary_lines_never_panic() {
        let fields = ["", "7", "4294967295", "-1", "PD", "job", "job+4294967295", "job-gather+", "é", "|"];
        let mut random = fastrand::Rng::with_seed(9);
        let mut line = || (0..random.usize(3..7)).map(|_| fields[random.usize(..fields.len())]).collect::<Vec<_>>();
        let parsed = (0..20_000).filter(|_| parse_queued(&line().join("|"), "job", &[7]).is_some());
        assert!((1..20_000).contains(&parsed.count()));
    }
}
