//! `rechunk info`.

use std::ffi::OsString;

use rechunk::{ArrayInfo, Info, Size};
use tracing::warn;

use super::Result;
use super::console::{print_json, print_result};
use super::format::{array_name, counted, named_shape, number, table, tuple};
use super::store_args::{Shared, Source, StoreArgs, location};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A path, URL, .zip or kerchunk references
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    store: OsString,

    /// Print the description as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "The store (secrets are never arguments)")]
    shared: StoreArgs<Shared>,
    #[command(flatten)]
    source: StoreArgs<Source>,
}

pub fn run(args: &Args) -> Result {
    let info = rechunk::info(location("STORE", &args.store, &args.source.access().or(&args.shared.access()))?)?;
    info.warnings.iter().for_each(|warning| warn!("{warning}"));
    if args.json { print_json(&info) } else { print_result(&describe(&info)) }
}

fn describe(info: &Info) -> String {
    let arrays = counted(info.arrays.len() as u64, "array", "arrays");
    let groups = counted(info.groups.len() as u64, "group", "groups");
    let contents = if info.groups.is_empty() { arrays } else { format!("{arrays} in {groups}") };
    let headings = ["array", "type", "shape", "size", "chunks", "chunk size", "shards", "objects", "codecs"];
    let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(info.arrays.iter().map(row)).collect();
    format!("Zarr v{}: {contents}, {} decoded\n\n{}", info.zarr_format, Size(info.data_bytes), table("", &rows))
}

fn row(array: &ArrayInfo) -> [String; 9] {
    let size = |bytes: Option<u64>| bytes.map_or_else(|| "-".to_owned(), |bytes| Size(bytes).to_string());
    [
        array_name(&array.path),
        array.dtype.clone(),
        named_shape(&array.dims, &array.shape),
        size(array.data_bytes),
        tuple(&array.chunks),
        size(array.chunk_bytes),
        array.shards.as_ref().map(tuple).unwrap_or_default(),
        number(array.objects),
        match &array.unsupported {
            Some(problem) => format!("cannot be read: {problem}"),
            None if array.codecs.is_empty() => "none".to_owned(),
            None => array.codecs.join(", "),
        },
    ]
}
