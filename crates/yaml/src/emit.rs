//! Writes YAML in block style, byte for byte as Helm does. libyaml's emitter is not used because it leaves
//! emoji unescaped, which also moves the places where long lines fold.

use std::borrow::Cow;
use std::fmt::Write;

use serde_json::{Map, Number, Value};

use crate::dialect::Dialect;
use crate::scalar::{go_float, looks_typed};
use crate::{Error, MAX_DEPTH, key_order};

const MAX_OUTPUT_BYTES: usize = 64 << 20;
const MAX_SIMPLE_KEY_BYTES: usize = 128;
const FOLD_AFTER_COLUMN: usize = 80;

/// Writes what Helm's `toYaml` writes, plus a final newline, which `toYaml` strips.
///
/// Fails where Go does, on some control characters; `toYaml` then gives the empty string.
pub fn to_string(value: &Value) -> Result<String, Error> {
    write(value, Dialect::Compact)
}

/// Writes what Helm's `toYamlPretty` writes, plus a final newline: lists are indented, lines are
/// never folded, and a float of a million is `1e+06`.
pub fn to_string_pretty(value: &Value) -> Result<String, Error> {
    write(value, Dialect::Pretty)
}

fn write(value: &Value, dialect: Dialect) -> Result<String, Error> {
    let mut emitter = Emitter { out: String::new(), line_start: 0, dialect };
    emitter.value(value, After::Nothing, 0)?;
    emitter.new_line(0);
    Ok(emitter.out)
}

/// What precedes a value, with the column at which that starts.
#[derive(Clone, Copy)]
enum After {
    Nothing,
    /// After `key:`.
    Key(usize),
    /// After `-`, or the `?` or `:` of a long key.
    Indicator(usize),
}

impl After {
    fn column(self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Key(column) | Self::Indicator(column) => column,
        }
    }
}

struct Emitter {
    out: String,
    line_start: usize,
    dialect: Dialect,
}

