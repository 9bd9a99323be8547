//! One retry loop for every request.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::answer::Answer;
use super::failure::Failure;
use super::limiter::Limiter;
use crate::budget::lock;
use crate::events::Meter;
use crate::store::credentials::{Identity, Seen};
use crate::store::policy::Policy;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How long an attempt may move no data. It doubles for a request that has run into it.
const FIRST_PATIENCE: Duration = Duration::from_secs(30);
/// An address that has never answered is more likely mistyped than down.
const FIRST_CONTACT: Duration = Duration::from_secs(30);
/// A request that fails this often while others succeed, for the whole retry period, never will succeed.
const HOPELESS: u32 = 30;
/// How long a new key is waited for, once one that worked is refused.
const KEY_PATIENCE: Duration = Duration::from_secs(30);
/// How many keys one request tries after its first.
const NEW_KEYS: u32 = 4;
/// How often a refusal without a reason is taken for a passing one.
const UNEXPLAINED: u32 = 4;

tokio::task_local! {
    /// Carries the current attempt's pulse through object_store to our HTTP client.
    pub static PULSE: Pulse;
}

/// When an attempt last moved data, or `None` while it is our own pacing that holds it up.
#[derive(Clone)]
pub struct Pulse(Arc<Mutex<Option<Instant>>>);

impl Pulse {
    fn new() -> Self {
        Self(Arc::new(Mutex::new(Some(Instant::now()))))
    }

    pub fn current() -> Self {
        PULSE.try_with(Self::clone).unwrap_or_else(|_| Self::new())
    }

    pub fn beat(&self) {
        *lock(&self.0) = Some(Instant::now());
    }

    /// Stops the clock while `wait` runs.
    pub async fn excuse<T>(&self, wait: impl Future<Output = T>) -> T {
        *lock(&self.0) = None;
        let output = wait.await;
        self.beat();
        output
    }

    async fn stopped_for(&self, patience: Duration) {
        loop {
            let deadline = lock(&self.0).unwrap_or_else(Instant::now) + patience;
            if deadline <= Instant::now() {
                return;
            }
            sleep_until(deadline).await;
        }
    }
}

/// The last failure of a request, and how long it was retried if that was worth doing.
#[derive(Debug)]
pub struct GaveUp {
    pub failure: Failure,
    pub waited: Option<Duration>,
}

impl GaveUp {
    pub fn at_once(failure: Failure) -> Self {
        Self { failure, waited: None }
    }
}

pub struct Retrier {
    role: &'static str,
    retry_for: Duration,
    /// Whether attempts report their progress. The caller's own store does not, so it is never timed out.
    watched: bool,
    limiter: Limiter,
    meter: Arc<Meter>,
    health: Mutex<Health>,
    identity: Identity,
}

#[derive(Default)]
struct Health {
    has_answered: bool,
    has_accepted_key: bool,
    last_success: Option<Instant>,
    failing_since: Option<Instant>,
}

impl Retrier {
    pub fn new(role: &'static str, policy: &Policy, watched: bool) -> Self {
        let (limiter, meter) = (Limiter::new(policy.max_requests), policy.meter.clone());
        let retry_for = policy.retry_for.min(Duration::from_hours(24 * 365));
        Self { role, retry_for, watched, limiter, meter, health: Mutex::default(), identity: Identity::default() }
    }

