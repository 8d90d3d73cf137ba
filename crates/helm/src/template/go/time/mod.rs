//! Go's `time.Time`: an instant with a zone, over a wider range of years than `jiff` takes.

pub mod duration;
mod layout;
mod parse;

use duration::SECOND;
use jiff::{Timestamp, tz::TimeZone};

const DAY: i64 = 86_400;
/// Go's zero time, the start of year 1.
const ZERO: i64 = -62_135_596_800;
/// Days in 400 years, after which the calendar repeats.
const ERA: i64 = 146_097;
/// Days from 1 March of year 0 to 1970.
const TO_EPOCH: i64 = 719_468;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

fn name(names: &[&'static str], index: i64) -> &'static str {
    let name = usize::try_from(index).ok().and_then(|i| names.get(i));
    name.copied().unwrap_or_default()
}

pub fn month_name(month: i64) -> &'static str {
    name(&MONTHS, month - 1)
}

pub fn weekday_name(day: i64) -> &'static str {
    name(&WEEKDAYS, day)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Zone {
    Utc,
    Local,
    Named(TimeZone),
    /// An abbreviation, which may be empty, and seconds east of UTC.
    Fixed(String, i64),
}

impl Zone {
    /// As in Sprig, a name that is not known means UTC.
    pub fn named(name: &str) -> Self {
        match TimeZone::get(name) {
            _ if name == "Local" => Self::Local,
            // Go reads a file of that name, so the case matters.
            Ok(zone) if zone.iana_name() == Some(name) => Self::Named(zone),
            _ => Self::Utc,
        }
    }

    /// The abbreviation and offset in force at an instant.
    fn at(&self, unix: i64) -> (String, i64) {
        let look_up = |zone: &TimeZone| {
            let limit = if unix < 0 {
                Timestamp::MIN
            } else {
                Timestamp::MAX
            };
            let info = zone.to_offset_info(Timestamp::from_second(unix).unwrap_or(limit));
            (
                info.abbreviation().to_owned(),
                info.offset().seconds().into(),
            )
        };
        match self {
            Self::Utc => ("UTC".to_owned(), 0),
            Self::Local => look_up(&TimeZone::try_system().unwrap_or(TimeZone::UTC)),
            Self::Named(zone) => look_up(zone),
            Self::Fixed(name, offset) => (name.clone(), *offset),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Time {
    pub unix: i64,
    pub nanos: i64,
    zone: Zone,
}

/// What a clock and a calendar show. Fields out of range carry over, as in Go's `time.Date`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub nanos: i64,
}

impl Civil {
    /// Days since 1970. Years count from March here, which puts the leap day last.
    fn days(&self) -> i64 {
        let months = self.year * 12 + self.month - 3;
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
        let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
        let day_of_era = year * 365 + year / 4 - year / 100 + (153 * month + 2) / 5;
        era * ERA + day_of_era + self.day - 1 - TO_EPOCH
    }

    fn from_seconds(seconds: i64, nanos: i64) -> Self {
        let (days, clock) = (seconds.div_euclid(DAY) + TO_EPOCH, seconds.rem_euclid(DAY));
        let (era, day) = (days.div_euclid(ERA), days.rem_euclid(ERA));
        let year = (day - day / 1460 + day / 36_524 - day / (ERA - 1)) / 365;
        let day = day - (365 * year + year / 4 - year / 100);
        let month = (5 * day + 2) / 153;
        Self {
            year: era * 400 + year + i64::from(month >= 10),
            month: (month + 2) % 12 + 1,
            day: day - (153 * month + 2) / 5 + 1,
            hour: clock / 3600,
            minute: clock / 60 % 60,
            second: clock % 60,
            nanos,
        }
    }

    pub fn weekday(&self) -> i64 {
        (self.days() + 4).rem_euclid(7)
    }

    pub fn day_of_year(&self) -> i64 {
        let new_year = Self {
            month: 1,
            day: 1,
            ..*self
        };
        self.days() - new_year.days() + 1
    }
}

impl Time {
    pub const ZERO: Self = Self {
        unix: ZERO,
        nanos: 0,
        zone: Zone::Utc,
    };

    pub fn now() -> Self {
        let now = Timestamp::now();
        Self::from_unix(now.as_second()).add(now.subsec_nanosecond().into())
    }

    pub fn from_unix(unix: i64) -> Self {
        Self {
            unix,
            nanos: 0,
            zone: Zone::Local,
        }
    }

    pub fn from_civil(civil: &Civil, zone: Zone) -> Self {
        let clock = civil.hour * 3600 + civil.minute * 60 + civil.second;
        let wall = civil.days().wrapping_mul(DAY).wrapping_add(clock);
        // The offset depends on the instant, so it takes a guess and a correction.
        let guess = wall.wrapping_sub(zone.at(wall).1);
        Self {
            unix: wall.wrapping_sub(zone.at(guess).1),
            nanos: civil.nanos,
            zone,
        }
    }

    pub fn civil(&self) -> Civil {
        Civil::from_seconds(
            self.unix.wrapping_add(self.zone.at(self.unix).1),
            self.nanos,
        )
    }

    pub fn in_zone(&self, zone: Zone) -> Self {
        Self { zone, ..*self }
    }

    pub fn add(&self, nanos: i64) -> Self {
        let fraction = self.nanos + nanos.rem_euclid(SECOND);
        Self {
            unix: (self.unix).wrapping_add(nanos.div_euclid(SECOND) + fraction / SECOND),
            nanos: fraction % SECOND,
            zone: self.zone.clone(),
        }
    }

    pub fn add_date(&self, years: i32, months: i32, days: i32) -> Self {
        let mut civil = self.civil();
        civil.year += i64::from(years);
        civil.month += i64::from(months);
        civil.day += i64::from(days);
        Self::from_civil(&civil, self.zone.clone())
    }

    /// Nanoseconds since the zero time.
    pub fn instant(&self) -> i128 {
        (i128::from(self.unix) - i128::from(ZERO)) * i128::from(SECOND) + i128::from(self.nanos)
    }

    /// Nanoseconds since `earlier`, saturating.
    pub fn since(&self, earlier: &Self) -> i64 {
        duration::saturate(self.instant() - earlier.instant())
    }
}
