//! Sprig's string functions. Lengths and positions count bytes.

use memchr::memmem;

use super::convert::{to_string, to_strings};
use crate::Param::{Any, Int, Str};
use crate::error::bail;
use crate::function::CallResult;
use crate::limits::{self, Limit};
use crate::{Args, Fault, Function as F, List, Map, STRING_MAP, Value, format, strconv, text};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("hello", &[], |_| Ok("Hello!".into())),
    F::new("toString", &[Any], |a| Ok(to_string(a.value(0))?.into())),
    F::new("toStrings", &[Any], |a| Ok(to_strings(a.value(0))?.into())),
    F::new("contains", &[Str, Str], |a| Ok(memmem::find(a.bytes(1), a.bytes(0)).is_some().into())),
    F::new("hasPrefix", &[Str, Str], |a| Ok(a.bytes(1).starts_with(a.bytes(0)).into())),
    F::new("hasSuffix", &[Str, Str], |a| Ok(a.bytes(1).ends_with(a.bytes(0)).into())),
    F::new("trim", &[Str], |a| part(a.value(0), text::trim(a.bytes(0), char::is_whitespace))),
    F::new("trimAll", &[Str, Str], |a| {
        limits::spend_scan(a.bytes(0).len())?;
        let unwanted: rustc_hash::FxHashSet<char> = text::chars(a.bytes(0)).collect();
        part(a.value(1), text::trim(a.bytes(1), |rune| unwanted.contains(&rune)))
    }),
    F::new("trimPrefix", &[Str, Str], |a| {
        part(a.value(1), a.bytes(1).strip_prefix(a.bytes(0)).unwrap_or(a.bytes(1)))
    }),
    F::new("trimSuffix", &[Str, Str], |a| {
        part(a.value(1), a.bytes(1).strip_suffix(a.bytes(0)).unwrap_or(a.bytes(1)))
    }),
    F::new("trunc", &[Int, Str], truncate),
    F::new("substr", &[Int, Int, Str], substring),
    F::new("abbrev", &[Int, Str], |a| Ok(abbreviate(a.bytes(1), 0, a.int(0)).into())),
    F::new("abbrevboth", &[Int, Int, Str], |a| Ok(abbreviate(a.bytes(2), a.int(0), a.int(1)).into())),
    F::new("repeat", &[Int, Str], |a| Ok(repeat(a.bytes(1), a.int(0))?.into())),
    F::new("indent", &[Int, Str], |a| indent(a, false)),
    F::new("nindent", &[Int, Str], |a| indent(a, true)),
    F::new("replace", &[Str, Str, Str], |a| {
        Ok(text::replace(a.bytes(2), a.bytes(0), a.bytes(1))?.map_or_else(|| a.value(2).clone(), Value::from))
    }),
    F::new("plural", &[Str, Str, Int], |a| Ok(a.value(usize::from(a.int(2) != 1)).clone())),
    F::new("nospace", &[Str], |a| no_space(a.bytes(0))),
    F::new("initials", &[Str], |a| {
        limits::spend_scan(a.bytes(0).len())?;
        let words = a.bytes(0).split(|&byte| is_space(byte));
        Ok(words.filter_map(|word| word.first().copied().map(char::from)).collect::<String>().into())
    }),
    F::new("wrap", &[Int, Str], |a| wrap(a.bytes(1), a.int(0), b"\n", false)),
    F::new("wrapWith", &[Int, Str, Str], |a| wrap(a.bytes(2), a.int(0), a.bytes(1), true)),
    F::new("cat", &[], |a| {
        spaced(a, |out, value| format::display(value).map(|text| out.extend_from_slice(&text)))
    })
    .variadic(Any),
    F::new("quote", &[], |a| {
        spaced(a, |out, value| {
            let text = to_string(value)?;
            limits::spend(text.len() / 2).map(|()| strconv::quote(out, &text, b'"', false))
        })
    })
    .variadic(Any),
    F::new("squote", &[], |a| {
        spaced(a, |out, value| format::display(value).map(|text| out.extend([b"'", &*text, b"'"].concat())))
    })
    .variadic(Any),
    F::new("join", &[Str, Any], join),
    F::new("splitList", &[Str, Str], |a| {
        Ok(List::strings(text::split(a.bytes(1), a.bytes(0), usize::MAX)?).into())
    }),
    F::new("split", &[Str, Str], |a| split_to_map(a.bytes(1), a.bytes(0), -1)),
    F::new("splitn", &[Str, Int, Str], |a| split_to_map(a.bytes(2), a.bytes(0), a.int(1))),
];

/// Part of a string; all of it needs no copy.
fn part(whole: &Value, part: &[u8]) -> CallResult {
    let removed = whole.as_bytes().map_or(0, <[u8]>::len) - part.len();
    limits::spend(removed / 2)?;
    Ok(if removed == 0 { whole.clone() } else { part.into() })
}

fn truncate(args: Args) -> CallResult {
    let text = args.bytes(1);
    let kept = text.len().min(args.int(0).unsigned_abs() as usize);
    Ok(if args.int(0) < 0 { &text[text.len() - kept..] } else { &text[..kept] }.into())
}

