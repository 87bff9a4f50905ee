//! The values of string, character and number literals.

use crate::strconv::{self, Unquoted, quoted};
use crate::{Str, Value, text};

const INVALID: &str = "invalid syntax";

pub(super) fn string(literal: &[u8]) -> Result<Str, String> {
    let [quote, body @ .., _] = literal else { return Err(INVALID.into()) };
    if *quote == b'`' {
        return Ok(body.iter().copied().filter(|&byte| byte != b'\r').collect::<Vec<_>>().into());
    }
    if body.is_ascii() && !body.contains(&b'\\') {
        return Ok(body.into());
    }
    let mut rest = body;
    let mut out = Vec::with_capacity(body.len());
    while !rest.is_empty() {
        match strconv::unquote_char(&mut rest, b'"').ok_or(INVALID)? {
            Unquoted::Byte(byte) => out.push(byte),
            Unquoted::Rune(rune) => text::push_char(&mut out, rune),
        }
    }
    Ok(out.into())
}

pub(super) fn character(literal: &[u8]) -> Result<Value, String> {
    let mut rest = literal.get(1..).unwrap_or_default();
    let code = match strconv::unquote_char(&mut rest, b'\'').ok_or(INVALID)? {
        Unquoted::Byte(byte) => u32::from(byte),
        Unquoted::Rune(rune) => u32::from(rune),
    };
    if rest != b"'" {
        return Err(format!("malformed character constant: {}", text::lossy(literal)));
    }
    Ok(Value::int(code.into()))
}

/// An integer too large for `int` is kept as a `uint64`, which the evaluator refuses when it is reached.
pub(super) fn number(literal: &str) -> Result<Value, String> {
    let illegal = || format!("illegal number syntax: {}", quoted(literal));
    if let Some(parts) = literal.strip_suffix('i') {
        return complex(parts).ok_or_else(illegal);
    }
    let looks_fractional = literal.contains(['.', 'e', 'E', 'p', 'P']);
    if let Some(integer) = strconv::parse_integer(literal) {
        match (i64::try_from(integer), u64::try_from(integer)) {
            // Go takes the `e` of a signed hexadecimal literal for an exponent.
            (Ok(integer), _) if looks_fractional && !literal.starts_with('0') => {
                return Ok((integer as f64).into());
            }
            (Ok(integer), _) => return Ok(Value::int(integer)),
            (_, Ok(large)) if !literal.starts_with('+') => return Ok(large.into()),
            _ => {}
        }
    }
    let float = strconv::parse_float(literal).ok_or_else(illegal)?;
    if looks_fractional { Ok(float.into()) } else { Err(format!("integer overflow: {}", quoted(literal))) }
}

fn complex(parts: &str) -> Option<Value> {
    if let Some(imaginary) = strconv::parse_float(parts) {
        return Some(Value::Complex(0.0, imaginary));
    }
    // A number has at most two signs, so the imaginary part starts at one of the last two.
    parts.rmatch_indices(['+', '-']).take(2).find_map(|(at, _)| {
        Some(Value::Complex(strconv::parse_float(&parts[..at])?, strconv::parse_float(&parts[at..])?))
    })
}
