//! Dates as text. An instant is a count of nanoseconds from the start of a calendar's day 0.

use std::ops::Range;

use super::calendar::Calendar;

pub const SECOND: i128 = 1_000_000_000;
pub const MINUTE: i128 = 60 * SECOND;
pub const HOUR: i128 = 60 * MINUTE;
pub const DAY: i128 = 24 * HOUR;

/// The instants that a date covers: `2022` is a year long, `2022-03-01T06` an hour.
pub fn period(text: &str, calendar: Calendar) -> Option<Range<i128>> {
    let text = text.trim().to_uppercase();
    let text = ["Z", "UTC", "GMT"].iter().find_map(|zone| text.strip_suffix(zone)).unwrap_or(&text);
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, ""));
    let (negative, date) = date.strip_prefix('-').map_or((false, date), |date| (true, date));
    let fields = match date.len() {
        8 if digits(date).is_some() => vec![&date[..4], &date[4..6], &date[6..]],
        _ => date.split(['-', '/']).collect(),
    };
    let year = digits(fields[0])?;
    let year = if negative { i128::from(calendar.skips_year_zero()) - year } else { year };
    let rest: Vec<u8> = fields[1..].iter().map(|field| digits(field)?.try_into().ok()).collect::<Option<_>>()?;
    let start = |year, month, day| Some(calendar.number((year, month, day))? * DAY);
    match (&rest[..], time.trim()) {
        ([], "") => Some(start(year, 1, 1)?..start(year + 1, 1, 1)?),
        (&[month], "") => Some(start(year, month, 1)?..start(year + i128::from(month / 12), month % 12 + 1, 1)?),
        (&[month, day], time) => {
            let (midnight, within) = (start(year, month, day)?, time_of_day(time)?);
            Some(midnight + within.start..midnight + within.end)
        }
        _ => None,
    }
}

fn time_of_day(text: &str) -> Option<Range<i128>> {
    let (clock, zone) = text.split_at(text.find(['+', '-', ' ']).unwrap_or(text.len()));
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let (mut start, mut length) = (0, DAY);
    let mut units = [HOUR, MINUTE, SECOND].into_iter();
    for field in clock.split_terminator(':') {
        let unit = units.next()?;
        start += digits(field).filter(|count| count * unit < length)? * unit;
        length = unit;
    }
    for digit in fraction.chars() {
        length = (length / 10).max(1);
        start += i128::from(digit.to_digit(10)?) * length;
    }
    start -= zone_offset(zone.trim())?;
    Some(start..start + length)
}

/// `+05:30`, `-0600`, `-6`, or nothing.
fn zone_offset(text: &str) -> Option<i128> {
    let size = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (hours, minutes) = match size.split_once(':') {
        _ if text.is_empty() => (0, 0),
        Some((hours, minutes)) => (digits(hours)?, digits(minutes)?),
        None if size.len() > 2 => (digits(size)? / 100, digits(size)? % 100),
        None => (digits(size)?, 0),
    };
    let sign = if text.starts_with('-') { -1 } else { 1 };
    (hours < 24 && minutes < 60).then_some(sign * (hours * HOUR + minutes * MINUTE))
}

fn digits(text: &str) -> Option<i128> {
    text.parse().ok().filter(|_| text.len() <= 9 && text.bytes().all(|byte| byte.is_ascii_digit()))
}

/// An instant in ISO 8601, to the second.
pub fn show(instant: i128, calendar: Calendar) -> String {
    let (year, month, day) = calendar.day(instant.div_euclid(DAY));
    let year = if year <= 0 { year - i128::from(calendar.skips_year_zero()) } else { year };
    let time = instant.rem_euclid(DAY);
    let (hour, minute, second) = (time / HOUR, time % HOUR / MINUTE, time % MINUTE / SECOND);
    format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partial_date_covers_its_whole_period() {
        for (text, start, length) in [
            ("2020", "2020-01-01T00:00:00", 366 * DAY),
            ("2019-12", "2019-12-01T00:00:00", 31 * DAY),
            ("20190305", "2019-03-05T00:00:00", DAY),
            ("2019/3/5 6", "2019-03-05T06:00:00", HOUR),
            ("2019-03-05T06:30Z", "2019-03-05T06:30:00", MINUTE),
            ("1-1-1 00:00:0.0", "0001-01-01T00:00:00", SECOND / 10),
            ("1992-10-8 15:15:42 -6:00", "1992-10-08T21:15:42", SECOND),
            ("2000-01-01T00:00:00+0530", "1999-12-31T18:30:00", SECOND),
            ("1970-01-01 00:00:00 UTC", "1970-01-01T00:00:00", SECOND),
            ("-4713-01-01 12:00:00", "-4713-01-01T12:00:00", SECOND),
        ] {
            let period = period(text, Calendar::Standard).unwrap();
            assert_eq!((show(period.start, Calendar::Standard).as_str(), period.end - period.start), (start, length));
        }
        for text in ["2019-13", "2019-02-29", "2019-03-05T24", "2019 06:00", "1950:2022", "2019.5", ""] {
            assert_eq!(period(text, Calendar::Standard), None, "{text}");
        }
    }

    #[test]
    fn never_panics() {
        crate::testing::fuzz_text(&["1992-10-8 15:15:42.5 -6:00", "20190305", "2019-12"], |text| {
            period(text, Calendar::Standard).map(|period| show(period.start, Calendar::Standard)).is_some()
        });
    }
}
