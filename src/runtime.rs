//! Running a job's future: from blocking code, under an observer, until it is cancelled.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::events::{Cancel, Meter, Progress, Report};
use crate::units::MIB;
use crate::{machine, workers};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const WINDING_DOWN: Duration = Duration::from_millis(100);
/// A cap has room for more than the fewest I/O threads once it has this much for each worker.
const MEMORY_A_WORKER: u64 = 24 * MIB;

pub type Observer = Arc<dyn Fn(&Progress) + Send + Sync>;

/// Runs `work` on a runtime of its own. A separate thread drives it, so the caller may be inside another runtime.
pub fn block_on<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    block_on_beside(1, work)
}

/// The same for a job with these limits, whose I/O threads must keep up with its workers.
pub fn block_on_job<T: Send>(
    threads: Option<usize>,
    max_mem: Option<u64>,
    work: impl Future<Output = Result<T>> + Send,
) -> Result<T> {
    let threads = threads.map_or_else(|| machine::cpus().amount, |threads| threads as u64);
    let allowed = machine::memory(threads as usize).map_or(0, |memory| memory.amount);
    block_on_beside(threads.min(allowed.min(max_mem.unwrap_or(allowed)) / MEMORY_A_WORKER) as usize, work)
}

fn block_on_beside<T: Send>(workers: usize, work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let work = Box::pin(work);
    let log = tracing::dispatcher::get_default(Clone::clone);
    let drive = move || {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            // One does TLS for about as many bytes as four workers code.
            .worker_threads((workers / 4).clamp(2, 16))
            .max_blocking_threads(workers.clamp(16, 128))
            .thread_stack_size(workers::STACK_SIZE)
            .thread_name("rechunk-io")
            .enable_all()
            .build()
            .map_err(|error| Error::system("start the I/O threads", error))?;
        let outcome = tracing::dispatcher::with_default(&log, || runtime.block_on(work));
        // Tasks that were cut off remove their files as they are dropped. But a read on a hung file system must not
        // hold up a cancelled run.
        runtime.shutdown_timeout(if outcome.is_ok() { Duration::ZERO } else { WINDING_DOWN });
        outcome
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("rechunk-job".to_owned()).stack_size(4 * workers::STACK_SIZE);
        let running = thread.spawn_scoped(scope, drive).map_err(|error| Error::system("start a thread", error))?;
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Drops `work` as soon as `cancel` fires.
pub async fn until<T>(cancel: &Cancel, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        () = cancel.0.cancelled() => Err(Error::Cancelled),
        outcome = Box::pin(work) => outcome,
    }
}

/// Shows `meter` to the observer while `work` runs, and once more at its end. `work` says whether the target is complete.
pub async fn observed(
    meter: &Meter,
    observer: Option<&Observer>,
    work: impl Future<Output = Result<bool>>,
) -> Result<Report> {
    let started = Instant::now();
    let mut work = Box::pin(work);
    let outcome = loop {
        tokio::select! {
            outcome = &mut work => break outcome,
            () = tokio::time::sleep(PROGRESS_INTERVAL), if observer.is_some() => {
                observer.inspect(|observe| observe(&meter.progress(started)));
            }
        }
    };
    let mut last = meter.progress(started);
    last.report.complete = matches!(outcome, Ok(true));
    observer.inspect(|observe| observe(&last));
    outcome.map(|_| last.report)
}
