use std::borrow::Cow;

use crate::Error;

/// Decodes a file as editors save it: UTF-8 or UTF-16, with or without a byte order mark.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    match bytes {
        [0xEF, 0xBB, 0xBF, rest @ ..] => utf8(rest),
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    }
}

fn utf8(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    str::from_utf8(bytes).map(Cow::Borrowed).map_err(|error| {
        let (line, column) = position(bytes, error.valid_up_to());
        Error::at(line, column, "the text is neither UTF-8 nor UTF-16; save the file as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Cow<'static, str>, Error> {
    let (pairs, odd) = bytes.as_chunks();
    match char::decode_utf16(pairs.iter().copied().map(unit)).collect() {
        Ok(text) if odd.is_empty() => Ok(Cow::Owned(text)),
        _ => Err(Error::new("the text is not valid UTF-16; save the file as UTF-8")),
    }
}

/// The line and column of a byte offset, counted from 1.
pub(crate) fn position(bytes: &[u8], offset: usize) -> (usize, usize) {
    let lines = bytes.get(..offset).unwrap_or(bytes).split(|&byte| byte == b'\n');
    lines.fold((0, 1), |(line, _), text| (line + 1, text.len() + 1))
}

/// Spots what editors and web pages leave in a file, near the byte at which parsing stopped.
pub(crate) fn likely_mistake(text: &str, offset: usize) -> Option<&'static str> {
    let (before, after) = text.split_at_checked(offset)?;
    let mut near = before.rsplit('\n').take(2).chain(after.lines().take(1));
    if after.starts_with('\t') {
        Some("indent with spaces, not tabs")
    } else if after.starts_with("```") {
        Some("remove the Markdown fence")
    } else {
        near.any(|line| line.contains('\u{a0}'))
            .then_some("replace the no-break space here or on the line above")
    }
}
