//! Codecs under other names, and with settings in other words.

use std::fs;

use serde_json::{Value, json};

use super::nodes::{put, v3_array};
use crate::support::{Array, Sandbox};

#[test]
fn each_dialect_is_read_and_written_as_numcodecs_has_it() {
    let blosc = json!({"id": "blosc", "cname": "zstd", "clevel": 3, "shuffle": 2, "blocksize": 0});
    let lzma = json!({"id": "lzma", "format": 1, "check": -1, "preset": 6, "filters": null});
    let zstd = json!({"id": "zstd", "level": 13});
    let cases = [
        ("zstd", json!({"id": "zstd", "level": 13, "checksum": "NO"}), zstd.clone()),
        ("zstd", json!({"id": "zstd", "level": "13", "checksum": "YES"}), zstd.clone()),
        ("zstd", json!({"id": "zstd", "level": 13.0, "checksum": false}), zstd.clone()),
        ("zstd", json!({"id": "imagecodecs_zstd", "level": null}), json!({"id": "zstd", "level": 0})),
        ("zlib", json!({"id": "imagecodecs_deflate", "raw": false, "level": 12}), json!({"id": "zlib", "level": 9})),
        ("bz2", json!({"id": "bzip2", "level": "9"}), json!({"id": "bz2", "level": 9})),
        ("lz4", json!({"id": "imagecodecs_lz4", "header": true}), json!({"id": "lz4", "acceleration": 1})),
        ("lzma", json!({"id": "lzma", "preset": 6, "delta": 1}), lzma),
        (
            "blosc",
            json!({"id": "blosc", "cname": "zstd", "clevel": "3", "shuffle": "BIT", "nthreads": 1}),
            blosc.clone(),
        ),
        ("blosc", json!({"id": "imagecodecs_blosc", "compressor": 5, "level": 3, "shuffle": "BITSHUFFLE"}), blosc),
        // As numcodecs has them already.
        ("zstd", json!({"id": "zstd", "checksum": true}), json!({"id": "zstd", "checksum": true})),
        ("zlib", json!({"level": -1, "id": "zlib"}), json!({"level": -1, "id": "zlib"})),
    ];
    let (sandbox, array) = (Sandbox::new(), Array::new(&[4, 6], &[1, 6]));
    array.write(sandbox.path("plain"));
    for (number, (compressor, theirs, usual)) in cases.into_iter().enumerate() {
        sandbox.run(&format!("--source plain --target in{number} --chunks keep --compressor {compressor}")).succeeds();
        sandbox.edit_json(&format!("in{number}/.zarray"), |document| document["compressor"] = theirs);
        sandbox.run(&format!("--source in{number} --target out{number} --chunks 4,2")).succeeds();
        assert_eq!(sandbox.read_json(&format!("out{number}/.zarray"))["compressor"], usual);
        sandbox.run(&format!("verify --source plain --target out{number} --state none")).succeeds();
    }
}

#[test]
fn a_codec_that_only_shares_a_name_is_refused() {
    let sandbox = Sandbox::new();
    Array::new(&[4], &[2]).write(sandbox.path("in"));
    for (id, cause) in [("imagecodecs_packbits", "not supported"), ("imagecodecs_lz4", "without its header")] {
        sandbox.edit_json("in/.zarray", |document| document["compressor"] = json!({"id": id}));
        sandbox.run("--source in --target out --chunks 4").exits(2).says(id).says(cause);
    }
}

#[test]
fn a_shuffle_of_zero_is_one_of_whole_items() {
    for zero in [json!(0), json!("0")] {
        let sandbox = Sandbox::new();
        Array::new(&[4], &[4]).write(sandbox.path("in"));
        sandbox.edit_json("in/.zarray", |array| array["filters"] = json!([{"id": "shuffle", "elementsize": zero}]));
        put(&sandbox, "in/0", [1, 2, 3, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9]);
        sandbox.run("--source in --target out --chunks 2").succeeds();
        assert_eq!(sandbox.read_json("out/.zarray")["filters"], json!([{"id": "shuffle", "elementsize": 4}]));
        assert_eq!(fs::read(sandbox.path("out/1")).unwrap(), [3, 4, 0, 0, 0, 0, 0, 9]);

        // As an earlier version recorded the target that it scrambled.
        let record = fs::read_to_string(sandbox.path("out.rechunk/job.json")).unwrap();
        put(&sandbox, "out.rechunk/job.json", record.replace(", shuffled by whole items", ""));
        put(&sandbox, "out/1", [0, 0, 0, 0, 0, 0, 0, 9]);
        sandbox.run("--source in --target out --chunks 2").exits(2).says("--overwrite");
        sandbox.run("--source in --target out --chunks 2 --update").succeeds();
        assert_eq!(fs::read(sandbox.path("out/1")).unwrap(), [3, 4, 0, 0, 0, 0, 0, 9]);
    }
}

/// 0 and 1 in a first chunk, and no second one.
fn packed(sandbox: &Sandbox, fill: Value) -> Value {
    let codecs = json!([
        {"name": "scale_offset", "configuration": {"offset": -0.5, "scale": 4}},
        {"name": "cast_value", "configuration": {"data_type": "uint16", "scalar_map": {"encode": [["NaN", 0]], "decode": [[0, "NaN"]]}}},
        {"name": "bytes", "configuration": {"endian": "big"}},
    ]);
    v3_array(sandbox, "in", json!({"data_type": "float32", "fill_value": fill, "codecs": codecs}));
    put(sandbox, "in/c/0", [0, 2, 0, 6]);
    codecs
}

