//! The `rechunk` command. Exit statuses are decided here.

mod cli;

use std::process::ExitCode;

use rechunk::ErrorKind;

use cli::{Context, Failure};

const FAILED: u8 = 1;
const REFUSED: u8 = 2;
/// `EX_TEMPFAIL` of sysexits.h.
const UNAVAILABLE: u8 = 75;

fn main() -> ExitCode {
    cli::prepare_process();
    let arguments = match cli::parse(std::env::args_os()) {
        Ok(arguments) => arguments,
        Err(usage_or_help) => {
            let _ = usage_or_help.print();
            return ExitCode::from(if usage_or_help.use_stderr() { REFUSED } else { 0 });
        }
    };
    let context = Context::start(&arguments);
    let outcome = cli::run_until_signalled(arguments, &context);
    let status = outcome.as_ref().map_or_else(exit_status, |()| 0);
    match context.finish(&outcome, status) {
        Err(failure) if status == 0 => ExitCode::from(exit_status(&failure)),
        _ => ExitCode::from(status),
    }
}

fn exit_status(failure: &Failure) -> u8 {
    match failure {
        Failure::Refused(_) => REFUSED,
        Failure::Failed(_) | Failure::Incomplete => FAILED,
        Failure::Signalled(signal) => 128 + signal.number,
        Failure::Library(error) => match error.kind() {
            ErrorKind::Refused => REFUSED,
            ErrorKind::Unavailable => UNAVAILABLE,
            _ => FAILED,
        },
    }
}
