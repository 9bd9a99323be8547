//! The batch scripts. What the user typed enters them only as quoted words, never in an `#SBATCH` line.

use std::ffi::OsString;
use std::path::Path;

use rechunk::wording::{id_ranges, join, quote};
use rechunk::{Plan, Size, Stage};
use tracing::info;

use super::clusters::Clusters;
use super::slurm::{self, ArrayLimits, Cluster};
use crate::cli::args::SubmitArgs;
use crate::cli::failure::{Failure, Result};

/// For a task, unless the options or the record say otherwise: the login node's own size says nothing of the others'.
pub const DEFAULT_MEMORY: Size = Size(2_000_000_000);
const DEFAULT_CPUS: u32 = 2;

const MIB: u64 = 1 << 20;

/// The tasks of one stage that are still to do.
pub struct Round {
    pub(super) stage: Option<Stage>,
    pub(super) ids: Vec<u32>,
}

/// What all of a job's scripts share.
pub struct Template<'a> {
    name: &'a str,
    resources: Vec<String>,
    folder: String,
    command: Vec<String>,
    report: Option<&'a Path>,
    user_options: &'a [OsString],
    clusters: &'a Clusters,
    limits: ArrayLimits,
    /// Whether the scripts have a `--mem` of ours.
    pub asks_for_memory: bool,
    pub concurrent: Option<u32>,
}

pub struct JobArray {
    pub ids: Vec<u32>,
    pub script: String,
}

/// Slurm counts the shell and some of the page cache too, and kills without warning.
fn with_headroom(bytes: u64) -> u64 {
    bytes.div_ceil(MIB) + bytes.div_ceil(10 * MIB) + 64
}

/// Whether sbatch is asked for memory without us. It refuses two kinds of request at once.
fn has_memory_request(args: &SubmitArgs) -> bool {
    let is_request = |option: &str| option.starts_with("--mem-per-") || option.split('=').next() == Some("--mem");
    args.sbatch_options.iter().any(|option| is_request(&option.to_string_lossy()))
        || ["NODE", "CPU", "GPU"].iter().any(|unit| std::env::var_os(format!("SBATCH_MEM_PER_{unit}")).is_some())
}

/// Only under `--concat` do several `--source` add up, and only a value after `=` may start with a dash.
fn source_words(args: &SubmitArgs) -> Vec<String> {
    match args.job.sources() {
        sources if sources.len() > 1 && args.job.parts.concat.is_none() => {
            ["--source".to_owned()].into_iter().chain(sources.iter().map(quote)).collect()
        }
        sources => sources.iter().map(|source| format!("--source={}", quote(source))).collect(),
    }
}

impl<'a> Template<'a> {
    pub fn new(
        args: &'a SubmitArgs,
        name: &'a str,
        clusters: &'a Clusters,
        plan: &Plan,
        memory: Option<Size>,
        threads: Option<u32>,
        concurrent: Option<u32>,
    ) -> Result<Self> {
        let lost = |error| Failure::Failed(format!("cannot find this program or the current folder: {error}"));
        let mut resources =
            vec!["--ntasks=1".to_owned(), format!("--cpus-per-task={}", threads.unwrap_or(DEFAULT_CPUS))];
        let mebibytes = with_headroom(memory.unwrap_or(DEFAULT_MEMORY).0);
        let asks_for_memory = !args.no_mem && !has_memory_request(args);
        if asks_for_memory {
            resources.push(format!("--mem={mebibytes}M"));
        } else if args.no_mem {
            info!("each task needs {mebibytes} MiB. Where memory comes with the CPUs, --threads asks for more");
        }
        if plan.scratch_bytes > 0 && args.job.resources.scratch.is_none() {
            let needed = with_headroom(plan.scratch_bytes);
            if slurm::can_reserve_disk(&clusters.candidates(), needed) {
                resources.push(format!("--tmp={needed}M"));
            } else {
                let size = Size(plan.scratch_bytes);
                info!("each task needs {size} in its node's temporary folder; --scratch names another");
            }
        }

        let mut command = vec![format!("exec {}", quote(std::env::current_exe().map_err(lost)?))];
        command.extend(source_words(args));
        for (option, value) in &args.typed {
            match (option.as_str(), value) {
                ("source" | "overwrite" | "report", _) => {}
                (_, Some(value)) => command.push(format!("--{option}={}", quote(value))),
                (_, None) => command.push(format!("--{option}")),
            }
        }
        command.extend(memory.is_none().then(|| format!("--max-mem={}", DEFAULT_MEMORY.0)));

        Ok(Self {
            name,
            resources,
            folder: quote(std::env::current_dir().map_err(lost)?),
            command,
            report: args.job.report.as_deref(),
            user_options: &args.sbatch_options,
            clusters,
            limits: slurm::array_limits(&clusters.candidates()),
            asks_for_memory,
            concurrent,
        })
    }

