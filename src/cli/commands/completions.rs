//! `rechunk completions`.

use clap::CommandFactory;

use crate::cli::args::Arguments;
use crate::cli::failure::Result;
use crate::cli::show::console::print_result;

pub fn run(shell: clap_complete::Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "rechunk", &mut script);
    print_result(String::from_utf8_lossy(&script).trim_end())
}
