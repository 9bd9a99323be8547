//! The job itself, which is what `rechunk` does without a command.

use rechunk::Job;
use tracing::info;

use crate::cli::args::{JobArgs, VERSION};
use crate::cli::context::Context;
use crate::cli::failure::Result;

pub fn run(args: &JobArgs, context: &Context) -> Result {
    let report = watched(args, context)?.task_id_from_scheduler(true).run()?;
    context.ended(&report);
    info!("{report}");
    if !report.complete {
        info!("the target is published once every task is done; `rechunk status` shows what is left");
    }
    Ok(())
}

pub fn watched(args: &JobArgs, context: &Context) -> Result<Job> {
    info!("rechunk {VERSION}");
    context.check_report_file()?;
    Ok(args.to_job(&context.cancel)?.observe(context.observer()))
}
