//! Objects that Google's store keeps with `Content-Encoding: gzip`.

use std::fs;
use std::io::{Read, Write};

use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{assert_holds, small_source};
use crate::support::{Action, Array, Proxy, S3, Sandbox, files_under, write_group};

/// Compresses the files under `folder` in place, but for those that are `spared`.
fn compress(server: &S3, folder: &str, spared: impl Fn(&str) -> bool) {
    for key in files_under(server.path(folder)).iter().filter(|key| !spared(key)) {
        let path = server.path(folder).join(key);
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&fs::read(&path).unwrap()).unwrap();
        fs::write(path, encoder.finish().unwrap()).unwrap();
    }
}

/// Lists those by their stored size, and serves all of each, whatever the range, without a length or an ETag.
fn google(server: &S3, decompresses: bool) -> Proxy {
    let root = server.path("..");
    Proxy::start(server.address, move |request| {
        let stored = fs::read(root.join(&*percent_decode_str(&request.target[1..]).decode_utf8_lossy()));
        let Some(stored) = stored.ok().filter(|bytes| bytes.starts_with(b"\x1f\x8b")) else { return Action::Pass };
        let mut headers = vec![
            "x-goog-stored-content-encoding: gzip".to_owned(),
            format!("x-goog-stored-content-length: {}", stored.len()),
            "last-modified: Mon, 11 Nov 2024 00:01:12 GMT".to_owned(),
        ];
        if !decompresses {
            headers.push("content-encoding: gzip".to_owned());
            return Action::Reply(200, headers, stored);
        }
        let mut plain = Vec::new();
        GzDecoder::new(&stored[..]).read_to_end(&mut plain).unwrap();
        Action::chunked(&headers, &plain)
    })
}

#[test]
fn chunks_shards_strings_and_references_are_read_as_they_were_before_the_encoding() {
    let (mut sandbox, server) = (Sandbox::new(), S3::public());
    let array = small_source(&sandbox);
    // Much of each chunk lies past the array's edge, so that it shrinks.
    for (name, layout) in [("chunks", "--chunks 1,40,60"), ("shards", "--chunks 2,20,60 --shards 6,20,60")] {
        sandbox.run(&format!("--source in --target {} {layout}", server.path(name).display())).succeeds();
    }
    let mut references = json!({".zarray": fs::read_to_string(server.path("chunks/.zarray")).unwrap()});
    (0..12).for_each(|step| references[format!("{step}.0.0")] = json!([format!("gs://bucket/chunks/{step}.0.0")]));
    fs::write(server.path("all.json"), references.to_string()).unwrap();
    let strings = [&1u32.to_le_bytes()[..], &900u32.to_le_bytes(), &[b'a'; 900]].concat();
    let zarray = json!({"zarr_format": 2, "shape": [2], "chunks": [1], "dtype": "|O", "order": "C",
        "fill_value": null, "compressor": null, "filters": [{"id": "vlen-utf8"}]});
    fs::create_dir(server.path("strings")).unwrap();
    for (name, bytes) in [(".zarray", zarray.to_string().as_bytes()), ("0", &strings), ("1", &strings)] {
        fs::write(server.path("strings").join(name), bytes).unwrap();
    }
    compress(&server, "", |key| key.ends_with("zarr.json") || key == "shards/c/1/0/0");

    for decompresses in [true, false] {
        let mock = google(&server, decompresses);
        sandbox.set("STORAGE_EMULATOR_HOST", mock.endpoint());
        for name in ["chunks", "shards", "all.json"] {
            assert_holds(&sandbox, &format!("gs://bucket/{name}"), "--anon", &array, &[12, 5, 5]);
        }
        sandbox.run("--source gs://bucket/strings --anon --target text --chunks 2 --overwrite").succeeds();
        assert_eq!(fs::read(sandbox.path("text/0")).unwrap().len(), 4 + 2 * 904);
        let flags = format!("--anon --endpoint {}", mock.endpoint());
        for url in ["s3://bucket/chunks".to_owned(), format!("{}/bucket/chunks", mock.endpoint())] {
            assert_holds(&sandbox, &url, &flags, &array, &[12, 5, 5]);
        }
    }
}

#[test]
fn so_are_netcdf_files_and_the_other_files_of_a_group() {
    let (mut sandbox, server) = (Sandbox::new(), S3::public());
    let month = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/months/2000-01.nc");
    fs::copy(month, server.path("month.nc")).unwrap();
    write_group(server.path("group"), &[("v", &Array::new(&[2], &[2]))]);
    fs::write(server.path("group/notes.txt"), "again ".repeat(1000)).unwrap();
    compress(&server, "", |_| false);
    let mock = google(&server, true);
    sandbox.set("STORAGE_EMULATOR_HOST", mock.endpoint());
    sandbox.run("--source gs://bucket/month.nc --anon --target month --chunks keep").succeeds();
    sandbox.run(&format!("verify --source {month} --target month --state none")).succeeds();
    sandbox.run("--source gs://bucket/group --anon --target group --chunks keep").succeeds();
    assert_eq!(fs::read_to_string(sandbox.path("group/notes.txt")).unwrap(), "again ".repeat(1000));
}

#[test]
fn one_that_is_too_long_or_cut_short_is_an_error() {
    let (mut sandbox, server) = (Sandbox::new(), S3::public());
    small_source(&sandbox).write(server.path("a"));
    fs::write(server.path("a/3.0.0"), vec![0; 1 << 20]).unwrap();
    compress(&server, "a", |_| false);
    let job = "--source gs://bucket/a --anon --target out --chunks 12,5,5 --overwrite";
    let mocks = [true, false].map(|decompresses| google(&server, decompresses));
    for mock in &mocks {
        sandbox.set("STORAGE_EMULATOR_HOST", mock.endpoint());
        sandbox.run(job).exits(1).says("3.0.0").says("holds more than");
    }
    let whole = fs::read(server.path("a/4.0.0")).unwrap();
    fs::write(server.path("a/3.0.0"), &whole[..whole.len() - 4]).unwrap();
    sandbox.run(job).exits(1).says("3.0.0").says("gzip encoding is damaged");
}