impl Emitter {
    fn value(&mut self, value: &Value, after: After, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            let problem = format!("the value nests deeper than the depth limit of {MAX_DEPTH} levels");
            return Err(Error::new(problem).past_limit());
        }
        match value {
            Value::Object(map) if !map.is_empty() => return self.mapping(map, after, depth),
            Value::Array(items) if !items.is_empty() => return self.sequence(items, after, depth),
            _ if matches!(after, After::Nothing) => {}
            _ => self.out.push(' '),
        }
        match value {
            Value::Null => self.out.push_str("null"),
            Value::Bool(value) => self.out.push_str(if *value { "true" } else { "false" }),
            Value::Number(number) => self.number(number),
            Value::String(text) => self.string(&self.through_json(text)?, Some(after.column() + 2)),
            Value::Array(_) => self.out.push_str("[]"),
            Value::Object(_) => self.out.push_str("{}"),
        }
        if self.out.len() > MAX_OUTPUT_BYTES {
            let limit = MAX_OUTPUT_BYTES >> 20;
            return Err(Error::new(format!("the YAML output is past the limit of {limit} MiB")).past_limit());
        }
        Ok(())
    }

    fn mapping(&mut self, map: &Map<String, Value>, after: After, depth: usize) -> Result<(), Error> {
        let column = if matches!(after, After::Nothing) { 0 } else { after.column() + 2 };
        let mut entries: Vec<_> = map.iter().map(|(key, value)| (key.as_str(), value)).collect();
        key_order::sort(&mut entries, self.dialect);
        for (index, (key, value)) in entries.into_iter().enumerate() {
            self.start_entry(index, after, column);
            if self.through_json(key)? != key {
                return Err(Error::new("a key holds a next-line character, which Go cannot write"));
            }
            if key.len() <= MAX_SIMPLE_KEY_BYTES && !key.contains(is_break) {
                self.string(key, None);
                self.out.push(':');
                self.value(value, After::Key(column), depth + 1)?;
            } else {
                self.out.push_str("? ");
                self.string(key, Some(column + 2));
                self.new_line(column);
                self.out.push(':');
                self.value(value, After::Indicator(column), depth + 1)?;
            }
        }
        Ok(())
    }

    fn sequence(&mut self, items: &[Value], after: After, depth: usize) -> Result<(), Error> {
        let column = match (after, self.dialect) {
            (After::Nothing, _) | (After::Key(_), Dialect::Compact) => after.column(),
            _ => after.column() + 2,
        };
        for (index, item) in items.iter().enumerate() {
            self.start_entry(index, after, column);
            self.out.push('-');
            self.value(item, After::Indicator(column), depth + 1)?;
        }
        Ok(())
    }

    fn start_entry(&mut self, index: usize, after: After, column: usize) {
        match after {
            After::Indicator(_) if index == 0 => self.out.push(' '),
            _ => self.new_line(column),
        }
    }

    /// Ends the line, unless it is empty, and indents the next.
    fn new_line(&mut self, column: usize) {
        if self.out.len() > self.line_start {
            self.line_break('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', column));
    }

    fn line_break(&mut self, c: char) {
        self.out.push(c);
        self.line_start = self.out.len();
    }

    fn number(&mut self, number: &Number) {
        let Some(float) = number.as_f64().filter(|_| number.is_f64()) else {
            let _ = write!(self.out, "{number}");
            return;
        };
        // On its way through JSON, a whole float that fits 64 bits becomes an integer.
        let whole =
            (self.dialect == Dialect::Compact).then(|| float.to_string().parse::<i128>().ok()).flatten();
        match whole.filter(|whole| (i64::MIN.into()..=u64::MAX.into()).contains(whole)) {
            Some(whole) => self.out.push_str(&whole.to_string()),
            None => self.out.push_str(&go_float(float)),
        }
    }

    /// Go's JSON encoder leaves some control characters raw, and its YAML reader then refuses them,
    /// or takes U+0085 for a line break to fold.
    fn through_json<'t>(&self, text: &'t str) -> Result<Cow<'t, str>, Error> {
        if self.dialect == Dialect::Pretty || text.bytes().all(|byte| byte < 0x7F) {
            return Ok(text.into());
        }
        if text.contains(|c| matches!(c, '\x7F'..='\u{84}' | '\u{86}'..='\u{9F}' | '\u{FFFE}' | '\u{FFFF}')) {
            return Err(Error::new("control characters are not allowed"));
        }
        let mut folded = String::new();
        let mut rest = text;
        while let Some((line, tail)) = rest.split_once('\u{85}') {
            rest = tail.trim_start_matches([' ', '\u{85}']);
            let more_breaks = tail[..tail.len() - rest.len()].matches('\u{85}').count();
            folded.push_str(line.trim_end_matches(' '));
            folded.push_str(&if more_breaks == 0 { " ".into() } else { "\n".repeat(more_breaks) });
        }
        Ok((folded + rest).into())
    }

    /// `indent` is where continuation lines start; a simple key has none.
    fn string(&mut self, text: &str, indent: Option<usize>) {
        let analysis = Analysis::of(text, self.dialect);
        if let Some(indent) = indent
            && text.contains('\n')
        {
            match analysis.needs_escapes || text.ends_with(' ') {
                true => self.double_quoted(text, Some(indent)),
                false => self.literal(text, indent),
            }
        } else if analysis.needs_escapes || analysis.needs_double_quotes || looks_typed(text) {
            self.double_quoted(text, indent);
        } else if analysis.needs_quotes {
            self.out.push('\'');
            self.unescaped(&text.replace('\'', "''"), indent);
            self.out.push('\'');
        } else if text.contains(' ') {
            self.unescaped(text, indent);
        } else {
            self.out.push_str(text);
        }
    }

    /// Replaces the space at `at` with a line break, if Go would fold there. Go folds at the first space
    /// after column 80, so lines overrun the width. A wrapping library breaks before the width, and so cannot
    /// be used.
    fn fold(&mut self, text: &str, at: usize, indent: Option<usize>) -> bool {
        let Some(indent) = indent.filter(|_| self.dialect == Dialect::Compact) else { return false };
        let line = &self.out[self.line_start..];
        let folds = line.len() > FOLD_AFTER_COLUMN
            && at > 0
            && at + 1 < text.len()
            && !text[..at].ends_with(' ')
            && line.chars().nth(FOLD_AFTER_COLUMN).is_some()
            && self.out.len() < MAX_OUTPUT_BYTES;
        if folds {
            self.new_line(indent);
        }
        folds
    }

    fn unescaped(&mut self, text: &str, indent: Option<usize>) {
        let mut after_break = false;
        for (at, c) in text.char_indices() {
            if is_break(c) {
                self.line_break(c);
            } else if c != ' ' || text[at + 1..].starts_with(' ') || !self.fold(text, at, indent) {
                if after_break {
                    self.new_line(indent.unwrap_or(0));
                }
                self.out.push(c);
            }
            after_break = is_break(c);
        }
    }

    fn double_quoted(&mut self, text: &str, indent: Option<usize>) {
        // go-yaml tests the start of the string, not the current character, for a byte order mark. So it
        // escapes every character of a string that starts with one.
        let escape_all = text.starts_with('\u{FEFF}');
        self.out.push('"');
        for (at, c) in text.char_indices() {
            if escape_all || !is_printable(c) || is_break(c) || c == '"' || c == '\\' {
                self.escape(c);
            } else if c != ' ' || !self.fold(text, at, indent) {
                self.out.push(c);
            } else if text[at + 1..].starts_with(' ') {
                self.out.push('\\');
            }
        }
        self.out.push('"');
    }

    fn escape(&mut self, c: char) {
        let short = match c {
            '\0' => '0',
            '\x07' => 'a',
            '\x08' => 'b',
            '\t' => 't',
            '\n' => 'n',
            '\x0B' => 'v',
            '\x0C' => 'f',
            '\r' => 'r',
            '\x1B' => 'e',
            '"' | '\\' => c,
            '\u{85}' => 'N',
            '\u{A0}' => '_',
            '\u{2028}' => 'L',
            '\u{2029}' => 'P',
            _ => {
                let _ = match u32::from(c) {
                    code @ ..=0xFF => write!(self.out, "\\x{code:02X}"),
                    code @ ..=0xFFFF => write!(self.out, "\\u{code:04X}"),
                    code => write!(self.out, "\\U{code:08X}"),
                };
                return;
            }
        };
        self.out.extend(['\\', short]);
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.out.push('|');
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.out.push('2');
        }
        match text.strip_suffix(is_break) {
            None => self.out.push('-'),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.out.push('+'),
            Some(_) => {}
        }
        self.line_break('\n');
        for line in text.split_inclusive(is_break) {
            if self.out.len() > MAX_OUTPUT_BYTES {
                return;
            }
            if !line.starts_with(is_break) {
                self.new_line(indent);
            }
            self.out.push_str(line);
            if line.ends_with(is_break) {
                self.line_start = self.out.len();
            }
        }
    }
}

