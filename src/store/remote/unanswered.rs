//! A server that has all of a write carries it out, whether or not anyone waits for the answer.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio_util::task::TaskTracker;

const PATIENCE: Duration = Duration::from_millis(1500);

/// A write on its way. If it is dropped once all of it is sent, its answer is still waited for, among the run's
/// `writes`. Otherwise its connection is cut, and it comes to nothing.
pub struct Unanswered<T: Send + 'static> {
    answer: Option<BoxFuture<'static, T>>,
    unsent: Arc<AtomicU64>,
    writes: TaskTracker,
}

impl<T: Send> Unanswered<T> {
    pub fn new(answer: impl Future<Output = T> + Send + 'static, unsent: Arc<AtomicU64>, writes: &TaskTracker) -> Self {
        Self { answer: Some(Box::pin(answer)), unsent, writes: writes.clone() }
    }

    pub async fn answer(mut self) -> T {
        let answer = self.answer.as_mut().expect("it is taken only below, and on drop").await;
        self.answer = None;
        answer
    }
}

impl<T: Send> Drop for Unanswered<T> {
    fn drop(&mut self) {
        let sent = self.answer.take().filter(|_| self.unsent.load(Relaxed) == 0);
        if let (Some(answer), Ok(runtime)) = (sent, tokio::runtime::Handle::try_current()) {
            self.writes.spawn_on(async { drop(tokio::time::timeout(PATIENCE, answer).await) }, &runtime);
        }
    }
}
