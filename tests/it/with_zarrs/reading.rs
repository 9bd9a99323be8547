//! zarrs reads what the binary writes.

use serde_json::{Value, json};

use super::arrays::{assert_same, little_endian, on_disk, v2, v3, write};
use super::plugins;
use crate::support::Sandbox;

const CHUNKS: &str = "--chunks 5,4,3";

/// Runs a job with each of `options`, from a source that zarrs writes.
fn check(source: &Value, options: &[&str]) {
    plugins::register();
    let sandbox = Sandbox::new();
    let storage = on_disk(sandbox.path(""));
    write(&storage, "in", source, 0xff);
    for (number, options) in options.iter().enumerate() {
        sandbox.run(&format!("--source in --target out{number} {options}")).succeeds();
        assert_same(&storage, "in", &format!("out{number}"));
    }
}

fn gzip() -> Value {
    json!({"name": "gzip", "configuration": {"level": 1}})
}

#[test]
fn each_format_with_compressors_shards_and_tasks() {
    let options = [
        "",
        "--compressor zstd:1",
        "--compressor none --zarr-format 2",
        "--compressor zstd --zarr-format 2",
        "--shards 10,8,15",
        "--shards 5,8,6 --compressor zstd --tasks 3 --shared-scratch shared",
    ];
    let options = options.map(|options| format!("{CHUNKS} {options}"));
    check(&v3("float32", json!("NaN"), json!([little_endian(), gzip()])), &options.each_ref().map(String::as_str));
}

#[test]
fn each_data_type_keeps_its_bits() {
    for (data_type, fill) in [
        ("uint8", json!(3)),
        ("int16", json!(-2)),
        ("uint64", json!(u64::MAX)),
        ("float16", json!(1.5)),
        ("bfloat16", json!("-Infinity")),
        ("float64", json!(-0.0)),
        ("complex64", json!([1.0, "NaN"])),
    ] {
        check(&v3(data_type, fill, json!([little_endian()])), &[CHUNKS]);
    }
    let strings = v3("string", json!("none"), json!([{"name": "vlen-utf8"}, gzip()]));
    check(&strings, &[CHUNKS, "--chunks 5,4,3 --shards 10,8,6"]);
}

#[test]
fn byte_orders_axis_orders_and_checksums() {
    let transpose = json!({"name": "transpose", "configuration": {"order": [2, 0, 1]}});
    let big = json!({"name": "bytes", "configuration": {"endian": "big"}});
    for checksum in ["crc32c", "numcodecs.adler32", "numcodecs.fletcher32"] {
        check(&v3("int32", json!(7), json!([transpose, big, {"name": checksum, "configuration": {}}])), &[CHUNKS]);
    }
    check(&v3("bfloat16", json!(1.5), json!([big])), &[CHUNKS]);
    let fortran = v2(">i4", "F", Value::Null, json!({"id": "gzip", "level": 1}));
    check(&fortran, &[CHUNKS, "--chunks 5,4,3 --zarr-format 3"]);
}

#[test]
fn a_source_in_shards() {
    let index = json!([little_endian(), {"name": "crc32c"}]);
    let shards = json!({"chunk_shape": [1, 5, 7], "codecs": [little_endian(), gzip()], "index_codecs": index});
    let source = v3("uint16", json!(7), json!([{"name": "sharding_indexed", "configuration": shards}]));
    check(&source, &[CHUNKS, "--chunks 1,5,7 --shards 6,10,7"]);
}
