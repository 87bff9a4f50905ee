//! Base64 and base32. On bad input Sprig returns Go's error text as the result, byte offset included, so we
//! decode by hand to report the same offset.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Param::Str;
use crate::function::CallResult;
use crate::{Args, Function as F, Value, limits};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("b64enc", &[Str], |a| Ok(BASE64_STANDARD.encode(a.bytes(0)).into())),
    F::new("b32enc", &[Str], |a| Ok(data_encoding::BASE32.encode(a.bytes(0)).into())),
    F::new("b64dec", &[Str], |a| decode(a, decode_base64)),
    F::new("b32dec", &[Str], |a| decode(a, decode_base32)),
];

fn decode(args: Args, decoder: fn(&[u8]) -> Result<Vec<u8>, String>) -> CallResult {
    limits::spend_scan(args.bytes(0).len())?;
    Ok(decoder(args.bytes(0)).map_or_else(Value::from, Value::from))
}

/// Gathers digits of `width` bits into bytes, dropping any bits left over.
struct Bits {
    width: u32,
    pending: u32,
    digits: usize,
    out: Vec<u8>,
}

impl Bits {
    fn new(width: u32) -> Self {
        Self { width, pending: 0, digits: 0, out: Vec::new() }
    }

    fn push(&mut self, digit: u8) {
        self.pending = self.pending << self.width | u32::from(digit);
        self.digits += 1;
        if let Some(spare) = (self.digits * self.width as usize).checked_sub(8 * (self.out.len() + 1)) {
            self.out.push((self.pending >> spare) as u8);
        }
    }
}

fn is_line_break(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

pub(super) fn decode_base64(text: &[u8]) -> Result<Vec<u8>, String> {
    let illegal = |offset: usize| Err(format!("illegal base64 data at input byte {offset}"));
    let mut symbols = text.iter().copied().enumerate().filter(|&(_, byte)| !is_line_break(byte));
    let mut bits = Bits::new(6);
    while let Some((offset, byte)) = symbols.next() {
        match byte {
            b'A'..=b'Z' => bits.push(byte - b'A'),
            b'a'..=b'z' => bits.push(byte - b'a' + 26),
            b'0'..=b'9' => bits.push(byte - b'0' + 52),
            b'+' => bits.push(62),
            b'/' => bits.push(63),
            b'=' if bits.digits % 4 >= 2 => {
                if bits.digits % 4 == 2 {
                    match symbols.next() {
                        Some((_, b'=')) => {}
                        Some((offset, _)) => return illegal(offset - 1),
                        None => return illegal(text.len()),
                    }
                }
                return symbols.next().map_or(Ok(bits.out), |(offset, _)| illegal(offset));
            }
            _ => return illegal(offset),
        }
    }
    match bits.digits % 4 {
        0 => Ok(bits.out),
        partial => illegal(text.len() - partial),
    }
}

/// Offsets here do not count line breaks.
fn decode_base32(text: &[u8]) -> Result<Vec<u8>, String> {
    let illegal = |offset: usize| Err(format!("illegal base32 data at input byte {offset}"));
    let text: Vec<u8> = text.iter().copied().filter(|&byte| !is_line_break(byte)).collect();
    let mut bits = Bits::new(5);
    for (offset, &byte) in text.iter().enumerate() {
        let (partial, after) = (offset % 8, &text[offset + 1..]);
        match byte {
            b'A'..=b'Z' => bits.push(byte - b'A'),
            b'2'..=b'7' => bits.push(byte - b'2' + 26),
            b'=' if partial >= 2 && after.len() < 8 => {
                let Some(padding) = after.get(..7 - partial) else { return illegal(text.len()) };
                return match padding.iter().position(|&byte| byte != b'=') {
                    Some(stray) => illegal(offset + stray),
                    None if matches!(partial, 3 | 6) => illegal(offset),
                    None => Ok(bits.out),
                };
            }
            _ => return illegal(offset),
        }
    }
    match text.len() % 8 {
        0 => Ok(bits.out),
        partial => illegal(text.len() - partial),
    }
}
