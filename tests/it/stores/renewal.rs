//! Keys that expire in the middle of a job.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use super::small_source;
use crate::support::{Action, Array, Proxy, Request, Run, S3, Sandbox, wait_until};

const JOB: &str = "--source in --chunks 12,5,5 -v";
const TOKENS: [&str; 2] = ["first-dummy-token", "second-dummy-token"];

fn rig() -> (Sandbox, S3, Array) {
    let (sandbox, server) = (Sandbox::new(), S3::start(&mut Sandbox::new()));
    let array = small_source(&sandbox);
    fs::create_dir(sandbox.path("home/.aws")).unwrap();
    (sandbox, server, array)
}

fn keys(token: &str) -> String {
    format!("aws_access_key_id={}\naws_secret_access_key={}\naws_session_token={token}\n", S3::KEY_ID, S3::SECRET)
}

/// Takes the first token until one chunk in the middle is written, and then runs `renew` and gives `refusal`.
fn expiring(server: &S3, refusal: (u16, &'static str), renew: impl Fn() + Send + Sync + 'static) -> Proxy {
    let has_expired = AtomicBool::new(false);
    Proxy::start(server.address, move |request: &Request| {
        let is_middle = request.method == "PUT" && request.target.replace("%2E", ".").ends_with("0.2.2");
        if is_middle && !has_expired.load(SeqCst) {
            renew();
            has_expired.store(true, SeqCst);
        }
        let bearer = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        match bearer.or(request.header("x-amz-security-token")) == Some(TOKENS[0]) && has_expired.load(SeqCst) {
            true => Action::Refuse(refusal.0, refusal.1),
            false if bearer.is_some() => Action::Strip("authorization"),
            false => Action::Pass,
        }
    })
}

fn rewriting(path: PathBuf, text: impl Fn(&str) -> String + Send + Sync) -> impl Fn() + Send + Sync {
    fs::write(&path, text(TOKENS[0])).unwrap();
    move || fs::write(&path, text(TOKENS[1])).unwrap()
}

#[track_caller]
fn assert_renewed(run: Run) {
    let run = run.succeeds().says("took a new key from");
    assert!(TOKENS.iter().chain(&[S3::SECRET]).all(|secret| !run.stderr.contains(secret)), "{run:?}");
}

#[test]
fn the_key_file_and_the_profile_are_read_again_whatever_the_refusal() {
    let (sandbox, server, array) = rig();
    for (name, file, flags, refusal) in [
        ("a", "keys.env", "--env-file keys.env", (400, "ExpiredToken")),
        ("b", "home/.aws/credentials", "--profile night", (403, "InvalidAccessKeyId")),
        ("c", "home/.aws/credentials", "--profile night", (403, "AccessDenied")),
    ] {
        let proxy =
            expiring(&server, refusal, rewriting(sandbox.path(file), |token| format!("[night]\n{}", keys(token))));
        assert_renewed(
            sandbox.run(&format!("{JOB} --target s3://bucket/{name} --endpoint {} {flags}", proxy.endpoint())),
        );
        array.assert_at(server.path(name), &[12, 5, 5]);
    }
}

#[test]
fn so_is_googles_token() {
    let (mut sandbox, server) = (Sandbox::new(), S3::public());
    let array = small_source(&sandbox);
    let renew = rewriting(sandbox.path("keys.env"), |token| format!("GOOGLE_OAUTH_ACCESS_TOKEN={token}"));
    let proxy = expiring(&server, (401, "AuthenticationRequired"), renew);
    sandbox.set("STORAGE_EMULATOR_HOST", proxy.endpoint());
    assert_renewed(sandbox.run(&format!("{JOB} --target gs://bucket/a --env-file keys.env")));
    array.assert_at(server.path("a"), &[12, 5, 5]);
}

#[test]
fn a_key_that_comes_late_is_waited_for_and_one_that_never_comes_is_not() {
    let (mut sandbox, server, array) = rig();
    // Another identity, which must not take the place of a file that is being rewritten.
    keys(TOKENS[1]).lines().filter_map(|line| line.split_once('=')).for_each(|(name, value)| {
        sandbox.set(name.to_uppercase(), value);
    });
    let job =
        |proxy: &Proxy| format!("{JOB} --target s3://bucket/a --env-file keys.env --endpoint {}", proxy.endpoint());
    let path = sandbox.path("keys.env");
    fs::write(&path, keys(TOKENS[0])).unwrap();
    let proxy = expiring(&server, (400, "ExpiredToken"), move || fs::write(&path, "").unwrap());
    sandbox.run(&format!("{} --retry-for 1s", job(&proxy))).exits(1).says("has expired").says("half a key");

    let renew = rewriting(sandbox.path("keys.env"), keys);
    let proxy = expiring(&server, (400, "ExpiredToken"), || ());
    let log = fs::File::create(sandbox.path("log")).unwrap();
    let run = sandbox.command(&job(&proxy)).stderr(log).spawn().unwrap();
    wait_until(|| fs::read_to_string(sandbox.path("log")).unwrap().contains("waiting 30 s for a new one"));
    renew();
    Run::wait(run).succeeds();
    array.assert_at(server.path("a"), &[12, 5, 5]);
}

/// Makes `script` the default profile's `credential_process`.
fn set_program(sandbox: &Sandbox, script: &str) {
    let program = sandbox.path("get keys");
    fs::write(&program, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let config = format!("[default]\ncredential_process = \"{}\" 'the $answer'\n", program.display());
    fs::write(sandbox.path("home/.aws/config"), config).unwrap();
}

fn answer(token: &str) -> serde_json::Value {
    serde_json::json!({"Version": 1, "AccessKeyId": S3::KEY_ID, "SecretAccessKey": S3::SECRET, "SessionToken": token})
}

#[test]
fn a_credential_process_runs_once_and_again_when_its_key_is_refused() {
    let (sandbox, server, array) = rig();
    set_program(&sandbox, r#"echo ran >>runs; cat "$1""#);
    let renew = rewriting(sandbox.path("the $answer"), |token| answer(token).to_string());
    let proxy = expiring(&server, (400, "ExpiredToken"), renew);
    assert_renewed(sandbox.run(&format!("{JOB} --target s3://bucket/a --endpoint {}", proxy.endpoint())));
    array.assert_at(server.path("a"), &[12, 5, 5]);
    assert_eq!(fs::read_to_string(sandbox.path("runs")).unwrap(), "ran\nran\n");
}

#[test]
fn it_runs_for_each_plain_denial_that_a_new_key_has_cured() {
    let (sandbox, server, array) = rig();
    let answer = answer("dummy-token-COUNT").to_string().replace("COUNT", "'$(wc -l <runs)'");
    set_program(&sandbox, &format!("echo >>runs; echo '{answer}'"));
    let proxy = Proxy::start(server.address, |request| {
        let is_with =
            |number: &str| request.header("x-amz-security-token").is_some_and(|token| token.ends_with(number));
        let is_late = request.method == "PUT" && request.target.ends_with("zarray");
        match request.target.ends_with("/0.2.2") && is_with("1") || is_late && is_with("2") {
            true => Action::Refuse(403, "AccessDenied"),
            false => Action::Pass,
        }
    });
    sandbox.run(&format!("{JOB} --target s3://bucket/a --endpoint {}", proxy.endpoint())).succeeds();
    array.assert_at(server.path("a"), &[12, 5, 5]);
    assert_eq!(fs::read_to_string(sandbox.path("runs")).unwrap().len(), 3);
}

#[test]
fn it_also_runs_when_its_key_is_due_although_nothing_is_refused() {
    let (sandbox, server, _) = rig();
    let mut first = answer(TOKENS[0]);
    first["Expiration"] = "WHEN".into();
    let (first, second) = (first.to_string().replace("WHEN", "'$(cat when)'"), answer(TOKENS[1]));
    set_program(&sandbox, &format!("if [ -e ran ]; then echo '{second}'; else touch ran; echo '{first}'; fi"));
    let when = SystemTime::now() + Duration::from_secs(4);
    fs::write(sandbox.path("when"), humantime::format_rfc3339(when).to_string()).unwrap();
    // One request lasts as long as the key.
    let proxy = Proxy::start(server.address, move |request| {
        if request.target.ends_with("/0.2.2") {
            std::thread::sleep(when.duration_since(SystemTime::now()).unwrap_or_default());
        }
        Action::Pass
    });
    assert_renewed(sandbox.run(&format!("{JOB} --target s3://bucket/a --endpoint {}", proxy.endpoint())));
}

#[test]
fn one_that_fails_is_named_and_its_output_is_not_shown() {
    let (sandbox, server, _) = rig();
    for (script, cause) in [
        ("echo the login of hunter2 has expired >&2; exit 3", "the login of … has expired"),
        ("echo hunter2", "did not print JSON"),
        ("yes hunter2", "credential_process of the profile 'default'"),
    ] {
        set_program(&sandbox, script);
        let run = sandbox.run(&format!("{JOB} --target s3://bucket/a --endpoint {}", server.endpoint()));
        assert!(!run.exits(2).says(cause).stderr.contains("hunter2"));
    }
}
