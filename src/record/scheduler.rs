//! What a batch scheduler tells a task, and how to ask it for some tasks again.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::text::{id_ranges, join};

struct Scheduler {
    name: &'static str,
    task_variable: &'static str,
    job_variable: &'static str,
    /// What the task variable holds outside an array.
    no_task: Option<&'static str>,
}

const fn scheduler(name: &'static str, task_variable: &'static str, job_variable: &'static str) -> Scheduler {
    Scheduler { name, task_variable, job_variable, no_task: None }
}

const SCHEDULERS: [Scheduler; 10] = [
    scheduler("slurm", "SLURM_ARRAY_TASK_ID", "SLURM_JOB_ID"),
    Scheduler { no_task: Some("0"), ..scheduler("lsf", "LSB_JOBINDEX", "LSB_JOBID") },
    scheduler("pbs", "PBS_ARRAY_INDEX", "PBS_JOBID"),
    scheduler("torque", "PBS_ARRAYID", "PBS_JOBID"),
    Scheduler { no_task: Some("undefined"), ..scheduler("grid-engine", "SGE_TASK_ID", "JOB_ID") },
    scheduler("aws-batch", "AWS_BATCH_JOB_ARRAY_INDEX", "AWS_BATCH_JOB_ID"),
    scheduler("google-batch", "BATCH_TASK_INDEX", "BATCH_JOB_ID"),
    scheduler("kubernetes", "JOB_COMPLETION_INDEX", "HOSTNAME"),
    scheduler("coiled", "COILED_BATCH_TASK_ID", "COILED_CLUSTER_ID"),
    scheduler("coiled", "COILED_ARRAY_TASK_ID", "COILED_CLUSTER_ID"),
];

/// What `submitted.json` holds.
#[derive(Serialize, Deserialize)]
pub struct Submitted {
    /// `None` is the cluster that Slurm's commands use unless they are told another.
    pub clusters: Vec<Option<String>>,
}

/// The element of a job array that this process is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SchedulerTask {
    pub scheduler: String,
    pub job: Option<String>,
    pub variable: String,
    value: String,
}

impl SchedulerTask {
    pub fn current() -> Option<Self> {
        Self::find(|name| std::env::var(name).ok())
    }

    fn find(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        SCHEDULERS.iter().find_map(|scheduler| {
            let value = variable(scheduler.task_variable).filter(|value| Some(value.trim()) != scheduler.no_task)?;
            Some(Self {
                scheduler: scheduler.name.to_owned(),
                job: variable(scheduler.job_variable),
                variable: scheduler.task_variable.to_owned(),
                value,
            })
        })
    }

    pub fn task_id(&self) -> Result<u32> {
        self.value.trim().parse().map_err(|_| {
            let problem = format!("{} must hold a whole number: correct it, or give --task-id", self.variable);
            Error::invalid("task id", &self.value, problem)
        })
    }
}

/// The option that asks `scheduler` (by default Slurm) for these ids. Several submissions are separated by `; `.
pub fn resubmission(scheduler: Option<&str>, cluster: Option<&str>, ids: &[u32]) -> String {
    // It is meant to be pasted into a shell.
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let cluster = cluster.filter(is_plain).map(|name| format!("--clusters={name} ")).unwrap_or_default();
    let one_range_each = |option: fn(u32, u32) -> String| {
        join(ids.chunk_by(|a, b| a + 1 == *b).map(|run| option(run[0], run[run.len() - 1])), "; ")
    };
    match scheduler.unwrap_or("slurm") {
        _ if ids.is_empty() => String::new(),
        "slurm" => format!("{cluster}--array={}", id_ranges(ids)),
        "lsf" => format!("-J \"rechunk[{}]\"", id_ranges(ids)),
        "torque" => format!("-t {}", id_ranges(ids)),
        "grid-engine" => one_range_each(|first, last| format!("-t {first}-{last}")),
        // PBS Pro wants a range of two or more, so a single id steps past its end.
        "pbs" => one_range_each(|first, last| {
            if first == last { format!("-J {first}-{}:2", u64::from(first) + 1) } else { format!("-J {first}-{last}") }
        }),
        _ => join(ids.iter().map(|id| format!("--task-id {id}")), "; "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id_under(variables: &[(&str, &str)]) -> Option<Result<u32>> {
        let lookup = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        SchedulerTask::find(lookup).map(|element| element.task_id())
    }

    #[test]
    fn each_scheduler_gives_its_id_and_none_outside_an_array() {
        for scheduler in &SCHEDULERS {
            assert_eq!(id_under(&[(scheduler.task_variable, "7")]).unwrap().unwrap(), 7);
        }
        assert!(id_under(&[("LSB_JOBINDEX", "0"), ("SGE_TASK_ID", "undefined"), ("SLURM_JOB_ID", "4")]).is_none());
        let empty = id_under(&[("SLURM_ARRAY_TASK_ID", "")]).unwrap().unwrap_err();
        assert!(empty.to_string().contains("SLURM_ARRAY_TASK_ID"));
    }

    #[test]
    fn resubmissions_use_the_schedulers_syntax() {
        let ids = [2, 3, 7];
        assert_eq!(resubmission(None, None, &ids), "--array=2-3,7");
        assert_eq!(resubmission(None, Some("far"), &ids), "--clusters=far --array=2-3,7");
        assert_eq!(resubmission(Some("lsf"), None, &ids), "-J \"rechunk[2-3,7]\"");
        assert_eq!(resubmission(Some("pbs"), None, &ids), "-J 2-3; -J 7-8:2");
        assert_eq!(resubmission(Some("grid-engine"), None, &ids), "-t 2-3; -t 7-7");
        assert_eq!(resubmission(Some("kubernetes"), None, &[4]), "--task-id 4");
        assert_eq!(resubmission(None, None, &[]), "");
    }
}
