//! One suite, on every kind of store.

use std::fs;

use super::{assert_holds, small_source};
use crate::support::{Action, Array, Proxy, Request, S3, Sandbox, files_under, write_group};

/// Writes, lists, resumes, verifies, overwrites and reads back under `root`.
fn suite(sandbox: &Sandbox, root: &str) {
    // More objects than one page of a listing holds, under a name that URLs must escape.
    let (name, many) = ("é 100%+#?", Array::new(&[6, 35, 30], &[1, 35, 30]));
    write_group(sandbox.path("group"), &[(name, &many)]);
    let job = format!("--source group --target {root}/group --report report.json --chunks");
    sandbox.run(&format!("{job} 6,1,1")).succeeds();
    sandbox.run(&format!("{job} 6,1,1")).succeeds();
    assert_eq!(sandbox.read_json("report.json")["write_requests"], 0);
    sandbox.run(&format!("{job} 6,7,10 --overwrite")).succeeds();
    sandbox.run(&format!("verify --source group --target {root}/group")).succeeds();
    sandbox.run(&format!("--source {root}/group --target copy --chunks 2,9,9")).succeeds();
    many.assert_at(sandbox.path("copy").join(name), &[2, 9, 9]);

    // A shard too large for memory goes up in parts, and comes back by ranges.
    let large = Array::new(&[48, 512, 512], &[1, 512, 512]);
    large.write(sandbox.path("large"));
    let shards = "--chunks 1,256,512 --shards 48,512,512 --max-mem 80MB --report report.json";
    sandbox.run(&format!("--source large --target {root}/large {shards}")).succeeds();
    assert!(sandbox.read_json("report.json")["write_requests"].as_u64() > Some(1));
    assert_holds(sandbox, &format!("{root}/large"), "", &large, &[2, 512, 512]);

    sandbox.run(&format!("info {root}/nothing")).exits(2).says("no Zarr");
}

#[test]
fn s3() {
    let mut sandbox = Sandbox::new();
    let server = S3::start(&mut sandbox);
    suite(&sandbox, "s3://bucket");
    assert_eq!(files_under(server.path("large")), ["c/0/0/0", "zarr.json"]);
    assert_eq!(server.open_uploads(), 0);
}

#[test]
#[ignore = "needs MinIO at $MINIO_ADDRESS"]
fn minio() {
    let mut sandbox = Sandbox::new();
    let (_, root) = super::faults::minio(&mut sandbox).unwrap();
    suite(&sandbox, &root);
}

/// Google's XML API is S3's with a bearer token, so the mock is an S3 server behind a check of the token.
#[test]
fn google() {
    let (mut sandbox, server) = (Sandbox::new(), S3::public());
    let mock = Proxy::start(server.address, |request| match request.header("authorization") {
        Some("Bearer dummy-token") => Action::Strip("authorization"),
        None if ["GET", "HEAD"].contains(&request.method.as_str()) => Action::Pass,
        _ => Action::Refuse(403, "AccessDenied"),
    });
    sandbox.set("STORAGE_EMULATOR_HOST", mock.endpoint());
    sandbox.set("GOOGLE_OAUTH_ACCESS_TOKEN", "dummy-token");
    suite(&sandbox, "gs://bucket");

    sandbox.set("GOOGLE_OAUTH_ACCESS_TOKEN", "another-token");
    sandbox.run("info gs://bucket/group").exits(2).says("permission");
    let s3 = Proxy::start(server.address, |_| Action::Drop);
    sandbox.run(&format!("info gs://bucket/group --anon --endpoint {}", s3.endpoint())).succeeds();
    assert_eq!(s3.count(|_, _| true), 0);
}

#[test]
#[ignore = "needs Azurite, with a container named `container`, at $AZURE_STORAGE_CONNECTION_STRING"]
fn azurite() {
    let mut sandbox = Sandbox::new();
    sandbox.set("AZURE_STORAGE_CONNECTION_STRING", std::env::var("AZURE_STORAGE_CONNECTION_STRING").unwrap());
    suite(&sandbox, &format!("az://container/{}", fastrand::u64(..)));
    sandbox.run("info az://missing/group").exits(2).says("no such bucket");
    sandbox.set("AZURE_STORAGE_ACCOUNT_KEY", "d3Jvbmcga2V5");
    sandbox.run("info az://container/group").exits(2).says("secret");
}

