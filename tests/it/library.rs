//! The public API, as another crate uses it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rechunk::ndarray::{Array2, Array3, s};
use rechunk::object_store::{ObjectStore, memory::InMemory};
use rechunk::{
    Access, Cancel, Error, ErrorKind, Job, Location, Progress, Rate, Recorded, Selection, Size, Stage, TaskState,
};

use crate::support::{Action, Array, Proxy, S3, Sandbox, files_under, opens, write_group};

const MEMORY: Size = Size(200_000_000);

fn values() -> Array3<i32> {
    Array3::from_shape_fn((12, 10, 14), |(t, y, x)| (t * 10_000 + y * 100 + x) as i32 + 1)
}

/// A source in the caller's own store, a target beside it, and the job from one to the other.
fn in_memory() -> (Job, Location, Arc<dyn ObjectStore>) {
    let store: Arc<dyn ObjectStore> = Arc::new(InMemory::new());
    let [source, target] = ["maps", "series"].map(|name| Location::in_store(store.clone(), name));
    rechunk::write_array(source.clone(), &values(), &[1, 10, 14], &["time", "y", "x"]).unwrap();
    (Job::new(source, target.clone()).chunks("time=-1,y=4,x=4".parse().unwrap()).max_mem(MEMORY), target, store)
}

fn read_all(target: &Location) -> rechunk::ndarray::ArrayD<i32> {
    rechunk::read_region(target.clone(), &[0..12, 0..10, 0..14]).unwrap()
}

#[test]
fn the_time_left_under_a_throttle_is_that_of_the_bytes_left() {
    let (job, ..) = in_memory();
    let seen = Arc::new(Mutex::new(None));
    let latest = seen.clone();
    let observer = move |progress: &Progress| {
        if let Some(left) = progress.throttled_seconds.filter(|&left| left > 0.0) {
            *latest.lock().unwrap() = Some(left * 5000.0 + progress.report.bytes_written as f64);
        }
    };
    let job = job.compressor("none".parse().unwrap()).max_bandwidth(Rate(5000));
    let (written, expected) = (job.observe(observer).run().unwrap().bytes_written, seen.lock().unwrap().unwrap());
    assert!((expected / written as f64 - 1.0).abs() < 0.1, "{expected} bytes were expected, and {written} written");
}

#[test]
fn a_run_makes_the_requests_that_its_plan_predicts() {
    let (job, target, _) = in_memory();
    let (plan, report) = (job.plan().unwrap(), job.run().unwrap());
    assert_eq!((plan.read_requests, plan.write_requests, plan.source_read_factor), (12, 12, 1.0));
    assert_eq!((report.read_requests, report.write_requests, report.complete), (12, 12, true));
    assert_eq!(read_all(&target), values().into_dyn());
    assert_eq!(rechunk::info(target).unwrap().arrays[0].chunks, [12, 4, 4]);
    assert_eq!(job.run().unwrap().objects_resumed, 12);
}

#[tokio::test]
async fn both_forms_work_inside_a_runtime() {
    let (job, target, _) = in_memory();
    let job = job.select(Selection::by_index("time=2:7").unwrap());
    assert!(job.run().unwrap().complete);
    tokio::spawn(async move { job.verify_async().await }).await.unwrap().unwrap();
    let found = rechunk::read_region_async::<i32>(target, &[0..5, 3..4, 0..14]).await.unwrap();
    assert_eq!(found, values().slice(s![2..7, 3..4, ..]).into_dyn());
}

