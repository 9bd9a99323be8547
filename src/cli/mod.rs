//! The command line. It uses only the library's public API.

mod args;
mod commands;
mod context;
mod failure;
mod process;
mod show;
mod side_file;
mod signals;

pub use args::parse;
pub use commands::run_until_signalled;
pub use context::Context;
pub use failure::Failure;
pub use process::prepare_process;
