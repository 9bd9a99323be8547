//! `rechunk finalize`.

use tracing::info;

use crate::cli::args::RecordArgs;
use crate::cli::context::Context;
use crate::cli::failure::Result;

pub fn run(args: &RecordArgs, context: &Context) -> Result {
    args.to_recorded(&context.cancel)?.finalize()?;
    info!("complete: the target's metadata is published");
    Ok(())
}
