//! Go's `time.Time`. Its range is far wider than `jiff`'s, and a template can reach all of it, so `jiff`
//! supplies only the calendar within one 400-year cycle, and the zones.

pub(crate) mod duration;
mod layout;
mod methods;
mod parse;

use std::sync::LazyLock;
use std::time::Instant;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone};
pub(crate) use methods::{TIME, integer_methods, integer_name};

/// In nanoseconds.
pub(crate) const SECOND: i64 = 1_000_000_000;
pub(crate) const RFC3339_NANO: &[u8] = b"2006-01-02T15:04:05.999999999Z07:00";

/// The Gregorian calendar, weekdays included, repeats after 400 years.
const CYCLE_SECONDS: i64 = 146_097 * 86_400;
const YEAR_ONE: i64 = -62_135_596_800;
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
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Debug)]
pub(crate) struct Zone {
    /// The abbreviation, which may be empty.
    pub name: String,
    /// Seconds east of UTC.
    offset: i32,
}

impl Zone {
    pub(crate) fn new(name: &str, offset: i32) -> Self {
        Self { name: name.to_owned(), offset }
    }

    pub(crate) fn utc() -> Self {
        Self::new("UTC", 0)
    }

    /// An IANA zone as it stood at a Unix time.
    pub(crate) fn named(name: &str, seconds: i64) -> Option<Self> {
        if matches!(name, "" | "UTC" | "Local") {
            return Some(Self::utc());
        }
        let zone = TimeZone::get(name).ok().filter(|zone| zone.iana_name() == Some(name))?;
        let nearest = if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
        let info = zone.to_offset_info(Timestamp::from_second(seconds).unwrap_or(nearest));
        Some(Self::new(info.abbreviation(), info.offset().seconds()))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Time {
    /// Since 1970.
    pub seconds: i64,
    nanosecond: u32,
    pub zone: Zone,
    /// Nanoseconds on the monotonic clock, which Go prints after a time that came from `now`.
    monotonic: Option<i128>,
}

impl Time {
    pub(crate) fn now() -> Self {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let now = Timestamp::now();
        let monotonic = Some(START.elapsed().as_nanos() as i128);
        Self { monotonic, ..Self::from_unix(now.as_second(), now.subsec_nanosecond().unsigned_abs()) }
    }

    pub(crate) fn zero() -> Self {
        Self::from_unix(YEAR_ONE, 0)
    }

    pub(crate) fn from_unix(seconds: i64, nanosecond: u32) -> Self {
        Self { seconds, nanosecond, zone: Zone::utc(), monotonic: None }
    }

    /// Parts out of range carry over, so October 32 is November 1.
    pub(crate) fn from_civil(date: [i64; 3], clock: [i64; 3], nanosecond: u32, zone: Zone) -> Self {
        let ([year, month, day], [hour, minute, second]) = (date.map(i128::from), clock.map(i128::from));
        let months = year * 12 + month - 1;
        let (cycles, months) = (months.div_euclid(4800), months.rem_euclid(4800));
        let first = Date::new((months / 12) as i16, (months % 12 + 1) as i8, 1).unwrap_or_default();
        let start = i128::from(first.duration_since(Date::constant(1970, 1, 1)).as_secs());
        let local = cycles * i128::from(CYCLE_SECONDS)
            + start
            + (((day - 1) * 24 + hour) * 60 + minute) * 60
            + second;
        Self { seconds: (local - i128::from(zone.offset)) as i64, nanosecond, zone, monotonic: None }
    }

    /// The year, and a date and time in some year that has the same calendar.
    fn civil(&self) -> (i64, DateTime) {
        let local = self.seconds.wrapping_add(self.zone.offset.into());
        let within_cycle = Timestamp::from_second(local.rem_euclid(CYCLE_SECONDS)).unwrap_or_default();
        let civil = Offset::UTC.to_datetime(within_cycle);
        (i64::from(civil.year()) + 400 * local.div_euclid(CYCLE_SECONDS), civil)
    }

    pub(crate) fn in_zone(&self, zone: Zone) -> Self {
        Self { zone, monotonic: None, ..*self }
    }

    fn unix_nanoseconds(&self) -> i128 {
        i128::from(self.seconds) * i128::from(SECOND) + i128::from(self.nanosecond)
    }

    pub(crate) fn add(&self, nanoseconds: i128) -> Self {
        let total = self.unix_nanoseconds() + nanoseconds;
        Self {
            seconds: total.div_euclid(SECOND.into()) as i64,
            nanosecond: total.rem_euclid(SECOND.into()) as u32,
            zone: self.zone.clone(),
            monotonic: self.monotonic.map(|reading| reading + nanoseconds),
        }
    }

    /// The nanoseconds from `earlier`, or the nearest number that a duration can hold.
    pub(crate) fn since(&self, earlier: &Self) -> i64 {
        (self.unix_nanoseconds() - earlier.unix_nanoseconds()).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}