fn substring(args: Args) -> CallResult {
    let (start, end, text) = (args.int(0), args.int(1), args.bytes(2));
    let end = if start >= 0 && !(0..=text.len() as i64).contains(&end) { text.len() as i64 } else { end };
    let found = text.get(start.max(0) as usize..end as usize);
    found
        .map(Value::from)
        .ok_or_else(|| format!("runtime error: slice bounds out of range [{start}:{end}]").into())
}

/// Shortens text to `width` with `...` at the end, and at the start too if `offset` is far enough in.
fn abbreviate(text: &[u8], offset: i64, width: i64) -> Vec<u8> {
    if width < 4 || offset > 0 && width < 7 || text.len() as i64 <= width {
        return text.to_vec();
    }
    let room = width as usize - 3;
    let offset = (offset.max(0) as usize).min(text.len() - room);
    match offset {
        ..=4 => [&text[..room], b"..."].concat(),
        _ => [b"...".to_vec(), abbreviate(&text[offset..], 0, room as i64)].concat(),
    }
}

fn repeat(text: &[u8], count: i64) -> Result<Vec<u8>, Fault> {
    let Ok(count) = usize::try_from(count) else { bail!("strings: negative Repeat count") };
    limits::check_string(text.len().saturating_mul(count))?;
    Ok(text.repeat(count))
}

fn indent(args: Args, new_line: bool) -> CallResult {
    let (margin, text) = (repeat(b" ", args.int(0))?, args.bytes(1));
    let lines = 1 + memchr::memchr_iter(b'\n', text).count();
    let size = usize::from(new_line) + text.len() + lines * margin.len();
    limits::check_string(size).and(limits::spend(lines / 4))?;
    let mut out = Vec::with_capacity(size);
    out.resize(usize::from(new_line), b'\n');
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).map(|newline| newline + 1).chain([text.len()]) {
        out.extend_from_slice(&margin);
        out.extend_from_slice(&text[start..end]);
        start = end;
    }
    Ok(out.into())
}

/// `nospace` and `initials` take each byte for a Latin-1 character, and so garble other text as Sprig does.
fn is_space(byte: u8) -> bool {
    char::from(byte).is_whitespace()
}

fn no_space(text: &[u8]) -> CallResult {
    limits::spend_scan(text.len())?;
    if !text.iter().copied().any(is_space) {
        return Ok(text.into());
    }
    Ok(text.iter().copied().filter(|&byte| !is_space(byte)).map(char::from).collect::<String>().into())
}

/// Sprig's `wrap` and `wrapWith`. They count bytes, may cut a character in two, and treat a newline as an
/// ordinary character, so a wrapping library would give other results.
fn wrap(mut rest: &[u8], width: i64, separator: &[u8], break_words: bool) -> CallResult {
    let width = width.max(1) as usize;
    let separator = if separator.is_empty() { b"\n" } else { separator };
    let mut out = Vec::with_capacity(rest.len());
    while rest.len() > width {
        if let Some(after) = rest.strip_prefix(b" ") {
            rest = after;
            continue;
        }
        let (end, resume) = match memchr::memrchr(b' ', &rest[..=width]) {
            Some(space) => (space, space + 1),
            None if break_words => (width, width),
            None => match memchr::memchr(b' ', rest) {
                Some(space) => (space, space + 1),
                None => break,
            },
        };
        out.extend_from_slice(&rest[..end]);
        out.extend_from_slice(separator);
        limits::check_string(out.len()).and(limits::spend(1))?;
        rest = &rest[resume..];
    }
    out.extend_from_slice(rest);
    Ok(out.into())
}

/// Writes the arguments that are not nil, with spaces between them.
fn spaced(args: Args, write: fn(&mut Vec<u8>, &Value) -> Result<(), Limit>) -> CallResult {
    let mut out = Vec::new();
    for (index, value) in args.rest(0).iter().filter(|value| !value.is_nil()).enumerate() {
        if index > 0 {
            out.push(b' ');
        }
        write(&mut out, value)?;
        limits::check_string(out.len())?;
    }
    Ok(out.into())
}

fn join(args: Args) -> CallResult {
    let mut out = Vec::new();
    for (index, item) in to_strings(args.value(1))?.items().iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(args.bytes(0));
        }
        out.extend_from_slice(item.as_bytes().unwrap_or_default());
        limits::check_string(out.len()).and(limits::spend(index % 2))?;
    }
    Ok(out.into())
}

fn split_to_map(text: &[u8], separator: &[u8], max: i64) -> CallResult {
    let parts = text::split(text, separator, max.try_into().unwrap_or(usize::MAX))?;
    limits::check_list(6 * parts.len()).and(limits::spend(4 * parts.len()))?;
    let entries = parts.into_iter().enumerate().map(|(index, part)| (format!("_{index}"), part.into()));
    Ok(entries.collect::<Map>().with_type(&STRING_MAP).into())
}
