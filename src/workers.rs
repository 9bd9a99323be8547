//! The rayon pool of one run, and tokio tasks that end with their owner.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use crate::error::{Error, Result};

/// Smaller than the default, because `ulimit -v` counts every thread's whole stack.
pub const STACK_SIZE: usize = 1 << 20;

/// The threads that run codecs and copies. Never rayon's global pool, which belongs to the caller.
#[derive(Clone)]
pub struct Workers(Arc<rayon::ThreadPool>);

impl Workers {
    pub fn new(threads: usize) -> Result<(Self, Threads)> {
        let mut handles = Vec::new();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).spawn_handler(|thread| {
            let builder = std::thread::Builder::new().name(format!("rechunk-cpu-{}", thread.index()));
            builder.stack_size(STACK_SIZE).spawn(|| thread.run()).map(|handle| handles.push(handle))
        });
        let refused = |error| Error::system("start the worker threads", format!("{error}; lower --threads"));
        let pool = pool.build().map_err(refused)?;
        Ok((Self(Arc::new(pool)), Threads(handles)))
    }

    pub fn count(&self) -> usize {
        self.0.current_num_threads()
    }

    /// Runs `work` on a worker. Work that nobody waits for any more is skipped.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        self.0.spawn_fifo(move || {
            if !sender.is_closed() {
                sender.send(catch_unwind(AssertUnwindSafe(work))).ok();
            }
        });
        let outcome = receiver.await.map_err(|_| Error::Cancelled)?;
        outcome.unwrap_or_else(|_| Err(Error::system("go on (this is a bug in rechunk)", "a worker panicked")))
    }
}

/// The threads behind some [`Workers`].
pub struct Threads(Vec<std::thread::JoinHandle<()>>);

impl Threads {
    /// Waits until the workers have been dropped, and their threads have given back what they kept.
    pub async fn join(self) -> Result<()> {
        Ok(tokio::task::spawn_blocking(|| self.0.into_iter().for_each(|thread| drop(thread.join()))).await?)
    }
}

/// Work that runs by itself until it is joined or dropped.
pub struct Spawned<T>(AbortOnDropHandle<Result<T>>);

impl<T: Send + 'static> Spawned<T> {
    pub fn new(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(AbortOnDropHandle::new(tokio::spawn(work)))
    }

    pub async fn join(self) -> Result<T> {
        self.0.await?
    }
}
