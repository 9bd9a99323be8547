//! `rechunk verify`.

use rechunk::wording::no_difference;

use super::run::watched;
use crate::cli::args::JobArgs;
use crate::cli::context::Context;
use crate::cli::failure::Result;
use crate::cli::show::console::print_result;

pub fn run(args: &JobArgs, context: &Context) -> Result {
    let report = watched(args, context)?.verify()?;
    context.ended(&report);
    print_result(&no_difference(&report))
}
