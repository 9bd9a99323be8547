//! HDF5's filters, as codecs.

use hdf5_reader::messages::filter_pipeline::FilterDescription;
use serde_json::{Value, json};

use crate::formats::file::fault::{Fault, Result};
use crate::json::excerpt;
use crate::zarr::codec::Codec;

/// By the numbers that Blosc's filter gives them.
const BLOSC_METHODS: [&str; 6] = ["blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd"];
/// Those that are not read. A file need not say what they are called.
const NAMES: [(u16, &str); 9] = [
    (4, "szip"),
    (5, "nbit"),
    (6, "scaleoffset"),
    (32000, "lzf"),
    (32004, "lz4"),
    (32008, "bitshuffle"),
    (32013, "zfp"),
    (32017, "sz"),
    (32026, "blosc2"),
];

/// The codec for a filter on items of `item` bytes.
pub fn codec(filter: &FilterDescription, item: usize) -> Result<Codec> {
    let setting = |number: usize, usual: u32| filter.client_data.get(number).copied().unwrap_or(usual);
    let (name, config) = match filter.id {
        1 => ("zlib", json!({"level": setting(0, 1).min(9)})),
        2 => ("shuffle", json!({"elementsize": setting(0, item as u32)})),
        3 => ("fletcher32", json!({})),
        307 => ("bz2", json!({"level": setting(0, 9).clamp(1, 9)})),
        32001 => {
            let method = BLOSC_METHODS.get(setting(6, 0) as usize);
            (
                "blosc",
                json!({"cname": method, "clevel": setting(4, 5).min(9), "shuffle": setting(5, 1).min(2), "typesize": item}),
            )
        }
        32015 => ("zstd", json!({"level": setting(0, 3).cast_signed()})),
        _ => ("", Value::Null),
    };
    let parsed = config.as_object().and_then(|config| Codec::parse(name, config, "|u1").ok()?);
    parsed.ok_or_else(|| {
        let known = NAMES.iter().find(|(id, _)| *id == filter.id).map(|(_, name)| *name);
        let name = known.or(filter.name.as_deref()).map(|name| format!(" ({})", excerpt(name))).unwrap_or_default();
        Fault::Unsupported(format!(
            "its filter {}{name} is not supported. Rewrite the file with `nccopy -F none -d 1` or `h5repack -f GZIP=1`",
            filter.id
        ))
    })
}
