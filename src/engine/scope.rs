//! Tasks that fail together and end with their scope.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Scope {
    tracker: TaskTracker,
    stop: CancellationToken,
    failures: mpsc::Sender<Error>,
}

/// What a task will give. Dropping this leaves the task running.
pub struct Pending<T>(oneshot::Receiver<T>);

impl<T> Pending<T> {
    /// If the task fails, its own error is the one that the scope returns.
    pub async fn get(self) -> Result<T> {
        self.0.await.map_err(|_| Error::Cancelled)
    }
}

impl Scope {
    /// Runs `body`, then waits for all that it spawned. The first error stops everything.
    pub async fn run<F: Future<Output = Result<()>>>(body: impl FnOnce(Self) -> F) -> Result<()> {
        let (failures, mut failure) = mpsc::channel(1);
        let scope = Self { tracker: TaskTracker::new(), stop: CancellationToken::new(), failures };
        let _stop = scope.stop.clone().drop_guard();
        let all = async {
            body(scope.clone()).await?;
            scope.tracker.close();
            scope.tracker.wait().await;
            Ok(())
        };
        let outcome = tokio::select! {
            biased;
            Some(error) = failure.recv() => Err(error),
            outcome = all => outcome,
        };
        match failure.try_recv() {
            Ok(error) if matches!(outcome, Ok(()) | Err(Error::Cancelled)) => Err(error),
            _ => outcome,
        }
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Pending<T> {
        let (sender, receiver) = oneshot::channel();
        let failures = self.failures.clone();
        let work = Box::pin(work);
        self.tracker.spawn(self.stop.clone().run_until_cancelled_owned(async move {
            let panicked = |_| Err(Error::system("go on (this is a bug in rechunk)", "a task panicked"));
            // The error goes out before `sender` is dropped, so that it is ahead of the errors that it causes.
            match AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(panicked) {
                Ok(value) => drop(sender.send(value)),
                Err(error) => drop(failures.try_send(error)),
            }
        }));
        Pending(receiver)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn the_first_failure_is_reported_and_stops_the_rest() {
        let (held, released) = oneshot::channel::<()>();
        let outcome = Scope::run(|scope| async move {
            scope.spawn(async move {
                let _held = held;
                std::future::pending::<Result<()>>().await
            });
            scope.spawn(async { Err::<(), _>(Error::chunk("0.0", "damaged")) }).get().await
        });
        assert!(matches!(outcome.await, Err(Error::Chunk { .. })));
        assert!(released.await.is_err());
    }
}
