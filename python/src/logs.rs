//! The library's logs, kept until Python takes them.

use std::fmt::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::mailbox::lock;

/// Lines wait while Python is busy elsewhere. Past this many, only warnings do.
const MOST_WAITING: usize = 10_000;
const WARNING: u8 = 30;

/// Levels are those of Python's `logging`.
static LEAST_LEVEL: AtomicU8 = AtomicU8::new(WARNING);
static WAITING: Mutex<Vec<(u8, String)>> = Mutex::new(Vec::new());

/// What is global here is so only for this module, which has its own copy of `tracing` and of the standard library.
pub fn start() {
    // Only our own: the HTTP crates log headers, and with them credentials.
    let filter = Targets::new().with_target("rechunk", Level::DEBUG);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(filter).with(Keeper)).ok();
    // The HDF5 crate may panic on a damaged file, which the library reports as an error.
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().name() != Some("rechunk-scan") {
            usual(panic);
        }
    }));
}

#[pyfunction]
pub fn set_log_level(level: u64) {
    LEAST_LEVEL.store(level.try_into().unwrap_or(u8::MAX), Relaxed);
}

/// The level and the text of each line since the last call.
#[pyfunction]
pub fn take_logs() -> Vec<(u8, String)> {
    std::mem::take(&mut lock(&WAITING))
}

struct Keeper;

impl<S: Subscriber> Layer<S> for Keeper {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = match *event.metadata().level() {
            Level::ERROR => 40,
            Level::WARN => WARNING,
            Level::INFO => 20,
            _ => 10,
        };
        if level < LEAST_LEVEL.load(Relaxed) {
            return;
        }
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let name = if field.name() == "message" { String::new() } else { format!(" {field}=") };
            write!(text, "{name}{value:?}").ok();
        });
        let mut waiting = lock(&WAITING);
        if level >= WARNING || waiting.len() < MOST_WAITING {
            waiting.push((level, text));
        }
    }
}