#[test]
fn items_that_scale_offset_and_cast_value_have_packed_move_as_they_are() {
    let sandbox = Sandbox::new();
    let codecs = packed(&sandbox, json!("NaN"));
    sandbox.run("--source in --target out --chunks 3").succeeds();
    assert_eq!(sandbox.read_json("out/zarr.json")["codecs"], codecs);
    assert_eq!(fs::read(sandbox.path("out/c/0")).unwrap(), [0, 2, 0, 6, 0, 0]);
    sandbox.run("verify --source in --target out").succeeds();
}

#[test]
fn they_are_unpacked_for_zarr_v2_and_for_a_fill_value_that_has_no_item() {
    for (fill, options, key) in [(f32::NAN, "--zarr-format 2", "out/0"), (0.1, "", "out/c/0")] {
        let sandbox = Sandbox::new();
        packed(&sandbox, if fill.is_nan() { json!("NaN") } else { json!(0.1) });
        sandbox.run(&format!("--source in --target out --chunks 3 {options}")).succeeds().says("'cast_value'");
        assert_eq!(fs::read(sandbox.path(key)).unwrap(), [0.0, 1.0, fill].map(f32::to_be_bytes).concat());
        sandbox.run("verify --source in --target out").succeeds();
    }
}

#[test]
fn a_conversion_says_what_it_loses_and_how_to_keep_it() {
    let sandbox = Sandbox::new();
    let extension = json!({"must_understand": false});
    v3_array(&sandbox, "in", json!({"fill_value": -9999, "dimension_names": ["x"], "ours": extension}));
    let said = sandbox.run("--source in --target lost --chunks 4 --zarr-format 2").succeeds();
    said.says("_FillValue: -9999").says("'ours' of its document is lost");
    sandbox.edit_json("in/zarr.json", |array| array["attributes"] = json!({"_FillValue": -9999}));
    let said = sandbox.run("--source in --target kept --chunks 4 --zarr-format 2 --compressor lz4").succeeds();
    assert!(!said.stderr.contains("NoData") && sandbox.read_json("kept/.zarray")["fill_value"] == -9999);

    sandbox.run("--source kept --target v3 --chunks 2 --zarr-format 3").succeeds().says("--compressor zstd");
    let said = sandbox.run("--source kept --target all --chunks 2 --zarr-format 3 --compressor zstd").succeeds();
    assert!(!said.stderr.contains("warning"), "{}", said.stderr);
}

#[test]
fn auto_makes_no_shard_of_one_chunk_or_of_records() {
    let sandbox = Sandbox::new();
    let is_sharded = |path: &str| sandbox.read_json(&format!("{path}/zarr.json"))["codecs"][0]["name"] != "bytes";
    v3_array(&sandbox, "in", json!({}));
    sandbox.run("--source in --target one --chunks auto --shards auto").succeeds();
    sandbox.run("--source in --target two --chunks 2 --shards auto").succeeds();
    let records = json!({"name": "struct", "configuration": {"fields": [{"name": "a", "data_type": "int16"}]}});
    v3_array(&sandbox, "in", json!({"data_type": records, "fill_value": {"a": 1}}));
    sandbox.run("--source in --target records --chunks 2 --shards auto").succeeds();
    sandbox.run("--source in --target asked --chunks 2 --shards 4").succeeds().says("zarr-python 3.1 cannot read");
    assert_eq!(["one", "two", "records", "asked"].map(is_sharded), [false, true, false, true]);
    assert_eq!(sandbox.read_json("records/zarr.json")["data_type"], records);
}

/// An earlier version gave such a job the shard that `--shards 4` gives.
#[test]
fn a_recorded_shard_of_one_chunk_stays() {
    let sandbox = Sandbox::new();
    v3_array(&sandbox, "in", json!({}));
    sandbox.run("init --source in --target out --chunks auto --shards 4").succeeds();
    sandbox.run("init --source in --target other --chunks auto --shards auto").succeeds();
    let options = sandbox.read_json("other.rechunk/job.json")["options"].clone();
    sandbox.edit_json("out.rechunk/job.json", |record| record["options"] = options);
    sandbox.run("--source in --target out --task-id 0").succeeds();
    assert_eq!(sandbox.read_json("out/zarr.json")["codecs"][0]["name"], "sharding_indexed");
}

#[test]
fn strings_too_large_for_the_cap_are_called_that() {
    let sandbox = Sandbox::new();
    const LEN: u32 = 40 << 20;
    let grid = json!({"name": "regular", "configuration": {"chunk_shape": [1]}});
    let codecs = json!([{"name": "vlen-utf8"}]);
    let document = json!({"shape": [1], "data_type": "string", "fill_value": "", "codecs": codecs, "chunk_grid": grid,
        "dimension_names": ["x"]});
    v3_array(&sandbox, "in", document);
    put(&sandbox, "in/c/0", [&1u32.to_le_bytes()[..], &LEN.to_le_bytes(), &vec![b'a'; LEN as usize]].concat());
    sandbox.run("--source in --target sharded --chunks 1 --shards 1 --max-mem 2GB").succeeds();
    for (number, source) in ["in", "sharded", "in --concat x", "sharded --concat x"].into_iter().enumerate() {
        let run = sandbox.run(&format!("--source {source} --target out{number} --chunks 1 --max-mem 120MB"));
        run.exits(1).says("too large for the memory cap").says("Raise --max-mem");
    }
}
