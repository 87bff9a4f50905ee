//! Verbs for booleans, integers and strings. Each method says whether the verb suits the type.

use std::io::Write;

use super::Printer;
use crate::limits::{self, Limit};
use crate::{strconv, text};

impl Printer {
    /// Prints text at the verb's width, filled with zeros if the verb asks for them.
    pub(super) fn pad(&mut self, text: impl AsRef<[u8]>) {
        self.pad_with(if self.spec.zero { b'0' } else { b' ' }, text.as_ref());
    }

    pub(super) fn pad_with(&mut self, fill: u8, text: &[u8]) {
        let missing = self.spec.width.map_or(0, |width| width - text::runes(text).take(width).count());
        if self.spec.minus {
            self.push(text);
            self.out.resize(self.out.len() + missing, b' ');
        } else {
            self.out.resize(self.out.len() + missing, fill);
            self.push(text);
        }
    }

    pub(super) fn sign(&self, negative: bool) -> &'static str {
        match (negative, self.spec.plus, self.spec.space) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (.., true) => " ",
            _ => "",
        }
    }

    pub(super) fn boolean(&mut self, truth: bool, verb: char) -> bool {
        let suits = matches!(verb, 'v' | 't');
        if suits {
            self.pad(if truth { "true" } else { "false" });
        }
        suits
    }

    pub(super) fn integer(&mut self, number: i128, unsigned: bool, verb: char) -> bool {
        let magnitude = number.unsigned_abs() as u64;
        let rune = u32::try_from(number).ok().and_then(char::from_u32);
        let character = || rune.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        let sharp = |prefix| if self.spec.sharp { prefix } else { "" };
        let (prefix, digits) = match verb {
            'v' if unsigned && self.spec.go_syntax => ("0x", format!("{magnitude:x}")),
            'v' | 'd' => ("", magnitude.to_string()),
            'b' => (sharp("0b"), format!("{magnitude:b}")),
            'o' => ("", format!("{magnitude:o}")),
            'O' => ("0o", format!("{magnitude:o}")),
            'x' => (sharp("0x"), format!("{magnitude:x}")),
            'X' => (sharp("0X"), format!("{magnitude:X}")),
            'c' | 'q' | 'U' => {
                match verb {
                    'c' => self.pad(character()),
                    'q' => self.quote(character().as_bytes(), b'\''),
                    _ => self.code_point(number as u64, rune),
                }
                return true;
            }
            _ => return false,
        };
        if self.spec.precision == Some(0) && number == 0 {
            self.pad_with(b' ', b"");
            return true;
        }
        let sign = self.sign(number < 0);
        let zero_filled = self.spec.width.filter(|_| self.spec.zero && !self.spec.minus);
        let least = self.spec.precision.or(zero_filled.map(|width| width.saturating_sub(sign.len())));
        let mut zeros = least.unwrap_or(0).saturating_sub(digits.len());
        if matches!(verb, 'o' | 'O') && self.spec.sharp && number != 0 {
            zeros = zeros.max(1);
        }
        self.pad_with(b' ', [sign, prefix, &"0".repeat(zeros), &digits].concat().as_bytes());
        true
    }

    fn code_point(&mut self, code: u64, rune: Option<char>) {
        let digits = format!("{code:X}");
        let zeros = self.spec.precision.unwrap_or(0).max(4).saturating_sub(digits.len());
        let shown = rune.filter(|&rune| self.spec.sharp && text::is_print(rune));
        let shown = shown.map(|rune| format!(" '{rune}'")).unwrap_or_default();
        self.pad_with(b' ', format!("U+{}{digits}{shown}", "0".repeat(zeros)).as_bytes());
    }

    pub(super) fn text(&mut self, text: &[u8], verb: char) -> Result<bool, Limit> {
        match verb {
            'v' if self.spec.go_syntax => self.quote(self.truncate(text), b'"'),
            'v' | 's' => self.string(text),
            'q' if self.spec.sharp && can_backquote(self.truncate(text)) => {
                self.pad([b"`", self.truncate(text), b"`"].concat());
            }
            'q' => self.quote(self.truncate(text), b'"'),
            'x' | 'X' => self.hex(text, verb)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn string(&mut self, text: &[u8]) {
        self.pad(self.truncate(text));
    }

    /// A string's precision counts characters.
    fn truncate<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        let Some(precision) = self.spec.precision else { return text };
        &text[..text::runes(text).take(precision).map(|(_, raw)| raw.len()).sum()]
    }

    fn quote(&mut self, text: &[u8], quote: u8) {
        if self.spec.width.is_none() {
            return strconv::quote(&mut self.out, text, quote, self.spec.plus);
        }
        let mut quoted = Vec::new();
        strconv::quote(&mut quoted, text, quote, self.spec.plus);
        self.pad(quoted);
    }

    fn hex(&mut self, bytes: &[u8], verb: char) -> Result<(), Limit> {
        let mut out = Vec::new();
        for (index, byte) in bytes.iter().take(self.spec.precision.unwrap_or(usize::MAX)).enumerate() {
            if self.spec.space && index > 0 {
                out.push(b' ');
            }
            if self.spec.sharp && (self.spec.space || index == 0) {
                out.extend_from_slice(b"0x");
            }
            let _ = write!(out, "{byte:02x}");
            limits::check_string(out.len()).and(limits::spend(1))?;
        }
        if verb == 'X' {
            out.make_ascii_uppercase();
        }
        self.pad(out);
        Ok(())
    }
}

fn can_backquote(text: &[u8]) -> bool {
    text::runes(text).all(|(rune, raw)| {
        !text::is_invalid(rune, raw)
            && !matches!(rune, '`' | '\u{feff}')
            && (rune == '\t' || !rune.is_ascii_control())
    })
}
