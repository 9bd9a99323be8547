//! Where keys come from, what is said when they fail, and where they never go.

use std::fs;

use super::small_source;
use crate::support::{Action, Proxy, Request, Run, S3, Sandbox, files_under};

const JOB: &str = "--source in --chunks 12,5,5 -v";

fn keys(secret: &str) -> String {
    format!("AWS_ACCESS_KEY_ID={}\nAWS_SECRET_ACCESS_KEY={secret}\n", S3::KEY_ID)
}

#[track_caller]
fn keeps(run: Run, secret: &str) -> Run {
    assert!(!run.stdout.contains(secret) && !run.stderr.contains(secret), "{run:?}");
    run
}

#[test]
fn key_files_work_however_they_were_saved_and_nothing_holds_the_secret() {
    let mut sandbox = Sandbox::new();
    let server = S3::start(&mut sandbox);
    small_source(&sandbox);
    sandbox.set("AWS_SECRET_ACCESS_KEY", "the key file wins");
    let typed = format!(
        "\u{feff}# keys\r\n\r\n export AWS_ACCESS_KEY_ID = '{}' \r\nAWS_SECRET_ACCESS_KEY=\"{}\"  # mine\r\n",
        S3::KEY_ID,
        S3::SECRET
    );
    let utf16 = |unit: fn(u16) -> [u8; 2]| typed.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    for (number, file) in [typed.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)].iter().enumerate() {
        fs::write(sandbox.path("keys.env"), file).unwrap();
        let job = format!("{JOB} --target s3://bucket/{number} --env-file keys.env --report report.json");
        keeps(sandbox.run(&job).succeeds(), S3::SECRET);
    }
    let written = files_under(server.path("")).into_iter().map(|key| server.path(&key));
    for path in written.chain([sandbox.path("report.json")]) {
        assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(S3::SECRET), "{path:?}");
    }
}

#[test]
fn characters_that_are_misread_or_unseen_are_named() {
    let mut sandbox = Sandbox::new();
    let _server = S3::start(&mut sandbox);
    small_source(&sandbox);
    let run = |file: &[u8]| {
        fs::write(sandbox.path("keys.env"), file).unwrap();
        keeps(sandbox.run(&format!("{JOB} --target s3://bucket/out --env-file keys.env")), S3::SECRET)
    };
    run(keys(&format!("{}\u{200b}", S3::SECRET)).as_bytes()).exits(2).says("perhaps an invisible one");
    let unmarked: Vec<u8> = keys(S3::SECRET).encode_utf16().flat_map(u16::to_le_bytes).collect();
    run(&unmarked).exits(2).says("line 1").says("UTF-8");
    run(&[b"# M\xe9t\xe9o\n", keys(S3::SECRET).as_bytes()].concat()).succeeds().says("save it as UTF-8");
}

#[test]
fn source_and_target_have_their_own_endpoints_and_keys() {
    let (sandbox, public) = (Sandbox::new(), S3::public());
    let (private, array) = (S3::start(&mut Sandbox::new()), small_source(&sandbox));
    array.write(public.path("a"));
    fs::create_dir(sandbox.path("home/.aws")).unwrap();
    fs::write(sandbox.path("home/.aws/credentials"), format!("[osn]\n{}", keys(S3::SECRET).to_lowercase())).unwrap();
    let source = format!("--source s3://bucket/a --source-anon --source-endpoint {}", public.endpoint());
    let target = format!("--target s3://bucket/b --target-profile osn --target-endpoint {}", private.endpoint());
    sandbox.run(&format!("{source} {target} --chunks 12,5,5")).succeeds();
    array.assert_at(private.path("b"), &[12, 5, 5]);
}

#[test]
fn a_store_that_refuses_is_diagnosed_before_any_work() {
    let mut sandbox = Sandbox::new();
    let server = S3::start(&mut sandbox);
    small_source(&sandbox);
    fs::write(sandbox.path("wrong.env"), keys("hunter2hunter2")).unwrap();
    let wrong = sandbox.run(&format!("{JOB} --target s3://bucket/a --env-file wrong.env"));
    keeps(wrong, "hunter2").exits(2).says("secret key is wrong").says("wrong.env").says(&server.endpoint());
    sandbox.run(&format!("{JOB} --target s3://missing/a")).exits(2).says("no such bucket");
    sandbox.run("--source s3://missing/a --target out --chunks 1").exits(2).says("no such bucket");
    let in_endpoint = format!("--target out --endpoint http://me:hunter2@{}", server.address);
    for flags in ["--target s3://me:hunter2@bucket/a", &in_endpoint] {
        keeps(sandbox.run(&format!("{JOB} {flags}")), "hunter2").exits(2).says("--env-file");
    }
    let read_only = Proxy::start(server.address, |request| {
        if request.method == "PUT" { Action::Refuse(403, "AccessDenied") } else { Action::Pass }
    });
    let job = format!("{JOB} --target s3://bucket/a --endpoint {}", read_only.endpoint());
    sandbox.run(&job).exits(2).says("no write permission").says("the environment");
    assert_eq!(files_under(server.path("")), [""; 0]);
}

#[test]
fn the_metadata_service_is_asked_only_when_that_is_asked_for() {
    let (mut sandbox, server) = (Sandbox::new(), S3::start(&mut Sandbox::new()));
    let array = small_source(&sandbox);
    let service = Proxy::start(server.address, |request: &Request| {
        let (key, secret) = (S3::KEY_ID, S3::SECRET);
        let body = match request.target.as_str() {
            "/latest/api/token" => "session".into(),
            "/latest/meta-data/iam/security-credentials/" => "role".into(),
            "/latest/meta-data/iam/security-credentials/role" => format!(
                r#"{{"AccessKeyId": "{key}", "SecretAccessKey": "{secret}", "Token": "t",
                     "Expiration": "2999-01-01T00:00:00Z"}}"#
            ),
            _ => return Action::Refuse(404, ""),
        };
        Action::Reply(200, Vec::new(), String::into_bytes(body))
    });
    let address = service.endpoint().replace("http://", "");
    for name in ["AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "AZURE_STORAGE_ENDPOINT"] {
        sandbox.set(name, server.endpoint());
    }
    sandbox.set("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.endpoint());
    sandbox.set("IDENTITY_ENDPOINT", service.endpoint());
    sandbox.set("GCE_METADATA_HOST", &address);
    sandbox.set("GCE_METADATA_IP", &address);
    sandbox.set("AZURE_STORAGE_ACCOUNT_NAME", "account");
    for scheme in ["s3", "gs", "az"] {
        sandbox.run(&format!("{JOB} --target {scheme}://bucket/a")).exits(2).says("--instance-credentials");
    }
    assert_eq!(service.count(|_, _| true), 0);

    keeps(sandbox.run(&format!("{JOB} --target s3://bucket/a --instance-credentials")).succeeds(), S3::SECRET);
    array.assert_at(server.path("a"), &[12, 5, 5]);
    // The mock has nothing for the other two, and its 404 is not taken for an empty store.
    for url in ["gs://bucket/a", "az://bucket/a"] {
        sandbox.run(&format!("info {url} --instance-credentials")).exits(2).says("issues its credentials");
    }
}
