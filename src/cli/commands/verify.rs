//! `rechunk verify`.

use super::run::watched;
use crate::cli::args::JobArgs;
use crate::cli::context::Context;
use crate::cli::failure::Result;
use crate::cli::show::console::print_result;
use crate::cli::show::report::{other_files, time_and_memory};

pub fn run(args: &JobArgs, context: &Context) -> Result {
    let report = watched(args, context)?.verify()?;
    context.ended(&report);
    print_result(&format!("no difference: compared {}{}", time_and_memory(&report), other_files(&report)))
}
