//! Sprig's date functions. The local zone is always UTC: a render must not depend on its machine.

use super::numbers::atoi;
use crate::Param::{Any, Str};
use crate::function::CallResult;
use crate::time::{SECOND, TIME, Time, Zone, duration};
use crate::{Args, Fault, Function as F, IntType, Value, limits};

const HTML_DATE: &[u8] = b"2006-01-02";

pub(super) static FUNCTIONS: &[F] = &[
    F::new("now", &[], |_| Ok(Value::object(Time::now()))),
    F::new("date", &[Str, Any], |a| format(a.bytes(0), a.value(1), "")),
    F::new("dateInZone", &[Str, Any, Str], |a| format(a.bytes(0), a.value(1), &a.text(2))),
    F::new("htmlDate", &[Any], |a| format(HTML_DATE, a.value(0), "")),
    F::new("htmlDateInZone", &[Any, Str], |a| format(HTML_DATE, a.value(0), &a.text(1))),
    F::new("dateModify", &[Str, TIME], |a| modify(a).or_else(|_| Ok(a.value(1).clone()))),
    F::new("mustDateModify", &[Str, TIME], modify),
    F::new("toDate", &[Str, Str], |a| Ok(Value::object(parse(a)?.unwrap_or_else(|_| Time::zero())))),
    F::new("mustToDate", &[Str, Str], |a| Ok(Value::object(parse(a)??))),
    F::new("unixEpoch", &[TIME], |a| Ok(a.object::<Time>(0)?.seconds.to_string().into())),
    F::new("ago", &[Any], |a| {
        let then = to_time(a.value(0));
        Ok(duration::format(duration::round(Time::now().since(&then), SECOND)).into())
    }),
    F::new("duration", &[Any], |a| {
        let seconds = match a.value(0) {
            Value::Str(text) => atoi(&text.to_text()),
            Value::Int(seconds, IntType::Int64) => *seconds,
            _ => 0,
        };
        Ok(duration::format(seconds.wrapping_mul(SECOND)).into())
    }),
    F::new("durationRound", &[Any], |a| largest_unit(a.value(0))),
];

/// A time, or Unix seconds. Anything else, a `float64` from a values file too, means now.
fn to_time(value: &Value) -> Time {
    match value {
        Value::Int(seconds, IntType::Int | IntType::Int64) => Time::from_unix(*seconds, 0),
        other => other.downcast().cloned().unwrap_or_else(Time::now),
    }
}

fn format(layout: &[u8], value: &Value, zone_name: &str) -> CallResult {
    limits::spend(4 * layout.len() + 10 * zone_name.len())?;
    let time = to_time(value);
    let zone = Zone::named(zone_name, time.seconds).unwrap_or_else(Zone::utc);
    Ok(time.in_zone(zone).format(layout).into())
}

fn modify(args: Args) -> CallResult {
    limits::spend(args.bytes(0).len())?;
    Ok(Value::object(args.object::<Time>(1)?.add(duration::parse(&args.text(0))?.into())))
}

fn parse(args: Args) -> Result<Result<Time, String>, Fault> {
    limits::spend(4 * args.bytes(0).len())?;
    Ok(Time::parse(args.bytes(0), args.bytes(1)))
}

fn largest_unit(value: &Value) -> CallResult {
    const DAY: u64 = 24 * 3600;
    limits::spend(value.as_bytes().map_or(0, <[u8]>::len))?;
    let nanoseconds = match value {
        Value::Str(text) => duration::parse(&text.to_text()).unwrap_or(0),
        Value::Int(nanoseconds, IntType::Int64) => *nanoseconds,
        other => other.downcast().map_or(0, |time| Time::now().since(time)),
    };
    let length = nanoseconds.unsigned_abs();
    let units = [(365 * DAY, "y"), (30 * DAY, "mo"), (DAY, "d"), (3600, "h"), (60, "m"), (1, "s")];
    let unit = units
        .map(|(seconds, name)| (seconds * SECOND as u64, name))
        .into_iter()
        .find(|(unit, _)| length > *unit);
    Ok(unit.map_or_else(|| "0s".into(), |(unit, name)| format!("{}{name}", length / unit).into()))
}
