//! Slurm's commands, and what they print.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use rechunk::Stage;
use rechunk::wording::{join, quote};

type Result<T> = std::result::Result<T, String>;

const DEFAULT_MAX_ARRAY_SIZE: u32 = 1001;
/// What the lines of each cluster come under.
const HEADING: &str = "CLUSTER: ";
/// In the place of a cluster's name, it stands for any.
pub const ALL: &str = "all";

/// `None` is the one that Slurm's commands use unless they are told another.
pub type Cluster = Option<String>;

/// Each cluster counts its own jobs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId {
    pub cluster: Cluster,
    pub number: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ArrayLimits {
    /// One more than the largest index.
    pub size: u32,
    /// The most tasks in one array.
    pub tasks: u32,
}

/// One task in the queue.
#[derive(Debug, PartialEq)]
pub struct Queued {
    /// Its array.
    pub job: JobId,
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

pub fn arrays<'a>(tasks: impl IntoIterator<Item = &'a Queued>) -> BTreeSet<JobId> {
    tasks.into_iter().map(|task| task.job.clone()).collect()
}

/// This user's tasks on `cluster` of the job named `name`, and those of `renamed` arrays, which the user may have given
/// another name.
pub fn queue(cluster: &Cluster, name: &str, renamed: &[JobId]) -> Result<Vec<Queued>> {
    let user = format!("--user={}", rustix::process::getuid().as_raw());
    // Among several clusters, only the headings tell which one a line is from.
    let headings = (cluster.as_deref() != Some(ALL)).then_some("--noheader");
    let options = headings.into_iter().chain(["--all", "--array", &user, "--format=%F|%K|%t|%r|%j"]);
    let (mut shown, mut tasks) = (cluster.clone(), Vec::new());
    for line in ask("squeue", cluster, options)?.lines() {
        match line.strip_prefix(HEADING) {
            Some(heading) => shown = Some(heading.trim().to_owned()),
            None => tasks.extend(parse_queued(line, &shown, name, renamed)),
        }
    }
    Ok(tasks)
}

fn parse_queued(line: &str, cluster: &Cluster, job_name: &str, renamed: &[JobId]) -> Option<Queued> {
    let [array, index, state, reason, name] = line.trim().splitn(5, '|').collect::<Vec<_>>().try_into().ok()?;
    let job = JobId { cluster: cluster.clone(), number: array.parse().ok()? };
    let suffix = name.strip_prefix(job_name).or(renamed.contains(&job).then_some(""))?;
    let (stage, offset) = suffix.split_once('+').unwrap_or((suffix, "0"));
    Some(Queued {
        job,
        stage: [Stage::Scatter, Stage::Gather].into_iter().find(|known| stage.ends_with(&known.to_string())),
        id: index.parse::<u32>().ok()?.checked_add(offset.parse().ok()?)?,
        is_pending: state == "PD",
        is_ending: state == "CG",
        never_starts: reason == "DependencyNeverSatisfied",
    })
}

/// Returns the array's id, with its cluster if sbatch names one.
pub fn submit(script: &str, options: &[OsString]) -> Result<JobId> {
    let in_file = || -> std::io::Result<std::fs::File> {
        let mut file = tempfile::tempfile()?;
        file.write_all(script.as_bytes())?;
        file.rewind().map(|()| file)
    };
    let script =
        in_file().map_err(|error| format!("cannot write the batch script to the temporary folder: {error}"))?;
    let printed = run(Command::new("sbatch").arg("--parsable").args(options).stdin(script))?;
    let parse = |line: &str| {
        let (number, cluster) = line.trim().split_once(';').unwrap_or((line.trim(), ""));
        Some(JobId { number: number.parse().ok()?, cluster: Some(cluster.to_owned()).filter(|name| !name.is_empty()) })
    };
    // Sites wrap sbatch in scripts that print notices.
    printed.lines().rev().find_map(parse).ok_or_else(|| format!("sbatch printed no job id: '{}'", printed.trim()))
}

/// The arrays of each cluster, as words for scancel.
fn by_cluster(arrays: &BTreeSet<JobId>) -> BTreeMap<&Cluster, Vec<String>> {
    let mut numbers = BTreeMap::<_, Vec<_>>::new();
    arrays.iter().for_each(|job| numbers.entry(&job.cluster).or_default().push(job.number.to_string()));
    numbers
}

pub fn cancel_pending(arrays: &BTreeSet<JobId>) -> Result<()> {
    by_cluster(arrays).into_iter().try_for_each(|(cluster, numbers)| {
        let numbers = numbers.iter().map(String::as_str);
        ask("scancel", cluster, ["--quiet", "--state=PENDING"].into_iter().chain(numbers)).map(drop)
    })
}

/// What a user types to cancel them.
pub fn cancel_command(arrays: &BTreeSet<JobId>) -> String {
    let command = |(cluster, numbers): (&Cluster, Vec<String>)| {
        format!("scancel {}", join(cluster.as_deref().map(cluster_option).map(quote).into_iter().chain(numbers), " "))
    };
    join(by_cluster(arrays).into_iter().map(command), "; ")
}

