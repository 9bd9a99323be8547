//! From the arguments to their command.

use super::{completions, finalize, info, init, man, plan, refs, run, sample, status, submit, verify};
use crate::cli::args::{Arguments, Command};
use crate::cli::context::Context;
use crate::cli::failure::Result;
use crate::cli::signals;

/// Runs the command to its end, or until SIGINT or SIGTERM.
pub fn run_until_signalled(arguments: Arguments, context: &Context) -> Result {
    let for_command = context.clone();
    signals::supervise(&context.cancel, move || dispatch(arguments, &for_command))
}

fn dispatch(arguments: Arguments, context: &Context) -> Result {
    match arguments.command {
        None => run::run(&arguments.job, context),
        Some(Command::Plan(args)) => plan::run(&args, context),
        Some(Command::Init(job)) => init::run(&job, context),
        Some(Command::Submit(args)) => submit::run(&args, context),
        Some(Command::Status(args)) => status::run(&args, context),
        Some(Command::Finalize(record)) => finalize::run(&record, context),
        Some(Command::Verify(job)) => verify::run(&job, context),
        Some(Command::Refs(args)) => refs::run(&args, context),
        Some(Command::Info(args)) => info::run(&args),
        Some(Command::Sample(args)) => sample::run(&args),
        Some(Command::Completions { shell }) => completions::run(shell),
        Some(Command::Man) => man::run(),
    }
}
