//! The habits of particular services: how they name buckets, how often a key may be written, and what they echo.

use std::collections::HashMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{assert_holds, small_source};
use crate::support::{Action, Array, Proxy, Request, Run, S3, Sandbox};

const JOB: &str = "--source in --chunks 12,5,5";
/// Each shard goes up in two parts.
const SHARDS: &str = "--source in --target s3://bucket/out --chunks 1,65536 --shards 6,-1 --max-mem 100MB";

fn is_refused(_: &Request, action: &Action) -> bool {
    matches!(action, Action::Refuse(..))
}

#[test]
fn a_tenants_bucket_in_ceph() {
    let mut sandbox = Sandbox::new();
    let (server, array) = (S3::start(&mut sandbox), small_source(&sandbox));
    fs::create_dir(server.path("../tenant:bucket")).unwrap();
    sandbox.run(&format!("{JOB} --target s3://tenant:bucket/a")).succeeds();
    assert_holds(&sandbox, "s3://tenant:bucket/a", "", &array, &[12, 5, 5]);
}

#[test]
fn a_store_with_virtual_hosts_only() {
    let mut sandbox = Sandbox::new();
    let (server, array) = (S3::start(&mut sandbox), small_source(&sandbox));
    let proxy = Proxy::start(server.address, |request| match request.header("host").unwrap().starts_with("bucket.") {
        // The server behind it fails when it is asked for a folder.
        true if request.target == "/a" => Action::Refuse(404, "NoSuchKey"),
        true => Action::Pass,
        false => Action::Refuse(400, "PathStyleRequestNotAllowed"),
    });
    let endpoint = proxy.endpoint().replace("127.0.0.1", "s3.localhost");
    sandbox.set("AWS_ENDPOINT_URL", &endpoint);
    sandbox.run(&format!("{JOB} --target s3://bucket/a")).exits(2).says("--addressing-style virtual");
    sandbox.run(&format!("{JOB} --target s3://bucket/a --target-addressing-style virtual")).succeeds();
    array.assert_at(server.path("a"), &[12, 5, 5]);

    sandbox.run("init --source s3://bucket/a --target out --chunks 1,20,30 --addressing-style virtual").succeeds();
    sandbox.run("--source s3://bucket/a --target out").succeeds();
    let in_endpoint = endpoint.replace("s3.", "bucket.s3.");
    for keys in [String::new(), format!("AWS_ENDPOINT={in_endpoint}")] {
        fs::write(sandbox.path("keys.env"), format!("AWS_VIRTUAL_HOSTED_STYLE_REQUEST=true\n{keys}")).unwrap();
        sandbox.run("info s3://bucket/a --env-file keys.env").succeeds();
    }
    fs::create_dir(sandbox.path("home/.aws")).unwrap();
    fs::write(sandbox.path("home/.aws/config"), "[default]\ns3 =\n  addressing_style = virtual\n").unwrap();
    sandbox.run("info s3://bucket/a").succeeds();
    let opening = r#""config_kwargs": {"s3": {"addressing_style": "virtual"}}"#;
    sandbox.run("refs s3://bucket/a --output all.json").succeeds().prints(opening);
    sandbox.run("info s3://bucket/a --addressing-style path").exits(2);
}

/// Refuses a second write to a key within a second, and perhaps a deletion too.
fn one_write_a_second(server: &S3, counts_deleting: bool) -> Proxy {
    let written = Mutex::new(HashMap::new());
    Proxy::start(server.address, move |request| {
        let counts = request.method == "PUT" || counts_deleting && request.method == "DELETE";
        let is_google = request.header("authorization").is_some_and(|value| value.starts_with("Bearer"));
        let pass = if is_google { Action::Strip("authorization") } else { Action::Pass };
        if !counts || request.target.contains("uploadId") {
            return pass;
        }
        let mut written = written.lock().unwrap();
        if written.get(&request.target).is_some_and(|time: &Instant| time.elapsed() < Duration::from_secs(1)) {
            return Action::Refuse(429, "SlowDown");
        }
        written.insert(request.target.clone(), Instant::now());
        pass
    })
}

#[test]
fn no_key_is_written_twice_in_a_second() {
    let mut sandbox = Sandbox::new();
    let server = S3::start(&mut sandbox);
    Array::new(&[18, 262_144], &[1, 262_144]).write(sandbox.path("in"));
    let run = |flags: &str| {
        let proxy = one_write_a_second(&server, false);
        sandbox.run(&format!("{SHARDS} {flags} --endpoint {}", proxy.endpoint())).succeeds();
        assert_eq!(proxy.count(is_refused), 0);
        proxy.count(|request, _| request.method == "POST" && request.target.contains("?uploads"))
    };
    assert_eq!(run("--overwrite"), 3);
    fs::copy(sandbox.path("in/0.0"), sandbox.path("in/1.0")).unwrap();
    assert_eq!(run("--update"), 1);
    assert!(crate::support::files_under(server.path("out.rechunk")).iter().all(|key| !key.contains("/open/")));
}

#[test]
fn in_googles_store_a_deletion_waits_too() {
    let (mut sandbox, server) = (Sandbox::new(), S3::public());
    small_source(&sandbox);
    let proxy = one_write_a_second(&server, true);
    sandbox.set("STORAGE_EMULATOR_HOST", proxy.endpoint());
    sandbox.set("GOOGLE_OAUTH_ACCESS_TOKEN", "dummy-token");
    sandbox.run(&format!("{JOB} --target gs://bucket/a")).succeeds();
    assert_eq!(proxy.count(is_refused), 0);
}