/// What in a string rules out the simpler styles.
#[derive(Default)]
struct Analysis {
    needs_quotes: bool,
    needs_double_quotes: bool,
    needs_escapes: bool,
}

impl Analysis {
    fn of(text: &str, dialect: Dialect) -> Self {
        let mut analysis = Self {
            needs_quotes: matches!(
                text.as_bytes(),
                [b'#' | b',' | b'[' | b']' | b'{' | b'}' | b'&' | b'*' | b'!' | b'|' | b'>', ..]
                    | [b'\'' | b'"' | b'%' | b'@' | b'`' | b' ', ..]
                    | [b'?' | b'-']
                    | [b'?' | b'-', b' ', ..]
                    | [b'-', b'-', b'-', ..]
                    | [b'.', b'.', b'.', ..]
                    | [.., b' ' | b':']
            ),
            ..Self::default()
        };
        let mut previous = 'x';
        for c in text.chars() {
            match c {
                ' ' => {
                    analysis.needs_quotes |= previous == ':';
                    analysis.needs_double_quotes |= is_break(previous);
                }
                '#' => analysis.needs_quotes |= previous == ' ',
                '!'..='~' => {}
                '\t' if dialect == Dialect::Pretty => analysis.needs_double_quotes = true,
                _ => {
                    analysis.needs_quotes |= is_break(c);
                    analysis.needs_escapes |= !is_printable(c) || (is_break(c) && previous == ' ');
                }
            }
            previous = c;
        }
        analysis
    }
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{A0}'..='\u{FFFD}') && c != '\u{FEFF}'
}
