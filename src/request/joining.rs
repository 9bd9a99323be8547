//! How the parts of a source are to be joined.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::text::unquote;

/// What is done where parts share labels of the joined dimension. It parses from `first`, `last` or `all`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Overlap {
    /// The part that starts first wins.
    First,
    /// The part that starts last wins, as after a restart.
    Last,
    /// Every step is kept, with the parts in the order given.
    All,
}

/// What is done with an array that is kept once, and differs between parts. It parses from `first`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mismatch {
    /// It is taken from the first part, with a warning.
    First,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Joining {
    pub concat: Option<String>,
    pub overlap: Option<Overlap>,
    pub mismatch: Option<Mismatch>,
    pub unpack: bool,
}

impl Joining {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn or(self, recorded: Self) -> Self {
        Self {
            concat: self.concat.or(recorded.concat),
            overlap: self.overlap.or(recorded.overlap),
            mismatch: self.mismatch.or(recorded.mismatch),
            unpack: self.unpack || recorded.unpack,
        }
    }
}

impl FromStr for Overlap {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let known = [Self::First, Self::Last, Self::All];
        let found = known.into_iter().find(|rule| rule.to_string().eq_ignore_ascii_case(unquote(text)));
        found.ok_or_else(|| Error::invalid("--overlap", text, "write first, last or all"))
    }
}

impl FromStr for Mismatch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = unquote(text).eq_ignore_ascii_case("first").then_some(Self::First);
        found.ok_or_else(|| Error::invalid("--mismatch", text, "write first, or leave the option out"))
    }
}

impl Display for Overlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
