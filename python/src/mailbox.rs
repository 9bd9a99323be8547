//! What a call leaves for the Python thread that waits for it.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::request::Request;

#[derive(Default)]
pub struct Mailbox {
    mail: Mutex<Mail>,
    arrival: Condvar,
}

#[derive(Default)]
pub struct Mail {
    pub requests: Vec<Request>,
    /// The latest, as JSON.
    pub progress: Option<String>,
    /// As JSON. It comes last.
    pub outcome: Option<String>,
}

impl Mailbox {
    pub fn post(&self, add: impl FnOnce(&mut Mail)) {
        add(&mut lock(&self.mail));
        self.arrival.notify_all();
    }

    /// Waits for any mail, but no longer than `patience`. The outcome stays, for Python may be interrupted holding it.
    pub fn collect(&self, patience: Duration) -> Mail {
        let is_empty = |mail: &mut Mail| mail.requests.is_empty() && mail.progress.is_none() && mail.outcome.is_none();
        let waited = self.arrival.wait_timeout_while(lock(&self.mail), patience, is_empty);
        let (mut mail, _) = waited.unwrap_or_else(PoisonError::into_inner);
        Mail {
            requests: std::mem::take(&mut mail.requests),
            progress: mail.progress.take(),
            outcome: mail.outcome.clone(),
        }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