#[test]
fn tasks_that_start_together_do_not_all_write_the_record() {
    let mut sandbox = Sandbox::new();
    let (server, array) = (S3::start(&mut sandbox), small_source(&sandbox));
    let proxy = one_write_a_second(&server, false);
    let job = format!("--source in --target s3://bucket/a --chunks 2,10,10 --tasks 6 --endpoint {}", proxy.endpoint());
    for task in (0..6).map(|id| sandbox.start(&format!("{job} --task-id {id}"))).collect::<Vec<_>>() {
        Run::wait(task).succeeds();
    }
    array.assert_at(server.path("a"), &[2, 10, 10]);
    // A task that is held up for over a second is not waited for, so the record's own files may meet on a busy machine.
    assert_eq!(proxy.count(|request, action| is_refused(request, action) && request.target.contains("-tmp.")), 0);
    assert!(proxy.count(|request, _| request.method == "PUT" && request.target.ends_with("/job.json")) < 6);
}

/// Runs a job whose first upload is opened twice, because the store's answer is lost. `list` answers a listing.
fn lose_an_upload(
    sandbox: &Sandbox,
    upstream: std::net::SocketAddr,
    job: &str,
    list: Arc<dyn Fn() -> Action + Send + Sync>,
) -> Proxy {
    Array::new(&[6, 262_144], &[1, 262_144]).write(sandbox.path("in"));
    let is_lost = AtomicBool::new(false);
    let proxy =
        Proxy::start(upstream, move |request| match (&request.method[..], request.target.contains("?uploads")) {
            ("POST", true) if !is_lost.swap(true, SeqCst) => Action::LoseAnswer,
            ("GET", true) => list(),
            _ => Action::Pass,
        });
    sandbox.run(&format!("{job} --endpoint {}", proxy.endpoint())).succeeds();
    proxy
}

#[test]
fn a_listing_of_uploads_that_fails_is_given_up() {
    let mut sandbox = Sandbox::new();
    let (server, _) = (S3::start(&mut sandbox), small_source(&sandbox));
    let is_listing = |request: &Request| request.method == "GET" && request.target.contains("?uploads");
    let proxy = Proxy::start(server.address, move |request| match is_listing(request) {
        true => Action::Refuse(500, "InternalError"),
        false => Action::Pass,
    });
    let job = "--source in --target s3://bucket/{task} --chunks keep --split 0=6";
    sandbox.run(&format!("{job} --endpoint {}", proxy.endpoint())).succeeds();
    assert_eq!(proxy.count(|request, _| is_listing(request)), 2);
}

#[test]
fn an_upload_that_no_attempt_names_is_found_by_a_listing() {
    let mut sandbox = Sandbox::new();
    let server = Arc::new(S3::start(&mut sandbox));
    let (listed, is_second_page) = (server.clone(), AtomicBool::new(false));
    let list = move || {
        let upload = |key: &str, id: &str| format!("<Upload><Key>{key}</Key><UploadId>{id}</UploadId></Upload>");
        let page = match is_second_page.swap(true, SeqCst) {
            true => upload("out/c/0/0", &listed.upload_ids()[0]),
            false => {
                let next = "<IsTruncated>true</IsTruncated><NextKeyMarker>a &amp; b</NextKeyMarker>";
                upload("out/notes.bin", "foreign") + next + &upload("out2/c/0/0", "foreign")
            }
        };
        Action::Reply(
            200,
            Vec::new(),
            format!("<ListMultipartUploadsResult>{page}</ListMultipartUploadsResult>").into(),
        )
    };
    let proxy = lose_an_upload(&sandbox, server.address, SHARDS, Arc::new(list));
    assert_eq!(server.open_uploads(), 0);
    assert_eq!(proxy.count(|request, _| request.target.ends_with("key-marker=a%20%26%20b&prefix=out%2F")), 1);
    assert_eq!(proxy.count(|request, _| request.target.contains("foreign")), 0);
}

#[test]
#[ignore = "needs MinIO at $MINIO_ADDRESS"]
fn minio_lists_such_an_upload() {
    let mut sandbox = Sandbox::new();
    let (address, root) = super::faults::minio(&mut sandbox).unwrap();
    let proxy = lose_an_upload(&sandbox, address, &format!("{SHARDS} --target {root}/out"), Arc::new(|| Action::Pass));
    assert_eq!(proxy.count(|request, _| request.method == "DELETE" && request.target.contains("uploadId")), 1);
}

#[test]
fn a_secret_that_the_store_echoes_is_never_logged() {
    let mut sandbox = Sandbox::new();
    let server = S3::start(&mut sandbox);
    small_source(&sandbox);
    // Longer than a message may be.
    let token = "hunter2/hunter2+".repeat(40);
    sandbox.set("AWS_SESSION_TOKEN", &token);
    let echo = format!("<Error><Code>Busy</Code><Message>with {} and {token}</Message></Error>", S3::SECRET);
    let has_failed = AtomicBool::new(false);
    let proxy = Proxy::start(server.address, move |request| match request.target.ends_with("/0.2.2") {
        true => Action::Reply(if has_failed.swap(true, SeqCst) { 403 } else { 503 }, Vec::new(), echo.clone().into()),
        false => Action::Pass,
    });
    let run = sandbox.run(&format!("{JOB} --target s3://bucket/a -vv --endpoint {}", proxy.endpoint()));
    let run = run.exits(1).says("(503 Busy: with … and …); trying again").says("403 Busy: with … and …");
    assert!(!run.stderr.contains("hunter2") && !run.stderr.contains(S3::SECRET), "{run:?}");
}
