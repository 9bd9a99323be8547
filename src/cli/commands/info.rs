//! `rechunk info`.

use rechunk::{ArrayInfo, Info, Job, Size};
use tracing::warn;

use crate::cli::args::InfoArgs;
use crate::cli::failure::Result;
use crate::cli::show::console::{print_json, print_result};
use crate::cli::show::format::{array_name, counted, named_shape, number, table, tuple};

pub fn run(args: &InfoArgs) -> Result {
    let locations = args.parts.locations("STORE", &args.store, &args.source.access().or(&args.shared.access()))?;
    let info = args.parts.job(locations, &args.arrays, &args.unpack, Job::from_source).info()?;
    info.warnings.iter().for_each(|warning| warn!("{warning}"));
    if args.json { print_json(&info) } else { print_result(&describe(&info)) }
}

fn describe(info: &Info) -> String {
    let arrays = counted(info.arrays.len() as u64, "array", "arrays");
    let groups = counted(info.groups.len() as u64, "group", "groups");
    let contents = if info.groups.is_empty() { arrays } else { format!("{arrays} in {groups}") };
    let headings = ["array", "type", "shape", "size", "chunks", "chunk size", "shards", "objects", "codecs"];
    let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(info.arrays.iter().map(row)).collect();
    let kind =
        info.parts.map_or_else(|| format!("Zarr v{}", info.zarr_format), |parts| counted(parts, "part", "parts"));
    format!("{kind}: {contents}, {} decoded\n\n{}", Size(info.data_bytes), table("", &rows))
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
