//! What a scalar's text means to Go, and how Go spells numbers.

use std::borrow::Cow;
use std::fmt::{Display, LowerExp};

use base64::Engine;

/// How a scalar was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Without quotes. Only this style can be a number, a boolean or null without a tag.
    Plain,
    /// `'text'`
    SingleQuoted,
    /// `"text"`, with backslash escapes.
    DoubleQuoted,
    /// A block after `|`, which keeps its line breaks.
    Literal,
    /// A block after `>`, whose lines are joined with spaces.
    Folded,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tag {
    /// A plain scalar without a tag: the text decides.
    Implicit,
    /// Quoted text, `!!str` and every unknown tag.
    Text,
    Null,
    Bool,
    Int,
    Float,
    Timestamp,
    Binary,
    Merge,
}

impl Tag {
    pub(crate) fn of(tag: Option<&[u8]>, style: Style) -> Self {
        let Some(tag) = tag else {
            return if style == Style::Plain { Self::Implicit } else { Self::Text };
        };
        match tag.strip_prefix(b"tag:yaml.org,2002:").unwrap_or_default() {
            b"null" => Self::Null,
            b"bool" => Self::Bool,
            b"int" => Self::Int,
            b"float" => Self::Float,
            b"timestamp" => Self::Timestamp,
            b"binary" => Self::Binary,
            b"merge" => Self::Merge,
            _ => Self::Text,
        }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Only above `i64::MAX`.
    Uint(u64),
    Float(f64),
    Text(Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    pub(crate) fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::Null => "".into(),
            Self::Bool(value) => value.to_string().into(),
            Self::Int(value) => value.to_string().into(),
            Self::Uint(value) => value.to_string().into(),
            Self::Float(value) if (value as f32).is_infinite() => {
                if value < 0.0 { "-Inf" } else { "+Inf" }.into()
            }
            Self::Float(value) => go_float(value as f32).into(),
            Self::Text(text) => text,
        }
    }
}

pub(crate) fn resolve(text: &str, tag: Tag) -> Result<Scalar<'_>, &'static str> {
    match tag {
        Tag::Implicit => Ok(plain(text)),
        Tag::Text | Tag::Merge => Ok(Scalar::Text(text.into())),
        Tag::Binary => {
            let bytes = base64::engine::general_purpose::STANDARD.decode(text.replace(['\n', '\r'], ""));
            let bytes = bytes.map_err(|_| "!!binary value contains invalid base64 data")?;
            // Go's JSON encoder replaces each bad byte, where Rust would replace each bad sequence.
            let text = bytes.utf8_chunks().flat_map(|chunk| {
                chunk.valid().chars().chain(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER))
            });
            Ok(Scalar::Text(text.collect()))
        }
        _ => match (tag, plain(text)) {
            (Tag::Float, Scalar::Int(value)) => Ok(Scalar::Float(value as f64)),
            (Tag::Null, value @ Scalar::Null)
            | (Tag::Bool, value @ Scalar::Bool(_))
            | (Tag::Int, value @ (Scalar::Int(_) | Scalar::Uint(_)))
            | (Tag::Float, value @ Scalar::Float(_)) => Ok(value),
            (Tag::Timestamp, value) if is_timestamp(text) => Ok(value),
            _ => Err("the value does not fit its !! tag"),
        },
    }
}

pub(crate) fn plain(text: &str) -> Scalar<'_> {
    let typed = match text.as_bytes().first() {
        None => Some(Scalar::Null),
        Some(b'0'..=b'9' | b'+' | b'-' | b'.') => number(text),
        Some(_) if text.len() > 5 => None,
        Some(_) => match text {
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
                Some(Scalar::Bool(true))
            }
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
                Some(Scalar::Bool(false))
            }
            "~" | "null" | "Null" | "NULL" => Some(Scalar::Null),
            _ => None,
        },
    };
    typed.unwrap_or(Scalar::Text(text.into()))
}

