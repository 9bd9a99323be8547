//! What a plan says of downloads, throttles and re-reading, and the options that choose what is stored.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Array, Sandbox, files_under, write_group};

/// 48 maps of 16 × 24 in chunks of two, which are 3,072 bytes, and a time coordinate.
fn weather() -> (Sandbox, Array) {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[48, 16, 24], &[2, 16, 24]).dims(&["time", "y", "x"]));
    write_group(sandbox.path("in"), &[("t2m", &array), ("time", &Array::new(&[48], &[48]).dims(&["time"]))]);
    (sandbox, array)
}

/// Only the metadata of a compressed array of floats.
fn vast(shape: Value, chunks: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    Array::new(&[0, 0, 0], &[1, 1, 1]).dims(&["time", "y", "x"]).write(sandbox.path("in"));
    sandbox.edit_json("in/.zarray", |array| {
        (array["shape"], array["chunks"], array["dtype"]) = (shape, chunks, json!("<f4"));
        array["compressor"] = json!({"id": "zstd", "level": 1});
    });
    sandbox
}

#[test]
fn what_is_fetched_stands_beside_what_is_kept() {
    let (sandbox, _) = weather();
    fs::remove_file(sandbox.path("in/t2m/0.0.0")).unwrap();
    let job = "--source in --target out --vars t2m --chunks time=-1 --isel time=::4,y=0:4";
    let plan = sandbox.run(&format!("plan {job} --max-read-bandwidth 1kB --json")).succeeds().json();
    let download = 11 * 3072 + 192;
    assert_eq!((&plan["fetched_bytes"], &plan["download_bytes"]), (&json!(12 * 3072 + 192), &json!(download)));
    assert_eq!(plan["least_seconds"], json!(download as f64 / 1000.0));
    sandbox.run(&format!("plan {job}")).succeeds().prints("37.1 kB decoded, to keep 4.66 kB: a download of 34 kB");
    sandbox.run(&format!("{job} --report report.json")).succeeds();
    assert_eq!(sandbox.read_json("report.json")["bytes_read"], json!(download));
}

#[test]
fn a_source_too_large_to_list_has_no_download_without_a_sample() {
    let sandbox = vast(json!([639_912, 721, 1440]), json!([1, 721, 1440]));
    let job = "plan --source in --isel y=100:261,x=920:1201 --chunks time=-1,y=20,x=20 --split time=34560 \
               --max-mem 20GB --job-bandwidth 400MB";
    let plan = sandbox.run(&format!("{job} --json")).succeeds().json();
    assert_eq!((&plan["download_bytes"], &plan["warnings"]), (&Value::Null, &json!([])));
    assert_eq!(plan["upload_rate"].as_u64().unwrap().div_ceil(1000), 400_000);
    let shown = sandbox.run(job).succeeds().prints("2.66 TB decoded, to keep 116 GB");
    shown.prints("4m 50s to upload at 400 MB/s if nothing compresses");
}

#[test]
fn a_step_along_a_vast_axis_takes_no_memory() {
    let sandbox = vast(json!([600_000_000_000u64, 2, 2]), json!([1_000_000, 2, 2]));
    let plan = sandbox.run("plan --source in --isel time=1::6 --chunks time=4000000,y=1 --max-mem 400MB --json");
    assert_eq!(plan.succeeds().json()["arrays"][0]["shape"], json!([100_000_000_000u64, 2, 2]));
}

#[test]
fn every_verb_warns_of_rereading_with_a_remedy_that_works() {
    let (sandbox, array) = weather();
    let job = "--source in --target out --chunks time=-1,y=4,x=4 --tasks 4";
    for verb in ["plan", "submit --dry-run", "init", "--task-id 1"] {
        sandbox.run(&format!("{verb} {job}")).succeeds().says("the source is read 4.0 times").says("--shared-scratch");
    }
    let warnings = |options: &str| sandbox.run(&format!("plan {options} --json")).succeeds().json()["warnings"].take();
    assert_eq!(warnings(job).as_array().unwrap().len(), 1);
    assert_eq!(warnings(&format!("{job} --shared-scratch shared")), json!([]));
    let shared = sandbox.run(&format!("{job} --shared-scratch shared --overwrite")).succeeds();
    assert!(!shared.stderr.contains("warning"), "{}", shared.stderr);
    array.assert_at(sandbox.path("out/t2m"), &[48, 4, 4]);

    let parts = warnings("--source in --target parts/{task} --chunks time=-1,y=4,x=4 --split y=4");
    assert!(parts[0].as_str().unwrap().contains("in place of {task}"), "{parts}");
    let vast = vast(json!([8760, 721, 1440]), json!([1, 721, 1440]));
    let without_scratch = vast.run("plan --source in --chunks time=-1,y=8,x=8 --max-mem 1GB --max-scratch 0");
    without_scratch.succeeds().says("times: raise --max-scratch or --max-mem");
}

