//! How precise the target's floats are to be, as people type it.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::syntax::integer;
use crate::error::Error;
use crate::text::unquote;

/// A type that floats are narrowed to. It parses from `float32`, or as NumPy abbreviates that: `f4`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FloatType {
    /// IEEE's half precision: about three digits, up to 65504.
    Float16,
    /// Single precision: about seven digits.
    Float32,
    /// It narrows nothing, and so spares an array that it is given for.
    Float64,
}

impl FloatType {
    pub(crate) fn size(self) -> usize {
        match self {
            Self::Float16 => 2,
            Self::Float32 => 4,
            Self::Float64 => 8,
        }
    }
}

impl FromStr for FloatType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match unquote(text).to_lowercase().trim_start_matches('<') {
            "float16" | "f2" | "half" => Ok(Self::Float16),
            "float32" | "f4" | "single" => Ok(Self::Float32),
            "float64" | "f8" | "double" => Ok(Self::Float64),
            _ => Err(Error::invalid("--dtype", text, "it narrows floats: write float32 or float16")),
        }
    }
}

impl Display for FloatType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "float{}", 8 * self.size())
    }
}

/// How many bits of a float's mantissa are kept. It parses from a number up to 52, or from `all`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keepbits(pub(crate) Option<u8>);

impl Keepbits {
    /// It rounds nothing, and so spares an array that it is given for.
    pub const ALL: Self = Self(None);
}

impl From<u8> for Keepbits {
    fn from(bits: u8) -> Self {
        Self(Some(bits))
    }
}

impl FromStr for Keepbits {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match integer(text) {
            Some(bits @ 0..=52) => Ok(Self(Some(bits as u8))),
            _ if unquote(text).eq_ignore_ascii_case("all") => Ok(Self::ALL),
            _ => {
                let problem = "write the bits of the mantissa to keep, or all, as in 7 or ARRAY=7. float32 has 23, and float64 has 52";
                Err(Error::invalid("--keepbits", text, problem))
            }
        }
    }
}

impl Display for Keepbits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(bits) => bits.fmt(f),
            None => f.write_str("all"),
        }
    }
}
