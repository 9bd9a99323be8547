//! Sizes and rates, as people type and read them.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

pub(crate) const KIB: u64 = 1 << 10;
pub(crate) const MIB: u64 = 1 << 20;

/// A number of bytes. `20GB`, `20 gb` and `20G` are 20·10⁹; `20GiB` is binary.
///
/// ```
/// assert_eq!("1.5GB".parse::<rechunk::Size>()?.0, 1_500_000_000);
/// # Ok::<(), rechunk::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    /// The nearest size at or above this one that prints exactly, so that it can be typed back.
    pub(crate) fn rounded_up(self) -> Self {
        let step = 10u64.pow(self.0.max(1).ilog10().saturating_sub(2));
        Self(self.0.div_ceil(step).saturating_mul(step))
    }
}

fn parse_bytes(text: &str) -> Option<u64> {
    // A comma is a decimal mark to some people and a thousands mark to others.
    let plain = !text.contains(',') && text.starts_with(|c: char| c.is_ascii_digit());
    // parse-size overflows on the twentieth digit.
    let short = text.chars().filter(char::is_ascii_digit).count() < 20;
    (plain && short).then(|| parse_size::parse_size(text).ok())?
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_bytes(text.trim())
            .map(Self)
            .ok_or_else(|| Error::invalid("size", text, "write a number and a unit, such as 500MB, 1.5GB or 2GiB"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut value, mut unit) = (self.0 as f64, "B");
        for larger in ["kB", "MB", "GB", "TB", "PB", "EB"] {
            if value >= 999.5 {
                (value, unit) = (value / 1000.0, larger);
            }
        }
        let decimals = if value >= 100.0 {
            0
        } else if value >= 10.0 {
            1
        } else {
            2
        };
        let rounded: f64 = format!("{value:.decimals$}").parse().unwrap_or(value);
        f.pad(&format!("{rounded} {unit}"))
    }
}

/// Bytes a second: `400MB`, `400MB/s`, `100Mbit` or `100Mbps`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rate(pub u64);

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let trimmed = text.trim();
        let lower = trimmed.to_ascii_lowercase();
        let amount = lower.strip_suffix("/s").unwrap_or(&lower).trim_end();
        let bytes = if trimmed.ends_with("Bps") {
            parse_bytes(&amount[..amount.len() - 2])
        } else if let Some(bits) = ["bits", "bit", "bps"].iter().find_map(|unit| amount.strip_suffix(unit)) {
            parse_bytes(bits.trim_end()).map(|bits| bits / 8)
        } else {
            parse_bytes(amount)
        };
        bytes
            .filter(|&bytes| bytes >= 1000)
            .map(Self)
            .ok_or_else(|| Error::invalid("rate", text, "write 1kB/s or more, such as 400MB, 8MB/s or 100Mbit"))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/s", Size(self.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_sizes() {
        for text in ["20GB", "20 gb", "20G", " 20g ", "20000MB"] {
            assert_eq!(text.parse::<Size>().unwrap().0, 20_000_000_000, "{text}");
        }
        assert_eq!("20GiB".parse::<Size>().unwrap().0, 20 << 30);
        assert_eq!("0".parse::<Size>().unwrap().0, 0);
        for text in ["", "GB", "-1GB", "1,5GB", "20 apples", "99999999999TB"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn typed_rates() {
        for text in ["8MB", "8MB/s", "8 mb/s", "64Mbit", "64Mbps", "64 Mbit/s", "8MBps"] {
            assert_eq!(text.parse::<Rate>().unwrap().0, 8_000_000, "{text}");
        }
        assert!("0".parse::<Rate>().is_err());
    }

    #[test]
    fn a_rounded_size_can_be_typed_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let size = Size(random.u64(1..1 << 50) >> random.u32(0..40));
            let typed: Size = size.rounded_up().to_string().parse().unwrap();
            assert!(typed >= size && typed == size.rounded_up(), "{size:?}");
        }
    }

    #[test]
    fn arbitrary_text_never_panics() {
        crate::testing::fuzz_text(&["1.5GiB", "100 Mbps", "8MB/s", "8MBps"], |text| {
            text.parse::<Size>().is_ok() | text.parse::<Rate>().is_ok()
        });
    }
}