    /// More than one where the ids pass the largest index that the cluster allows, or are too many for one.
    pub fn arrays(&self, stage: Option<Stage>, ids: &[u32]) -> Vec<JobArray> {
        let batches = ids.chunk_by(|a, b| a / self.limits.size == b / self.limits.size);
        let batches = batches.flat_map(|ids| ids.chunks(self.limits.tasks as usize));
        batches.map(|ids| JobArray { ids: ids.to_vec(), script: self.script(stage, ids) }).collect()
    }

    fn script(&self, stage: Option<Stage>, ids: &[u32]) -> String {
        let offset = ids[0] - ids[0] % self.limits.size;
        let indexes: Vec<u32> = ids.iter().map(|id| id - offset).collect();
        let limit = self.concurrent.map(|tasks| format!("%{tasks}")).unwrap_or_default();
        let mut directives = vec![
            format!("--job-name={}", slurm::array_name(self.name, stage, offset)),
            format!("--array={}{limit}", id_ranges(&indexes)),
        ];
        directives.extend(self.resources.iter().cloned());
        directives.push("--kill-on-invalid-dep=yes".to_owned());

        let id = if offset == 0 {
            "\"$SLURM_ARRAY_TASK_ID\"".to_owned()
        } else {
            format!("$((SLURM_ARRAY_TASK_ID + {offset}))")
        };
        let mut command = self.command.clone();
        command.extend(stage.map(|stage| format!("--stage {stage}")));
        command.extend(self.report.map(|path| {
            let round = stage.map(|stage| format!("{stage}-")).unwrap_or_default();
            format!("--report={}.{round}{id}.json", quote(path.with_extension("")))
        }));
        command.push(format!("--task-id {id}"));

        let directives = join(directives.iter().map(|directive| format!("#SBATCH {directive}")), "\n");
        format!("#!/bin/bash\n{directives}\ncd {} || exit\n{}\n", self.folder, command.join(" \\\n  "))
    }

    /// The dependency comes last, so that one of the user's holds back the first round and not the chain.
    pub fn sbatch_options(&self, cluster: Option<&Cluster>, dependency: &str) -> Vec<OsString> {
        let cluster = cluster.and_then(|cluster| self.clusters.to_name(cluster)).map(slurm::cluster_option);
        let dependency = (!dependency.is_empty()).then(|| format!("--dependency={dependency}"));
        self.user_options.iter().cloned().chain(cluster.into_iter().chain(dependency).map(OsString::from)).collect()
    }

    /// Each script, and how it would be submitted.
    pub fn preview(&self, rounds: &[Round]) -> String {
        let mut scripts = Vec::new();
        for round in rounds {
            let dependency = if scripts.is_empty() { "" } else { "afterok:SCATTER_JOB" };
            let mut words = vec!["sbatch".to_owned()];
            for option in self.sbatch_options(self.clusters.choose(&[]).as_ref(), dependency) {
                // The value of --export may be a key.
                let follows_export = words.last().is_some_and(|word| word == "--export");
                words.push(match option.to_string_lossy().starts_with("--export=") {
                    true => "--export=…".to_owned(),
                    false if follows_export => "…".to_owned(),
                    false => quote(option),
                });
            }
            let arrays = self.arrays(round.stage, &round.ids);
            scripts.extend(arrays.iter().map(|array| format!("{}# Submitted with: {}", array.script, words.join(" "))));
        }
        scripts.join("\n\n")
    }
}
