//! `rechunk refs`.

use std::ffi::OsString;
use std::time::Duration;

use clap::ValueHint;
use rechunk::{References, ReferencesSummary};
use tracing::info;

use super::console::print_result;
use super::format::{counted, number};
use super::job_args::duration;
use super::store_args::{Shared, Source, StoreArgs, Target, location};
use super::{Context, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The Zarr stores to join, by name or by a quoted pattern: 's3://bucket/era5/*/usa.zarr'
    #[arg(value_name = "PART", required = true, value_hint = ValueHint::DirPath)]
    parts: Vec<OsString>,

    /// The dimension to join them along. Its coordinate decides their order
    #[arg(long, value_name = "DIM")]
    concat: String,

    /// Where the references go: NAME.parq, NAME.parquet or NAME.json
    #[arg(long, value_name = "STORE", value_hint = ValueHint::AnyPath)]
    output: OsString,

    /// Also write an intake catalog, or add an entry to this one
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    catalog: Option<OsString>,

    /// The name of the catalog's entry [default: the output's name, without its ending]
    #[arg(long, value_name = "NAME", requires = "catalog")]
    catalog_name: Option<String>,

    /// Make the catalog and the line of Python open a public bucket without keys
    #[arg(long)]
    catalog_anon: bool,

    /// How long a store may make no progress before giving up: 90s, 2h [default: 15m]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, hide_short_help = true, value_parser = duration)]
    retry_for: Option<Duration>,

    #[command(flatten, next_help_heading = "All stores (secrets are never arguments)")]
    stores: StoreArgs<Shared>,
    #[command(flatten, next_help_heading = "The parts (source), or the output and the catalog (target)")]
    source_store: StoreArgs<Source>,
    #[command(flatten)]
    target_store: StoreArgs<Target>,
}

pub fn run(args: &Args, context: &Context) -> Result {
    let [reading, writing] =
        [args.source_store.access(), args.target_store.access()].map(|own| own.or(&args.stores.access()));
    let parts = args.parts.iter().map(|part| location("PART", part, &reading)).collect::<Result<Vec<_>>>()?;
    let output = location("--output", &args.output, &writing)?;
    let mut references = References::new(parts, args.concat.trim(), output.clone());
    if let Some(catalog) = &args.catalog {
        references = references.catalog(location("--catalog", catalog, &writing)?);
    }
    references = args.catalog_name.iter().fold(references, References::catalog_name);
    references = args.retry_for.into_iter().fold(references, References::retry_for);
    let summary = references.catalog_anon(args.catalog_anon).cancel(context.cancel.clone()).write()?;
    info!("wrote {output}: {}", describe(&summary, &args.concat));
    info!("to open it in Python:");
    print_result(&summary.python)
}

fn describe(summary: &ReferencesSummary, dim: &str) -> String {
    let mut text = format!(
        "{} joined to {} along '{dim}', {}, {}",
        counted(summary.parts.len() as u64, "part", "parts"),
        number(summary.length),
        counted(summary.arrays, "array", "arrays"),
        counted(summary.references, "reference", "references"),
    );
    if summary.absent_chunks > 0 {
        text += &format!(", {}", counted(summary.absent_chunks, "absent chunk", "absent chunks"));
    }
    text
}
