//! The values in a codec's configuration, in the forms that writers give them.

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
        let float = || value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        let whole = || float().filter(|number| number.fract() == 0.0).map(|number| number as i64);
        let exact = value.as_i64().or_else(|| value.as_str()?.trim().parse().ok());
        let number = exact.or_else(whole).or_else(|| value.as_bool().map(i64::from));
        let (least, most) = (range.start(), range.end());
        let problem = || format!("'{name}' is {value}, not a whole number from {least} to {most}");
        number.filter(|number| range.contains(number)).ok_or_else(problem)
    }

    /// Also takes the words that GDAL writes. Absent is false.
    pub fn flag(self, name: &str) -> Result<bool, String> {
        match self.get(name).and_then(Value::as_str).map(str::to_ascii_lowercase).as_deref() {
            Some("yes" | "true" | "on") => Ok(true),
            Some("no" | "false" | "off") => Ok(false),
            _ => self.integer(name, 0..=1, 0).map(|number| number == 1),
        }
    }

    /// For the settings that other implementations bring into range rather than refuse.
    pub fn clamped(self, name: &str, range: RangeInclusive<i64>, default: i64) -> Result<i64, String> {
        Ok(self.integer(name, i32::MIN.into()..=u32::MAX.into(), default)?.clamp(*range.start(), *range.end()))
    }

    pub fn text(self, name: &str) -> Result<Option<&'a str>, String> {
        self.get(name).map(|value| value.as_str().ok_or_else(|| format!("'{name}' is {value}, not text"))).transpose()
    }
}
