//! Decides which tasks are still to be submitted, submits them, and waits.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use rechunk::wording::{counted, join, task_table, verdict};
use rechunk::{Plan, Stage, Status};
use tracing::{info, warn};

use super::clusters::{Clusters, distinct};
use super::script::{DEFAULT_MEMORY, Round, Template};
use super::slurm::{self, Cluster, JobId, Queued};
use super::submission::Submission;
use crate::cli::args::SubmitArgs;
use crate::cli::context::Context;
use crate::cli::failure::{Failure, Result};
use crate::cli::show::console::print_result;
use crate::cli::show::console::show_warnings;

/// How often in a row `squeue` may fail during `--wait`.
const SQUEUE_FAILURES: u32 = 20;

pub fn run(args: &SubmitArgs, context: &Context) -> Result {
    check(args)?;
    let recorded = args.job.to_recorded(&context.cancel)?;
    let name = job_name(args.job.target.as_deref().unwrap_or_default());
    let earlier_clusters = if args.dry_run { recorded.clusters().unwrap_or_default() } else { recorded.clusters()? };
    let clusters = Clusters::new(&args.sbatch_options, earlier_clusters, !args.job.overwrite);
    let queued = if args.dry_run { Vec::new() } else { already_queued(&clusters, &name)? };
    if args.job.overwrite && !queued.is_empty() {
        let cancel = slurm::cancel_command(&slurm::arrays(&queued));
        return Err(Failure::Refused(format!("--overwrite would delete the work of queued tasks: `{cancel}` first")));
    }

    let earlier = if args.job.overwrite { None } else { recorded.status().ok() };
    let memory = args.job.max_mem.or_else(|| setting(earlier.as_ref(), "max-mem"));
    let threads = args.job.resources.threads.or_else(|| setting(earlier.as_ref(), "threads"));
    let concurrent = args.job.array.concurrent.or_else(|| setting(earlier.as_ref(), "concurrent"));
    let mut job = args.job.to_job(&context.cancel)?;
    if memory.is_none() {
        job = job.max_mem(DEFAULT_MEMORY);
    }
    let plan = if args.dry_run { job.plan() } else { job.init() }?;
    show_warnings(&plan.warnings);
    if plan.up_to_date == Some(true) {
        info!("the target is up to date: nothing to submit");
        return Ok(());
    }
    // A complete record is of the job before this update or append.
    let earlier = earlier.filter(|status| plan.up_to_date.is_none() || !status.complete);
    let status = if args.dry_run { earlier } else { Some(recorded.status()?) };
    if let Some(status) = status.as_ref().filter(|status| status.missing.is_empty()) {
        if !status.complete && !args.dry_run {
            recorded.finalize()?;
        }
        info!("already done: nothing to submit");
        return Ok(());
    }

    let template = Template::new(args, &name, &clusters, &plan, memory, threads, concurrent)?;
    let rounds = rounds(&plan, status.as_ref(), args.job.array.task_base.unwrap_or(0));
    if args.dry_run {
        return print_result(&template.preview(&rounds));
    }
    let busy: Vec<Cluster> = queued.iter().map(|task| task.job.cluster.clone()).collect();
    let submitted = Submission::new(&template, &recorded, &clusters, queued).run(&rounds)?;
    info!("each task logs to slurm-JOB_TASK.out; `rechunk status` shows them all");
    if !args.wait {
        return Ok(());
    }
    wait(&distinct(submitted.iter().map(|job| job.cluster.clone()).chain(busy)), &name, &submitted)?;
    let status = recorded.status()?;
    print_result(&join(task_table(&status).into_iter().chain([verdict(&status)]), "\n\n"))?;
    if status.complete {
        return Ok(());
    }
    Err(Failure::Failed("the tasks have left the queue unfinished: read their logs, then submit again".to_owned()))
}

fn check(args: &SubmitArgs) -> Result {
    let refused = |problem: String| Err(Failure::Refused(problem));
    if args.job.array.task_id.is_some() || args.job.array.stage.is_some() {
        return refused("submit chooses each task's --task-id and --stage: leave them out".to_owned());
    }
    let sets_array = |word: &OsString| word.to_str().is_some_and(|w| w.starts_with("--array") || w.starts_with("-a"));
    if args.sbatch_options.iter().any(sets_array) {
        return refused("submit chooses sbatch's --array: use --tasks, and --concurrent for %N".to_owned());
    }
    for (option, value) in &args.typed {
        let path = Path::new(value.as_deref().unwrap_or_default());
        if option.ends_with("-file") && path.exists() && !path.is_file() {
            return refused(format!("--{option} {} is not a file that the tasks could read later", path.display()));
        }
    }
    Ok(())
}

