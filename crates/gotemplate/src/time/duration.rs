//! Go's `time.Duration`, in nanoseconds.

use super::SECOND;

const UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("µs", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND as u64),
    ("m", 60 * SECOND as u64),
    ("h", 3600 * SECOND as u64),
    ("us", 1_000),
    ("μs", 1_000),
];

/// Reads text such as `-1.5h30m`.
pub(crate) fn parse(text: &str) -> Result<i64, String> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(0);
    }
    let mut total = 0i128;
    let invalid = || "time: invalid duration; write it as in \"1h30m\", with units from ns to h".to_owned();
    loop {
        total += take_term(&mut rest).ok_or_else(invalid)?;
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).map_err(|_| invalid());
        }
    }
}

fn take_term(rest: &mut &str) -> Option<i128> {
    let is_numeric = |rune: char| rune.is_ascii_digit() || rune == '.';
    let (number, after) = rest.split_at(rest.find(|rune| !is_numeric(rune))?);
    let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
    *rest = after;
    let unit = UNITS.iter().find(|(name, _)| *name == unit)?.1;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() || fraction.contains('.') {
        return None;
    }
    let digits = |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok() };
    let fraction = &fraction[..fraction.len().min(18)];
    let part = digits(fraction)? as f64 * (unit as f64 / 10f64.powi(fraction.len() as i32));
    Some(i128::from(digits(whole)?.checked_mul(unit)?) + part as i128)
}

/// Writes text such as `1h0m0.5s`, or `1.5ms` below a second.
pub(crate) fn format(nanoseconds: i64) -> String {
    let length = nanoseconds.unsigned_abs();
    let sign = if nanoseconds < 0 { "-" } else { "" };
    let decimal = |amount: u64, unit: u64| {
        let text = format!("{}.{:02$}", amount / unit, amount % unit, unit.ilog10() as usize);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    let (name, unit) = *UNITS[..4].iter().rfind(|(_, unit)| length >= *unit).unwrap_or(&UNITS[3]);
    let minutes = length / (60 * SECOND as u64);
    let large = match minutes {
        0 => String::new(),
        1..60 => format!("{minutes}m"),
        _ => format!("{}h{}m", minutes / 60, minutes % 60),
    };
    format!("{sign}{large}{}{name}", decimal(length % (60 * SECOND as u64), unit))
}

/// Rounds halves away from zero.
pub(crate) fn round(nanoseconds: i64, unit: i64) -> i64 {
    if unit <= 0 {
        return nanoseconds;
    }
    let remainder = nanoseconds % unit;
    let away = remainder.unsigned_abs() * 2 >= unit as u64;
    (nanoseconds - remainder).saturating_add(if away { unit * remainder.signum() } else { 0 })
}
