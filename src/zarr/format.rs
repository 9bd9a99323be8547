//! The two versions of the Zarr format.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;

/// A version of the Zarr format. It parses from `2` or `v2`, and prints and serialises as the number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "u8", try_from = "u8")]
#[non_exhaustive]
pub enum ZarrFormat {
    /// `.zarray`, `.zgroup` and `.zattrs`.
    V2,
    /// `zarr.json`.
    V3,
}

impl FromStr for ZarrFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match crate::text::unquote(text) {
            "2" | "v2" | "V2" => Ok(Self::V2),
            "3" | "v3" | "V3" => Ok(Self::V3),
            _ => Err(Error::invalid("--zarr-format", text, "the formats are 2 and 3")),
        }
    }
}

impl From<ZarrFormat> for u8 {
    fn from(format: ZarrFormat) -> Self {
        match format {
            ZarrFormat::V2 => 2,
            ZarrFormat::V3 => 3,
        }
    }
}

impl TryFrom<u8> for ZarrFormat {
    type Error = Error;

    fn try_from(number: u8) -> Result<Self, Error> {
        number.to_string().parse()
    }
}

impl fmt::Display for ZarrFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        u8::from(*self).fmt(f)
    }
}
