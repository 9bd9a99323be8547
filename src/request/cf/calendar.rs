//! The calendars of the CF conventions, as a count of days. Date crates know the Gregorian one only.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Calendar {
    /// Julian up to 1582-10-04, Gregorian from the next day, 1582-10-15.
    Standard,
    ProlepticGregorian,
    Julian,
    NoLeap,
    AllLeap,
    Days360,
}

/// Year, month and day. The year before 1 is 0.
pub type Day = (i128, u8, u8);

const LAST_JULIAN: Day = (1582, 10, 4);
const FIRST_GREGORIAN: Day = (1582, 10, 15);

impl Calendar {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.trim().to_lowercase().as_str() {
            "standard" | "gregorian" => Self::Standard,
            "proleptic_gregorian" | "tai" => Self::ProlepticGregorian,
            "julian" => Self::Julian,
            "noleap" | "no_leap" | "365_day" => Self::NoLeap,
            "all_leap" | "366_day" => Self::AllLeap,
            "360_day" => Self::Days360,
            _ => return None,
        })
    }

    /// Whether the year before 1 is written -1.
    pub fn skips_year_zero(self) -> bool {
        matches!(self, Self::Standard | Self::Julian)
    }

    /// Whether a day's number means the same day in both.
    pub fn counts_like(self, other: Self) -> bool {
        let real = |calendar| matches!(calendar, Self::Standard | Self::ProlepticGregorian);
        self == other || real(self) && real(other)
    }

    /// The number of a day, or `None` if this calendar does not have it.
    pub fn number(self, date: Day) -> Option<i128> {
        let (year, month, day) = date;
        match self {
            Self::Standard if date <= LAST_JULIAN => Self::Julian.number(date),
            Self::Standard if date >= FIRST_GREGORIAN => Self::ProlepticGregorian.number(date),
            Self::Standard => None,
            _ if !(1..=12).contains(&month) || !(1..=self.month_length(year, month)).contains(&day) => None,
            _ => {
                let earlier_months: i128 = (1..month).map(|month| i128::from(self.month_length(year, month))).sum();
                Some(self.year_start(year) + earlier_months + i128::from(day) - 1)
            }
        }
    }

    pub fn day(self, number: i128) -> Day {
        if self == Self::Standard {
            let gregorian = Self::ProlepticGregorian.day(number);
            return if gregorian >= FIRST_GREGORIAN { gregorian } else { Self::Julian.day(number) };
        }
        // Every calendar repeats after 400 years, so this is at most a year or two too early.
        let mut year = (number * 400).div_euclid(self.year_start(400) - self.year_start(0)) - 1;
        while self.year_start(year + 1) <= number {
            year += 1;
        }
        let (mut month, mut rest) = (1, number - self.year_start(year));
        while rest >= self.month_length(year, month).into() {
            rest -= i128::from(self.month_length(year, month));
            month += 1;
        }
        (year, month, rest as u8 + 1)
    }

    fn year_start(self, year: i128) -> i128 {
        let multiples_of = |n: i128| (year + n - 1).div_euclid(n);
        match self {
            Self::Standard | Self::ProlepticGregorian => {
                365 * year + multiples_of(4) - multiples_of(100) + multiples_of(400)
            }
            // Two days back, so that Julian and Gregorian numbers agree on the day.
            Self::Julian => 365 * year + multiples_of(4) - 2,
            Self::NoLeap => 365 * year,
            Self::AllLeap => 366 * year,
            Self::Days360 => 360 * year,
        }
    }

    fn month_length(self, year: i128, month: u8) -> u8 {
        match month {
            _ if self == Self::Days360 => 30,
            2 => 28 + u8::from(self.year_start(year + 1) - self.year_start(year) == 366),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Calendar::*;
    use super::*;

    #[test]
    fn days_and_numbers_are_inverse() {
        for calendar in [Standard, ProlepticGregorian, Julian, NoLeap, AllLeap, Days360] {
            for number in (-800..800).chain(577_000..579_000).chain((0..900_000).step_by(997)) {
                assert_eq!(calendar.number(calendar.day(number)), Some(number), "{calendar:?}");
            }
        }
    }

    #[test]
    fn each_calendar_has_its_own_days() {
        assert_eq!(Standard.number(LAST_JULIAN).map(|last| last + 1), Standard.number(FIRST_GREGORIAN));
        assert_eq!(Standard.number((1582, 10, 10)), None);
        let leap_1900 = [Standard, Julian, NoLeap, AllLeap, Days360].map(|c| c.number((1900, 2, 29)).is_some());
        assert_eq!(leap_1900, [false, true, false, true, true]);
        assert_eq!(Days360.number((2000, 1, 31)), None);
    }
}
