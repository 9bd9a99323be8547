//! Codecs and data types that only zarrs's registry has.

use std::sync::Arc;

use rechunk::zarrs::storage::store::MemoryStore;
use rechunk::zarrs::storage::{ReadableWritableListableStorage as Storage, StoreKey};
use rechunk::{Error, Job, Location, Size, Strategy, ZarrFormat};
use serde_json::{Value, json};

use super::arrays::{assert_same, document, little_endian, on_disk, put_document, v2, v3, write};
use super::plugins::{self, BROKEN, PAD, SQUEEZE_V2, TRIM, TUPLE, XOR};
use crate::support::{Sandbox, opens};

fn storage() -> Storage {
    plugins::register();
    Arc::new(MemoryStore::new())
}

fn job(storage: &Storage, target: &str) -> Job {
    let [source, target] = ["in", target].map(|name| Location::in_zarrs(storage.clone(), name));
    Job::new(source, target).chunks("5,4,3".parse().unwrap()).max_mem(Size(200_000_000))
}

/// Runs and verifies a job whose target is `out`, and returns that target's codecs.
#[track_caller]
fn run(source: &Value, change: fn(Job) -> Job) -> Vec<String> {
    let storage = storage();
    write(&storage, "in", source, 0x03);
    let job = change(job(&storage, "out"));
    job.run().unwrap();
    job.verify().unwrap();
    assert_same(&storage, "in", "out");
    rechunk::info(Location::in_zarrs(storage, "out")).unwrap().arrays.remove(0).codecs
}

fn xor() -> Value {
    json!({"name": XOR, "configuration": {"key": 90}})
}

fn vlen(compressor: Value) -> Value {
    json!({"name": "zarrs.vlen", "configuration": {
        "index_codecs": [little_endian()], "data_codecs": [{"name": "bytes"}, compressor], "index_data_type": "uint32",
        "index_location": "start",
    }})
}

const XOR_SHOWN: &str = r#"test.xor:{"key":90}"#;

#[test]
fn a_registered_codec_of_bytes_stays_in_the_target() {
    let source = v3("uint8", json!(1), json!([little_endian(), {"name": "crc32c"}, xor(), {"name": TRIM}]));
    assert_eq!(run(&source, |job| job), ["crc32c", XOR_SHOWN, TRIM]);
    assert_eq!(run(&source, |job| job.shards("10,8,6".parse().unwrap())), ["crc32c", XOR_SHOWN, TRIM]);
    assert_eq!(run(&source, |job| job.zarr_format(ZarrFormat::V2)), [XOR_SHOWN, TRIM]);

    let source = v2("<u2", "F", json!([{"id": XOR, "key": 90}]), json!({"id": TRIM}));
    assert_eq!(run(&source, |job| job), [XOR_SHOWN, TRIM]);
    assert_eq!(run(&source, |job| job.zarr_format(ZarrFormat::V3)), ["transpose", XOR_SHOWN, TRIM]);
    assert_eq!(
        run(&v3("string", json!(""), json!([{"name": "vlen-utf8"}, xor()])), |job| job),
        ["vlen-utf8", XOR_SHOWN]
    );
}

#[test]
fn a_registered_codec_around_shards_of_compressed_chunks_stays_too() {
    let gzip = json!({"name": "gzip", "configuration": {"level": 1}});
    let shards =
        json!({"chunk_shape": [1, 5, 7], "codecs": [little_endian(), gzip], "index_codecs": [little_endian()]});
    let source =
        v3("uint8", json!(1), json!([{"name": "sharding_indexed", "configuration": shards}, xor(), {"name": PAD}]));
    assert_eq!(run(&source, |job| job), ["gzip:1", XOR_SHOWN, PAD]);
}

#[test]
fn a_new_compressor_takes_the_place_of_a_registered_one() {
    let source = v3("uint8", json!(1), json!([little_endian(), xor(), {"name": TRIM}, xor()]));
    let gzip = |job: Job| job.compressor("gzip:1".parse().unwrap());
    assert_eq!(run(&source, gzip), [XOR_SHOWN, "gzip:1", XOR_SHOWN]);

    let storage = storage();
    put_document(&storage, "in", &source);
    let warnings = gzip(job(&storage, "out")).plan().unwrap().warnings;
    assert!(warnings.iter().any(|warning| warning.contains(TRIM) && warning.contains("--compressor")), "{warnings:?}");
}

#[test]
fn chunks_that_stay_are_moved_undecoded_and_a_changed_setting_is_another_job() {
    let storage = storage();
    let mut source = v3("uint8", json!(1), json!([little_endian(), xor()]));
    write(&storage, "in", &source, 0xff);
    let [from, to] = ["in", "out"].map(|name| Location::in_zarrs(storage.clone(), name));
    let job = Job::new(from, to).chunks("1,10,14".parse().unwrap());
    assert_eq!(job.plan().unwrap().arrays[0].strategy, Strategy::Copy);
    job.run().unwrap();
    source["codecs"][1]["configuration"]["key"] = json!(1);
    put_document(&storage, "in", &source);
    assert!(matches!(job.run(), Err(Error::JobChanged { .. })));
}

