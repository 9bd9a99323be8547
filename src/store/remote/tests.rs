//! The retry loop and the limiter against simulated stores, on a simulated clock.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::answer::Answer;
use super::failure::Failure;
use super::retry::{Pulse, Retrier};
use crate::store::policy::Policy;

const LATENCY: Duration = Duration::from_millis(50);

fn answer(status: u16, code: &str) -> Failure {
    Failure::Answer(Answer { status, code: code.into(), ..Answer::default() })
}

fn retrier(max_requests: usize) -> Retrier {
    Retrier::new("target", &Policy { max_requests, retry_for: Duration::from_mins(5), ..Policy::default() }, true)
}

/// A few requests in turn, as a job starts, and then `count` as fast as they are admitted.
async fn job(max_requests: usize, count: usize, serve: impl AsyncFn() -> Result<(), Failure>) {
    let retrier = retrier(max_requests);
    for (count, at_once) in [(3, 1), (count, 1000)] {
        stream::iter(0..count).for_each_concurrent(at_once, async |_| retrier.run(|| serve()).await.unwrap()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn processes_share_a_small_store_with_few_refusals_and_keep_it_busy() {
    for (processes, each, most_refused) in [(19, 20, 0.3), (19, 300, 0.28), (1, 2000, 0.28), (100, 100, 0.4)] {
        fastrand::seed(1);
        let (slots, refused, start) = (Semaphore::new(8), Cell::new(0.0), Instant::now());
        let serve = async || {
            let slot = slots.try_acquire();
            sleep(if slot.is_ok() { LATENCY } else { Duration::from_millis(1) }).await;
            slot.map(drop).map_err(|_| answer(503, "SlowDown")).inspect_err(|_| refused.set(refused.get() + 1.0))
        };
        join_all((0..processes).map(|_| job(64, each, &serve))).await;
        let served = (processes * (each + 3)) as f64;
        let share = refused.get() / (refused.get() + served);
        let busy = served / 8.0 * LATENCY.div_duration_f64(start.elapsed());
        assert!(share < most_refused && busy > 0.3, "{processes} x {each}: {share:.2} refused, {busy:.2} busy");
    }
}

/// The mean number of successful requests in flight.
async fn concurrency(count: usize, failing: f64, seed: u64) -> f64 {
    fastrand::seed(seed);
    let start = Instant::now();
    job(128, count, async || {
        sleep(LATENCY).await;
        if fastrand::f64() < failing { Err(answer(503, "SlowDown")) } else { Ok(()) }
    })
    .await;
    count as f64 * LATENCY.div_duration_f64(start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn latency_is_hidden_even_when_requests_fail_at_random() {
    let healthy = concurrency(2000, 0.0, 2).await;
    assert!(healthy > 70.0, "{healthy:.1} in flight");
    for (failing, least) in [(0.1, healthy / 2.0), (0.2, 2.0)] {
        let mut mean = 0.0;
        for seed in 0..8 {
            mean += concurrency(2000, failing, seed).await / 8.0;
        }
        assert!(mean > least, "{mean:.1} in flight with {failing} failing");
    }
}

#[tokio::test(start_paused = true)]
async fn requests_stop_rising_when_throughput_does() {
    let (workers, in_flight, peak) = (Semaphore::new(8), Cell::new(0), Cell::new(0));
    job(512, 5000, async || {
        in_flight.set(in_flight.get() + 1);
        peak.set(peak.get().max(in_flight.get()));
        let _worker = workers.acquire().await;
        sleep(LATENCY).await;
        in_flight.set(in_flight.get() - 1);
        Ok(())
    })
    .await;
    assert!(peak.get() <= 128, "{}", peak.get());
}

#[tokio::test(start_paused = true)]
async fn patience_depends_on_what_the_store_says() {
    let waited = async |failure: Failure| {
        let gave_up = retrier(8).run(|| async { Err::<(), _>(failure.clone()) }).await.unwrap_err();
        gave_up.waited.map(|waited| waited.as_secs() / 10 * 10)
    };
    assert_eq!(waited(answer(403, "QuotaExceeded")).await, None);
    assert_eq!(waited(answer(404, "NoSuchBucket")).await, None);
    assert_eq!(waited(answer(400, "RequestTimeout")).await, Some(300));
    assert_eq!(waited(Failure::Connection("refused".into())).await, Some(30));
    assert!(!answer(404, "NoSuchBucket").is_absent() && answer(404, "NoSuchKey").is_absent());
}

#[tokio::test(start_paused = true)]
async fn a_refusal_without_a_reason_is_tried_again_but_not_for_long() {
    for (refusals, succeeds) in [(2, true), (9, false)] {
        let left = Cell::new(refusals);
        let attempt = || async { if left.replace(left.get() - 1) > 0 { Err(answer(400, "")) } else { Ok(()) } };
        assert_eq!(retrier(8).run(attempt).await.is_ok(), succeeds);
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured() {
    let ready = Instant::now() + Duration::from_mins(1);
    let busy = Answer { status: 429, retry_after: Some(Duration::from_mins(1)), ..Answer::default() };
    let attempts = Cell::new(0);
    let attempt = || async {
        attempts.set(attempts.get() + 1);
        if Instant::now() < ready { Err(Failure::Answer(busy.clone())) } else { Ok(()) }
    };
    retrier(8).run(attempt).await.unwrap();
    assert_eq!(attempts.get(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_slow_request_lives_and_a_silent_one_does_not() {
    let retrier = retrier(8);
    let slow = || async {
        for _ in 0..100 {
            sleep(Duration::from_secs(20)).await;
            Pulse::current().beat();
        }
        Pulse::current().excuse(sleep(Duration::from_hours(1))).await;
        Ok(())
    };
    retrier.run(slow).await.unwrap();
    let gave_up = retrier.run(std::future::pending::<Result<(), Failure>>).await.unwrap_err();
    assert!(matches!(gave_up.failure, Failure::Stalled(_)) && gave_up.waited.unwrap().as_secs() / 10 == 30);
}

#[tokio::test(start_paused = true)]
async fn one_broken_key_ends_the_run_while_others_succeed() {
    let retrier = retrier(8);
    let heartbeats = async {
        loop {
            retrier.run(|| async { Ok(()) }).await.unwrap();
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        result = retrier.run(|| async { Err::<(), _>(answer(500, "")) }) => assert!(result.unwrap_err().waited.is_some()),
        () = heartbeats => {}
    }
}
