//! What a command shares with `main`, which may have to finish without it after a signal.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rechunk::{Cancel, Progress, Report};
use serde::Serialize;

use super::args::{Arguments, JobArgs};
use super::failure::{Failure, Result};
use super::show::console;
use super::show::progress::Display;
use super::side_file;

#[derive(Clone)]
pub struct Context {
    pub cancel: Cancel,
    display: Arc<Mutex<Display>>,
    latest: Arc<Mutex<Report>>,
    report_file: Option<PathBuf>,
    /// What the report must not replace.
    kept: Vec<(&'static str, PathBuf)>,
    started: Instant,
}

#[derive(Serialize)]
struct ReportFile {
    #[serde(flatten)]
    figures: Report,
    commit: &'static str,
    exit_status: u8,
    error: Option<String>,
}

impl Context {
    pub fn start(arguments: &Arguments) -> Self {
        let display = Display::new(arguments.quiet);
        console::start_logging(arguments.verbose, arguments.quiet, display.bar());
        Self {
            cancel: Cancel::new(),
            display: Arc::new(Mutex::new(display)),
            latest: Arc::default(),
            report_file: arguments.job().and_then(|job| job.report.clone()),
            kept: arguments.job().map(JobArgs::local_paths).unwrap_or_default(),
            started: Instant::now(),
        }
    }

    /// Shows the progress, and keeps its figures for the report.
    pub fn observer(&self) -> impl Fn(&Progress) + Send + Sync + 'static {
        let context = self.clone();
        move |progress| {
            *lock(&context.latest) = progress.report.clone();
            lock(&context.display).show(progress);
        }
    }

    /// Takes the bar down, and keeps the final figures.
    pub fn ended(&self, report: &Report) {
        *lock(&self.latest) = report.clone();
        lock(&self.display).clear();
    }

    /// Refuses now a report that could not be written after a night's work.
    pub fn check_report_file(&self) -> Result {
        let Some(path) = &self.report_file else { return Ok(()) };
        side_file::problem(path, &self.kept).map_or(Ok(()), |problem| {
            Err(Failure::Refused(format!("cannot write --report {}: {problem}", path.display())))
        })
    }

    /// Says what went wrong, and writes the report.
    pub fn finish(&self, outcome: &Result, exit_status: u8) -> Result {
        if let Some(bar) = self.display.try_lock().ok().and_then(|display| display.bar()) {
            bar.finish_and_clear();
        }
        match outcome {
            Ok(()) | Err(Failure::Incomplete) => {}
            Err(failure) => tracing::error!("{failure}"),
        }
        let Some(path) = self.report_file.as_ref().filter(|_| outcome.is_ok() || self.check_report_file().is_ok())
        else {
            return Ok(());
        };
        let mut figures = lock(&self.latest).clone();
        figures.version = rechunk::VERSION;
        figures.seconds = self.started.elapsed().as_secs_f64();
        let error = outcome.as_ref().err().map(ToString::to_string);
        let json = console::to_json(&ReportFile { figures, commit: rechunk::COMMIT, exit_status, error })?;
        std::fs::write(path, json + "\n")
            .map_err(|error| Failure::Failed(format!("cannot write --report {}: {error}", path.display())))
            .inspect_err(|failure| tracing::error!("{failure}"))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