#[test]
fn tasks_run_one_at_a_time_and_show_in_the_status() {
    let (job, target, store) = in_memory();
    let shared = Location::in_store(store, "shared");
    let job = job.tasks(3).task_base(1).shared_scratch(shared.clone());
    let plan = job.init().unwrap();
    assert_eq!((plan.tasks, plan.stages, plan.source_read_factor), (3, 2, 1.0));
    let recorded = Recorded::new(target.clone()).shared_scratch(shared);
    let run = |stage, id| job.clone().stage(stage).task_id(id).run();

    run(Stage::Scatter, 2).unwrap();
    assert_eq!(recorded.status().unwrap().scatter_missing, [1, 3]);
    assert!(matches!(run(Stage::Gather, 2), Err(Error::NotReady { .. })));
    job.clone().stage(Stage::Scatter).run().unwrap();
    assert!(!run(Stage::Gather, 3).unwrap().complete);
    let status = recorded.status().unwrap();
    assert_eq!((status.done, status.missing, status.resubmit.as_str()), (vec![3], vec![1, 2], "--array=1-2"));
    assert_eq!(status.details.iter().filter(|task| task.state == TaskState::Done).count(), 4);
    assert_eq!(recorded.finalize().unwrap_err().kind(), ErrorKind::Refused);

    assert!(!run(Stage::Gather, 1).unwrap().complete && run(Stage::Gather, 2).unwrap().complete);
    assert_eq!(read_all(&target), values().into_dyn());
}

/// A job that takes a few seconds.
fn slow(sandbox: &Sandbox) -> (Array, Job) {
    let array = Array::new(&[32, 65_536], &[1, 65_536]);
    array.write(sandbox.path("in"));
    (array, Job::new(sandbox.path("in"), sandbox.path("out")).chunks("-1,2048".parse().unwrap()).max_mem(MEMORY))
}

#[test]
fn an_observer_can_cancel_and_hears_of_the_end() {
    let sandbox = Sandbox::new();
    let (array, job) = slow(&sandbox);
    let (cancel, seen) = (Cancel::new(), Arc::new(Mutex::new(Vec::<Progress>::new())));
    let (stop, log) = (cancel.clone(), seen.clone());
    let watched = job.clone().max_bandwidth(Rate(1_000_000)).cancel(cancel).observe(move |progress| {
        log.lock().unwrap().push(progress.clone());
        if progress.report.objects_written > 0 {
            stop.cancel();
        }
    });
    assert_eq!(watched.run().unwrap_err().kind(), ErrorKind::Cancelled);
    let last = seen.lock().unwrap().pop().unwrap();
    assert!(0 < last.done && last.done < last.total && !last.report.complete, "{last:?}");
    assert!(!opens(sandbox.path("out")));

    assert!(job.run().unwrap().objects_resumed >= last.report.objects_written);
    array.assert_at(sandbox.path("out"), &[32, 2048]);
}

