//! A target that is the source under another name, and other outputs that would destroy something.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use object_store::memory::InMemory;
use rechunk::ndarray::Array1;
use rechunk::{Error, Job, Location};
use serde_json::json;

use crate::support::{Action, Array, Proxy, Request, S3, Sandbox, copy_folder, snapshot, write_group};

fn values() -> Array {
    Array::new(&[4, 6], &[1, 6]).dims(&["t", "x"])
}

/// A server whose bucket holds the consolidated group `w.zarr`, which is also the sandbox's `served/w.zarr`.
fn served() -> (Sandbox, S3) {
    let (sandbox, server) = (Sandbox::new(), S3::public());
    write_group(sandbox.path("in"), &[("v", &values())]);
    symlink(server.path(""), sandbox.path("served")).unwrap();
    sandbox.run("--source in --target served/w.zarr --chunks t=1 --state elsewhere").succeeds();
    (sandbox, server)
}

#[track_caller]
fn assert_refused_intact(sandbox: &Sandbox, line: &str, told: &str) {
    let before = snapshot(sandbox.path(""), "served");
    sandbox.run(&format!("{line} --chunks t=-1,x=2")).exits(2).says(told);
    assert_eq!(snapshot(sandbox.path(""), "served"), before, "{line}");
}

#[test]
fn a_web_server_that_serves_the_target() {
    let (sandbox, server) = served();
    let hides_dot_files = Proxy::start(server.address, |request: &Request| {
        if request.target.contains("/.rechunk") { Action::Refuse(404, "NoSuchKey") } else { Action::Pass }
    });
    for web in [server.endpoint(), hides_dot_files.endpoint()] {
        for (source, target) in [("", ""), ("/v", ""), ("", "/v"), ("", "/new"), ("", "/v/new/deep")] {
            let line = format!("--source {web}/bucket/w.zarr{source} --target served/w.zarr{target} --overwrite");
            assert_refused_intact(&sandbox, &line, "showed in the other");
        }
    }
    let source = format!("--source {}/bucket/w.zarr", server.endpoint());
    assert_refused_intact(&sandbox, &format!("{source} --target out --state served/w.zarr/state"), "job's record");
    assert_refused_intact(
        &sandbox,
        &format!("{source} --target served/w.zarr/{{task}} --split t=4"),
        "inside the source",
    );

    copy_folder(server.path("w.zarr"), sandbox.path("w.zarr"));
    sandbox.run(&format!("{source} --target w.zarr --chunks t=-1,x=2 --overwrite")).succeeds();
    values().assert_at(sandbox.path("w.zarr/v"), &[4, 2]);
}

fn hiding_probes(server: &S3) -> Proxy {
    Proxy::start(server.address, |request: &Request| {
        if request.target.contains("probe") { Action::Refuse(403, "AccessDenied") } else { Action::Pass }
    })
}

/// Writes `all.json`, a group whose arrays have their chunks in these folders.
fn write_references(sandbox: &Sandbox, arrays: &[(&str, String)]) {
    let mut references = json!({".zgroup": {"zarr_format": 2}});
    for (name, folder) in arrays {
        for document in [".zarray", ".zattrs"] {
            references[format!("{name}/{document}")] = sandbox.read_json(&format!("in/v/{document}"));
        }
        (0..4).for_each(|t| references[format!("{name}/{t}.0")] = json!([format!("{folder}/{t}.0")]));
    }
    fs::write(sandbox.path("all.json"), references.to_string()).unwrap();
}

#[test]
fn a_server_that_hides_new_objects() {
    let (sandbox, server) = served();
    write_group(sandbox.path("in"), &[("other", &Array::new(&[5], &[5]).dims(&["y"]))]);
    let rewrite = "--source in --target served/w.zarr --chunks t=1 --overwrite";
    sandbox.run(&format!("{rewrite} --state elsewhere")).succeeds();
    let private = hiding_probes(&server);
    let web = format!("{}/bucket/w.zarr", private.endpoint());
    write_references(&sandbox, &[("v", format!("{web}/v"))]);
    for state in ["", "--state elsewhere"] {
        for (source, target) in [(web.as_str(), ""), (&web, "/v"), (&format!("{web}/v"), ""), ("all.json", "")] {
            let line = format!("--source {source} --target served/w.zarr{target} --overwrite {state}");
            assert_refused_intact(&sandbox, &line, "just like the source");
        }
    }
    for source in [web.as_str(), &web, "all.json"] {
        sandbox.run(&format!("--source {source} --target out --chunks t=-1,x=2 --overwrite")).succeeds();
    }
}

