//! Conversions, integer arithmetic and sequences. What is not a number counts as zero, and integers wrap.

use crate::Param::{Any, Float, Int, Str};
use crate::error::bail;
use crate::function::CallResult;
use crate::limits::{self, Limit};
use crate::value::INT_LIST;
use crate::{Args, Function as F, IntType, List, Value, format, strconv};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("int", &[Any], |a| Ok(Value::int(to_int(a.value(0))))),
    F::new("int64", &[Any], |a| Ok(to_int(a.value(0)).into())),
    F::new("float64", &[Any], |a| Ok(to_float(a.value(0)).into())),
    F::new("atoi", &[Str], |a| Ok(Value::int(atoi(&a.text(0))))),
    F::new("toDecimal", &[Any], |a| {
        Ok(i64::from_str_radix(&format::display(a.value(0))?.to_text(), 8).unwrap_or(0).into())
    }),
    F::new("add1", &[Any], |a| Ok(to_int(a.value(0)).wrapping_add(1).into())),
    F::new("add", &[], |a| reduce(a, i64::wrapping_add)).variadic(Any),
    F::new("sub", &[Any, Any], |a| reduce(a, i64::wrapping_sub)),
    F::new("mul", &[Any], |a| reduce(a, i64::wrapping_mul)).variadic(Any),
    F::new("div", &[Any, Any], |a| divide(a, i64::wrapping_div)),
    F::new("mod", &[Any, Any], |a| divide(a, i64::wrapping_rem)),
    F::new("max", &[Any], |a| reduce(a, i64::max)).variadic(Any),
    F::new("min", &[Any], |a| reduce(a, i64::min)).variadic(Any),
    F::new("maxf", &[Any], |a| Ok(largest(a, 1.0).into())).variadic(Any),
    F::new("minf", &[Any], |a| Ok(largest(a, -1.0).into())).variadic(Any),
    F::new("ceil", &[Any], |a| Ok(to_float(a.value(0)).ceil().into())),
    F::new("floor", &[Any], |a| Ok(to_float(a.value(0)).floor().into())),
    F::new("round", &[Any, Int], round).variadic(Float),
    F::new("until", &[Int], |a| int_list(0, a.int(0), a.int(0).signum())),
    F::new("untilStep", &[Int, Int, Int], |a| int_list(a.int(0), a.int(1), a.int(2))),
    F::new("seq", &[], seq).variadic(Int),
];

/// Text over 1,024 bytes counts as not a number, because parsing it is not charged against the step limit.
fn numeric_text(text: &[u8]) -> &str {
    if text.len() > 1024 { "" } else { str::from_utf8(text).unwrap_or_default() }
}

pub(super) fn to_int(value: &Value) -> i64 {
    match value {
        Value::Int(number, ty) if *ty != IntType::Duration => *number,
        Value::Float(number) => strconv::truncate(*number),
        Value::Bool(truth) => (*truth).into(),
        Value::Str(text) => {
            let text = numeric_text(text);
            let whole = text.trim_end_matches('0').strip_suffix('.').filter(|_| text.ends_with('0'));
            strconv::parse_integer(whole.unwrap_or(text))
                .and_then(|number| number.try_into().ok())
                .unwrap_or(0)
        }
        _ => 0,
    }
}

pub(super) fn to_float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::Int(bits, IntType::Uint64) => *bits as u64 as f64,
        Value::Str(text) => strconv::parse_float(numeric_text(text)).unwrap_or(0.0),
        other => to_int(other) as f64,
    }
}

/// Go's `Atoi` gives the nearest integer to one out of range.
pub(super) fn atoi(text: &str) -> i64 {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let magnitude = match unsigned.parse::<u64>() {
        _ if unsigned.starts_with('+') => 0,
        Ok(magnitude) => magnitude,
        Err(error) if *error.kind() == std::num::IntErrorKind::PosOverflow => u64::MAX,
        Err(_) => 0,
    };
    if text.starts_with('-') {
        0i64.saturating_sub_unsigned(magnitude)
    } else {
        0i64.saturating_add_unsigned(magnitude)
    }
}

fn reduce(args: Args, combine: fn(i64, i64) -> i64) -> CallResult {
    Ok(args.rest(0).iter().map(to_int).reduce(combine).unwrap_or(0).into())
}

fn divide(args: Args, operation: fn(i64, i64) -> i64) -> CallResult {
    if to_int(args.value(1)) == 0 {
        bail!("runtime error: integer divide by zero");
    }
    reduce(args, operation)
}

/// The largest number, or with a `direction` of -1 the smallest. As in Go's `math.Max`, any NaN makes the
/// result NaN, unless another argument is infinite in that direction.
fn largest(args: Args, direction: f64) -> f64 {
    let numbers = args.rest(0).iter().map(|value| to_float(value) * direction);
    let larger = |a: f64, b: f64| match a.max(b) {
        f64::INFINITY => f64::INFINITY,
        _ if a.is_nan() || b.is_nan() => f64::NAN,
        _ => std::cmp::max_by(a, b, f64::total_cmp),
    };
    numbers.reduce(larger).unwrap_or(0.0) * direction
}

fn round(args: Args) -> CallResult {
    let threshold = args.rest(2).first().map_or(0.5, to_float);
    let scale = 10f64.powi(args.int(1).clamp(-400, 400) as i32);
    let scaled = to_float(args.value(0)) * scale;
    Ok((if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() } / scale).into())
}

/// From `start` up to but not including `stop`; nothing if `step` leads away.
fn progression(start: i64, stop: i64, step: i64) -> Result<impl Iterator<Item = i64>, Limit> {
    let leads_there = step != 0 && (step < 0) == (stop < start);
    let count = if leads_there { start.abs_diff(stop).div_ceil(step.unsigned_abs()) as usize } else { 0 };
    limits::check_list(count)?;
    limits::spend(count / 4)?;
    Ok((0..count as i64).map(move |index| start.wrapping_add(index.wrapping_mul(step))))
}

fn int_list(start: i64, stop: i64, step: i64) -> CallResult {
    Ok(List::new(progression(start, stop, step)?.map(Value::int).collect()).with_type(&INT_LIST).into())
}

fn seq(args: Args) -> CallResult {
    let (start, step, last) = match args.rest(0).len() {
        1 => (1, None, args.int(0)),
        2 => (args.int(0), None, args.int(1)),
        3 => (args.int(0), Some(args.int(1)), args.int(2)),
        _ => return Ok("".into()),
    };
    let direction = if last < start { -1 } else { 1 };
    let mut out = String::new();
    for number in progression(start, last.wrapping_add(direction), step.unwrap_or(direction))? {
        if !out.is_empty() {
            out.push(' ');
        }
        out += &number.to_string();
        limits::check_string(out.len()).and(limits::spend(1))?;
    }
    Ok(out.into())
}
