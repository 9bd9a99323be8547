//! What can go wrong. Every message names the cause and, where there is one, the remedy.

use std::fmt::Display;
use std::time::Duration;

use crate::units::Size;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job was refused or did not finish. [`Error::kind`] sorts the variants by what to do next.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields hold")]
pub enum Error {
    /// An option's value is malformed, or does not suit the dataset.
    #[error("invalid {option} '{value}': {problem}")]
    #[non_exhaustive]
    Invalid { option: &'static str, value: String, problem: String },

    /// The job lacks an option that it needs.
    #[error("{option} is needed: {reason}")]
    #[non_exhaustive]
    Missing { option: &'static str, reason: String },

    /// A dimension or an array that the dataset does not have.
    #[error("there is no {what} named '{name}'; {hint}")]
    #[non_exhaustive]
    UnknownName { what: &'static str, name: String, hint: String },

    /// There is no Zarr array or group at a location.
    #[error("no Zarr array or group at {location}: {hint}")]
    #[non_exhaustive]
    NoDataset { location: String, hint: String },

    /// A metadata document or a job record is malformed, or past a limit.
    #[error("cannot use {key}: {problem}")]
    #[non_exhaustive]
    Metadata { key: String, problem: String },

    /// An array uses a data type or a codec that this version cannot read.
    #[error("cannot read array '{array}': {problem}{}", way_around(array))]
    #[non_exhaustive]
    Unsupported { array: String, problem: String },

    /// No plan fits the memory cap. If the smallest cap would read the source repeatedly, `reads_once` is one that does not.
    #[error(
        "--max-mem {} is too small for this job{}: the smallest that works is {}",
        Size(*given),
        reads_once.map_or(String::new(), |cap| format!(", which reads the source once with {}", Size(cap).rounded_up())),
        Size(*smallest).rounded_up()
    )]
    #[non_exhaustive]
    BudgetTooSmall { given: u64, smallest: u64, reads_once: Option<u64> },

    /// The memory cap is more than this process may use.
    #[error(
        "--max-mem {} is more than {limit} allows ({}): lower it, or leave it out",
        Size(*given), Size(*allowed)
    )]
    #[non_exhaustive]
    BudgetTooLarge { given: u64, allowed: u64, limit: String },

    /// The scratch folder has too little free space.
    #[error(
        "the plan needs {} of scratch space and {path} has {} free: choose another folder with --scratch, \
         or set --max-scratch to what is free and the source is read more than once",
        Size(*needed), Size(*free)
    )]
    #[non_exhaustive]
    ScratchTooSmall { path: String, needed: u64, free: u64 },

    /// Something that would be written is, contains or lies inside something that must not change.
    #[error("{written} is, contains or lies inside {kept}: choose a separate location")]
    #[non_exhaustive]
    Overlap { written: String, kept: String },

    /// The target holds something other than this job's work.
    #[error("the target {target} is in the way: {problem}")]
    #[non_exhaustive]
    TargetInTheWay { target: String, problem: String },

    /// The target holds the work of another job, or of this job on another source.
    #[error("this is not the job recorded at {state}: {difference}. {remedy}")]
    #[non_exhaustive]
    JobChanged { state: String, difference: String, remedy: &'static str },

    /// The source cannot be made into the target by adding and replacing.
    #[error(
        "cannot update {target}: {problem}. The target is untouched: mend the source, or write it afresh with \
         --overwrite in place of --update"
    )]
    #[non_exhaustive]
    NotUpdatable { target: String, problem: String },

    /// A step was asked for before the steps that it depends on.
    #[error("cannot {step}: {problem}")]
    #[non_exhaustive]
    NotReady { step: &'static str, problem: String },

    /// A part of the source cannot be joined to the others.
    #[error("cannot join {part}: {problem}")]
    #[non_exhaustive]
    Part { part: String, problem: String },

    /// Several things are wrong with the parts of a source.
    #[error("the source has {} problems:{}", *unlisted + problems.len() as u64, listed(problems, *unlisted))]
    #[non_exhaustive]
    Parts { problems: Vec<Self>, unlisted: u64 },

    /// A store failed its check, before any work.
    #[error("cannot use {location}: {problem}")]
    #[non_exhaustive]
    Access { location: String, problem: String },

    /// A store gave an answer that no retry will change.
    #[error("failed on {location}: {problem}")]
    #[non_exhaustive]
    Store { location: String, problem: String },

    /// A disk took writes, and then reported that it could not keep them.
    #[error(
        "the disk of {location} failed to keep what was written: {problem}. \
         Mend it or free some space, and run the same command again"
    )]
    #[non_exhaustive]
    WriteBack { location: String, problem: String },

    /// Chunks of the source changed while the run was reading it.
    #[error(
        "the source changed during the run: chunks of '{array}' were rewritten, added or removed, so the target \
         stays {}",
        if *is_revision {
            "as it was. Once the source is at rest, run the same command again"
        } else {
            "closed. Once the source is at rest, start afresh with --overwrite, or go on with --update"
        }
    )]
    #[non_exhaustive]
    SourceChanged { array: String, is_revision: bool },

    /// The run was silent for so long that another took its place.
    #[error(
        "this run was paused or cut off for over a minute, and another took over {target}. \
         If that one did not finish, run the same command again"
    )]
    #[non_exhaustive]
    Displaced { target: String },

    /// A store made no progress for the whole retry period.
    #[error(
        "gave up on {location} after {} s without progress: {problem}. \
         Run the same command again to resume; --retry-for sets the patience",
        waited.as_secs()
    )]
    #[non_exhaustive]
    Unavailable { location: String, waited: Duration, problem: String },

    /// A chunk is corrupt, truncated or too large.
    #[error("cannot use chunk {key}: {problem}")]
    #[non_exhaustive]
    Chunk { key: String, problem: String },

    /// Rounding would give a value another meaning: `rounded` is an infinity, or marks missing data. The index is the
    /// source's. In an append it counts on from the target's end.
    #[error(
        "{option} cannot round {value:?} at index {} of '{array}': it would {}. Spare that array with {}, or mend the \
         value. A first run that it left unfinished then needs --overwrite",
        crate::text::tuple(index),
        if rounded.is_finite() { format!("become the fill value or missing_value {rounded:?}") } else { "overflow".to_owned() },
        format_args!("{option} {array}={}", if *option == "--dtype" { "float64" } else { "all" })
    )]
    #[non_exhaustive]
    Misfit { array: String, index: Vec<u64>, value: f64, rounded: f64, option: &'static str },

    /// Verification found a difference.
    #[error("'{node}' differs: {difference}")]
    #[non_exhaustive]
    Different { node: String, difference: String },

    /// The system refused memory, a thread or a command.
    #[error("cannot {action}: {problem}")]
    #[non_exhaustive]
    System { action: &'static str, problem: String },

    /// The run was cancelled.
    #[error("stopped before the end; run the same command again to resume")]
    Cancelled,
}

/// A dataset that is one array has no other.
fn way_around(array: &str) -> String {
    if array == "/" {
        return ". Write it anew with its own library, with usual codecs and types".to_owned();
    }
    format!(". To leave it out, give --drop {array}, or name the arrays that you want with --vars")
}

fn listed(problems: &[Error], unlisted: u64) -> String {
    let rest = (unlisted > 0).then(|| format!("and {unlisted} more"));
    problems.iter().map(Error::to_string).chain(rest).map(|problem| format!("\n- {problem}")).collect()
}

/// What an [`Error`] means for the caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Refused before anything was written: change the job.
    Refused,
    /// Failed on the way, or verification found a difference.
    Failed,
    /// A store stayed unavailable: running again resumes.
    Unavailable,
    /// Cancelled: running again resumes.
    Cancelled,
}

