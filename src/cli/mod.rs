//! The command line. It uses only the library's public API.

mod args;
mod console;
mod context;
mod format;
mod help;
mod info;
mod job_args;
mod layout;
mod picture;
mod plan;
mod process;
mod progress;
mod refs;
mod run;
mod sample;
mod shell;
mod side_file;
mod signals;
mod status;
mod store_args;
mod submit;

pub use args::parse;
pub use context::Context;
pub use process::prepare_process;

use args::{Arguments, Command};
use signals::Signal;

/// The version and the commit.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("RECHUNK_COMMIT"), ")");

/// Why a command did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Library(#[from] rechunk::Error),
    /// Nothing was written.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    /// The command has already said what is missing.
    #[error("the job is incomplete")]
    Incomplete,
    #[error("stopped by {}; run the same command again to resume", .0.name)]
    Signalled(Signal),
}

type Result<T = ()> = std::result::Result<T, Failure>;

/// Runs the command to its end, or until SIGINT or SIGTERM.
pub fn run_until_signalled(arguments: Arguments, context: &Context) -> Result {
    let for_command = context.clone();
    signals::supervise(&context.cancel, move || dispatch(arguments, &for_command))
}

fn dispatch(arguments: Arguments, context: &Context) -> Result {
    match arguments.command {
        None => run::run(&arguments.job, context),
        Some(Command::Plan(args)) => plan::plan(&args, context),
        Some(Command::Init(job)) => plan::init(&job, context),
        Some(Command::Submit(args)) => submit::run(&args, context),
        Some(Command::Status(args)) => status::status(&args, context),
        Some(Command::Finalize(record)) => status::finalize(&record, context),
        Some(Command::Verify(job)) => run::verify(&job, context),
        Some(Command::Refs(args)) => refs::run(&args, context),
        Some(Command::Info(args)) => info::run(&args),
        Some(Command::Sample(args)) => sample::run(&args),
        Some(Command::Completions { shell }) => help::completions(shell),
        Some(Command::Man) => help::man_page(),
    }
}
