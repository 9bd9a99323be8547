//! The values in a codec's configuration, in the forms that writers give them.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use serde_json::{Map, Value};

/// A codec's configuration, in which `null` is the same as absent.
#[derive(Clone, Copy)]
pub struct Settings<'a>(pub &'a Map<String, Value>);

impl<'a> Settings<'a> {
    pub fn get(self, name: &str) -> Option<&'a Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    /// Also takes a number in quotes, as netCDF writes them.
    pub fn integer(self, name: &str, range: RangeInclusive<i64>, default: i64) -> Result<i64, String> {
        let Some(value) = self.get(name) else { return Ok(default) };
        let number = value.as_i64().or_else(|| value.as_str()?.parse().ok()).or_else(|| value.as_bool().map(i64::from));
        let (least, most) = (range.start(), range.end());
        let problem = || format!("'{name}' is {value}, not a whole number from {least} to {most}");
        number.filter(|number| range.contains(number)).ok_or_else(problem)
    }

    /// For the settings that other implementations bring into range rather than refuse.
    pub fn clamped(self, name: &str, range: RangeInclusive<i64>, default: i64) -> Result<i64, String> {
        Ok(self.integer(name, i32::MIN.into()..=u32::MAX.into(), default)?.clamp(*range.start(), *range.end()))
    }

    pub fn text(self, name: &str) -> Result<Option<&'a str>, String> {
        self.get(name).map(|value| value.as_str().ok_or_else(|| format!("'{name}' is {value}, not text"))).transpose()
    }
}

/// A numpy type of 1, 2, 4 or 8 bytes that holds one number.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NumberType {
    pub kind: char,
    pub size: usize,
    pub big_endian: bool,
}

impl NumberType {
    /// Takes `<i2` and `int16` alike.
    pub fn parse(dtype: &str) -> Option<Self> {
        let named = [("int", 'i'), ("uint", 'u'), ("float", 'f')].into_iter().find_map(|(name, kind)| {
            let bits: usize = dtype.strip_prefix(name)?.parse().ok()?;
            bits.is_multiple_of(8).then_some((kind, bits / 8))
        });
        let (kind, size) = named.or_else(|| kind_and_count(dtype))?;
        let number = Self { kind, size, big_endian: size > 1 && dtype.starts_with('>') };
        ("iufmM".contains(kind) && matches!(size, 1 | 2 | 4 | 8)).then_some(number)
    }
}

impl Display for NumberType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = match self {
            Self { size: 1, .. } => '|',
            Self { big_endian: true, .. } => '>',
            _ => '<',
        };
        write!(f, "{order}{}{}", self.kind, self.size)
    }
}

/// The bytes in an item of a numpy type; 1 if they vary.
pub fn item_size(dtype: &str) -> usize {
    match (NumberType::parse(dtype), kind_and_count(dtype)) {
        (Some(number), _) => number.size,
        (_, Some(('U', characters))) => characters.saturating_mul(4).max(1),
        (_, Some((_, bytes))) => bytes.max(1),
        _ => 1,
    }
}

/// `('M', 8)` for `<M8[ns]`.
fn kind_and_count(dtype: &str) -> Option<(char, usize)> {
    let mut rest = dtype.trim_start_matches(['<', '>', '|', '=']).split('[').next()?.chars();
    Some((rest.next()?, rest.as_str().parse().ok()?))
}