impl Error {
    pub(crate) fn budget_too_small(given: u64, smallest: u64) -> Self {
        Self::BudgetTooSmall { given, smallest, reads_once: None }
    }

    pub(crate) fn job_changed(state: String, difference: String) -> Self {
        let remedy = "Repeat the recorded options to resume, or start afresh with --overwrite";
        Self::JobChanged { state, difference, remedy }
    }

    /// What this error means for the caller.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Store { .. }
            | Self::WriteBack { .. }
            | Self::SourceChanged { .. }
            | Self::Displaced { .. }
            | Self::Chunk { .. }
            | Self::Misfit { .. }
            | Self::Different { .. }
            | Self::System { .. } => ErrorKind::Failed,
            Self::Unavailable { .. } => ErrorKind::Unavailable,
            Self::Cancelled => ErrorKind::Cancelled,
            _ => ErrorKind::Refused,
        }
    }

    pub(crate) fn invalid(option: &'static str, value: impl Display, problem: impl Display) -> Self {
        Self::Invalid { option, value: value.to_string(), problem: problem.to_string() }
    }

    pub(crate) fn metadata(key: impl Display, problem: impl Display) -> Self {
        Self::Metadata { key: key.to_string(), problem: problem.to_string() }
    }

    pub(crate) fn chunk(key: impl Display, problem: impl Display) -> Self {
        Self::Chunk { key: key.to_string(), problem: problem.to_string() }
    }

    pub(crate) fn system(action: &'static str, problem: impl Display) -> Self {
        Self::System { action, problem: problem.to_string() }
    }

    pub(crate) fn unknown<'a>(what: &'static str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self::UnknownName { what, name: name.to_owned(), hint: crate::text::suggest(name, known) }
    }

    /// Fails with all `problems`, if there are any. There were `unlisted` more.
    pub(crate) fn all(mut problems: Vec<Self>, unlisted: u64) -> Result<()> {
        match problems.len() {
            0 if unlisted == 0 => Ok(()),
            1 => Err(problems.remove(0)),
            _ => Err(Self::Parts { problems, unlisted }),
        }
    }

    /// The same error, met while nothing had been written yet.
    pub(crate) fn into_refusal(self) -> Self {
        match self {
            Self::Store { location, problem } => Self::Access { location, problem },
            other => other,
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        if error.is_cancelled() { Self::Cancelled } else { Self::system("go on (this is a bug in rechunk)", error) }
    }
}
