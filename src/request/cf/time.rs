//! Time axes: CF's `UNIT since DATE`, and NumPy's `datetime64`.

use std::ops::Range;

use super::calendar::Calendar;
use super::date::{self, DAY, HOUR, MINUTE, SECOND};
use crate::zarr::Number;

/// Instants further than this from day 0, some 10¹³ years, are taken for missing values.
const FURTHEST: i128 = 1 << 99;

/// How stored numbers stand for instants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeScale {
    calendar: Calendar,
    epoch: i128,
    step: Step,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    Nanoseconds(i128),
    /// Calendar months from January 1970.
    Months(i128),
}

impl TimeScale {
    pub fn from_units(units: &str, calendar: Option<&str>) -> Option<Self> {
        let calendar = calendar.map_or(Some(Calendar::Standard), Calendar::named)?;
        let units = units.to_lowercase();
        let (unit, epoch) = units.split_once(" since ")?;
        let step = match (unit.trim(), calendar) {
            ("nanoseconds" | "nanosecond" | "ns", _) => 1,
            ("microseconds" | "microsecond" | "microsecs" | "microsec" | "us", _) => 1_000,
            ("milliseconds" | "millisecond" | "millisecs" | "millisec" | "msecs" | "msec" | "ms", _) => 1_000_000,
            ("seconds" | "second" | "secs" | "sec" | "s", _) => SECOND,
            ("minutes" | "minute" | "mins" | "min", _) => MINUTE,
            ("hours" | "hour" | "hrs" | "hr" | "h", _) => HOUR,
            ("days" | "day" | "d", _) => DAY,
            ("weeks" | "week", _) => 7 * DAY,
            // In the other calendars, months and years have no one length.
            ("months" | "month", Calendar::Days360) => 30 * DAY,
            ("years" | "year", Calendar::Days360) => 360 * DAY,
            ("common_years" | "common_year", _) | ("years" | "year", Calendar::NoLeap) => 365 * DAY,
            _ => return None,
        };
        Some(Self { calendar, epoch: date::period(epoch, calendar)?.start, step: Step::Nanoseconds(step) })
    }

    /// For a type such as `<M8[ns]` or `<M8[10s]`.
    pub fn from_dtype(dtype: &str) -> Option<Self> {
        let tick = dtype.split_once("M8[")?.1.strip_suffix(']')?;
        let (count, unit) = tick.split_at(tick.find(|c: char| !c.is_ascii_digit())?);
        let count = if count.is_empty() { 1 } else { count.parse::<u32>().ok().filter(|&n| n > 0)?.into() };
        let step = match unit {
            "Y" => Step::Months(12 * count),
            "M" => Step::Months(count),
            "W" => Step::Nanoseconds(7 * DAY * count),
            "D" => Step::Nanoseconds(DAY * count),
            "h" => Step::Nanoseconds(HOUR * count),
            "m" => Step::Nanoseconds(MINUTE * count),
            "s" => Step::Nanoseconds(SECOND * count),
            "ms" => Step::Nanoseconds(1_000_000 * count),
            "us" | "μs" => Step::Nanoseconds(1_000 * count),
            "ns" => Step::Nanoseconds(count),
            _ => return None,
        };
        let calendar = Calendar::ProlepticGregorian;
        Some(Self { calendar, epoch: calendar.number((1970, 1, 1))? * DAY, step })
    }

    /// Whether instants of the two scales can be compared.
    pub fn shares_calendar(&self, other: &Self) -> bool {
        self.calendar.counts_like(other.calendar)
    }

    pub fn period(&self, date: &str) -> Option<Range<i128>> {
        date::period(date, self.calendar)
    }

    pub fn show(&self, instant: i128) -> String {
        date::show(instant, self.calendar)
    }

    /// `None` for NaN and NaT.
    pub fn instant(&self, number: Number) -> Option<i128> {
        let whole = number.as_integer();
        let instant = match (self.step, whole) {
            _ if whole == Some(i64::MIN.into()) => return None,
            (Step::Nanoseconds(step), Some(count)) => self.epoch.checked_add(count.checked_mul(step)?)?,
            (Step::Nanoseconds(step), None) => self.epoch + fractional(number.as_f64(), step)?,
            (Step::Months(step), _) => {
                let months = i128::from(i64::try_from(whole?.checked_mul(step)?).ok()?);
                self.calendar.number((1970 + months.div_euclid(12), months.rem_euclid(12) as u8 + 1, 1))? * DAY
            }
        };
        (-FURTHEST..FURTHEST).contains(&instant).then_some(instant)
    }

    /// The number that stands for exactly this instant, if there is one.
    pub fn number(&self, instant: i128) -> Option<Number> {
        let Step::Nanoseconds(step) = self.step else { return None };
        let (whole, rest) = ((instant - self.epoch) / step, (instant - self.epoch) % step);
        let number =
            if rest == 0 { Number::Int(whole) } else { Number::Float(whole as f64 + rest as f64 / step as f64) };
        (self.instant(number) == Some(instant)).then_some(number)
    }
}

/// `count` steps in nanoseconds. A float cannot hold 1/24 of a day, so its error is rounded away.
fn fractional(count: f64, step: i128) -> Option<i128> {
    let size = (count * step as f64).abs();
    if !(0.0..FURTHEST as f64).contains(&size) {
        return None;
    }
    let exact = count.trunc() as i128 * step + (count.fract() * step as f64).round() as i128;
    let rounded = [SECOND, 1_000_000, 1_000].map(|unit| (exact + unit / 2).div_euclid(unit) * unit);
    Some(rounded.into_iter().find(|near| (near - exact).abs() as f64 <= size * f64::EPSILON).unwrap_or(exact))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_become_dates() {
        let cf = |units, calendar| TimeScale::from_units(units, calendar).unwrap();
        let numpy = |dtype| TimeScale::from_dtype(dtype).unwrap();
        for (scale, number, date) in [
            (cf("hours since 1-1-1 00:00:0.0", None), Number::Float(17_067_072.0), "1948-01-01T00:00:00"),
            (cf("days since 1850-01-01", Some("noleap")), Number::Float(365.0 + 7.0 / 24.0), "1851-01-01T07:00:00"),
            (cf("Months since 2000-01", Some("360_day")), Number::Float(1.5), "2000-02-16T00:00:00"),
            (numpy("<M8[ns]"), Number::Int(1_551_398_400_000_000_000), "2019-03-01T00:00:00"),
            (numpy("<M8[M]"), Number::Int(-1), "1969-12-01T00:00:00"),
            (numpy(">M8[6h]"), Number::Int(5), "1970-01-02T06:00:00"),
        ] {
            assert_eq!(scale.instant(number), Some(scale.period(date).unwrap().start), "{date}");
        }
        assert_eq!(numpy("<M8[s]").instant(Number::Int(i64::MIN.into())), None);
        assert_eq!(cf("days since 2000-01-01", None).instant(Number::Float(9.97e36)), None);
        assert_eq!(TimeScale::from_units("months since 2000-01-01", None), None);
    }

    #[test]
    fn never_panics() {
        crate::testing::fuzz_text(&["hours since 1900-01-01 00:00:00.0", "<M8[10M]"], |text| {
            let Some(scale) = TimeScale::from_units(text, None).or(TimeScale::from_dtype(text)) else { return false };
            for number in [Number::Int(u64::MAX.into()), Number::Float(-1e37), Number::Float(f64::NAN), Number::Int(7)]
            {
                scale.instant(number).map(|instant| (scale.show(instant), scale.number(instant)));
            }
            true
        });
    }
}
