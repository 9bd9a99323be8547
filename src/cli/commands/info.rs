//! `rechunk info`.

use rechunk::Job;

use crate::cli::args::InfoArgs;
use crate::cli::failure::Result;
use crate::cli::show::console::{print_json, print_result, show_warnings};

pub fn run(args: &InfoArgs) -> Result {
    let locations = args.parts.locations("STORE", &args.store, &args.source.access().or(&args.shared.access()))?;
    let info = args.parts.job(locations, &args.arrays, &args.unpack, Job::from_source).info()?;
    show_warnings(&info.warnings);
    if args.json { print_json(&info) } else { print_result(&info.to_string()) }
}
