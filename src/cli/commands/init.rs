//! `rechunk init`.

use tracing::info;

use crate::cli::args::JobArgs;
use crate::cli::context::Context;
use crate::cli::failure::Result;
use crate::cli::show::console::{print_result, show_warnings};

pub fn run(args: &JobArgs, context: &Context) -> Result {
    let plan = args.to_job(&context.cancel)?.init()?;
    show_warnings(&plan.warnings);
    print_result(&plan.to_string())?;
    if plan.up_to_date == Some(true) {
        info!("nothing is recorded: the target is up to date");
        return Ok(());
    }
    let first = u64::from(args.array.task_base.unwrap_or(0));
    let ids = format!("--task-id {first} to {}", first + u64::from(plan.tasks) - 1);
    match (plan.tasks, plan.stages) {
        (1, 1) => info!("recorded: a run now needs only --source and --target"),
        (_, 1) => info!("recorded: each task now needs only --source, --target and {ids}"),
        _ => info!("recorded: run {ids} with --source, --target and --stage scatter, then all with --stage gather"),
    }
    Ok(())
}
