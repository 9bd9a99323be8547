//! Stores that fail, stall and overload. With `$MINIO_ADDRESS` set, the server behind the proxy is MinIO.

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::{assert_holds, small_source};
use crate::support::{Action, Array, Proxy, Request, Run, S3, Sandbox, Traffic};

/// The address of MinIO, and a fresh folder in it. Its keys and bucket come from the environment.
pub fn minio(sandbox: &mut Sandbox) -> Option<(SocketAddr, String)> {
    let address: SocketAddr = std::env::var("MINIO_ADDRESS").ok()?.parse().unwrap();
    sandbox.set("AWS_ENDPOINT_URL", format!("http://{address}"));
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        sandbox.set(name, std::env::var(name).unwrap());
    }
    Some((address, format!("s3://{}/{}", std::env::var("MINIO_BUCKET").unwrap(), fastrand::u64(..))))
}

struct Rig {
    sandbox: Sandbox,
    address: SocketAddr,
    root: String,
    _server: Option<S3>,
}

impl Rig {
    fn new() -> Self {
        let mut sandbox = Sandbox::new();
        if let Some((address, root)) = minio(&mut sandbox) {
            return Self { sandbox, address, root, _server: None };
        }
        let server = S3::start(&mut sandbox);
        Self { sandbox, address: server.address, root: "s3://bucket".into(), _server: Some(server) }
    }

    /// Runs a job from `in` to the store's `out`, through `proxy`.
    fn upload(&self, proxy: &Proxy, flags: &str) -> Run {
        let (root, endpoint) = (&self.root, proxy.endpoint());
        self.sandbox.run(&format!("--source in --target {root}/out --endpoint {endpoint} --report report.json {flags}"))
    }

    fn reported(&self, field: &str) -> u64 {
        self.sandbox.read_json("report.json")[field].as_u64().unwrap()
    }

    #[track_caller]
    fn assert_out(&self, array: &Array, chunks: &[u64]) {
        assert_holds(&self.sandbox, &format!("{}/out", self.root), "", array, chunks);
    }
}

fn is_chunk_upload(request: &Request) -> bool {
    request.method == "PUT" && request.target.split_once("/out/").is_some_and(|(_, key)| !key.starts_with('.'))
}

#[test]
fn a_fifth_of_all_requests_fail_and_the_result_is_exact_within_the_cap() {
    let (rig, array) = (Rig::new(), Array::new(&[160, 512, 512], &[1, 512, 512]));
    array.write(rig.sandbox.path("in"));
    let (proxy, root) = (Proxy::flaky(rig.address, 0.2), &rig.root);
    let flags = format!("--endpoint {} --max-mem 128MB --report report.json", proxy.endpoint());
    for job in [
        format!("--source in --target {root}/shards --chunks 1,512,512 --shards 160,512,512"),
        format!("--source {root}/shards --target {root}/out --chunks 160,32,32 --zarr-format 2"),
    ] {
        rig.sandbox.run(&format!("{job} {flags}")).succeeds();
        assert!(rig.reported("retries") > 0 && rig.reported("peak_memory_bytes") <= 128_000_000);
    }
    rig.assert_out(&array, &[160, 32, 32]);
}

fn stalls_for(stall: Duration) {
    let (rig, array) = (Rig::new(), Array::new(&[160, 512, 512], &[1, 512, 512]));
    array.write(rig.sandbox.path("in"));
    let until = OnceLock::new();
    let proxy = Proxy::start(rig.address, move |request| {
        let until =
            if is_chunk_upload(request) { Some(until.get_or_init(|| Instant::now() + stall)) } else { until.get() };
        std::thread::sleep(until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now())));
        Action::Pass
    });
    rig.upload(&proxy, "--chunks 4,256,256 --max-mem 128MB").succeeds();
    assert!(rig.reported("peak_memory_bytes") <= 128_000_000);
    rig.assert_out(&array, &[4, 256, 256]);
}

#[test]
fn the_cap_holds_while_the_target_stalls() {
    stalls_for(Duration::from_secs(5));
}

#[test]
#[ignore = "takes over a minute"]
fn the_cap_holds_while_the_target_stalls_past_the_time_out() {
    stalls_for(Duration::from_mins(1));
}

/// The mean rate, and the most bytes in any one second, as multiples of 8 MB/s.
fn rates(traffic: &Traffic) -> (f64, f64) {
    let bulk: Traffic = traffic.iter().copied().filter(|&(_, bytes)| bytes > 30_000).collect();
    let within = |start: Instant, time| {
        bulk.iter()
            .filter(|(at, _)| (start..=start + time).contains(at))
            .map(|&(_, bytes)| bytes as f64 / 8e6)
            .sum::<f64>()
    };
    let time = bulk[bulk.len() - 1].0 - bulk[0].0;
    let peak = bulk.iter().map(|&(start, _)| within(start, Duration::from_secs(1))).fold(0.0, f64::max);
    (within(bulk[0].0, time) / time.as_secs_f64(), peak)
}