#[test]
fn registered_codecs_of_items_are_decoded_and_left_out() {
    let (squeeze, packbits) = (json!({"name": "zarrs.squeeze"}), json!({"name": "packbits", "configuration": {}}));
    let transpose = |order: Value| json!({"name": "transpose", "configuration": {"order": order}});
    let big = json!({"name": "bytes", "configuration": {"endian": "big"}});
    let gzip = json!({"name": "gzip", "configuration": {"level": 1}});

    let none: [&str; 0] = [];
    assert_eq!(run(&v3("uint4", json!(1), json!([packbits, gzip])), |job| job), ["gzip:1"]);
    assert_eq!(run(&v3("uint4", json!(1), json!([packbits])), |job| job.zarr_format(ZarrFormat::V3)), none);
    let turned = json!([transpose(json!([2, 0, 1])), squeeze, transpose(json!([1, 0])), big, xor()]);
    assert_eq!(run(&v3("int32", json!(-5), turned), |job| job), ["transpose", XOR_SHOWN]);
    let shards = json!({"chunk_shape": [5, 7], "codecs": [big], "index_codecs": [little_endian()]});
    let sharded = json!([squeeze, {"name": "sharding_indexed", "configuration": shards}]);
    assert_eq!(run(&v3("uint8", json!(1), sharded), |job| job), none);

    let reshape = json!({"name": "reshape", "configuration": {"shape": [[0, 1], -1]}});
    assert_eq!(run(&v3("int16", json!(3), json!([reshape, big, gzip])), |job| job), ["gzip:1"]);
    assert_eq!(run(&v3("string", json!("none"), json!([vlen(gzip)])), |job| job), ["vlen-utf8"]);
}

#[test]
fn registered_filters_of_v2_follow_one_another() {
    let storage = storage();
    let mut source = v2(">u2", "C", Value::Null, json!({"id": "gzip", "level": 1}));
    write(&storage, "plain", &source, 0xff);
    write(&storage, "in", &source, 0xff);
    source["filters"] = json!([{"id": SQUEEZE_V2}, {"id": SQUEEZE_V2}]);
    put_document(&storage, "in", &source);
    job(&storage, "out").run().unwrap();
    assert_same(&storage, "plain", "out");
    assert_eq!(document(&storage, "out/.zarray")["filters"], Value::Null);
}

#[test]
fn the_command_has_zarrss_own_codecs_and_names_a_chunk_that_they_cannot_decode() {
    let sandbox = Sandbox::new();
    let storage = on_disk(sandbox.path(""));
    write(&storage, "in", &v3("bool", json!(true), json!([{"name": "packbits", "configuration": {}}])), 0x01);
    sandbox.run("--source in --target out --chunks 5,4,3").succeeds().says("without the 'packbits' codec");
    assert_same(&storage, "in", "out");

    std::fs::write(sandbox.path("in/c/3/0/0"), [0; 5]).unwrap();
    sandbox.run("--source in --target short --chunks 5,4,3").exits(1).says("c/3/0/0").says("5 bytes, not 18");
    assert!(!opens(sandbox.path("short")));
}

#[test]
fn a_codec_that_panics_fails_its_chunk_and_an_unknown_one_is_refused() {
    let storage = storage();
    write(&storage, "in", &v3("uint8", json!(1), json!([little_endian(), {"name": BROKEN}])), 0xff);
    let error = job(&storage, "out").run().unwrap_err();
    assert!(matches!(&error, Error::Chunk { key, .. } if key.contains("in/c/")), "{error}");

    let delta = json!({"name": "numcodecs.delta", "configuration": {"dtype": "|u1"}});
    for (codecs, told) in [
        (json!([little_endian(), {"name": "test.absent"}]), "'test.absent' is not supported"),
        (json!([little_endian(), {"name": "zarrs.squeeze"}]), "out of place"),
        (json!([xor(), little_endian()]), "out of place"),
        (json!([{"name": "zarrs.squeeze"}, xor()]), "turns its items into bytes"),
        (json!([{"name": "zarrs.squeeze"}, delta, little_endian()]), "'numcodecs.delta' cannot follow it"),
        (json!([vlen(json!({"name": "lz4"}))]), "'zarrs.vlen' cannot be used: inside it, the codec lz4 is not"),
        (json!([{"name": "reshape", "configuration": {"shape": [3]}}, little_endian()]), "'reshape' cannot be used"),
    ] {
        put_document(&storage, "in", &v3("uint8", json!(1), codecs));
        let error = job(&storage, "other").plan().unwrap_err();
        assert!(matches!(&error, Error::Unsupported { problem, .. } if problem.contains(told)), "{told}: {error}");
    }
}

#[test]
fn a_registered_data_type_keeps_its_configuration_and_its_fill_value() {
    let (storage, key) = (storage(), |key: &str| StoreKey::new(key).unwrap());
    let mut source = v3("", json!(9), json!([{"name": "bytes"}]));
    source["data_type"] = json!({"name": TUPLE, "configuration": {"size": 3}});
    put_document(&storage, "in", &source);
    let second: Vec<u8> = (0..10 * 14).flat_map(|item| [item, 100, 200]).collect();
    storage.set(&key("in/c/1/0/0"), second.into()).unwrap();

    let [from, to] = ["in", "out"].map(|name| Location::in_zarrs(storage.clone(), name));
    Job::new(from, to).chunks("2,1,2".parse().unwrap()).run().unwrap();
    assert_eq!(document(&storage, "out/zarr.json")["data_type"], source["data_type"]);
    let chunk = storage.get(&key("out/c/0/1/0")).unwrap().unwrap();
    assert_eq!(chunk[..], [9, 9, 9, 9, 9, 9, 14, 100, 200, 15, 100, 200]);
    let refusal = job(&storage, "v2").zarr_format(ZarrFormat::V2).plan().unwrap_err().to_string();
    assert!(refusal.contains("configuration of test.tuple"), "{refusal}");
}
