//! The options that single commands have.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;
use rechunk::{Cancel, Recorded};

use super::job::{JobArgs, ResumeArgs};
use super::source::{ArraysArgs, PartsArgs, UnpackArgs};
use super::store::{Shared, Source, StoreArgs, Target};
use super::values::{Typed, duration};
use crate::cli::failure::Result;

#[derive(Debug, clap::Args)]
pub struct PlanArgs {
    /// Print the plan as JSON
    #[arg(long)]
    pub json: bool,

    /// Read a little of the data, to foretell the stored size and the duration, also with other compressors
    #[arg(long)]
    pub sample: bool,

    /// Draw the layouts of the largest array, and the costs, as SVG
    #[arg(long, value_name = "FILE")]
    pub picture: Option<PathBuf>,

    #[command(flatten)]
    pub job: JobArgs,
}

#[derive(Debug, clap::Args)]
pub struct SubmitArgs {
    /// Print the batch scripts; record and submit nothing
    #[arg(long, conflicts_with = "wait")]
    pub dry_run: bool,

    /// Wait for the tasks; exit 0 only if the job is complete
    #[arg(long)]
    pub wait: bool,

    /// Do not ask Slurm for memory, at a site that rejects --mem
    #[arg(long)]
    pub no_mem: bool,

    /// Passed to sbatch: --partition=compute --time=4:00:00
    #[arg(last = true, value_name = "SBATCH_OPTIONS")]
    pub sbatch_options: Vec<OsString>,

    #[command(flatten)]
    pub job: JobArgs,

    #[arg(skip)]
    pub typed: Typed,
}

#[derive(Debug, clap::Args)]
pub struct StatusArgs {
    /// Print the status as JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub record: RecordArgs,
}

#[derive(Debug, clap::Args)]
pub struct RecordArgs {
    /// The job's --target, as it was given
    #[arg(long, value_name = "STORE", value_hint = clap::ValueHint::DirPath)]
    pub target: OsString,

    #[command(flatten)]
    pub resume: ResumeArgs,
    #[command(flatten, next_help_heading = "The store (secrets are never arguments)")]
    pub store: StoreArgs<Shared>,
    #[command(flatten)]
    pub target_store: StoreArgs<Target>,
}

impl RecordArgs {
    pub fn to_recorded(&self, cancel: &Cancel) -> Result<Recorded> {
        self.resume.to_recorded(&self.target, &self.target_store.access().or(&self.store.access()), cancel)
    }
}

#[derive(Debug, clap::Args)]
pub struct RefsArgs {
    /// The Zarr stores, NetCDF files or references to join, by name or by a quoted pattern: 'era5/*.nc'
    #[arg(value_name = "PART", required_unless_present = "source_list", value_hint = ValueHint::AnyPath)]
    pub parts: Vec<OsString>,

    /// Where the references go: NAME.parq, NAME.parquet or NAME.json
    #[arg(long, value_name = "STORE", value_hint = ValueHint::AnyPath)]
    pub output: OsString,

    /// Also write an intake catalog, or add an entry to this one
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub catalog: Option<OsString>,

    /// The name of the catalog's entry [default: the output's name, without its ending]
    #[arg(long, value_name = "NAME", requires = "catalog")]
    pub catalog_name: Option<String>,

    /// Make the catalog and the line of Python open a public bucket without keys
    #[arg(long)]
    pub catalog_anon: bool,

    /// How long a store may make no progress before giving up: 90s, 2h [default: 15m]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, hide_short_help = true, value_parser = duration)]
    pub retry_for: Option<Duration>,

    #[command(flatten, next_help_heading = "Joining")]
    pub joining: PartsArgs,

    #[command(flatten)]
    pub arrays: ArraysArgs,

    #[command(flatten, next_help_heading = "All stores (secrets are never arguments)")]
    pub stores: StoreArgs<Shared>,
    #[command(flatten, next_help_heading = "The parts (source), or the output and the catalog (target)")]
    pub source_store: StoreArgs<Source>,
    #[command(flatten)]
    pub target_store: StoreArgs<Target>,
}

#[derive(Debug, clap::Args)]
pub struct InfoArgs {
    /// What --source takes: a path or URL of Zarr, references or NetCDF files, or a quoted pattern
    #[arg(required_unless_present = "source_list", value_hint = clap::ValueHint::AnyPath)]
    pub store: Vec<OsString>,

    /// Print the description as JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten, next_help_heading = "Many files as one source")]
    pub parts: PartsArgs,

    #[command(flatten)]
    pub unpack: UnpackArgs,

    #[command(flatten)]
    pub arrays: ArraysArgs,

    #[command(flatten, next_help_heading = "The store (secrets are never arguments)")]
    pub shared: StoreArgs<Shared>,
    #[command(flatten)]
    pub source: StoreArgs<Source>,
}

#[derive(Debug, clap::Args)]
pub struct SampleArgs {
    /// The folder that becomes the dataset; it must be new or empty
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub folder: PathBuf,
}
