//! JSON as Go reads it. `serde_json` will not do, because templates see Go's error text from `fromJson`, and
//! because Go replaces invalid characters in strings where `serde_json` fails.

use crate::error::bail;
use crate::function::CallResult;
use crate::{Fault, Map, Str, Value, limits, strconv, text};

struct Reader<'a> {
    rest: &'a [u8],
}

pub(super) fn read(text: &[u8]) -> CallResult {
    limits::spend(text.len() / 4)?;
    let mut reader = Reader { rest: text };
    let value = reader.value(0)?;
    reader.skip_spaces();
    if reader.rest.is_empty() { Ok(value) } else { Err(reader.invalid("after top-level value")) }
}

impl Reader<'_> {
    /// Go's error for an unexpected next byte. If the input ends within a number, a literal or an escape, Go
    /// reports an unexpected space.
    fn invalid(&self, context: &str) -> Fault {
        let in_token =
            context.starts_with("in ") && context != "in string literal" || context.contains("numeric");
        let Some(byte) = self.rest.first().copied().or(in_token.then_some(b' ')) else {
            return "unexpected end of JSON input".into();
        };
        let mut quoted = Vec::new();
        strconv::quote(&mut quoted, char::from(byte).to_string().as_bytes(), b'\'', false);
        format!("invalid character {} {context}", text::lossy(&quoted)).into()
    }

    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let (&byte, rest) = self.rest.split_first().filter(|(byte, _)| wanted(**byte))?;
        self.rest = rest;
        Some(byte)
    }

    fn accept(&mut self, choices: &[u8]) -> bool {
        self.take(|byte| choices.contains(&byte)).is_some()
    }

    fn skip_spaces(&mut self) {
        while self.accept(b" \t\r\n") {}
    }

    fn punctuation(&mut self, byte: u8) -> bool {
        self.skip_spaces();
        self.accept(&[byte])
    }

    fn value(&mut self, depth: usize) -> CallResult {
        self.skip_spaces();
        match self.rest.first() {
            Some(b'{') => limits::descend(depth, 1, |depth| self.object(depth)),
            Some(b'[') => limits::descend(depth, 1, |depth| self.array(depth)),
            Some(b'"') => self.string().map(Value::Str),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b't') => self.literal("true", true.into()),
            Some(b'f') => self.literal("false", false.into()),
            Some(b'n') => self.literal("null", Value::Nil),
            _ => Err(self.invalid("looking for beginning of value")),
        }
    }

    fn object(&mut self, depth: usize) -> CallResult {
        self.accept(b"{");
        let map = Map::new();
        while !self.punctuation(b'}') {
            if !map.is_empty() && !self.punctuation(b',') {
                return Err(self.invalid("after object key:value pair"));
            }
            self.skip_spaces();
            let key = self.string()?;
            if !self.punctuation(b':') {
                return Err(self.invalid("after object key"));
            }
            map.insert(key, self.value(depth)?);
            limits::check_memory(0).and(limits::spend(2))?;
        }
        Ok(map.into())
    }

    fn array(&mut self, depth: usize) -> CallResult {
        self.accept(b"[");
        let mut items = Vec::new();
        while !self.punctuation(b']') {
            if !items.is_empty() && !self.punctuation(b',') {
                return Err(self.invalid("after array element"));
            }
            items.push(self.value(depth)?);
            limits::check_list(2 * items.len()).and(limits::spend(1))?;
        }
        Ok(items.into())
    }

    fn literal(&mut self, word: &str, value: Value) -> CallResult {
        match word.chars().find(|&letter| !self.accept(&[letter as u8])) {
            Some(missing) => Err(self.invalid(&format!("in literal {word} (expecting '{missing}')"))),
            None => Ok(value),
        }
    }

    fn digits(&mut self, context: &str) -> Result<(), Fault> {
        let count = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.rest = &self.rest[count..];
        if count == 0 { Err(self.invalid(context)) } else { Ok(()) }
    }

    fn number(&mut self) -> CallResult {
        let start = self.rest;
        self.accept(b"-");
        if !self.accept(b"0") {
            self.digits("in numeric literal")?;
        }
        if self.accept(b".") {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.accept(b"eE") {
            self.accept(b"+-");
            self.digits("in exponent of numeric literal")?;
        }
        let literal = text::lossy(&start[..start.len() - self.rest.len()]);
        match literal.parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(number.into()),
            _ => bail!("json: cannot unmarshal number {literal} into Go value of type float64"),
        }
    }

    fn string(&mut self) -> Result<Str, Fault> {
        if !self.accept(b"\"") {
            return Err(self.invalid("looking for beginning of object key string"));
        }
        let mut out = String::new();
        loop {
            let plain =
                self.rest.iter().take_while(|&&byte| byte >= b' ' && byte != b'"' && byte != b'\\').count();
            out += &text::lossy(&self.rest[..plain]);
            self.rest = &self.rest[plain..];
            if self.accept(b"\"") {
                return Ok(out.into());
            } else if self.rest.starts_with(br"\u") {
                out.extend(self.code_units()?);
            } else if self.accept(b"\\") {
                let letter = self.take(|byte| br#""\/bfnrt"#.contains(&byte));
                let letter = char::from(letter.ok_or_else(|| self.invalid("in string escape code"))?);
                out.push("bfnrt".find(letter).map_or(letter, |index| b"\x08\x0c\n\r\t"[index].into()));
            } else {
                return Err(self.invalid("in string literal"));
            }
        }
    }

    /// A run of `\uXXXX`, in which half a surrogate pair becomes U+FFFD.
    fn code_units(&mut self) -> Result<impl Iterator<Item = char> + use<>, Fault> {
        let mut units = Vec::new();
        while let Some(rest) = self.rest.strip_prefix(br"\u") {
            self.rest = rest;
            let mut unit = 0;
            for _ in 0..4 {
                let digit =
                    self.take(|byte| byte.is_ascii_hexdigit()).and_then(|byte| char::from(byte).to_digit(16));
                unit = unit << 4
                    | digit.ok_or_else(|| self.invalid(r"in \u hexadecimal character escape"))? as u16;
            }
            units.push(unit);
        }
        Ok(char::decode_utf16(units).map(|rune| rune.unwrap_or(char::REPLACEMENT_CHARACTER)))
    }
}
