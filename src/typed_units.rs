//! Sizes and rates, as people type them.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::units::{Rate, Size};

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
