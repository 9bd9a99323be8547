//! Chunk and shard shapes, as people type them.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::syntax::{integer, items, pairs};
use crate::error::{Error, Result};
use crate::text::{join, unquote};

/// The shape of the target's chunks, or of its shards.
///
/// Lengths go by name (`time=-1, lat=20`) or by position (`(744, 24, 24)`). `-1` is the whole axis, `auto` fills
/// the chunk up to a size in bytes, and a dimension that is left out keeps its length. `ARRAY:SPEC` applies to one
/// array, or to the arrays under one group.
///
/// ```
/// let chunks: rechunk::Chunks = "t2m: time=-1, lat=auto".parse()?;
/// assert_eq!(chunks.to_string(), "t2m:time=-1,lat=auto");
/// # Ok::<(), rechunk::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunks {
    /// The array or group that this is for; `None` for every array.
    pub(super) node: Option<String>,
    pub(super) spec: Spec,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Spec {
    Named(Vec<(String, Length)>),
    Positional(Vec<Length>),
    Every(Length),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Length {
    Keep,
    Whole,
    Auto,
    Fixed(NonZeroU64),
}

impl Length {
    pub fn parse(text: &str) -> Result<Self, String> {
        match (unquote(text).to_lowercase().as_str(), integer(text)) {
            ("auto", _) => Ok(Self::Auto),
            ("keep" | "none" | "null", _) => Ok(Self::Keep),
            (_, Some(-1)) => Ok(Self::Whole),
            (_, Some(0)) => Err("a length cannot be zero; -1 is the whole axis".to_owned()),
            (_, number) => {
                (number.and_then(|n| NonZeroU64::new(n.try_into().ok()?)).map(Self::Fixed)).ok_or_else(|| {
                    format!(
                        "'{}' is not a length: write a positive whole number, -1 for the whole axis, or auto",
                        text.trim()
                    )
                })
            }
        }
    }
}

impl Spec {
    fn parse(text: &str) -> Result<Self, String> {
        if text.contains('=') {
            let pairs = pairs(items(text), "time=-1,lat=20, or give every length by position")?;
            let lengths =
                pairs.into_iter().map(|(name, length)| Ok((name.to_owned(), Length::parse(unquote(length))?)));
            return lengths.collect::<Result<_, _>>().map(Self::Named);
        }
        if let Ok(length @ (Length::Auto | Length::Keep)) = Length::parse(text) {
            return Ok(Self::Every(length));
        }
        items(text).into_iter().map(Length::parse).collect::<Result<_, _>>().map(Self::Positional)
    }
}

impl Chunks {
    pub(super) fn auto() -> Self {
        Self { node: None, spec: Spec::Every(Length::Auto) }
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text = if text.contains('=') && text.trim_end().ends_with('}') { text.trim() } else { unquote(text) };
        // A Python dictionary, pasted from a notebook.
        if let Some((node, dictionary)) = text.strip_suffix('}').and_then(|text| text.split_once('{')) {
            if dictionary.contains(['{', '[', '(']) {
                return Err("save nested JSON to a file, and name it with --chunks-file".to_owned());
            }
            return Self::parse_plain(&format!("{node}{}", dictionary.replace(':', "=")));
        }
        Self::parse_plain(text)
    }

    fn parse_plain(text: &str) -> Result<Self, String> {
        match text.rsplit_once(':') {
            None => Ok(Self { node: None, spec: Spec::parse(text)? }),
            Some((node, _)) if node.contains(['=', ',']) => {
                Err("write DIM=LENGTH with '=', and repeat the option for each ARRAY:SPEC".to_owned())
            }
            Some((node, spec)) => {
                Ok(Self { node: Some(unquote(node).trim_matches('/').to_owned()), spec: Spec::parse(spec)? })
            }
        }
    }
}

impl FromStr for Chunks {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).map_err(|problem| Error::invalid("chunk shape", text, problem))
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keep => f.write_str("keep"),
            Self::Whole => f.write_str("-1"),
            Self::Auto => f.write_str("auto"),
            Self::Fixed(length) => length.fmt(f),
        }
    }
}

impl fmt::Display for Chunks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(node) = &self.node {
            write!(f, "{node}:")?;
        }
        match &self.spec {
            Spec::Named(lengths) => f.write_str(&join(lengths.iter().map(|(dim, n)| format!("{dim}={n}")), ",")),
            Spec::Positional(lengths) => match lengths[..] {
                [] => f.write_str("()"),
                // Bare, these two words would mean every axis.
                [length @ (Length::Auto | Length::Keep)] => write!(f, "({length})"),
                _ => f.write_str(&join(lengths, ",")),
            },
            Spec::Every(length) => length.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_forms() {
        for (typed, meant) in [
            ("time=-1, lat=20", "time=-1,lat=20"),
            (" time = −1 , lat = AUTO, ", "time=-1,lat=auto"),
            ("(744, 24, 24)", "744,24,24"),
            ("[1_000, None]", "1000,keep"),
            ("744 24 24", "744,24,24"),
            ("(744,)", "744"),
            ("'744,24'", "744,24"),
            ("{'time': -1, \"lat\": 'auto'}", "time=-1,lat=auto"),
            ("t2m:{'time': 5}", "t2m:time=5"),
            ("/deep/air temp: (5, 5)", "deep/air temp:5,5"),
            ("air speed=3", "air speed=3"),
            ("auto", "auto"),
            ("", "()"),
            ("scalar:", "scalar:()"),
        ] {
            assert_eq!(typed.parse::<Chunks>().unwrap().to_string(), meant);
        }
    }

    #[test]
    fn mistakes_are_explained() {
        for (typed, told) in [
            ("time=0", "cannot be zero"),
            ("time=-2", "'-2' is not a length"),
            ("time=1.5", "'1.5' is not a length"),
            ("5,,5", "'' is not a length"),
            ("time=5,24", "by position"),
            ("time=5,time=6", "twice"),
            ("time:5,lat:6", "with '='"),
            ("99999999999999999999", "not a length"),
            (r#"{"t2m": [1, 2]}"#, "--chunks-file"),
        ] {
            let error = typed.parse::<Chunks>().unwrap_err().to_string();
            assert!(error.contains(told), "{error}");
        }
    }

    #[test]
    fn never_panics() {
        crate::testing::fuzz_text(&["time=-1, lat=20", "a/b:(744, auto, 24)", "{'time': 5}"], |text| {
            text.parse::<Chunks>().is_ok()
        });
    }
}
