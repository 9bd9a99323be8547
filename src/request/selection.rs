//! Selections and splits, as people type them.

use std::fmt;
use std::num::NonZeroU64;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::syntax::{integer, pairs};
use crate::error::{Error, Result};
use crate::text::{join, unquote};

/// The part of some dimensions to keep. A dimension stays a dimension even if one element is left.
///
/// ```
/// use rechunk::Selection;
/// let first_day = Selection::by_index("time=0:24")?;
/// let region = Selection::by_label("latitude=65..25, longitude=-130..-60")?;
/// # Ok::<(), rechunk::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection(pub(super) Vec<(String, Interval)>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Interval {
    Indices(Indices),
    Labels(Labels),
}

/// A slice as in Python: half-open, and negative numbers count from the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Indices {
    start: Option<i64>,
    stop: Option<i64>,
}

/// Two labels, both included. What they mean depends on the coordinate, so they stay text until it is known.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Labels {
    pub from: Option<String>,
    pub to: Option<String>,
}

impl Selection {
    /// By position, half-open as in Python: `time=0:34560`, `time=-24:`, `level=3`.
    pub fn by_index(text: &str) -> Result<Self> {
        Self::parse(text, "time=0:24", |value| Indices::parse(value).map(Interval::Indices))
            .map_err(|problem| Error::invalid("--isel", text, problem))
    }

    /// By coordinate value, both ends included and in either order: `time=1950..2022`, `latitude=65..25`, `level=500`.
    pub fn by_label(text: &str) -> Result<Self> {
        Self::parse(text, "time=1950..2022", |value| Labels::parse(value).map(Interval::Labels))
            .map_err(|problem| Error::invalid("--sel", text, problem))
    }

    /// The command-line option that takes this selection's text.
    pub(crate) fn option(&self) -> &'static str {
        self.0.first().map_or("--sel", |(_, interval)| interval.option())
    }

    fn parse(text: &str, example: &str, interval: fn(&str) -> Result<Interval, String>) -> Result<Self, String> {
        let pairs = pairs(unquote(text), example)?.into_iter();
        pairs.map(|(dim, value)| Ok((dim.to_owned(), interval(value)?))).collect::<Result<_, _>>().map(Self)
    }
}

impl Interval {
    pub fn option(&self) -> &'static str {
        match self {
            Self::Indices(_) => "--isel",
            Self::Labels(_) => "--sel",
        }
    }
}

impl Indices {
    fn parse(text: &str) -> Result<Self, String> {
        let index = |text: &str| match integer(text).map(i64::try_from) {
            Some(Ok(index)) => Ok(Some(index)),
            _ if text.trim().is_empty() => Ok(None),
            _ => Err(format!("'{text}' is not an index: write START:STOP, or select by label with --sel")),
        };
        match text.split(':').map(index).collect::<Result<Vec<_>, _>>()?[..] {
            [Some(only)] => Ok(Self { start: Some(only), stop: only.checked_add(1).filter(|&stop| stop != 0) }),
            [start, stop] | [start, stop, None | Some(1)] => Ok(Self { start, stop }),
            [_, _, _] => Err("a selection cannot have a step: write START:STOP".to_owned()),
            _ => Err("write START:STOP, such as time=0:24".to_owned()),
        }
    }

    pub fn within(self, length: u64) -> Range<u64> {
        let position = |index: i64| match u64::try_from(index) {
            Ok(from_start) => from_start.min(length),
            Err(_) => length.saturating_sub(index.unsigned_abs()),
        };
        self.start.map_or(0, position)..self.stop.map_or(length, position)
    }
}

impl Labels {
    fn parse(text: &str) -> Result<Self, String> {
        let label = |text: &str| Some(unquote(text).to_owned()).filter(|label| !label.is_empty());
        let (from, to) = text.split_once("..").unwrap_or((text, text));
        // In `1...5` the third dot could belong to either number.
        if text.is_empty() || to.contains("..") || text.contains("...") {
            return Err("write FROM..TO with two dots, or one label".to_owned());
        }
        Ok(Self { from: label(from), to: label(to) })
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Indices(Indices { start, stop }) => write!(f, "{}:{}", join(start, ""), join(stop, "")),
            Self::Labels(Labels { from: Some(from), to: Some(to) }) if from == to => f.write_str(from),
            Self::Labels(Labels { from, to }) => write!(f, "{}..{}", join(from, ""), join(to, "")),
        }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join(self.0.iter().map(|(dim, interval)| format!("{dim}={interval}")), ","))
    }
}

/// One task for each slab of a dimension: `time=34560`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    pub(super) dim: String,
    pub(super) length: NonZeroU64,
}

impl FromStr for Split {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let split = unquote(text).split_once('=').and_then(|(dim, length)| {
            let length = NonZeroU64::new(integer(length)?.try_into().ok()?)?;
            Some(Self { dim: unquote(dim).to_owned(), length }).filter(|split| !split.dim.is_empty())
        });
        split.ok_or_else(|| Error::invalid("--split", text, "write one dimension and a positive length: time=34560"))
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.dim, self.length)
    }
}

/// Makes the error for a problem with the selection at hand.
pub type Invalid<'a> = &'a (dyn Fn(String) -> Error + Sync);

/// Consecutive source indices, and the degrees to add to their longitudes.
#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    pub indices: Range<u64>,
    pub shift: f64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fuzz_text;

    #[test]
    fn indices_follow_python() {
        for (text, range) in [
            ("2:5", 2..5),
            (":3", 0..3),
            ("-3:", 7..10),
            ("4", 4..5),
            ("-1", 9..10),
            ("-99:99:1", 0..10),
            ("10", 10..10),
        ] {
            assert_eq!(Indices::parse(text).unwrap().within(10), range, "{text}");
        }
    }

    #[test]
    fn labels_keep_their_text() {
        let typed = "time = 2019-03-01 06:00 .. '2019-03-02', lat=-5.5.., level=500";
        let shown = "time=2019-03-01 06:00..2019-03-02,lat=-5.5..,level=500";
        assert_eq!(Selection::by_label(typed).unwrap().to_string(), shown);
    }

    #[test]
    fn mistakes_are_explained() {
        for (error, told) in [
            (Selection::by_index("time=0..5"), "--sel"),
            (Selection::by_index("time=0:9:2"), "step"),
            (Selection::by_index("0:5"), "names no dimension"),
            (Selection::by_index("time="), "START:STOP"),
            (Selection::by_label("lat=1...5"), "two dots"),
            (Selection::by_label("lat=1..5 lon=2..3"), "commas"),
            (Selection::by_label(""), "empty"),
        ] {
            let error = error.unwrap_err().to_string();
            assert!(error.contains(told), "{error}");
        }
        assert!(["time=0", "time=-1", "=5", "time", "a=1,b=2"].iter().all(|text| text.parse::<Split>().is_err()));
    }

    #[test]
    fn never_panics() {
        fuzz_text(&["time=0:34560, x=-5"], |text| Selection::by_index(text).is_ok());
        fuzz_text(&["time=1950..2022,lat=65.5..25"], |text| Selection::by_label(text).is_ok());
        fuzz_text(&["time=34560"], |text| text.parse::<Split>().is_ok());
    }
}
