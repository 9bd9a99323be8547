//! A job's status, for a person to read.

use std::fmt;

use super::format::{printable, table};
use crate::job::{Status, TaskState, TaskStatus};
use crate::text::id_ranges;
use crate::units::Size;

/// With more tasks than this, only those that need watching get a row.
const ROWS_FOR_ALL: usize = 50;

/// What `rechunk status` prints.
impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(self))
    }
}

fn describe(status: &Status) -> String {
    let settings = status.settings.iter().map(|(name, value)| [name.clone(), value.clone()]);
    let settings: Vec<_> =
        [["recorded by".to_owned(), format!("rechunk {}", status.version)]].into_iter().chain(settings).collect();
    let mut sections = vec![table("", &settings)];
    sections.extend(task_table(status));
    sections.push(verdict(status));
    if !status.complete && !status.resubmit.is_empty() {
        sections.push(format!("to resubmit: {}", printable(&status.resubmit)));
    }
    sections.join("\n\n")
}

/// A row for each task that is worth one.
pub fn task_table(status: &Status) -> Option<String> {
    let is_notable = |task: &TaskStatus| !matches!(task.state, TaskState::Done | TaskState::Missing);
    let tasks = status.details.iter().filter(|task| status.details.len() <= ROWS_FOR_ALL || is_notable(task));
    let headings = ["task", "round", "state", "progress", "peak memory", "host", "scheduler job", "error"];
    let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(tasks.map(task_row)).collect();
    (rows.len() > 1).then(|| table("", &rows))
}

fn task_row(task: &TaskStatus) -> [String; 8] {
    let started = !matches!(task.state, TaskState::Missing);
    [
        task.id.to_string(),
        task.stage.map(|stage| stage.to_string()).unwrap_or_default(),
        task.state.to_string(),
        if started { format!("{}%", (task.progress * 100.0).floor()) } else { String::new() },
        task.peak_memory_bytes.map(|bytes| Size(bytes).to_string()).unwrap_or_default(),
        task.host.clone().unwrap_or_default(),
        task.scheduler_job.clone().unwrap_or_default(),
        task.error.clone().unwrap_or_default(),
    ]
}

/// One line.
pub fn verdict(status: &Status) -> String {
    let done = format!("{} of {} tasks done", status.done.len(), status.tasks);
    if status.complete {
        return format!("complete: {done}");
    }
    if status.missing.is_empty() {
        return format!("incomplete: {done}, but the metadata is not published; run `rechunk finalize`");
    }
    let idle = |ids: &[u32]| ids.iter().copied().filter(|id| status.running.binary_search(id).is_err()).collect();
    let lists: [(_, Vec<u32>); 3] = [
        ("running", status.running.clone()),
        ("not scattered", idle(&status.scatter_missing)),
        ("missing", idle(&status.missing)),
    ];
    let lists = lists.iter().filter(|(_, ids)| !ids.is_empty()).map(|(state, ids)| match ids[..] {
        [only] => format!("; task {only} is {state}"),
        _ => format!("; tasks {} are {state}", id_ranges(ids)),
    });
    format!("incomplete: {done}{}", lists.collect::<String>())
}
