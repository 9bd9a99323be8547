//! What a dataset holds, for a person to read.

use std::fmt;

use super::format::{array_name, counted, named_shape, number, table};
use crate::text::tuple;
use crate::units::Size;
use crate::zarr::{ArrayInfo, Info};

/// What `rechunk info` prints. The [`warnings`](Info::warnings) are not part of it.
impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(self))
    }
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
