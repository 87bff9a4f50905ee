//! Go's view of bytes as text: each invalid byte reads as one U+FFFD.

use std::borrow::Cow;

use memchr::memmem;

use crate::limits::{self, Limit};

/// The first character and its width in bytes.
pub(crate) fn first_rune(bytes: &[u8]) -> Option<(char, usize)> {
    let first = *bytes.first()?;
    if first.is_ascii() {
        return Some((first.into(), 1));
    }
    let valid = bytes[..bytes.len().min(4)].utf8_chunks().next()?.valid();
    Some(valid.chars().next().map_or((char::REPLACEMENT_CHARACTER, 1), |rune| (rune, rune.len_utf8())))
}

fn last_rune(bytes: &[u8]) -> Option<(char, usize)> {
    let tail = &bytes[bytes.len().saturating_sub(4)..];
    runes(tail).last().map(|(rune, raw)| (rune, raw.len()))
}

/// Each character with its bytes.
pub(crate) fn runes(mut bytes: &[u8]) -> impl Iterator<Item = (char, &[u8])> + Clone {
    std::iter::from_fn(move || {
        let (rune, width) = first_rune(bytes)?;
        let (raw, rest) = bytes.split_at(width);
        bytes = rest;
        Some((rune, raw))
    })
}

pub(crate) fn chars(bytes: &[u8]) -> impl Iterator<Item = char> + Clone {
    runes(bytes).map(|(rune, _)| rune)
}

pub(crate) fn is_invalid(rune: char, raw: &[u8]) -> bool {
    rune == char::REPLACEMENT_CHARACTER && raw.len() == 1
}

pub(crate) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| Cow::Owned(chars(bytes).collect()), Cow::Borrowed)
}

pub(crate) fn push_char(out: &mut Vec<u8>, rune: char) {
    out.extend_from_slice(rune.encode_utf8(&mut [0; 4]).as_bytes());
}

pub(crate) fn trim(mut bytes: &[u8], unwanted: impl Fn(char) -> bool) -> &[u8] {
    while let Some((_, width)) = first_rune(bytes).filter(|(rune, _)| unwanted(*rune)) {
        bytes = &bytes[width..];
    }
    while let Some((_, width)) = last_rune(bytes).filter(|(rune, _)| unwanted(*rune)) {
        bytes = &bytes[..bytes.len() - width];
    }
    bytes
}

/// Go's `unicode.IsPrint`.
pub(crate) fn is_print(rune: char) -> bool {
    if rune.is_ascii() {
        return !rune.is_ascii_control();
    }
    // Rust escapes the same categories, and combining marks too when they come first.
    String::from_iter(['a', rune]).escape_debug().count() == 2
}

/// Go changes case one character for one, so `ß` stays as it is.
pub(crate) fn to_upper(rune: char) -> char {
    let mut upper = rune.to_uppercase();
    if upper.len() == 1 { upper.next().unwrap_or(rune) } else { rune }
}

pub(crate) fn to_lower(rune: char) -> char {
    rune.to_lowercase().next().unwrap_or(rune)
}

/// Go's `strings.SplitN`; an empty separator splits into characters.
pub(crate) fn split<'a>(text: &'a [u8], separator: &[u8], max: usize) -> Result<Vec<&'a [u8]>, Limit> {
    let mut parts = Vec::new();
    if max == 0 || text.is_empty() && separator.is_empty() {
        return Ok(parts);
    }
    let mut start = 0;
    for end in occurrences(text, separator).filter(|&at| !separator.is_empty() || (at > 0 && at < text.len()))
    {
        if parts.len() + 1 == max {
            break;
        }
        parts.push(&text[start..end]);
        start = end + separator.len();
        limits::check_list(2 * parts.len())?;
    }
    parts.push(&text[start..]);
    limits::spend(parts.len())?;
    Ok(parts)
}

/// Go's `strings.ReplaceAll`; `None` when `old` does not occur.
pub(crate) fn replace(text: &[u8], old: &[u8], new: &[u8]) -> Result<Option<Vec<u8>>, Limit> {
    let mut out = None;
    let mut start = 0;
    for (count, end) in occurrences(text, old).enumerate() {
        let out = out.get_or_insert_with(|| Vec::with_capacity(text.len() + new.len()));
        out.extend_from_slice(&text[start..end]);
        out.extend_from_slice(new);
        start = end + old.len();
        if new.len() > old.len() {
            limits::check_string(out.len())?;
        }
        limits::spend(count % 2)?;
    }
    if let Some(out) = &mut out {
        out.extend_from_slice(&text[start..]);
    }
    Ok(out)
}

/// Where `needle` starts; an empty one occurs at every character boundary.
fn occurrences<'a>(text: &'a [u8], needle: &'a [u8]) -> impl Iterator<Item = usize> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let rest = text.get(from..)?;
        let (offset, width) = match needle {
            [] => (0, first_rune(rest).map_or(1, |(_, width)| width)),
            [byte] => (memchr::memchr(*byte, rest)?, 1),
            _ => (memmem::find(rest, needle)?, needle.len()),
        };
        from += offset + width;
        Some(from - width)
    })
}
