//! A job's options. Python has made text of each value, which the library parses as it does for the command.

use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use pyo3::prelude::*;
use rechunk::{Chunks, Error, Job, Selection, Size};

use crate::outcome::Failure;

/// An option's name, the arrays that it is for if not all, and its value.
pub type Setting = (String, Option<String>, String);

pub fn apply(job: Job, settings: &[Setting]) -> Result<Job, Failure> {
    settings.iter().try_fold(job, |job, (name, arrays, text)| {
        set(job, name, arrays.as_deref(), text).map_err(|problem| {
            let name = name.trim_end_matches("_json");
            Failure::refused(format!("invalid `{name}` '{text}': {}", problem.0))
        })
    })
}

/// What is wrong with a value.
struct Problem(String);

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid { problem, .. } => Self(problem),
            other => Self(other.to_string()),
        }
    }
}

fn set(job: Job, name: &str, arrays: Option<&str>, text: &str) -> Result<Job, Problem> {
    Ok(match (name, arrays) {
        ("concat", _) => job.concat(text),
        ("overlap", _) => job.overlap(text.parse()?),
        ("mismatch", _) => job.mismatch(text.parse()?),
        ("unpack", _) => job.unpack(true),
        ("update", _) => job.update(true),
        ("append", _) => job.append(text),
        ("overwrite", _) => job.overwrite(true),
        ("sample", _) => job.sample(true),
        ("recheck", _) => job.recheck(true),

        ("chunks", _) => job.chunks(text.parse()?),
        ("chunks_json", _) => Chunks::from_json(text)?.into_iter().fold(job, Job::chunks),
        ("chunks_file", _) => Chunks::from_file(Path::new(text))?.into_iter().fold(job, Job::chunks),
        ("chunk_size", _) => job.chunk_size(text.parse()?),
        ("shards", _) => job.shards(text.parse()?),
        ("shards_json", _) => Chunks::from_json(text)?.into_iter().fold(job, Job::shards),
        ("zarr_format", _) => job.zarr_format(text.parse()?),
        ("vars", _) => job.vars([text]),
        ("drop", _) => job.drop([text]),
        ("isel", _) => job.select(Selection::by_index(text)?),
        ("sel", _) => job.select(Selection::by_label(text)?),

        ("compressor", None) => job.compressor(text.parse()?),
        ("compressor", Some(arrays)) => job.compressor_for(arrays, text.parse()?),
        ("dtype", None) => job.dtype(text.parse()?),
        ("dtype", Some(arrays)) => job.dtype_for(arrays, text.parse()?),
        ("keepbits", None) => job.keepbits(text.parse::<rechunk::Keepbits>()?),
        ("keepbits", Some(arrays)) => job.keepbits_for(arrays, text.parse::<rechunk::Keepbits>()?),

        ("max_mem", _) => job.max_mem(text.parse()?),
        ("threads", _) => job.threads(whole(text, 1)?),
        ("scratch", _) => job.scratch(text),
        ("max_scratch", _) => job.max_scratch(text.parse()?),
        ("max_bandwidth", _) => job.max_bandwidth(text.parse()?),
        ("max_read_bandwidth", _) => job.max_read_bandwidth(text.parse()?),
        ("retry_for", _) => job.retry_for(duration(text)?),

        ("tasks", _) => job.tasks(whole(text, 1)?),
        ("split", _) => job.split(text.parse()?),
        ("task_id", _) => job.task_id(whole(text, 0)?),
        ("task_base", _) => job.task_base(whole(text, 0)?),
        ("stage", _) => job.stage(text.parse()?),
        ("job_bandwidth", _) => job.job_bandwidth(text.parse()?),
        ("concurrent", _) => job.concurrent(whole(text, 1)?),
        _ => return Err(Problem("there is no such option".to_owned())),
    })
}

fn whole<T: FromStr + PartialOrd + std::fmt::Display>(text: &str, least: T) -> Result<T, Problem> {
    let number = text.trim().parse().ok().filter(|number| *number >= least);
    number.ok_or_else(|| Problem(format!("give a whole number, {least} or more")))
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, Problem> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(text.trim()).ok());
    time.ok_or_else(|| Problem("give seconds, or a time such as 90s, 15m or 2h".to_owned()))
}

/// The failure as JSON, if a value is malformed.
#[pyfunction]
pub fn check_options(settings: Vec<Setting>) -> Option<String> {
    apply(Job::from_source(Path::new("/")), &settings).err().map(|failure| failure.to_json())
}

#[pyfunction]
pub fn parse_size(text: &str) -> Option<u64> {
    text.parse().ok().map(|size: Size| size.0)
}

#[pyfunction]
pub fn show_size(bytes: u64) -> String {
    Size(bytes).to_string()
}
