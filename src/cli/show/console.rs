//! Results go to standard output. Logs go to standard error, above the progress bar if there is one.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal, Write as _};

use clap::builder::styling::{AnsiColor, Style};
use indicatif::ProgressBar;
use rechunk::wording::printable;
use serde::Serialize;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use crate::cli::failure::{Failure, Result};

/// A reader that has gone, as `head` does, is no failure.
pub fn print_result(text: &str) -> Result {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Failed(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn show_warnings(warnings: &[String]) {
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
}

pub fn print_json(value: &impl Serialize) -> Result {
    print_result(&to_json(value)?)
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string_pretty(value).map_err(|error| Failure::Failed(format!("cannot make JSON: {error}")))
}

/// Sends the logs to standard error from now on.
pub fn start_logging(verbose: u8, quiet: bool, bar: Option<ProgressBar>) {
    let level = match verbose {
        _ if quiet => Level::WARN,
        0 => Level::INFO,
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    // Only our own: the HTTP crates log headers, and with them credentials.
    let filter = Targets::new().with_target("rechunk", level);
    let colour = io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_some_and(|name| name != "dumb");
    let subscriber = tracing_subscriber::registry().with(filter).with(Lines { bar, colour });
    let _ = tracing::subscriber::set_global_default(subscriber);
}

struct Lines {
    bar: Option<ProgressBar>,
    colour: bool,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        let (label, style) = match *event.metadata().level() {
            Level::ERROR => ("error: ", AnsiColor::Red.on_default().bold()),
            Level::WARN => ("warning: ", AnsiColor::Yellow.on_default().bold()),
            Level::INFO => ("", Style::new()),
            _ => ("debug: ", Style::new().dimmed()),
        };
        let style = if self.colour { style } else { Style::new() };
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let text: Vec<String> = text.lines().map(printable).collect();
        let line = format!("{style}{label}{style:#}{}\n", text.join("\n"));
        // One write, so that tasks that share a log do not mix their lines. A closed log must not stop the job.
        let write = || drop(io::stderr().write_all(line.as_bytes()));
        match &self.bar {
            Some(bar) if bar.length().is_some() && !bar.is_finished() => bar.suspend(write),
            _ => write(),
        }
    }
}
