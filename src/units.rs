//! Sizes and rates, and how they are shown.

use std::fmt;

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

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/s", Size(self.0)))
    }
}
