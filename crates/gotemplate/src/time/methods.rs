//! What templates can call on times, durations, months and weekdays.

use super::layout::Unit;
use super::{MONTHS, RFC3339_NANO, SECOND, Time, WEEKDAYS, YEAR_ONE, Zone, duration};
use crate::Param::{self, Int, Str};
use crate::function::CallResult;
use crate::{Args, Fault, Function as F, IntType, Object, Value, limits, text};

pub(crate) const TIME: Param = Param::Object("time.Time");
const DURATION: Param = Param::Integer(IntType::Duration);
const STRING: F = F::new("String", &[], |a| Ok(a.receiver().stringer().unwrap_or_default().into()));

static TIME_METHODS: &[F] = &[
    STRING,
    F::new("Format", &[Str], |a| {
        limits::spend(4 * a.bytes(0).len())?;
        Ok(this(a)?.format(a.bytes(0)).into())
    }),
    F::new("Unix", &[], |a| Ok(this(a)?.seconds.into())),
    F::new("UnixMilli", &[], |a| unix(a, 1_000_000)),
    F::new("UnixMicro", &[], |a| unix(a, 1_000)),
    F::new("UnixNano", &[], |a| unix(a, 1)),
    F::new("Year", &[], |a| part(a, Unit::Year)),
    F::new("Month", &[], |a| Ok(Value::Int(this(a)?.get(Unit::Month), IntType::Month))),
    F::new("Day", &[], |a| part(a, Unit::Day)),
    F::new("YearDay", &[], |a| part(a, Unit::YearDay)),
    F::new("Weekday", &[], |a| Ok(Value::Int(this(a)?.weekday() as i64, IntType::Weekday))),
    F::new("Hour", &[], |a| part(a, Unit::Hour)),
    F::new("Minute", &[], |a| part(a, Unit::Minute)),
    F::new("Second", &[], |a| part(a, Unit::Second)),
    F::new("Nanosecond", &[], |a| Ok(Value::int(this(a)?.nanosecond.into()))),
    F::new("IsZero", &[], |a| Ok((this(a)?.since(&Time::zero()) == 0).into())),
    F::new("UTC", &[], in_utc),
    F::new("Local", &[], in_utc),
    F::new("Add", &[DURATION], |a| Ok(Value::object(this(a)?.add(a.int(0).into())))),
    F::new("AddDate", &[Int, Int, Int], add_date),
    F::new("Truncate", &[DURATION], |a| round(a, false)),
    F::new("Round", &[DURATION], |a| round(a, true)),
    F::new("Sub", &[TIME], |a| as_duration(difference(a)?)),
    F::new("Before", &[TIME], |a| Ok((difference(a)? < 0).into())),
    F::new("After", &[TIME], |a| Ok((difference(a)? > 0).into())),
    F::new("Equal", &[TIME], |a| Ok((difference(a)? == 0).into())),
    F::new("Compare", &[TIME], |a| Ok(Value::int(difference(a)?.signum()))),
];

static DURATION_METHODS: &[F] = &[
    STRING,
    F::new("Nanoseconds", &[], |a| Ok(length(a).into())),
    F::new("Microseconds", &[], |a| Ok((length(a) / 1_000).into())),
    F::new("Milliseconds", &[], |a| Ok((length(a) / 1_000_000).into())),
    F::new("Seconds", &[], |a| fractional(a, SECOND)),
    F::new("Minutes", &[], |a| fractional(a, 60 * SECOND)),
    F::new("Hours", &[], |a| fractional(a, 3600 * SECOND)),
    F::new("Abs", &[], |a| as_duration(length(a).saturating_abs())),
    F::new("Round", &[DURATION], |a| as_duration(duration::round(length(a), a.int(0)))),
    F::new("Truncate", &[DURATION], |a| as_duration(length(a) - length(a) % a.int(0).max(1))),
];

pub(crate) fn integer_methods(ty: IntType) -> &'static [F] {
    match ty {
        IntType::Duration => DURATION_METHODS,
        IntType::Month | IntType::Weekday => &[STRING],
        _ => &[],
    }
}

/// The `String` of an integer whose type has one.
pub(crate) fn integer_name(number: i64, ty: IntType) -> Option<String> {
    match ty {
        IntType::Duration => Some(duration::format(number)),
        IntType::Month => MONTHS.get((number as usize).wrapping_sub(1)).map(|&name| name.into()),
        IntType::Weekday => WEEKDAYS.get(number as usize).map(|&name| name.into()),
        _ => None,
    }
}

impl Object for Time {
    fn type_name(&self) -> &'static str {
        TIME.type_name()
    }

    fn methods(&self) -> &'static [F] {
        TIME_METHODS
    }

    fn string(&self) -> Option<String> {
        let mut string = text::lossy(&self.format(b"2006-01-02 15:04:05.999999999 -0700 MST")).into_owned();
        if let Some(reading) = self.monotonic {
            let (sign, size) = (if reading < 0 { '-' } else { '+' }, reading.unsigned_abs());
            string += &format!(" m={sign}{}.{:09}", size / SECOND as u128, size % SECOND as u128);
        }
        Some(string)
    }

    fn marshal_text(&self) -> Option<String> {
        Some(text::lossy(&self.format(RFC3339_NANO)).into_owned())
    }
}

fn this(args: Args<'_>) -> Result<&Time, Fault> {
    args.this()
}

fn part(args: Args, unit: Unit) -> CallResult {
    Ok(Value::int(this(args)?.get(unit)))
}

fn unix(args: Args, unit: i128) -> CallResult {
    Ok((this(args)?.unix_nanoseconds().div_euclid(unit) as i64).into())
}

fn in_utc(args: Args) -> CallResult {
    Ok(Value::object(this(args)?.in_zone(Zone::utc())))
}

fn difference(args: Args) -> Result<i64, Fault> {
    Ok(this(args)?.since(args.object(0)?))
}

fn add_date(args: Args) -> CallResult {
    let time = this(args)?;
    let date = [(0, Unit::Year), (1, Unit::Month), (2, Unit::Day)];
    let date = date.map(|(index, unit)| time.get(unit).wrapping_add(args.int(index)));
    let clock = [Unit::Hour, Unit::Minute, Unit::Second].map(|unit| time.get(unit));
    Ok(Value::object(Time::from_civil(date, clock, time.nanosecond, time.zone.clone())))
}

/// Go counts the multiples from the year 1.
fn round(args: Args, to_nearest: bool) -> CallResult {
    let (time, unit) = (this(args)?, i128::from(args.int(0).max(1)));
    let past = (time.unix_nanoseconds() - i128::from(YEAR_ONE) * i128::from(SECOND)).rem_euclid(unit);
    let change = if to_nearest && 2 * past >= unit { unit - past } else { -past };
    Ok(Value::object(Time { monotonic: None, ..time.add(change) }))
}

fn length(args: Args) -> i64 {
    if let Value::Int(nanoseconds, _) = args.receiver() { *nanoseconds } else { 0 }
}

fn as_duration(nanoseconds: i64) -> CallResult {
    Ok(Value::Int(nanoseconds, IntType::Duration))
}

fn fractional(args: Args, unit: i64) -> CallResult {
    Ok(((length(args) / unit) as f64 + (length(args) % unit) as f64 / unit as f64).into())
}
