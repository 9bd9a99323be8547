//! `rechunk status`.

use crate::cli::args::StatusArgs;
use crate::cli::context::Context;
use crate::cli::failure::{Failure, Result};
use crate::cli::show::console::{print_json, print_result};

pub fn run(args: &StatusArgs, context: &Context) -> Result {
    let status = args.record.to_recorded(&context.cancel)?.status()?;
    if args.json { print_json(&status) } else { print_result(&status.to_string()) }?;
    if status.complete { Ok(()) } else { Err(Failure::Incomplete) }
}