    /// Renews its key, and keeps its secrets out of the log.
    pub fn with_identity(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    /// Makes attempts until one succeeds, one fails for good, or the store has made no progress for too long.
    pub async fn run<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, GaveUp>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut patience = FIRST_PATIENCE;
        let mut first_failure = None;
        let (mut failures, mut new_keys, mut unexplained) = (0, 0, 0..UNEXPLAINED);
        loop {
            let slot = self.limiter.admit().await;
            let seen = match &self.identity.keys {
                Some(keys) => Box::pin(keys.ready()).await,
                None => Seen::default(),
            };
            // Boxed only now, so that the many requests that wait for a slot stay small.
            let result = Box::pin(self.watch(attempt(), patience.min(self.time_left()))).await;
            let failure = match result {
                Err(failure) if failure.is_transient() => failure,
                Err(failure)
                    if failure.is_unexplained() && !self.retry_for.is_zero() && unexplained.next().is_some() =>
                {
                    failure
                }
                settled => {
                    slot.served();
                    self.note_answer(settled.is_ok());
                    let failure = match settled {
                        Ok(value) => {
                            self.identity.keys.iter().for_each(|keys| keys.note_success(new_keys > 0));
                            return Ok(value);
                        }
                        Err(failure) => failure,
                    };
                    new_keys += 1;
                    if new_keys > NEW_KEYS || !Box::pin(self.has_another_key(seen, &failure)).await {
                        return Err(GaveUp::at_once(failure));
                    }
                    self.meter.retries.add(1);
                    continue;
                }
            };
            if failure.is_overload() {
                slot.refused()
            } else {
                drop(slot)
            }
            if matches!(failure, Failure::Stalled(_)) {
                patience = patience.saturating_mul(2);
            }
            failures += 1;
            let (waited, allowed) = self.note(&failure);
            let own_wait = first_failure.get_or_insert_with(Instant::now).elapsed();
            if waited >= allowed || (failures >= HOPELESS && own_wait >= allowed) {
                return Err(GaveUp { failure, waited: Some(waited.max(own_wait)) });
            }
            let pause = self.pause(&failure, failures).min(allowed - waited);
            let cause = self.identity.scrub(failure.to_string());
            tracing::debug!("the {} failed ({cause}); trying again in {pause:.1?}", self.role);
            self.meter.retrying(format!("{}: {cause}", self.role), pause);
            sleep(pause).await;
        }
    }

    fn note_answer(&self, is_success: bool) {
        let mut health = lock(&self.health);
        let has_accepted_key = health.has_accepted_key || is_success;
        *health =
            Health { has_answered: true, has_accepted_key, last_success: Some(Instant::now()), failing_since: None };
    }

    /// Whether the request was refused with a key that has a successor.
    async fn has_another_key(&self, refused: Seen, failure: &Failure) -> bool {
        let Some(keys) = self.identity.keys.as_ref().filter(|keys| keys.can_change()) else { return false };
        // A key that works at another store may be unknown at this one, but it does not expire only here.
        let may_have_expired = failure.is_unexplained() || failure.answer().is_some_and(Answer::is_expiry);
        let has_worked = lock(&self.health).has_accepted_key || may_have_expired && keys.has_worked();
        let wait = || keys.await_another(refused, KEY_PATIENCE.min(self.retry_for));
        match failure.blames_key() {
            true if has_worked => wait().await,
            true => keys.replace(refused, true).await,
            // Some stores say no more than this of a key that has expired. A source that fails is being rewritten.
            false if failure.has_status(403) => {
                keys.replace(refused, false).await || has_worked && keys.problem().is_some() && wait().await
            }
            false => false,
        }
    }

    async fn watch<T>(
        &self,
        attempt: impl Future<Output = Result<T, Failure>>,
        patience: Duration,
    ) -> Result<T, Failure> {
        let pulse = Pulse::new();
        tokio::select! {
            biased;
            result = PULSE.scope(pulse.clone(), attempt) => result,
            () = pulse.stopped_for(patience), if self.watched => Err(Failure::Stalled(patience)),
        }
    }

    fn allowed(&self, health: &Health) -> Duration {
        if health.has_answered { self.retry_for } else { self.retry_for.min(FIRST_CONTACT) }
    }

    /// What is left of the retry period, but enough for a healthy store to answer.
    fn time_left(&self) -> Duration {
        let health = lock(&self.health);
        let waited = health.failing_since.map_or(Duration::ZERO, |since| since.elapsed());
        let least = if self.retry_for.is_zero() { FIRST_PATIENCE } else { Duration::from_secs(2) };
        self.allowed(&health).saturating_sub(waited).max(least)
    }

    /// How long the store has made no progress, and how long it may.
    fn note(&self, failure: &Failure) -> (Duration, Duration) {
        let mut health = lock(&self.health);
        health.has_answered |= failure.answer().is_some();
        let now = Instant::now();
        let began = if let Failure::Stalled(time) = failure { now.checked_sub(*time).unwrap_or(now) } else { now };
        let began = health.last_success.map_or(began, |success| began.max(success));
        (health.failing_since.get_or_insert(began).elapsed(), self.allowed(&health))
    }

    fn pause(&self, failure: &Failure, failures: u32) -> Duration {
        let longest = LONGEST_PAUSE.min(self.retry_for / 4);
        let backoff = (FIRST_PAUSE * (1 << (failures - 1).min(10))).min(longest).mul_f64(0.5 + fastrand::f64());
        let asked = failure.answer().and_then(|answer| answer.retry_after).unwrap_or_default();
        // Added, so that clients which were all told the same time do not all come back at it.
        asked.saturating_add(backoff)
    }
}
