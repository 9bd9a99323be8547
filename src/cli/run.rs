//! The job itself, and `rechunk verify`.

use rechunk::{Job, Rate, Report, Size};
use tracing::info;

use super::console::print_result;
use super::format::{counted, duration};
use super::job_args::JobArgs;
use super::{Context, Result, VERSION};

pub fn run(args: &JobArgs, context: &Context) -> Result {
    let report = watched(args, context)?.task_id_from_scheduler(true).run()?;
    context.ended(&report);
    info!("{}", summary(&report));
    if !report.complete {
        info!("the target opens once every task is done; `rechunk status` shows what is left");
    }
    Ok(())
}

pub fn verify(args: &JobArgs, context: &Context) -> Result {
    let report = watched(args, context)?.verify()?;
    context.ended(&report);
    print_result(&format!("no difference: compared {}", time_and_memory(&report)))
}

fn watched(args: &JobArgs, context: &Context) -> Result<Job> {
    info!("rechunk {VERSION}");
    context.check_report_file()?;
    Ok(args.to_job(context)?.observe(context.observer()))
}

fn time_and_memory(report: &Report) -> String {
    let rate = Rate((report.data_bytes as f64 / report.seconds.max(0.001)) as u64);
    let (data, peak) = (Size(report.data_bytes), Size(report.peak_memory_bytes));
    format!("{data} in {} ({rate}), peak memory {peak}", duration(report.seconds))
}

fn summary(report: &Report) -> String {
    if report.objects_written + report.objects_empty == 0 && report.bytes_read == 0 && report.scratch_requests == 0 {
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
        (report.retries, "retry", "retries"),
    ] {
        if count > 0 {
            text += &format!(", {}", counted(count, one, many));
        }
    }
    text
}
