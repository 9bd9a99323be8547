//! `rechunk plan`.

use crate::cli::args::PlanArgs;
use crate::cli::context::Context;
use crate::cli::failure::{Failure, Result};
use crate::cli::show::console::{print_json, print_result, show_warnings};
use crate::cli::side_file;

pub fn run(args: &PlanArgs, context: &Context) -> Result {
    let plan = args.job.to_job(&context.cancel)?.sample(args.sample).plan()?;
    if let Some(path) = &args.picture {
        let refused = |problem: &dyn std::fmt::Display| {
            Failure::Refused(format!("cannot write --picture {}: {problem}", path.display()))
        };
        if path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
            return Err(refused(&"the picture is SVG, so name it NAME.svg"));
        }
        if let Some(problem) = side_file::problem(path, &args.job.local_paths()) {
            return Err(refused(&problem));
        }
        std::fs::write(path, plan.picture()).map_err(|error| refused(&error))?;
    }
    show_warnings(&plan.warnings);
    if args.json { print_json(&plan) } else { print_result(&plan.to_string()) }
}
