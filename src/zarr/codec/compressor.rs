//! The compressor that a user asks for.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::blosc::{Blosc, Method, Shuffle};
use super::kinds::Codec;
use super::lzma::Lzma;
use super::metadata::MAX_ACCELERATION;
use super::zstd;
use crate::error::Error;
use crate::units::{KIB, MIB, Size};

const BLOCK_SIZES: RangeInclusive<u64> = KIB..=256 * MIB;
const FORMS: &str = "auto, none, zstd:3, gzip:5, zlib:5, bz2:9, lz4, lzma:6 or blosc:lz4:5:shuffle";

/// How to compress the target's chunks, parsed from text. Whatever follows the name may be left out.
///
/// | form | meaning |
/// |---|---|
/// | `auto` | for each array, the one that a sample of its data speaks for |
/// | `none` | no compression |
/// | `zstd:3` | a level up to 22; negative levels are faster |
/// | `gzip:5`, `zlib:5`, `lzma:6` | a level from 0 to 9 |
/// | `bz2:9` | a level from 1 to 9 |
/// | `lz4:1` | an acceleration: higher is faster |
/// | `blosc:lz4:5:shuffle` | `blosclz`, `lz4`, `lz4hc`, `snappy`, `zlib` or `zstd`; a level from 0 to 9; `noshuffle`, `shuffle` or `bitshuffle`; and then, if wanted, the size of its blocks, such as `1MiB` |
///
/// ```
/// let compressor: rechunk::Compressor = "blosc:zstd".parse()?;
/// assert_eq!(compressor.to_string(), "blosc:zstd:5:shuffle");
/// # Ok::<(), rechunk::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Compressor(Kind);

#[derive(Debug, Clone, PartialEq)]
enum Kind {
    None,
    Auto,
    Codec(Codec),
}

impl Compressor {
    pub(crate) const NONE: Self = Self(Kind::None);
    /// What `auto` stands for until it has been chosen. None that it may come to needs more memory.
    pub(crate) const UNCHOSEN: &str = "blosc:zstd:3:bitshuffle:1MiB";

    pub(crate) fn is_auto(&self) -> bool {
        self.0 == Kind::Auto
    }

    pub(crate) fn has_block_size(&self) -> bool {
        matches!(&self.0, Kind::Codec(Codec::Blosc(blosc)) if blosc.block_size > 0)
    }

    /// One that this crate names itself.
    pub(crate) fn known(text: &str) -> Self {
        text.parse().expect("the crate's own compressors are well spelt")
    }

    /// The codec for items of `item_size` bytes, or `None` for no compression.
    pub(crate) fn codec(&self, item_size: usize) -> Option<Codec> {
        match &self.0 {
            Kind::None => None,
            Kind::Auto => Self::known(Self::UNCHOSEN).codec(item_size),
            Kind::Codec(Codec::Blosc(blosc)) => Some(Codec::Blosc(blosc.with_item_size(item_size))),
            Kind::Codec(other) => Some(other.clone()),
        }
    }
}

impl FromStr for Compressor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = crate::text::unquote(text).to_lowercase();
        let fields: Vec<&str> = lower.split(':').map(str::trim).collect();
        parse(&fields).map(Self).map_err(|problem| Error::invalid("--compressor", text, problem))
    }
}