pub fn cluster_option(name: &str) -> String {
    format!("--clusters={name}")
}

/// The tightest among `clusters`.
pub fn array_limits(clusters: &[Cluster]) -> ArrayLimits {
    let of = |cluster: &Cluster| {
        // scontrol speaks to one cluster only.
        let cluster = cluster.clone().filter(|name| name != ALL);
        ArrayLimits::parse(&ask("scontrol", &cluster, ["show", "config"]).unwrap_or_default())
    };
    let tighter =
        |a: ArrayLimits, b: ArrayLimits| ArrayLimits { size: a.size.min(b.size), tasks: a.tasks.min(b.tasks) };
    clusters.iter().map(of).reduce(tighter).unwrap_or_else(|| ArrayLimits::parse(""))
}

impl ArrayLimits {
    fn parse(config: &str) -> Self {
        // `max_array_tasks` is in the list of SchedulerParameters.
        let settings = config.lines().filter_map(|line| line.split_once('=')).flat_map(|(name, value)| {
            value.split(',').filter_map(|parameter| parameter.split_once('=')).chain([(name, value)])
        });
        let number = |wanted: &str| {
            let (_, value) = settings.clone().find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
            value.trim().parse().ok().filter(|&number| number > 0)
        };
        let size = number("MaxArraySize").unwrap_or(DEFAULT_MAX_ARRAY_SIZE);
        Self { size, tasks: number("max_array_tasks").unwrap_or(size) }
    }
}

/// Whether `--tmp` can ask for this much. Most clusters declare no disks, and there Slurm refuses any amount.
pub fn can_reserve_disk(clusters: &[Cluster], mebibytes: u64) -> bool {
    clusters.iter().all(|cluster| {
        let printed = ask("sinfo", cluster, ["--noheader", "--exact", "--format=%d"]).unwrap_or_default();
        let nodes = printed.lines().filter(|line| !line.is_empty() && !line.starts_with(HEADING));
        let disks: Vec<u64> = nodes.map(|line| line.trim().parse().unwrap_or(0)).collect();
        !disks.contains(&0) && disks.iter().any(|&disk| disk >= mebibytes)
    })
}

/// Runs a command on `cluster`, and on no other that a variable names.
fn ask<'a>(program: &str, cluster: &Cluster, options: impl IntoIterator<Item = &'a str>) -> Result<String> {
    let mut command = Command::new(program);
    command.env_remove("SLURM_CLUSTERS").args(cluster.as_deref().map(cluster_option));
    run(command.args(options).stdin(Stdio::null()))
}

fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    // Tasks would take the memory of the allocation that they were submitted from for their own, and the user's
    // habits for squeue would hide tasks from us.
    for (name, _) in std::env::vars_os() {
        if ["SLURM_MEM_PER_", "SQUEUE_", "SCANCEL_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    let output = command.output().map_err(|error| {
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
        let task = parse_queued(&line, &None, "rechunk-ab", &[]).unwrap();
        assert_eq!((task.job.number, task.stage, task.id), (17, Some(Stage::Gather), 1004));
        assert!(task.is_pending && task.never_starts);

        assert_eq!(parse_queued(&line, &None, "rechunk-cd", &[]), None);
        assert_eq!(parse_queued("18|N/A|R|None|rechunk-ab", &None, "rechunk-ab", &[]), None);
        let renamed =
            |cluster| parse_queued("19|2|R|None|my|job", &None, "rechunk-ab", &[JobId { cluster, number: 19 }]);
        assert_eq!(renamed(None).unwrap().id, 2);
        assert_eq!(renamed(Some("far".to_owned())), None);
    }

    #[test]
    fn both_limits_on_arrays_are_read() {
        for parameters in ["max_array_tasks=50", "bf_continue,Max_Array_Tasks=50,bf_window=9"] {
            let config = format!("MaxArraySize            = 4000\nSchedulerParameters     = {parameters}\n");
            assert_eq!(ArrayLimits::parse(&config), ArrayLimits { size: 4000, tasks: 50 });
        }
        assert_eq!(ArrayLimits::parse("SchedulerParameters = (null)"), ArrayLimits { size: 1001, tasks: 1001 });
    }

    #[test]
    fn arbitrary_lines_never_panic() {
        let fields = ["", "7", "4294967295", "-1", "PD", "job", "job+4294967295", "job-gather+", "é", "|"];
        let mut random = fastrand::Rng::with_seed(9);
        let mut line = || (0..random.usize(3..7)).map(|_| fields[random.usize(..fields.len())]).collect::<Vec<_>>();
        let parsed = (0..20_000)
            .filter(|_| parse_queued(&line().join("|"), &None, "job", &[JobId { cluster: None, number: 7 }]).is_some());
        assert!((1..20_000).contains(&parsed.count()));
    }
}
