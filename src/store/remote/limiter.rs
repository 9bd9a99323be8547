//! How many requests a store gets at once.
//!
//! The window grows with successes and shrinks with refusals. Below one it is a pause between requests, so that
//! more processes than the store has slots can share it without talking to each other. To one process, a store that
//! others overload looks just like one that fails at random; only the share of refusals tells them apart. So a
//! refusal changes nothing while that share is small, and beyond that shrinks the window by more the larger it is. The
//! window settles where about a quarter of requests are refused. The constants are fitted to the simulated stores in
//! the tests.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::budget::lock;

const FIRST_WINDOW: f64 = 8.0;
const LEAST_WINDOW: f64 = 1.0 / 32.0;
/// The window goes past this only while that raises throughput.
const FIRST_CEILING: f64 = 32.0;
/// The share of refusals is taken over about this many answers.
const MEMORY: f64 = 60.0;
/// Up to this share, refusals are taken for chance.
const TOLERATED_SHARE: f64 = 0.16;
/// How much more is put down to chance while there are few answers.
const DOUBT: f64 = 0.7;
/// So many successes in a row show that an overload is over.
const RECOVERED: u32 = 12;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Limiter {
    state: Mutex<State>,
    /// Admits in order of arrival. Only its holder waits for `changed`.
    queue: tokio::sync::Mutex<()>,
    changed: Notify,
}

struct State {
    window: f64,
    in_flight: usize,
    /// Requests in flight or waiting.
    demand: usize,
    not_before: Instant,
    latency: Duration,
    answers: f64,
    refused_share: f64,
    ever_overloaded: bool,
    streak: u32,
    ceiling: Ceiling,
}

/// Doubles while that raises throughput, steps back when it does not, and tries again later.
struct Ceiling {
    value: f64,
    max: f64,
    since: Instant,
    requests: f64,
    /// Requests a second before the last doubling, while that is on trial.
    before: Option<f64>,
    rest: u32,
}

impl Limiter {
    pub fn new(max_requests: usize) -> Self {
        let (max, now) = (max_requests.max(1) as f64, Instant::now());
        let state = State {
            window: FIRST_WINDOW.min(max),
            in_flight: 0,
            demand: 0,
            not_before: now,
            latency: Duration::from_millis(100),
            // As if two had gone well, so that a refusal of the very first is not the whole story.
            answers: 2.0,
            refused_share: 0.0,
            ever_overloaded: false,
            streak: 0,
            ceiling: Ceiling { value: FIRST_CEILING.min(max), max, since: now, requests: 0.0, before: None, rest: 0 },
        };
        Self { state: Mutex::new(state), queue: tokio::sync::Mutex::new(()), changed: Notify::new() }
    }

    pub async fn admit(&self) -> Slot<'_> {
        lock(&self.state).demand += 1;
        let mut slot = Slot { limiter: self, started: None };
        let _first = self.queue.lock().await;
        loop {
            let now = Instant::now();
            let wake = {
                let mut state = lock(&self.state);
                let has_room = state.in_flight < (state.window as usize).max(1);
                if has_room && now >= state.not_before {
                    state.in_flight += 1;
                    slot.started = Some(now);
                    return slot;
                }
                has_room.then_some(state.not_before)
            };
            match wake {
                Some(wake) => tokio::time::sleep_until(wake).await,
                None => self.changed.notified().await,
            }
        }
    }
}

/// Leave for one request. Dropped without a verdict, it changes nothing.
pub struct Slot<'a> {
    limiter: &'a Limiter,
    started: Option<Instant>,
}

impl Slot<'_> {
    pub fn served(self) {
        let mut state = lock(&self.limiter.state);
        let took = self.started.map_or(Duration::ZERO, |started| started.elapsed());
        state.latency = (state.latency * 3 + took.min(Duration::from_secs(1))) / 4;
        state.count(0.0);
        state.streak = state.streak.saturating_add(1);
        let is_full = state.demand as f64 > state.ceiling.value && state.window >= state.ceiling.value;
        state.ceiling.served(is_full);
        // A window that is not used proves nothing about a larger one.
        if state.demand as f64 * 2.0 >= state.window {
            // A small window grows faster for its size, or the processes that lost early would stay behind.
            let scale = state.window.max(state.window.powf(0.25));
            let step = match (state.ever_overloaded, state.streak) {
                (false, _) => 2.0,
                (true, ..RECOVERED) => (scale * 0.13).min(0.7),
                (true, _) => (scale * 0.3).min(1.0),
            };
            state.window += step;
        }
        state.window = state.window.min(state.ceiling.value);
        state.pause();
    }

    /// The store said that it is busy, or did not answer in time.
    pub fn refused(self) {
        let mut state = lock(&self.limiter.state);
        state.count(1.0);
        let excess = state.refused_share - state.share_by_chance();
        if excess <= 0.0 {
            return;
        }
        state.streak = 0;
        if !std::mem::replace(&mut state.ever_overloaded, true) {
            state.window = state.window.min(state.in_flight as f64);
        }
        // The rest of a burst that was sent under a larger window must not shrink it again and again.
        if state.in_flight as f64 <= state.window.max(1.0) * 2.0 {
            let cut = (0.08 + 2.5 * (state.refused_share - TOLERATED_SHARE)).min(0.5);
            state.window = (state.window * (1.0 - cut)).max(LEAST_WINDOW);
        }
        state.pause();
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.limiter.state);
        state.demand -= 1;
        state.in_flight -= usize::from(self.started.is_some());
        self.limiter.changed.notify_one();
    }
}

impl State {
    fn count(&mut self, refused: f64) {
        self.answers = (self.answers + 1.0).min(MEMORY);
        self.refused_share += (refused - self.refused_share) / self.answers;
    }

    /// The highest share of refusals that chance explains. A few answers say less than many.
    fn share_by_chance(&self) -> f64 {
        TOLERATED_SHARE + DOUBT * (self.answers.sqrt().recip() - MEMORY.sqrt().recip())
    }

    fn pause(&mut self) {
        if self.window < 1.0 {
            let pause = self.latency.mul_f64((1.0 / self.window - 1.0) * (0.5 + fastrand::f64()));
            self.not_before = Instant::now() + pause.min(LONGEST_PAUSE);
        }
    }
}

impl Ceiling {
    /// Throughput is measured over rounds in which the ceiling, and nothing else, held requests back.
    fn served(&mut self, is_full: bool) {
        self.requests += 1.0;
        if is_full && self.requests < self.value * 2.0 {
            return;
        }
        let rate = self.requests / self.since.elapsed().as_secs_f64().max(1e-6);
        (self.since, self.requests) = (Instant::now(), 0.0);
        match self.before {
            _ if !is_full => {}
            Some(before) if rate < before * 1.1 => {
                (self.value, self.before, self.rest) = ((self.value / 2.0).max(FIRST_CEILING), None, 16);
            }
            _ if self.rest > 0 => self.rest -= 1,
            _ => {
                self.before = (self.value < self.max).then_some(rate);
                self.value = (self.value * 2.0).min(self.max);
            }
        }
    }
}