#[test]
fn the_suggested_layouts_can_be_given_as_they_are() {
    let sandbox = vast(json!([8760, 721, 1440]), json!([31, 100, 100]));
    let suggestions = sandbox.run("plan --source in --json").succeeds().json()["suggestions"].take();
    let planned = |number: usize| {
        let chunks = suggestions[number]["chunks"].as_str().unwrap();
        let plan = sandbox.run(&format!("plan --source in --chunks {chunks} --json")).succeeds().json();
        assert_eq!(plan["suggestions"], json!([]));
        plan["arrays"][0]["chunks"].clone()
    };
    assert_eq!([planned(0), planned(1)], [json!([8760, 10, 11]), json!([1, 721, 1440])]);
    sandbox.run("--source in --target out").exits(2).says("--chunks is needed");
}

#[test]
fn a_sample_of_any_shape_has_figures_and_writes_nothing() {
    let sandbox = Sandbox::new();
    let arrays =
        [Array::new(&[], &[]), Array::new(&[0, 3], &[1, 3]), Array::new(&[1], &[9]), Array::new(&[70, 9], &[8, 2])];
    write_group(sandbox.path("in"), &["a", "b", "c", "d"].into_iter().zip(&arrays).collect::<Vec<_>>());
    let before = files_under(sandbox.path(""));
    for name in ["a", "b", "c", "d", "*"] {
        let job = format!("--source in --target out --vars {name} --chunks auto --compressor none");
        let plan = sandbox.run(&format!("plan {job} --sample --json")).succeeds().json();
        assert_eq!(plan["stored_bytes"], plan["data_bytes"], "{name}");
        assert!(plan["seconds"].as_f64().unwrap() > 0.0);
    }
    assert_eq!(files_under(sandbox.path("")), before);
}

#[test]
fn the_nearest_name_gives_an_array_its_compressor() {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[4], &[2]));
    write_group(sandbox.path("in"), &[("other", &array), ("top", &array)]);
    write_group(sandbox.path("in/g"), &[("own", &array), ("x", &array)]);
    let options = "--compressor g/own=gzip --compressor g=zlib --compressor *o*=lz4 --compressor bz2";
    sandbox.run(&format!("--source in --target out {options} --compressor other=none")).succeeds();
    let ids = ["g/own", "g/x", "top", "other"]
        .map(|path| sandbox.read_json(&format!("out/{path}/.zarray"))["compressor"]["id"].take());
    assert_eq!(ids, [json!("gzip"), json!("zlib"), json!("lz4"), Value::Null]);
    assert_eq!(sandbox.read_json("out.rechunk/job.json")["format"], 2);
}

#[test]
fn mistakes_are_refused_before_anything_is_written() {
    let (sandbox, _) = weather();
    for (options, told) in [
        ("--dtype t2m=float32", "'t2m' has the type <u4"),
        ("--keepbits t2m=7", "only floats are rounded"),
        ("--keepbits t2=7", "did you mean 't2m'"),
        ("--compressor =zstd", "no array named"),
        ("--compressor t2m=zstd,time=none", "repeat the option"),
        ("--dtype int16", "float32 or float16"),
        ("--keepbits -1", "bits of the mantissa"),
        ("--isel time=::0", "step of zero"),
        ("--isel time=[3,48]", "there is no index 48"),
        ("--sel time=[5]", "the nearest labels are"),
    ] {
        sandbox.run(&format!("--source in --target out {options}")).exits(2).says(told);
    }
    assert!(!sandbox.path("out").exists() && !sandbox.path("out.rechunk").exists());
    sandbox.run("--source in --target out --keepbits 7").succeeds().says("--keepbits 7 has no effect");
}
