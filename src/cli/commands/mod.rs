//! One file for each command.

mod completions;
mod dispatch;
mod finalize;
mod info;
mod init;
mod man;
mod plan;
mod refs;
mod run;
mod sample;
mod status;
mod submit;
mod verify;

pub use dispatch::run_until_signalled;
