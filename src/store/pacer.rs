//! A ceiling on bytes per second.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use crate::budget::lock;
use crate::units::KIB;

/// The downloads under way may add up to this many milliseconds at the full rate.
const BACKLOG_MS: u32 = 200;

/// Unused bandwidth is kept for this long, which also makes up for timers that fire late.
const CREDIT: Duration = Duration::from_millis(100);

/// Clones share one ceiling.
#[derive(Debug, Clone)]
pub(crate) struct Pacer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    rate: u64,
    /// When all the bytes admitted so far will have passed.
    booked_until: Mutex<Instant>,
    backlog: Arc<Semaphore>,
    usual_download: AtomicU64,
}

impl Pacer {
    pub fn new(bytes_per_second: u64) -> Self {
        let rate = bytes_per_second.clamp(1, 1 << 40);
        let booked_until = Mutex::new(Instant::now());
        let backlog = Arc::new(Semaphore::new(BACKLOG_MS as usize));
        Self(Arc::new(Shared { rate, booked_until, backlog, usual_download: AtomicU64::new(rate) }))
    }

    /// How much to send at once: so little that every connection has its turn often.
    pub(super) fn step(&self) -> usize {
        (self.0.rate / 200).clamp(1, 256 * KIB) as usize
    }

    /// Waits until `bytes` more may pass.
    pub(super) async fn pass(&self, bytes: usize) {
        let turn = {
            let (mut booked_until, now) = (lock(&self.0.booked_until), Instant::now());
            let start = now.checked_sub(CREDIT).unwrap_or(now).max(*booked_until);
            *booked_until = start + Duration::from_secs_f64(bytes as f64 / self.0.rate as f64);
            *booked_until
        };
        sleep_until(turn).await;
    }

    /// Waits for a download's turn. Each one starts with a burst into the socket's buffer, which reading slowly
    /// cannot hold back, so only as many run as it takes to fill the rate, and at least two.
    pub(super) async fn admit_download(&self) -> Option<OwnedSemaphorePermit> {
        let takes_ms = self.0.usual_download.load(Relaxed).saturating_mul(1000) / self.0.rate;
        self.0.backlog.clone().acquire_many_owned(takes_ms.clamp(1, u64::from(BACKLOG_MS / 2)) as u32).await.ok()
    }

    /// Notes the size of a download. The estimate rises at once and falls slowly.
    pub(super) fn downloaded(&self, bytes: u64) {
        let usual = self.0.usual_download.load(Relaxed);
        self.0.usual_download.store(bytes.max(usual - usual / 8), Relaxed);
    }
}

pub async fn pace(pacer: Option<&Pacer>, bytes: usize) {
    if let Some(pacer) = pacer {
        pacer.pass(bytes).await;
    }
}
