//! Selections and splits, as people type them.

use std::fmt;
use std::num::NonZeroU64;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::syntax::{in_brackets, integer, nested_items, pairs};
use crate::error::{Error, Result};
use crate::text::{join, unquote};

/// The part of some dimensions to keep. A dimension stays a dimension even if one element is left.
///
/// ```
/// use rechunk::Selection;
/// let first_day = Selection::by_index("time=0:24")?;
/// let six_hourly = Selection::by_index("time=::6")?;
/// let two_levels = Selection::by_label("level=[500,850]")?;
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
    IndexList(Vec<i64>),
    LabelList(Vec<Listed>),
}

/// One label, which stands for one value even if it is a date, or a range of them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Listed {
    One(String),
    Range(Labels),
}

/// A slice as in Python: half-open, and negative numbers count from the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Indices {
    start: Option<i64>,
    stop: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<NonZeroU64>,
}

/// Two labels, both included. What they mean depends on the coordinate, so they stay text until it is known.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Labels {
    pub from: Option<String>,
    pub to: Option<String>,
    /// One in so many of those is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<NonZeroU64>,
}

impl Selection {
    /// By position, half-open as in Python: `time=0:34560`, `time=-24:`, `time=::6`, `level=3`, `level=[0,5,9]`. A list
    /// is kept in the source's order.
    pub fn by_index(text: &str) -> Result<Self> {
        Self::parse(text, "time=0:24 or level=[0,5]", Interval::of_indices)
            .map_err(|problem| Error::invalid("--isel", text, problem))
    }

    /// By coordinate value, both ends included and in either order: `time=1950..2022`, `latitude=65..25`, `level=500`,
    /// `time=1950..2022::6`, `level=[500,850]`. A list is kept in the source's order.
    pub fn by_label(text: &str) -> Result<Self> {
        Self::parse(text, "time=1950..2022 or level=[500,850]", Interval::of_labels)
            .map_err(|problem| Error::invalid("--sel", text, problem))
    }

    /// Whether it has no step and no list.
    pub(super) fn has_only_ranges(&self) -> bool {
        self.0.iter().all(|(_, interval)| {
            matches!(
                interval,
                Interval::Indices(Indices { step: None, .. }) | Interval::Labels(Labels { step: None, .. })
            )
        })
    }

    /// The command-line option that takes this selection's text.
    pub(crate) fn option(&self) -> &'static str {
        self.0.first().map_or("--sel", |(_, interval)| interval.option())
    }

    fn parse(text: &str, example: &str, interval: fn(&str) -> Result<Interval, String>) -> Result<Self, String> {
        let pairs = pairs(nested_items(unquote(text)), example)?.into_iter();
        pairs.map(|(dim, value)| Ok((dim.to_owned(), interval(value)?))).collect::<Result<_, _>>().map(Self)
    }
}

impl Interval {
    fn of_indices(text: &str) -> Result<Self, String> {
        let Some(items) = list(unquote(text))? else { return Indices::parse(unquote(text)).map(Self::Indices) };
        let index = |text: &str| {
            let index = integer(text).and_then(|index| index.try_into().ok());
            index.ok_or_else(|| format!("'{text}' is not an index: a list has whole numbers, such as [0,5,9]"))
        };
        items.into_iter().map(index).collect::<Result<_, _>>().map(Self::IndexList)
    }

    fn of_labels(text: &str) -> Result<Self, String> {
        let Some(items) = list(text)? else { return Labels::parse(text).map(Self::Labels) };
        let listed = |text: &str| match Labels::parse(text)? {
            Labels { step: Some(_), .. } => Err(format!("'{text}' has a step, which a list cannot have")),
            Labels { from: Some(only), .. } if only == unquote(text) => Ok(Listed::One(only)),
            range => Ok(Listed::Range(range)),
        };
        items.into_iter().map(listed).collect::<Result<_, _>>().map(Self::LabelList)
    }

    pub fn option(&self) -> &'static str {
        match self {
            Self::Indices(_) | Self::IndexList(_) => "--isel",
            Self::Labels(_) | Self::LabelList(_) => "--sel",
        }
    }

    /// The step of `::6`, which may thin what another selection has taken.
    pub fn bare_step(&self) -> Option<NonZeroU64> {
        match *self {
            Self::Indices(Indices { start: None, stop: None, step }) => step,
            _ => None,
        }
    }
}

/// The items of a list in brackets. NumPy prints numbers with only spaces between them.
fn list(text: &str) -> Result<Option<Vec<&str>>, String> {
    let Some(inner) = in_brackets(text) else {
        return if text.starts_with('[') && !text.contains(']') {
            Err("its list has no closing ]".to_owned())
        } else {
            Ok(None)
        };
    };
    let are_numbers = inner.split_whitespace().all(|word| word.parse::<f64>().is_ok());
    let items = if are_numbers { inner.split_whitespace().collect() } else { nested_items(text) };
    // As in Python, one item in parentheses is no list.
    if text.trim().starts_with('(') && items.len() < 2 && !inner.contains(',') {
        return Ok(None);
    }
    if items.is_empty() || items.contains(&"") {
        return Err("its list is empty, or has an empty item".to_owned());
    }
    Ok(Some(items))
}

