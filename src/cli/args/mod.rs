//! Every option, and the step from the process's arguments to a command.

mod commands;
mod encoding;
mod help;
mod job;
mod root;
mod source;
mod store;
mod values;

pub use commands::{InfoArgs, PlanArgs, RecordArgs, RefsArgs, SampleArgs, StatusArgs, SubmitArgs};
pub use help::{EXAMPLES, VERSION};
pub use job::JobArgs;
pub use root::{Arguments, Command, parse};
pub use store::location;