#[test]
fn a_web_server_is_read_through_consolidated_metadata_whatever_its_habits() {
    let (sandbox, server) = (Sandbox::new(), S3::public());
    let array = Array::new(&[12, 20, 30], &[1, 20, 30]);
    write_group(sandbox.path("in"), &[("a", &array)]);
    let published = server.path("data").display().to_string();
    sandbox.run(&format!("--source in --target {published} --chunks 3,10,10 --shards 6,20,30")).succeeds();
    let (origin, bucket) = (server.endpoint(), server.path(""));

    let redirects =
        move |request: &Request| Action::Reply(302, vec![format!("location: {origin}{}", request.target)], Vec::new());
    let gives_no_length = move |request: &Request| match fs::read(bucket.join(&request.target["/bucket/".len()..])) {
        Ok(bytes) if request.target.ends_with(".json") => Action::chunked(&[], &bytes),
        _ => Action::Pass,
    };
    for web in [
        Proxy::start(server.address, |_| Action::Strip("range")),
        Proxy::start(server.address, redirects),
        Proxy::start(server.address, gives_no_length),
    ] {
        let url = format!("{}/bucket/data", web.endpoint());
        sandbox.run(&format!("--source {url} --target out --chunks 12,5,5 --zarr-format 2 --overwrite")).succeeds();
        array.assert_at(sandbox.path("out/a"), &[12, 5, 5]);
        sandbox.run(&format!("--source in --target {url}2 --chunks 1,1,1")).exits(2);
        assert_eq!(web.count(|request, _| !["GET", "HEAD"].contains(&request.method.as_str())), 0);
    }
}

#[test]
fn a_bucket_that_may_be_read_but_not_listed_is_a_source() {
    let (sandbox, server) = (Sandbox::new(), S3::public());
    let array = small_source(&sandbox);
    array.write(server.path("a"));
    let rule = |request: &Request| {
        if request.target.contains("list-type") { Action::Refuse(403, "AccessDenied") } else { Action::Pass }
    };
    let proxy = Proxy::start(server.address, rule);
    assert_holds(&sandbox, "s3://bucket/a", &format!("--anon --endpoint {}", proxy.endpoint()), &array, &[12, 5, 5]);
}

#[test]
fn a_server_that_denies_the_metadata_that_it_lacks_is_a_source() {
    let (sandbox, server) = (Sandbox::new(), S3::public());
    let array = Array::new(&[12, 20, 30], &[1, 20, 30]).dims(&["t", "y", "x"]);
    write_group(sandbox.path("in"), &[("a", &array)]);
    sandbox.run(&format!("--source in --target {} --chunks 3,20,30", server.path("data").display())).succeeds();
    let root = server.path("..");
    let proxy = Proxy::start(server.address, move |request| match root.join(&request.target[1..]).is_file() {
        true => Action::Pass,
        false => Action::Refuse(403, "AccessDenied"),
    });
    let flags = format!("--anon --endpoint {}", proxy.endpoint());
    for root in ["s3://bucket".to_owned(), format!("{}/bucket", proxy.endpoint())] {
        assert_holds(&sandbox, &format!("{root}/data/a"), &flags, &array, &[12, 5, 5]);
        sandbox.run(&format!("--source {root}/data --target out --chunks 12,5,5 --overwrite {flags}")).succeeds();
        array.assert_at(sandbox.path("out/a"), &[12, 5, 5]);
        sandbox.run(&format!("info {root}/nothing {flags}")).exits(2).says("not public");
    }
}

#[test]
fn a_web_server_whose_head_has_no_length_is_a_source() {
    let (sandbox, server) = (Sandbox::new(), S3::public());
    let array = small_source(&sandbox);
    array.write(server.path("a"));
    let root = server.path("..");
    let web = Proxy::start(server.address, move |request| match &request.method[..] {
        "HEAD" if root.join(&request.target[1..]).is_file() => Action::chunked(&[], &[]),
        _ => Action::Pass,
    });
    assert_holds(&sandbox, &format!("{}/bucket/a", web.endpoint()), "", &array, &[12, 5, 5]);
    assert!(web.count(|request, action| request.target.ends_with("/3.0.0") && *action != Action::Pass) > 0);
}

#[test]
fn a_zip_in_a_bucket_is_read_by_ranges() {
    let mut sandbox = Sandbox::new();
    let (server, array) = (S3::start(&mut sandbox), small_source(&sandbox));
    let mut zip = zip::ZipWriter::new(fs::File::create(server.path("a.zarr.zip")).unwrap());
    let methods = [zip::CompressionMethod::Stored, zip::CompressionMethod::Deflated].into_iter().cycle();
    for (key, method) in files_under(sandbox.path("in")).iter().zip(methods) {
        let options = zip::write::SimpleFileOptions::default().compression_method(method);
        zip.start_file(format!("a.zarr/{key}"), options).unwrap();
        std::io::copy(&mut fs::File::open(sandbox.path("in").join(key)).unwrap(), &mut zip).unwrap();
    }
    zip.finish().unwrap();
    assert_holds(&sandbox, "s3://bucket/a.zarr.zip", "", &array, &[12, 5, 5]);
}
