//! A bar on a terminal, and a plain line at regular intervals anywhere else.

use std::collections::VecDeque;

use indicatif::{ProgressBar, ProgressStyle};
use rechunk::wording::{counted, duration, join, printable};
use rechunk::{Progress, Rate, Size};

/// Rates are averaged over this many seconds, and the time left over the longer period, since blocks end in bursts.
const RATE_SECONDS: f64 = 10.0;
const FORECAST_SECONDS: f64 = 300.0;

pub struct Display {
    bar: Option<ProgressBar>,
    history: VecDeque<Sample>,
    next_line_at: f64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Sample {
    seconds: f64,
    done: u64,
    read: u64,
    written: u64,
}

impl Display {
    pub fn new(quiet: bool) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {prefix}\n{wide_msg}").expect("the template is valid");
        let bar = Some(ProgressBar::no_length().with_style(style)).filter(|bar| !quiet && !bar.is_hidden());
        Self { bar, history: VecDeque::from([Sample::default()]), next_line_at: 2.0 }
    }

    pub fn bar(&self) -> Option<ProgressBar> {
        self.bar.clone()
    }

    pub fn show(&mut self, progress: &Progress) {
        let report = &progress.report;
        let now = Sample {
            seconds: report.seconds,
            done: progress.done,
            read: report.bytes_read + report.file_bytes,
            written: report.bytes_written + report.file_bytes,
        };
        self.remember(now);
        let share = share_done(progress);
        let left =
            self.seconds_left(now, progress.total).into_iter().chain(progress.throttled_seconds).reduce(f64::max);
        let left = left.map(|seconds| format!("{} left", duration(seconds.ceil())));
        let (read, written) = self.rates(now);
        let retries = counted(report.retries, "retry", "retries");
        let figures = [
            format!("read {read}"),
            format!("write {written}"),
            retries,
            format!("memory {}", Size(progress.memory_bytes)),
        ];
        let Progress { stage, waiting_for, .. } = progress;
        let is_scanning = progress.parts_scanned < progress.parts;
        match &self.bar {
            Some(bar) if bar.is_finished() => {}
            Some(bar) if is_scanning => {
                bar.update(|state| {
                    state.set_len(progress.parts);
                    state.set_pos(progress.parts_scanned);
                });
                bar.set_message(format!("{stage}: {} of {} parts", progress.parts_scanned, progress.parts));
            }
            Some(bar) => {
                bar.update(|state| {
                    state.set_len(progress.total.max(1));
                    state.set_pos(progress.done);
                });
                bar.set_prefix(format!("{share:>3}% {:>12}", left.unwrap_or_default()));
                let width = rustix::termios::tcgetwinsize(std::io::stderr()).map_or(80, |size| size.ws_col.into());
                bar.set_message(printable(&fitted(stage, &figures, waiting_for, width)));
            }
            // A scan logs lines of its own.
            None if now.seconds >= self.next_line_at && !is_scanning => {
                // Often at first, when someone is watching; then a night's log stays readable.
                self.next_line_at = now.seconds + if now.seconds < 300.0 { 5.0 } else { 30.0 };
                let left = left.unwrap_or_else(|| "time left unknown".to_owned());
                let (elapsed, figures) = (duration(now.seconds.round()), figures.join(", "));
                tracing::info!("[{elapsed}] {stage}: {share}% done, {figures}, {left}, waiting for {waiting_for}");
            }
            None => {}
        }
    }

    pub fn clear(&self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }

    fn remember(&mut self, now: Sample) {
        if self.history.back().is_none_or(|last| now.seconds >= last.seconds + 1.0) {
            self.history.push_back(now);
        }
        while self.history.len() > 1 && self.history[0].seconds < now.seconds - FORECAST_SECONDS {
            self.history.pop_front();
        }
    }

    fn rates(&self, now: Sample) -> (Rate, Rate) {
        let then = self.history.iter().find(|then| then.seconds >= now.seconds - RATE_SECONDS).unwrap_or(&now);
        let rate = |bytes: u64| Rate((bytes as f64 / (now.seconds - then.seconds).max(0.1)) as u64);
        (rate(now.read.saturating_sub(then.read)), rate(now.written.saturating_sub(then.written)))
    }

    fn seconds_left(&self, now: Sample, total: u64) -> Option<f64> {
        let then = self.history.front()?;
        let moved = now.done.checked_sub(then.done).filter(|&moved| moved > 0)?;
        Some(total.checked_sub(now.done)? as f64 / moved as f64 * (now.seconds - then.seconds))
    }
}

/// The line under the bar, with as many whole figures as fit. The two rates come first, and outlast even the stage.
/// What the run waits for always stays.
fn fitted(stage: &str, figures: &[String; 4], waiting_for: &str, width: usize) -> String {
    let line = |(has_stage, count): (bool, usize)| {
        let stage = if has_stage { format!("{stage}: ") } else { String::new() };
        format!(
            "{stage}{}waiting for {waiting_for}",
            join(figures[..count].iter().map(|figure| format!("{figure}, ")), "")
        )
    };
    let choices = [(true, 4), (true, 3), (true, 2), (false, 2), (true, 0)];
    choices.into_iter().map(line).find(|line| line.chars().count() <= width).unwrap_or_else(|| line((false, 0)))
}

/// Rounded down, so that 100% means done.
fn share_done(progress: &Progress) -> u128 {
    (u128::from(progress.done) * 100).checked_div(progress.total.into()).unwrap_or(0).min(100)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rates_show_at_eighty_columns() {
        let figures = ["read 1.23 GB/s", "write 45.6 MB/s", "1,200 retries", "memory 19.9 GB"].map(String::from);
        let line = |width| fitted("transposing", &figures, "the scratch (256 pending)", width);
        assert_eq!(line(80), "read 1.23 GB/s, write 45.6 MB/s, waiting for the scratch (256 pending)");
        assert!(line(120).starts_with("transposing: read") && line(120).contains("memory"));
        assert_eq!(line(40), "waiting for the scratch (256 pending)");
    }

    #[test]
    fn rates_follow_the_recent_past_and_a_stall_has_no_forecast() {
        let mut display = Display::new(true);
        let at = |second: u64| {
            let moved = second.min(100) * 1000;
            Sample { seconds: second as f64, done: moved, read: 2 * moved, written: moved }
        };
        (1..=50).for_each(|second| display.remember(at(second)));
        assert_eq!(display.rates(at(50)), (Rate(2000), Rate(1000)));
        assert_eq!(display.seconds_left(at(50), 200_000), Some(150.0));

        (51..=500).for_each(|second| display.remember(at(second)));
        assert_eq!(display.rates(at(500)), (Rate(0), Rate(0)));
        assert_eq!(display.seconds_left(at(500), 200_000), None);
    }
}