/// Uploads 64 MB in 16 MB chunks, of which the first two are refused, and gives its [`rates`].
fn paced_upload() -> (f64, f64) {
    let (rig, array) = (Rig::new(), Array::new(&[16, 1000, 1000], &[1, 1000, 1000]));
    array.write(rig.sandbox.path("in"));
    let uploads = AtomicUsize::new(0);
    let proxy = Proxy::start(rig.address, move |request| {
        let fails = is_chunk_upload(request) && uploads.fetch_add(1, SeqCst) < 2;
        if fails { Action::Refuse(500, "InternalError") } else { Action::Pass }
    });
    rig.upload(&proxy, "--chunks 16,500,500 --max-bandwidth 8MB/s").succeeds();
    rates(&proxy.log().uploaded)
}

#[test]
fn uploads_and_their_retries_stay_under_the_ceiling() {
    let (mean, _) = paced_upload();
    assert!(mean <= 1.05, "{mean}");
}

#[test]
#[ignore = "needs an idle machine"]
fn paced_transfers_are_smooth_and_use_their_bandwidth() {
    let rig = Rig::new();
    Array::new(&[64, 500, 500], &[1, 500, 500]).write(rig.sandbox.path("in"));
    let proxy = Proxy::start(rig.address, |_| Action::Pass);
    rig.upload(&proxy, "--chunks 1,500,500").succeeds();
    let source = format!("--source {}/out --endpoint {}", rig.root, proxy.endpoint());
    rig.sandbox.run(&format!("{source} --target back --chunks 2,500,500 --max-read-bandwidth 8MB/s")).succeeds();
    for (mean, peak) in [paced_upload(), rates(&proxy.log().downloaded)] {
        println!("mean {mean:.3} and busiest second {peak:.3} of the ceiling");
        assert!((0.85..=1.05).contains(&mean) && peak <= 1.3);
    }
}

#[test]
fn nineteen_tasks_share_a_store_with_eight_slots() {
    let (rig, array) = (Rig::new(), Array::new(&[38, 40, 50], &[2, 40, 50]));
    array.write(rig.sandbox.path("in"));
    let proxy = Proxy::small(rig.address, 8, Duration::from_millis(50));
    let job = format!("--source in --target {}/out --endpoint {} --chunks 2,10,10", rig.root, proxy.endpoint());
    let start = |id| rig.sandbox.start(&format!("{job} --tasks 19 --task-id {id} --max-mem 200MB"));
    for task in (0..19).map(start).collect::<Vec<_>>() {
        Run::wait(task).succeeds();
    }
    let (refused, all) = (proxy.count(|_, action| *action != Action::Pass), proxy.count(|_, _| true));
    println!("{refused} of {all} requests refused");
    assert!(refused * 100 <= all * 35);
    rig.assert_out(&array, &[2, 10, 10]);
}

#[test]
fn a_store_that_stays_down_exits_75_a_full_one_exits_1_and_both_resume() {
    let rig = Rig::new();
    let array = small_source(&rig.sandbox);
    let refusing = |status, code| {
        let rule =
            move |request: &Request| if is_chunk_upload(request) { Action::Refuse(status, code) } else { Action::Pass };
        Proxy::start(rig.address, rule)
    };
    rig.upload(&refusing(503, "SlowDown"), "--chunks 12,5,5 --retry-for 2s").exits(75).says("SlowDown");
    rig.upload(&refusing(403, "QuotaExceeded"), "--chunks 12,5,5").exits(1).says("quota");
    assert_eq!(rig.reported("retries"), 0);
    rig.upload(&Proxy::start(rig.address, |_| Action::Pass), "--chunks 12,5,5").succeeds();
    rig.assert_out(&array, &[12, 5, 5]);
}

#[test]
fn only_a_missing_key_is_fill() {
    let rig = Rig::new();
    small_source(&rig.sandbox);
    rig.upload(&Proxy::start(rig.address, |_| Action::Pass), "--chunks 1,20,30").succeeds();
    for (status, code) in [(403, "AccessDenied"), (404, "NoSuchBucket")] {
        let proxy = Proxy::start(rig.address, move |request| {
            if request.target.ends_with("/3.0.0") { Action::Refuse(status, code) } else { Action::Pass }
        });
        let source = format!("--source {}/out --endpoint {}", rig.root, proxy.endpoint());
        rig.sandbox.run(&format!("{source} --target back --chunks 12,5,5")).exits(1).says("3.0.0");
        assert!(!crate::support::opens(rig.sandbox.path("back")));
    }
}