fn parse(fields: &[&str]) -> Result<Kind, String> {
    let level = |at: usize, range: RangeInclusive<i64>, default: i64| {
        let Some(text) = fields.get(at) else { return Ok(default) };
        let level = text.parse().ok().filter(|level| range.contains(level));
        level.ok_or_else(|| {
            format!("the level of {} is a whole number from {} to {}", fields[0], range.start(), range.end())
        })
    };
    Ok(Kind::Codec(match fields {
        ["none"] => return Ok(Kind::None),
        ["auto"] => return Ok(Kind::Auto),
        ["zstd"] | ["zstd", _] => Codec::Zstd { level: level(1, zstd::LEVELS, 3)? as i32, checksum: false },
        ["gzip"] | ["gzip", _] => Codec::Gzip { level: level(1, 0..=9, 5)? as u32 },
        ["zlib"] | ["zlib", _] => Codec::Zlib { level: level(1, 0..=9, 5)? as u32 },
        ["bz2"] | ["bz2", _] => Codec::Bz2 { level: level(1, 1..=9, 9)? as u32 },
        ["lz4"] | ["lz4", _] => Codec::Lz4 { acceleration: level(1, 1..=MAX_ACCELERATION, 1)? as i32 },
        ["lzma"] | ["lzma", _] => Codec::Lzma(Lzma::with_preset(level(1, 0..=9, 6)? as u32)),
        ["blosc", rest @ ..] if rest.len() <= 4 => Codec::Blosc(
            Blosc::new(
                rest.first().map_or(Ok(Method::Lz4), |name| name.parse())?,
                level(2, 0..=9, 5)? as u8,
                rest.get(2).map_or(Ok(Shuffle::Bytes), |name| name.parse())?,
            )
            .with_block_size(rest.get(3).map_or(Ok(0), |size| block_size(size))?),
        ),
        _ => return Err(format!("write it like {FORMS}")),
    }))
}

fn block_size(text: &str) -> Result<usize, String> {
    let size = text.parse().ok().map(|size: Size| size.0).filter(|size| BLOCK_SIZES.contains(size));
    size.map(|size| size as usize).ok_or_else(|| "the blocks of blosc have a size from 1KiB to 256MiB".to_owned())
}

impl Display for Compressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::None => f.write_str("none"),
            Kind::Auto => f.write_str("auto"),
            Kind::Codec(codec @ Codec::Blosc(blosc)) => match blosc.block_size as u64 {
                0 => codec.fmt(f),
                size if size % MIB == 0 => write!(f, "{codec}:{}MiB", size / MIB),
                size => write!(f, "{codec}:{size}B"),
            },
            Kind::Codec(codec) => codec.fmt(f),
        }
    }
}

impl From<Compressor> for String {
    fn from(compressor: Compressor) -> Self {
        compressor.to_string()
    }
}

impl TryFrom<String> for Compressor {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_forms_have_one_spelling() {
        for (typed, spelled) in [
            ("None", "none"),
            ("zstd", "zstd:3"),
            ("'zstd: -5'", "zstd:-5"),
            ("GZIP:9", "gzip:9"),
            ("lzma", "lzma:6"),
            ("blosc", "blosc:lz4:5:shuffle"),
            ("blosc:zstd:3:2", "blosc:zstd:3:bitshuffle"),
            ("blosc:zstd:1:shuffle:1024 KiB", "blosc:zstd:1:shuffle:1MiB"),
            ("blosc:lz4:1:0:64kB", "blosc:lz4:1:noshuffle:64000B"),
            ("Auto", "auto"),
        ] {
            let compressor: Compressor = typed.parse().unwrap();
            let json = serde_json::to_value(&compressor).unwrap();
            assert_eq!(json, spelled);
            assert_eq!(serde_json::from_value::<Compressor>(json).unwrap(), compressor);
        }
    }

    #[test]
    fn mistakes_get_the_remedy() {
        for (typed, remedy) in [
            ("zip", "zstd:3"),
            ("zstd:23", "to 22"),
            ("gzip:5:1", "gzip:5,"),
            ("blosc:5", "lz4hc"),
            ("blosc:lz4:5:yes", "bitshuffle"),
        ] {
            let message = typed.parse::<Compressor>().unwrap_err().to_string();
            assert!(message.contains(typed) && message.contains(remedy), "{message}");
        }
    }

    #[test]
    fn no_text_panics() {
        let valid = ["none", "zstd:3", "lzma:9", "blosc:lz4:5:shuffle"];
        crate::testing::fuzz_text(&valid, |text| text.parse::<Compressor>().is_ok());
    }
}
