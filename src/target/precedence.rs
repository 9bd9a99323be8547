//! Which of the tasks that start or end together writes the files that they all would.
//!
//! Any of them may, so nothing here bears on the result. But a key in a bucket may take only one write a second.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::claim::Claim;
use crate::error::Result;

/// The time that each sibling gets. One that saw no other has gone ahead at once, so even the first in line waits.
const ROUND: Duration = Duration::from_millis(1200);
/// Claims are not read, so those ahead may be of tasks that were killed.
const MOST_AHEAD: usize = 3;

#[derive(Default)]
pub struct Precedence {
    /// Once it has gone ahead, the others wait for this task.
    leads: AtomicBool,
}

impl Precedence {
    /// Waits while a sibling of `claim` may be about to do it. Returns whether it `is_done` by then.
    pub async fn give_way<F>(&self, claim: &Claim, is_done: impl Fn() -> F) -> Result<bool>
    where
        F: Future<Output = Result<bool>>,
    {
        let started = Instant::now();
        while !self.leads.load(Relaxed) {
            // In this order, because a sibling that has left may have done it first.
            let place = claim.place_in_line().await?;
            if is_done().await? {
                return Ok(true);
            }
            match place {
                Some(ahead) if started.elapsed() < ROUND * (1 + ahead.min(MOST_AHEAD) as u32) => {
                    tokio::time::sleep(ROUND / 5).await;
                }
                _ => self.leads.store(true, Relaxed),
            }
        }
        Ok(false)
    }
}
