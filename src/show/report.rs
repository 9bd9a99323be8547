//! A run's figures, for a person to read.

use std::fmt;

use super::format::{counted, duration};
use crate::events::Report;
use crate::units::{Rate, Size};

const NAMES_SHOWN: usize = 20;

/// The lines with which the command ends a run.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&summary(self))
    }
}

/// The line for a verification that has passed.
#[cfg(feature = "cli")]
pub fn no_difference(report: &Report) -> String {
    format!("no difference: compared {}{}", time_and_memory(report), other_files(report))
}

fn time_and_memory(report: &Report) -> String {
    let rate = Rate((report.data_bytes as f64 / report.seconds.max(0.001)) as u64);
    let (data, peak) = (Size(report.data_bytes), Size(report.peak_memory_bytes));
    format!("{data} in {} ({rate}), peak memory {peak}", duration(report.seconds))
}

/// `, and 2 other files of 3 MB`, or nothing.
fn other_files(report: &Report) -> String {
    match report.files {
        0 => String::new(),
        count => format!(", and {} of {}", counted(count, "other file", "other files"), Size(report.file_bytes)),
    }
}

fn summary(report: &Report) -> String {
    let named = &report.left_out[..report.left_out.len().min(NAMES_SHOWN)];
    match report.left_out_count - named.len() as u64 {
        _ if named.is_empty() => work(report),
        0 => format!("{}\nleft out: {}", work(report), named.join(", ")),
        more => format!("{}\nleft out: {} and {more} more", work(report), named.join(", ")),
    }
}

fn work(report: &Report) -> String {
    let objects = report.objects_written + report.objects_empty + report.files;
    if objects == 0 && report.bytes_read == 0 && report.scratch_requests == 0 {
        return "already done: nothing was left to write".to_owned();
    }
    let mut text = format!("done: {}", time_and_memory(report));
    if report.peak_scratch_bytes > 0 {
        text += &format!(", peak scratch {}", Size(report.peak_scratch_bytes));
    }
    text += &format!(
        "\nread {} in {}, wrote {} in {}",
        Size(report.bytes_read),
        counted(report.read_requests, "request", "requests"),
        Size(report.bytes_written),
        counted(report.objects_written, "object", "objects"),
    );
    for (count, one, many) in [
        (report.objects_empty, "was all fill", "were all fill"),
        (report.objects_resumed, "was done before", "were done before"),
        (report.objects_unchanged, "was unchanged", "were unchanged"),
        (report.retries, "retry", "retries"),
    ] {
        if count > 0 {
            text += &format!(", {}", counted(count, one, many));
        }
    }
    text + &other_files(report)
}