fn number(text: &str) -> Option<Scalar<'static>> {
    match text {
        ".nan" | ".NaN" | ".NAN" => return Some(Scalar::Float(f64::NAN)),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => return Some(Scalar::Float(f64::INFINITY)),
        "-.inf" | "-.Inf" | "-.INF" => return Some(Scalar::Float(f64::NEG_INFINITY)),
        _ => {}
    }
    let mut digits = Cow::Borrowed(text);
    if text.contains('_') {
        // After a leading dot, Go takes an underscore only between two digits.
        let separates_digits = |(at, _)| {
            text[..at].ends_with(|c: char| c.is_ascii_digit())
                && text[at + 1..].starts_with(|c: char| c.is_ascii_digit())
        };
        if text.starts_with('.') && !text.match_indices('_').all(separates_digits) {
            return None;
        }
        digits = text.replace('_', "").into();
    }
    // Rust parses the same floats as YAML, and also words such as `inf`, which the filter rejects.
    integer(&digits)
        .or_else(|| digits.parse().ok().filter(|value: &f64| value.is_finite()).map(Scalar::Float))
}

fn integer(text: &str) -> Option<Scalar<'static>> {
    if let Some(signed) = text.strip_prefix("0b").filter(|rest| rest.starts_with(['+', '-'])) {
        return i64::from_str_radix(signed, 2).ok().map(Scalar::Int);
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    let value = if text.starts_with('-') { -i128::from(magnitude) } else { magnitude.into() };
    match i64::try_from(value) {
        Ok(value) => Some(Scalar::Int(value)),
        Err(_) => (unsigned.len() == text.len()).then_some(Scalar::Uint(magnitude)),
    }
}

/// Whether Go quotes this string because, unquoted, it would be read as another type.
pub(crate) fn looks_typed(text: &str) -> bool {
    !matches!(plain(text), Scalar::Text(_)) || is_timestamp(text) || is_base_60(text)
}

fn is_base_60(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let sixtieth = |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole.split_once(':').is_some_and(|(first, rest)| digits(first) && rest.split(':').all(sixtieth))
        && digits(fraction)
}

fn is_timestamp(text: &str) -> bool {
    text.as_bytes().get(4) == Some(&b'-') && timestamp(text).is_some()
}

fn timestamp(text: &str) -> Option<()> {
    fn field(text: &str, widths: std::ops::RangeInclusive<usize>, most: u32) -> Option<(u32, &str)> {
        let width = text.bytes().take(*widths.end()).take_while(u8::is_ascii_digit).count();
        let value = text[..width].parse().ok()?;
        (widths.contains(&width) && value <= most).then_some((value, &text[width..]))
    }
    let (year, rest) = field(text, 4..=4, 9999)?;
    let (month, rest) = field(rest.strip_prefix('-')?, 1..=2, 12)?;
    let (day, rest) = field(rest.strip_prefix('-')?, 1..=2, 31)?;
    jiff::civil::Date::new(year as i16, month as i8, day as i8).ok()?;
    if rest.is_empty() {
        return Some(());
    }
    let zoned = rest.strip_prefix(['T', 't']);
    let clock = zoned.or_else(|| rest.strip_prefix(' ').map(|rest| rest.trim_start_matches(' ')))?;
    let (_, rest) = field(clock, 1..=2, 23)?;
    let (_, rest) = field(rest.strip_prefix(':')?, 1..=2, 59)?;
    let (_, mut rest) = field(rest.strip_prefix(':')?, 1..=2, 59)?;
    if let Some(fraction) = rest.strip_prefix(['.', ',']) {
        rest = fraction
            .strip_prefix(|c: char| c.is_ascii_digit())?
            .trim_start_matches(|c: char| c.is_ascii_digit());
    }
    if zoned.is_some() {
        rest = match rest.strip_prefix('Z') {
            Some(rest) => rest,
            None => {
                let (_, rest) = field(rest.strip_prefix(['+', '-'])?, 2..=2, 24)?;
                field(rest.strip_prefix(':')?, 2..=2, 60)?.1
            }
        };
    }
    rest.is_empty().then_some(())
}

/// Go's shortest `g` format, as in `1.5e+06`.
pub(crate) fn go_float<F: Display + LowerExp>(value: F) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => value.to_string(),
    }
}
