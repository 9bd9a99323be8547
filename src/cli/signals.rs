//! SIGINT and SIGTERM end the process within two seconds, whatever the command is waiting for.

use std::time::Duration;

use rechunk::Cancel;
use tokio::signal::unix::{SignalKind, signal};

use super::failure::{Failure, Result, Signal};

/// How long a cancelled command may take to clean up. What it leaves, the next run sweeps.
const GRACE: Duration = Duration::from_millis(1500);

const INTERRUPT: Signal = Signal { name: "SIGINT", number: libc::SIGINT as u8 };
const TERMINATE: Signal = Signal { name: "SIGTERM", number: libc::SIGTERM as u8 };

/// Runs `command` on another thread. A signal cancels it; after the grace period, or at a second signal, it is left
/// behind for the end of the process to stop.
pub fn supervise(cancel: &Cancel, command: impl FnOnce() -> Result + Send + 'static) -> Result {
    let cannot_start = |error| Failure::Failed(format!("cannot start: {error}; raise `ulimit -v`, `-u` or `-n`"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
    runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot_start)?;
        let mut terminate = signal(SignalKind::terminate()).map_err(cannot_start)?;
        let mut next_signal = async || {
            tokio::select! {
                _ = interrupt.recv() => INTERRUPT,
                _ = terminate.recv() => TERMINATE,
            }
        };

        let (sender, mut outcome) = tokio::sync::oneshot::channel();
        let thread = std::thread::Builder::new().name("command".to_owned()).stack_size(8 << 20);
        thread.spawn(move || drop(sender.send(command()))).map_err(cannot_start)?;

        let signal = tokio::select! {
            biased;
            signal = next_signal() => signal,
            ended = &mut outcome => {
                return ended.unwrap_or_else(|_| Err(Failure::Failed("stopped by a bug in rechunk".to_owned())));
            }
        };
        cancel.cancel();
        tokio::select! {
            ended = tokio::time::timeout(GRACE, outcome) => match ended {
                Ok(Ok(Ok(()))) => Ok(()),
                _ => Err(Failure::Signalled(signal)),
            },
            _ = next_signal() => Err(Failure::Signalled(signal)),
        }
    })
}
