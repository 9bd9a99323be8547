//! Parsers of options' values.

use std::ffi::OsString;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use rechunk::Stage;

/// The job's options as they were typed: each long name, with its value unless it is a switch.
pub type Typed = Vec<(String, Option<OsString>)>;

/// Calls `builder.NAME(value)` for each value that was given.
macro_rules! set {
    ($builder:ident; $($name:ident: $values:expr),+ $(,)?) => {
        $($builder = $values.into_iter().fold($builder, |builder, value| builder.$name(value));)+
    };
}
pub(crate) use set;

/// Parses a value with the library.
pub fn value<T: FromStr<Err = rechunk::Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(problem)
}

/// What is wrong with a value, without the option and the value, which clap names itself.
pub fn problem(error: rechunk::Error) -> String {
    match error {
        rechunk::Error::Invalid { problem, .. } => problem,
        other => other.to_string(),
    }
}

pub fn count(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or("write a whole number, 1 or more")
}

pub fn task_id(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().map_err(|_| {
        if text.contains(['$', '%']) || text == "undefined" {
            "the scheduler's variable was not filled in: check its quoting, and that this runs inside a job array"
        } else {
            "write a whole number, 0 or more"
        }
    })
}

pub fn stage() -> impl TypedValueParser<Value = Stage> {
    PossibleValuesParser::new(["scatter", "gather"])
        .map(|name| if name == "scatter" { Stage::Scatter } else { Stage::Gather })
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(text.trim()).ok());
    time.map(|time| time.min(YEAR)).ok_or("write a time, such as 90s, 15m or 2h")
}