#[test]
fn a_cancelled_run_waits_for_the_uploads_that_its_server_already_has() {
    let mut sandbox = Sandbox::new();
    let (s3, cancel) = (S3::start(&mut sandbox), Cancel::new());
    Array::new(&[8, 64], &[1, 64]).write(sandbox.path("in"));
    let stop = cancel.clone();
    let proxy = Proxy::start(s3.address, move |request| {
        if request.method == "PUT" && request.target.contains("/out/") && !request.target.contains("rechunk") {
            std::thread::sleep(Duration::from_millis(100));
            stop.cancel();
            std::thread::sleep(Duration::from_millis(300));
        }
        Action::Pass
    });
    let keys =
        Access::default().variable("AWS_ACCESS_KEY_ID", S3::KEY_ID).variable("AWS_SECRET_ACCESS_KEY", S3::SECRET);
    let target = "s3://bucket/out".parse::<Location>().unwrap().with_access(keys.endpoint(proxy.endpoint()));
    let job = Job::new(sandbox.path("in"), target).state(sandbox.path("record")).max_mem(MEMORY);
    let job = job.chunks("-1,-1".parse().unwrap());
    assert_eq!(job.clone().cancel(cancel).run().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(files_under(s3.path("out")).len(), 1);
    assert_eq!(job.run().unwrap().objects_resumed, 1);
    assert!(!std::fs::read_to_string(sandbox.path("record/job.json")).unwrap().contains(S3::SECRET));
}

#[tokio::test]
async fn a_dropped_run_does_not_count_as_running() {
    let sandbox = Sandbox::new();
    let (array, job) = slow(&sandbox);
    let paced = job.clone().max_bandwidth(Rate(1_000_000));
    let recorded = Recorded::new(sandbox.path("out"));
    let running = async {
        while !recorded.status_async().await.is_ok_and(|status| status.running == [0]) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        outcome = paced.run_async() => panic!("it ended first: {outcome:?}"),
        () = running => {}
    }
    assert_eq!(recorded.status_async().await.unwrap().details[0].state, TaskState::Failed);
    job.run_async().await.unwrap();
    array.assert_at(sandbox.path("out"), &[32, 2048]);
}

#[test]
fn arrays_are_written_only_to_empty_places_and_read_as_their_own_type() {
    let sandbox = Sandbox::new();
    let path = sandbox.path("a");
    let values = Array2::from_shape_fn((5, 7), |(y, x)| (y * 7 + x) as f64 - 0.5);
    rechunk::write_array(&path, &values.t(), &[3, 3], &[]).unwrap();
    assert_eq!(rechunk::read_region::<f64>(&path, &[0..7, 0..5]).unwrap(), values.t().into_dyn());

    let refusal = |outcome: rechunk::Result<()>| outcome.unwrap_err().to_string();
    assert!(refusal(rechunk::write_array(&path, &values, &[3, 3], &[])).contains("in the way"));
    assert!(refusal(rechunk::write_array(sandbox.path("b"), &values, &[3], &[])).contains("(5, 7)"));
    assert!(refusal(rechunk::write_array(sandbox.path("b"), &values, &[0, 1], &[])).contains("(0, 1)"));
    assert!(refusal(rechunk::read_region::<i64>(&path, &[0..1, 0..1]).map(drop)).contains("<f8"));
    assert!(refusal(rechunk::read_region::<f64>(&path, &[0..8, 0..1]).map(drop)).contains("(7, 5)"));
}

#[test]
fn a_million_chunks_of_which_a_hundred_exist_cost_a_hundred_reads() {
    let sandbox = Sandbox::new();
    let source = sandbox.path("in");
    Array::new(&[4, 4], &[4, 4]).write(&source);
    let mut metadata = sandbox.read_json("in/.zarray");
    metadata["shape"] = serde_json::json!([4000, 4000]);
    std::fs::write(source.join(".zarray"), metadata.to_string()).unwrap();
    for n in 1..100 {
        std::fs::copy(source.join("0.0"), source.join(format!("{}.{}", n * 10, n * 37 % 1000))).unwrap();
    }
    let job = Job::new(&source, sandbox.path("out")).chunks("2,8".parse().unwrap()).max_mem(MEMORY);
    let report = job.run().unwrap();
    assert_eq!((report.read_requests, report.objects_written, report.objects_empty), (100, 200, 999_800));
    assert_eq!(files_under(sandbox.path("out")).len(), 201);
    assert_eq!(job.verify().unwrap().read_requests, 100);
}

#[test]
fn two_thousand_small_arrays_cost_their_own_chunks_and_no_more() {
    let sandbox = Sandbox::new();
    let array = Array::new(&[4, 6], &[2, 6]).dims(&["t", "x"]);
    let names: Vec<String> = (0..2000).map(|n| format!("v{n}")).collect();
    write_group(sandbox.path("in"), &names.iter().map(|name| (name.as_str(), &array)).collect::<Vec<_>>());
    let job = Job::new(sandbox.path("in"), sandbox.path("out")).chunks("t=-1".parse().unwrap()).max_mem(MEMORY);
    let report = job.run().unwrap();
    assert_eq!((report.read_requests, report.write_requests), (4000, 2000));
    names.iter().for_each(|name| array.assert_at(sandbox.path("out").join(name), &[4, 6]));
}