/// Refuses if a queue cannot be seen, for the tasks in it would be doubled.
fn already_queued(clusters: &Clusters, name: &str) -> Result<Vec<Queued>> {
    let (mut tasks, mut seen) = (Vec::new(), BTreeSet::new());
    for cluster in clusters.to_search() {
        let found = slurm::queue(&cluster, name, &[]).map_err(|problem| {
            let remedy = "\nAn earlier submit gave tasks to that cluster. If none is left there, delete submitted.json \
                          from the job's record";
            Failure::Refused(
                problem + if cluster.is_some() && clusters.recorded.contains(&cluster) { remedy } else { "" },
            )
        })?;
        // The usual cluster also has a name.
        tasks.extend(found.into_iter().filter(|task| seen.insert((task.job.number, task.stage, task.id))));
    }
    Ok(tasks)
}

fn setting<T: std::str::FromStr>(status: Option<&Status>, name: &str) -> Option<T> {
    status?.settings.iter().find(|(key, _)| key == name)?.1.parse().ok()
}

/// The same for every submission to one target, which is how a later one finds the earlier in the queue.
fn job_name(target: &OsStr) -> String {
    let target = target.to_string_lossy();
    let target = target.strip_prefix("file://").unwrap_or(&target).trim_end_matches('/');
    let absolute = std::path::absolute(target).ok().filter(|_| !target.contains("://"));
    let canonical = absolute.as_deref().and_then(|path| {
        path.ancestors().find_map(|known| {
            let (real, rest) = (known.canonicalize().ok()?, path.strip_prefix(known).ok()?);
            Some(real.components().chain(rest.components()).collect::<std::path::PathBuf>())
        })
    });
    let identity = canonical.map_or_else(|| target.to_owned(), |path| path.display().to_string());
    format!("rechunk-{:08x}", xxhash_rust::xxh3::xxh3_64(identity.as_bytes()) as u32)
}

fn rounds(plan: &Plan, status: Option<&Status>, first: u32) -> Vec<Round> {
    let all = || (0..plan.tasks).map(|task| first.saturating_add(task)).collect();
    let missing = status.map_or_else(all, |status| status.missing.clone());
    if plan.stages == 1 {
        return vec![Round { stage: None, ids: missing }];
    }
    let unscattered = status.map_or_else(all, |status| status.scatter_missing.clone());
    vec![Round { stage: Some(Stage::Scatter), ids: unscattered }, Round { stage: Some(Stage::Gather), ids: missing }]
}

fn wait(clusters: &[Cluster], name: &str, submitted: &[JobId]) -> Result {
    info!("waiting; stopping this command leaves the tasks in the queue");
    let (mut pause, mut failures, mut said) = (Duration::from_millis(500), 0, String::new());
    loop {
        std::thread::sleep(pause);
        // Short jobs are noticed soon, and long ones do not burden the controller.
        pause = pause.mul_f64(1.1).min(Duration::from_secs(30));
        let queues = clusters.iter().map(|cluster| slurm::queue(cluster, name, submitted));
        let tasks = queues
            .collect::<std::result::Result<Vec<_>, _>>()
            .map(|queues| queues.into_iter().flatten().collect::<Vec<_>>());
        let tasks = match tasks {
            Ok(tasks) if tasks.is_empty() => return Ok(()),
            Ok(tasks) => tasks,
            Err(problem) if failures < SQUEUE_FAILURES => {
                warn!("{problem}");
                failures += 1;
                continue;
            }
            Err(problem) => return Err(Failure::Failed(format!("{problem}; `rechunk status` still shows the job"))),
        };
        failures = 0;
        let pending = tasks.iter().filter(|task| task.is_pending).count();
        let news = format!("{} running, {pending} pending", counted((tasks.len() - pending) as u64, "task", "tasks"));
        if news != said {
            info!("{news}");
            said = news;
        }
    }
}