/// A step of 1 is none.
fn step(text: &str) -> Result<Option<NonZeroU64>, String> {
    match integer(text).map(u64::try_from) {
        _ if text.trim().is_empty() => Ok(None),
        Some(Ok(0)) => Err("a step of zero would never get on: write 1 or more".to_owned()),
        Some(Ok(step)) => Ok(NonZeroU64::new(step).filter(|step| step.get() > 1)),
        _ => Err(format!("the step '{text}' is not a positive whole number. The target keeps the source's order")),
    }
}

impl Indices {
    fn parse(text: &str) -> Result<Self, String> {
        let index = |text: &str| match integer(text).map(i64::try_from) {
            Some(Ok(index)) => Ok(Some(index)),
            _ if text.trim().is_empty() => Ok(None),
            _ => Err(format!("'{text}' is not an index: write START:STOP, or select by label with --sel")),
        };
        match text.split(':').collect::<Vec<_>>()[..] {
            [only] if !only.is_empty() => {
                let start = index(only)?;
                Ok(Self {
                    start,
                    stop: start.and_then(|only| only.checked_add(1)).filter(|&stop| stop != 0),
                    step: None,
                })
            }
            [start, stop] => Ok(Self { start: index(start)?, stop: index(stop)?, step: None }),
            [start, stop, every] => Ok(Self { start: index(start)?, stop: index(stop)?, step: step(every)? }),
            _ => Err("write START:STOP or START:STOP:STEP, such as time=0:24".to_owned()),
        }
    }

    /// From its start to its stop.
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
        // `'a'..'b'` also starts and ends with a quote.
        let text = Some(unquote(text)).filter(|inner| !inner.contains(['\'', '"'])).unwrap_or(text);
        let stepped = text
            .rsplit_once("::")
            .filter(|(range, every)| (range.is_empty() || range.contains("..")) && integer(every).is_some());
        let (range, step) = match stepped {
            Some((range, every)) => (range, step(every)?),
            None => (text, None),
        };
        let (from, to) = range.split_once("..").unwrap_or((range, range));
        // In `1...5` the third dot could belong to either number.
        if unquote(text).is_empty() || to.contains("..") || range.contains("...") {
            return Err("write FROM..TO with two dots, or one label".to_owned());
        }
        Ok(Self { from: label(from), to: label(to), step })
    }

    /// The label, if it is just one.
    pub fn only(&self) -> Option<&str> {
        self.from.as_deref().filter(|_| self.from == self.to)
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", join(&self.from, ""), join(&self.to, ""))?;
        self.step.iter().try_for_each(|step| write!(f, "::{step}"))
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |item: &Listed| match item {
            Listed::One(label) => label.clone(),
            Listed::Range(range) => range.to_string(),
        };
        match self {
            Self::Indices(Indices { start, stop, step }) => {
                write!(f, "{}:{}", join(start, ""), join(stop, ""))?;
                step.iter().try_for_each(|step| write!(f, ":{step}"))
            }
            Self::Labels(labels) => match labels.only().filter(|_| labels.step.is_none()) {
                Some(only) => f.write_str(only),
                None => labels.fmt(f),
            },
            Self::IndexList(indices) => write!(f, "[{}]", join(indices, ",")),
            Self::LabelList(items) => write!(f, "[{}]", join(items.iter().map(listed), ",")),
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
    fn lists_and_steps_as_people_type_them() {
        for (typed, shown) in [
            ("level = [500, 850,], lat=(1.5 2.5)", "level=[500,850],lat=[1.5,2.5]"),
            ("time=[2019-03-01 06:00, '2020'..'2021']", "time=[2019-03-01 06:00,2020..2021]"),
            ("time=2019..2020-01-01T06:00::6,x=::2", "time=2019..2020-01-01T06:00::6,x=..::2"),
            ("town=[St John's, Land's End],gene=a::1", "town=[St John's,Land's End],gene=a::1"),
        ] {
            assert_eq!(Selection::by_label(typed).unwrap().to_string(), shown);
        }
        let one = |label: &str| Listed::One(label.to_owned());
        let quoted = Selection::by_label("town=['Paris, TX', “New York”, Rome (IT)]").unwrap();
        assert_eq!(quoted.0[0].1, Interval::LabelList(["Paris, TX", "New York", "Rome (IT)"].map(one).to_vec()));
        for label in ["town='[a]'", "town=(none)"] {
            assert!(matches!(Selection::by_label(label).unwrap().0[0].1, Interval::Labels(_)));
        }
    }

    #[test]
    fn mistakes_are_explained() {
        for (error, told) in [
            (Selection::by_index("time=0..5"), "--sel"),
            (Selection::by_index("time=0:9:0"), "step of zero"),
            (Selection::by_index("time=::-1"), "source's order"),
            (Selection::by_label("time=2000..2001::0"), "step of zero"),
            (Selection::by_index("level=[]"), "empty"),
            (Selection::by_index("level=[1,,2]"), "empty item"),
            (Selection::by_index("level=[1:3]"), "whole numbers"),
            (Selection::by_label("level=[500"), "closing"),
            (Selection::by_label("level=500,850"), "level=[500,850]"),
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
        fuzz_text(&["time=0:34560:6, x=-5", "a=[0,-5]"], |text| Selection::by_index(text).is_ok());
        fuzz_text(&["time=1950..2022,lat=65.5..25::2", "a=['é',(1)]"], |text| Selection::by_label(text).is_ok());
        fuzz_text(&["time=34560"], |text| text.parse::<Split>().is_ok());
    }
}
