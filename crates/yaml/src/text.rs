//! Turns a file's bytes into text, and locates mistakes in that text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::Error;

/// Decodes a user's file: UTF-8 or UTF-16, with or without a byte order mark, which is removed.
///
/// Without a mark, the file is UTF-16 only if it starts with an ASCII character in that encoding.
/// Invalid bytes are an error, and are never replaced.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let (encoding, mark_length) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [1..=0x7F, 0, ..] => (UTF_16LE, 0),
        [0, 1..=0x7F, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let bytes = &bytes[mark_length..];
    encoding.decode_without_bom_handling_and_without_replacement(bytes).ok_or_else(|| {
        if encoding != UTF_8 {
            return Error::new("the text is not valid UTF-16; save the file as UTF-8");
        }
        let (line, column) = position(bytes, Encoding::utf8_valid_up_to(bytes));
        Error::at(line, column, "the text is neither UTF-8 nor UTF-16; save the file as UTF-8")
    })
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