#[test]
fn a_server_that_hides_new_objects_and_serves_one_array_out_of_the_target() {
    let (sandbox, server) = served();
    write_group(sandbox.path("in"), &[("other", &Array::new(&[5], &[5]).dims(&["y"]))]);
    sandbox.run("--source in --target served/mixed --chunks t=1 --state mixed").succeeds();
    write_group(sandbox.path("served/w.zarr"), &[("third", &Array::new(&[7], &[7]))]);
    fs::remove_dir_all(server.path("mixed/v")).and_then(|()| symlink("../w.zarr/v", server.path("mixed/v"))).unwrap();
    let private = hiding_probes(&server);
    let line = format!("--source {}/bucket/mixed --target served/w.zarr --overwrite", private.endpoint());
    assert_refused_intact(&sandbox, &line, "just like the source");
}

#[test]
fn one_bucket_on_two_endpoints_is_one_store_only_if_it_holds_the_same() {
    let (sandbox, server) = served();
    let (alias, other) = (Proxy::start(server.address, |_| Action::Pass), S3::public());
    let job = format!(
        "--source s3://bucket/w.zarr --target s3://bucket/w.zarr --anon --source-endpoint {}",
        server.endpoint()
    );
    assert_refused_intact(&sandbox, &format!("{job} --target-endpoint {} --overwrite", alias.endpoint()), "showed in");

    copy_folder(server.path("w.zarr"), other.path("w.zarr"));
    sandbox.run(&format!("{job} --target-endpoint {} --overwrite --chunks t=-1,x=2", other.endpoint())).succeeds();
    values().assert_at(other.path("w.zarr/v"), &[4, 2]);
    values().assert_at(server.path("w.zarr/v"), &[1, 6]);
}

#[test]
fn references_that_reach_the_target_by_its_web_address() {
    let (sandbox, server) = served();
    write_references(&sandbox, &[("u", "in/v".to_owned()), ("v", format!("{}/bucket/w.zarr/v", server.endpoint()))]);
    for vars in ["u", "v"] {
        let line = format!("--source all.json --vars {vars} --target served/w.zarr --overwrite");
        assert_refused_intact(&sandbox, &line, "source's data");
    }
}

#[test]
fn a_server_that_is_down_holds_up_only_the_jobs_that_read_from_it() {
    let (sandbox, server) = served();
    let down = Proxy::start(server.address, |_| Action::Drop);
    write_references(&sandbox, &[("u", "in/v".to_owned()), ("v", format!("{}/bucket/w.zarr/v", down.endpoint()))]);
    let job = "--source all.json --target served/w.zarr --chunks t=-1,x=2 --overwrite --retry-for 1s";
    sandbox.run(job).exits(75);
    values().assert_at(server.path("w.zarr/v"), &[1, 6]);
    sandbox.run(&format!("{job} --vars u")).succeeds().says("cannot be reached");
    values().assert_at(server.path("w.zarr/u"), &[4, 2]);
}

#[test]
fn one_store_behind_two_handles() {
    let store = InMemory::new();
    let [source, target] = [store.clone(), store].map(|handle| Location::in_store(Arc::new(handle), "a"));
    let values = Array1::from_iter(1..=6u8);
    rechunk::write_array(source.clone(), &values, &[2], &[]).unwrap();
    let outcome = Job::new(source.clone(), target).chunks("3".parse().unwrap()).overwrite(true).run();
    assert!(matches!(outcome, Err(Error::Overlap { .. })), "{outcome:?}");
    assert_eq!(rechunk::read_region::<u8>(source, std::slice::from_ref(&(0..6))).unwrap(), values.into_dyn());
}

#[test]
fn a_report_or_a_picture_never_replaces_what_a_job_needs() {
    let (sandbox, _server) = served();
    sandbox.run("refs served/w.zarr --concat t --output all.json").succeeds();
    fs::write(sandbox.path("chunks.json"), r#"{"v": [4, 2]}"#).unwrap();
    fs::write(sandbox.path("keys"), "AWS_REGION=here").unwrap();
    let job = "--source all.json --target out --chunks-file chunks.json --env-file keys";
    sandbox.run(job).succeeds();
    for name in ["all.json", "chunks.json", "keys", "out.rechunk/job.json", "in/.zgroup"] {
        let before = fs::read(sandbox.path(name)).unwrap();
        sandbox.run(&format!("{job} --report {name}")).exits(2).says("--report");
        sandbox.run(&format!("plan {job} --picture {name}")).exits(2).says("--picture");
        assert_eq!(fs::read(sandbox.path(name)).unwrap(), before);
    }
}
