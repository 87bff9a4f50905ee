//! Random strings and numbers, all from the operating system's generator, since charts use them as passwords.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Param::{Int, Str};
use crate::error::bail;
use crate::function::CallResult;
use crate::{Args, Fault, Function as F, Value, limits, text};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("randAlphaNum", &[Int], |a| string(a, u8::is_ascii_alphanumeric)),
    F::new("randAlpha", &[Int], |a| string(a, u8::is_ascii_alphabetic)),
    F::new("randNumeric", &[Int], |a| string(a, u8::is_ascii_digit)),
    F::new("randAscii", &[Int], |a| string(a, |byte| (b' '..=b'~').contains(byte))),
    F::new("randBytes", &[Int], |a| {
        let Ok(count) = a.int(0).try_into() else { bail!("runtime error: makeslice: len out of range") };
        Ok(BASE64_STANDARD.encode(bytes(count)?).into())
    }),
    F::new("randInt", &[Int, Int], |a| match a.int(1).wrapping_sub(a.int(0)) {
        ..=0 => bail!("invalid argument to Intn"),
        span => Ok(Value::int(a.int(0).wrapping_add_unsigned(below(span as u64)?))),
    }),
    F::new("shuffle", &[Str], |a| {
        limits::spend(8 * a.bytes(0).len())?;
        let mut runes: Vec<char> = text::chars(a.bytes(0)).collect();
        for last in 1..runes.len() {
            runes.swap(last, below(last as u64 + 1)? as usize);
        }
        Ok(String::from_iter(runes).into())
    }),
    F::new("uuidv4", &[], uuid),
];

fn unavailable(error: getrandom::Error) -> Fault {
    format!("the system's random generator failed: {error}").into()
}

pub(super) fn bytes(count: usize) -> Result<Vec<u8>, Fault> {
    limits::check_string(count)?;
    limits::spend(8 + count / 8)?;
    let mut bytes = vec![0; count];
    getrandom::fill(&mut bytes).map_err(unavailable)?;
    Ok(bytes)
}

fn below(bound: u64) -> Result<u64, Fault> {
    loop {
        let number = getrandom::u64().map_err(unavailable)?;
        // The last, partial run of `bound` numbers would favour small results.
        if number / bound < u64::MAX / bound {
            return Ok(number % bound);
        }
    }
}

fn string(args: Args, allowed: fn(&u8) -> bool) -> CallResult {
    let length = args.int(0).max(0) as usize;
    limits::check_string(length)?;
    let mut out = Vec::new();
    while out.len() < length {
        out.extend(bytes(128)?.into_iter().map(|byte| byte & 0x7f).filter(allowed));
    }
    Ok(out[..length].into())
}

fn uuid(_: Args) -> CallResult {
    let mut id = bytes(16)?;
    id[6] = id[6] & 0x0f | 0x40;
    id[8] = id[8] & 0x3f | 0x80;
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&id[group])).join("-").into())
}
