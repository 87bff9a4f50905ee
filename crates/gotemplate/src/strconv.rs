//! Go's rules for reading and writing literals.

use std::io::Write;

use crate::text;

/// Reads an integer with Go's prefixes (`0x`, `0o`, `0b`, a bare `0`) and underscores.
pub(crate) fn parse_integer(literal: &str) -> Option<i128> {
    let (negative, unsigned) = split_sign(literal);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        [b'1'..=b'9', ..] => (10, unsigned),
        _ => return None,
    };
    if digits.is_empty() || digits.ends_with('_') || digits.contains("__") {
        return None;
    }
    let magnitude = digits.chars().filter(|&digit| digit != '_').try_fold(0u64, |sum, digit| {
        sum.checked_mul(radix.into())?.checked_add(digit.to_digit(radix)?.into())
    })?;
    Some(if negative { -i128::from(magnitude) } else { magnitude.into() })
}

fn split_sign(literal: &str) -> (bool, &str) {
    (literal.starts_with('-'), literal.strip_prefix(['+', '-']).unwrap_or(literal))
}

/// Go's `strconv.ParseFloat`; a number too large for a `float64` is an error.
pub(crate) fn parse_float(literal: &str) -> Option<f64> {
    let (negative, unsigned) = split_sign(literal);
    let lower = unsigned.to_ascii_lowercase();
    let hex = lower.strip_prefix("0x");
    let is_digit = |byte: &u8| if hex.is_some() { byte.is_ascii_hexdigit() } else { byte.is_ascii_digit() };
    let bytes = lower.as_bytes();
    let misplaced_underscore = memchr::memchr_iter(b'_', bytes).any(|at| {
        let follows_digit = at > 0 && (is_digit(&bytes[at - 1]) || hex.is_some() && at == 2);
        !follows_digit || !bytes.get(at + 1).is_some_and(is_digit)
    });
    let magnitude = match (hex, lower.as_str()) {
        _ if misplaced_underscore => return None,
        (Some(hex), _) => parse_hex_float(&hex.replace('_', "")).filter(|number| number.is_finite())?,
        (_, "inf" | "infinity") => f64::INFINITY,
        (_, "nan") if unsigned == literal => f64::NAN,
        _ if lower.starts_with(['+', '-']) => return None,
        _ => lower.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())?,
    };
    Some(if negative { -magnitude } else { magnitude })
}

fn parse_hex_float(literal: &str) -> Option<f64> {
    let (mantissa, exponent) = literal.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits =
        u128::from_str_radix(&[whole, fraction].concat(), 16).ok().filter(|_| !whole.contains('+'))?;
    let exponent = exponent.parse::<i32>().ok()?.saturating_sub(4 * i32::try_from(fraction.len()).ok()?);
    Some(digits as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

/// Go's conversion on amd64, where a float out of range becomes the smallest integer.
pub(crate) fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}

/// A character of a quoted literal: `\xff` is one byte, while `\u00ff` is two.
pub(crate) enum Unquoted {
    Byte(u8),
    Rune(char),
}

/// Reads one possibly escaped character from the front of `rest`.
pub(crate) fn unquote_char(rest: &mut &[u8], quote: u8) -> Option<Unquoted> {
    let [b'\\', escape, tail @ ..] = *rest else {
        let (rune, width) = text::first_rune(rest)?;
        *rest = &rest[width..];
        return (rune != char::from(quote) && rune != '\\').then_some(Unquoted::Rune(rune));
    };
    let mut number = |skip: usize, count: usize, radix: u32| {
        let (digits, after) = rest.get(skip..)?.split_at_checked(count)?;
        *rest = after;
        digits.iter().try_fold(0, |sum, &digit| Some(sum * radix + char::from(digit).to_digit(radix)?))
    };
    let byte = match escape {
        b'x' => return Some(Unquoted::Byte(number(2, 2, 16)?.try_into().ok()?)),
        b'0'..=b'7' => return Some(Unquoted::Byte(number(1, 3, 8)?.try_into().ok()?)),
        b'u' => return char::from_u32(number(2, 4, 16)?).map(Unquoted::Rune),
        b'U' => return char::from_u32(number(2, 8, 16)?).map(Unquoted::Rune),
        b'\\' => b'\\',
        _ if *escape == quote => quote,
        _ => CONTROL_ESCAPES.iter().find(|(_, letter)| letter == escape)?.0,
    };
    *rest = tail;
    Some(Unquoted::Byte(byte))
}

const CONTROL_ESCAPES: [(u8, u8); 7] =
    [(7, b'a'), (8, b'b'), (12, b'f'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (11, b'v')];

/// Writes a Go literal between two `quote`s.
pub(crate) fn quote(out: &mut Vec<u8>, bytes: &[u8], quote: u8, ascii_only: bool) {
    out.reserve(bytes.len() + 2);
    out.push(quote);
    for (rune, raw) in text::runes(bytes) {
        let code = u32::from(rune);
        let _ = match *raw {
            [byte] if byte == quote || byte == b'\\' => out.write_all(&[b'\\', byte]),
            [b' '..=b'~'] => out.write_all(raw),
            [byte] => match CONTROL_ESCAPES.iter().find(|(control, _)| *control == byte) {
                Some(&(_, letter)) => out.write_all(&[b'\\', letter]),
                None => write!(out, "\\x{byte:02x}"),
            },
            _ if !ascii_only && text::is_print(rune) => out.write_all(raw),
            _ if code < 0x1_0000 => write!(out, "\\u{code:04x}"),
            _ => write!(out, "\\U{code:08x}"),
        };
    }
    out.push(quote);
}

/// Go's `%q`, for messages.
pub(crate) fn quoted(bytes: impl AsRef<[u8]>) -> String {
    let mut out = Vec::new();
    quote(&mut out, bytes.as_ref(), b'"', false);
    text::lossy(&out).into_owned()
}
