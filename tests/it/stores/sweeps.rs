//! A bucket that refuses each request in turn, or every request from one on, as if the process were killed there.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::{
    Action, Array, Files, Proxy, Request, S3, Sandbox, assert_closed_or_exact, copy_folder, snapshot, write_group,
};

/// Runs `line` with a fault at each request that `counts` picks, every time from the present state of the bucket's
/// folder `out`. `judge` gets its files before, after the fault, and after a run without one, and whether all further
/// requests were refused.
fn sweep(
    sandbox: &Sandbox,
    s3: &S3,
    line: &str,
    counts: fn(&Request) -> bool,
    judge: impl Fn([&Files; 3], bool, &str),
) {
    let files = || -> Files {
        snapshot(s3.path(""), "out").into_iter().filter(|(key, _)| !key.contains(".rechunk/")).collect()
    };
    copy_folder(s3.path("out"), sandbox.path("saved"));
    let before = files();
    sandbox.run(line).succeeds();
    let exact = files();
    for lasts in [false, true] {
        for at in 0.. {
            fs::remove_dir_all(s3.path("out")).unwrap();
            copy_folder(sandbox.path("saved"), s3.path("out"));
            let seen = Arc::new(AtomicUsize::new(0));
            let count = seen.clone();
            let proxy = Proxy::start(s3.address, move |request| {
                let is_due = counts(request) && count.fetch_add(1, SeqCst) == at;
                if is_due || lasts && count.load(SeqCst) > at {
                    Action::Refuse(403, "AccessDenied")
                } else {
                    Action::Pass
                }
            });
            let run = sandbox.run(&format!("{line} --endpoint {}", proxy.endpoint()));
            if seen.load(SeqCst) <= at {
                assert!(at >= 4, "only {at} requests");
                break;
            }
            let (when, found) = (format!("after refusing request {at} (lasting: {lasts}): {run:?}"), files());
            assert!(run.status != Some(0) || exact.iter().all(|(key, bytes)| found.get(key) == Some(bytes)), "{when}");
            judge([&before, &found, &exact], lasts, &when);
            sandbox.run(line).succeeds();
            assert!(files() == exact, "{when}");
            assert_eq!(s3.open_uploads(), 0, "{when}");
        }
    }
}

#[test]
fn a_multipart_upload() {
    let mut sandbox = Sandbox::new();
    let s3 = S3::start(&mut sandbox);
    Array::new(&[6, 262_144], &[1, 262_144]).write(sandbox.path("in"));
    let job = "--source in --target s3://bucket/out/a --chunks 1,65536 --shards -1,-1 --max-mem 100MB";
    let is_multipart = |request: &Request| request.target.contains("upload");
    sweep(&sandbox, &s3, job, is_multipart, |[_, found, exact], _, when| assert_closed_or_exact(found, &[exact], when));
}

#[test]
fn replacing_parquet_references() {
    let mut sandbox = Sandbox::new();
    let s3 = S3::start(&mut sandbox);
    write_group(sandbox.path("in"), &[("v", &Array::new(&[2, 6], &[1, 6]).dims(&["t", "x"]))]);
    sandbox.run("--source in --target parts/{task} --split t=1 --chunks x=3").succeeds();
    let refs = |parts: &str| format!("refs {parts} --concat t --output s3://bucket/out/all.parq");
    sandbox.run(&refs("parts/1")).succeeds();
    let writes = |request: &Request| !["GET", "HEAD"].contains(&request.method.as_str());
    sweep(&sandbox, &s3, &refs("parts/0 parts/1"), writes, |[old, found, new], lasts, when| {
        let holds = |files: &Files| files.iter().all(|(key, bytes)| found.get(key) == Some(bytes));
        assert!(holds(old) || holds(new) || lasts && !found.contains_key("out/all.parq/.zmetadata"), "{when}");
    });
}
