//! JSON as Go's `encoding/json` writes it.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::error::bail;
use crate::function::CallResult;
use crate::{Fault, Value, format, limits, text};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Compact,
    Indented,
    /// Compact, and `<`, `>` and `&` are not escaped.
    Raw,
}

struct Writer {
    out: Vec<u8>,
    style: Style,
    ancestors: Vec<usize>,
}

pub(super) fn write(value: &Value, style: Style) -> CallResult {
    let mut writer = Writer { out: Vec::new(), style, ancestors: Vec::new() };
    writer.value(value, 0)?;
    Ok(writer.out.into())
}

/// An element of an array, or with its key, of an object.
type Member<'a> = (Option<&'a [u8]>, &'a Value);

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        match value {
            Value::Nil => self.out.extend(b"null"),
            _ if value.is_null() => self.out.extend(b"null"),
            Value::Bool(truth) => self.out.extend(truth.to_string().bytes()),
            Value::Int(bits, ty) => self.out.extend(ty.widen(*bits).to_string().bytes()),
            Value::Float(number) => self.out.extend(format::json_float(*number)?.bytes()),
            Value::Complex(..) => bail!("json: unsupported type: complex128"),
            Value::Str(text) => self.string(text)?,
            Value::Bytes(bytes) => self.string(BASE64_STANDARD.encode(&**bytes).as_bytes())?,
            Value::List(list) => {
                self.members(*b"[]", &mut list.items().iter().map(|item| (None, item)), depth)?
            }
            Value::Map(map) => {
                if self.ancestors.contains(&map.address()) {
                    bail!("json: unsupported value: encountered a cycle via {}", value.type_name());
                }
                self.ancestors.push(map.address());
                self.members(
                    *b"{}",
                    &mut map.entries().iter().map(|(key, item)| (Some(&**key), item)),
                    depth,
                )?;
                self.ancestors.pop();
            }
            Value::Object(object) => match object.marshal_text() {
                Some(text) => self.string(text.as_bytes())?,
                None => {
                    let fields = object.fields().iter();
                    let mut keyed =
                        fields.filter_map(|field| Some((Some(field.json_key()?.as_bytes()), &field.value)));
                    self.members(*b"{}", &mut keyed, depth)?;
                }
            },
        }
        Ok(limits::check_string(self.out.len())?)
    }

    fn members(
        &mut self,
        brackets: [u8; 2],
        members: &mut dyn Iterator<Item = Member>,
        depth: usize,
    ) -> Result<(), Fault> {
        self.out.push(brackets[0]);
        let start = self.out.len();
        limits::descend(depth, 2 * members.size_hint().0, |depth| {
            for (key, item) in members {
                if self.out.len() > start {
                    self.out.push(b',');
                }
                self.new_line(depth);
                if let Some(key) = key {
                    self.string(key)?;
                    self.out.extend(if self.style == Style::Indented { ": " } else { ":" }.bytes());
                }
                self.value(item, depth)?;
            }
            Ok::<_, Fault>(())
        })?;
        if self.out.len() > start {
            self.new_line(depth);
        }
        self.out.push(brackets[1]);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if self.style == Style::Indented {
            self.out.push(b'\n');
            self.out.resize(self.out.len() + 2 * depth, b' ');
        }
    }

    fn string(&mut self, text: &[u8]) -> Result<(), Fault> {
        write_string(&mut self.out, text, |rune, raw| match rune {
            '<' | '>' | '&' => self.style != Style::Raw,
            _ => rune < ' ' || matches!(rune, '\u{2028}' | '\u{2029}') || text::is_invalid(rune, raw),
        })
    }
}

/// Writes a quoted string for JSON or TOML, which differ only in the characters that need `\uXXXX`.
pub(super) fn write_string(
    out: &mut Vec<u8>,
    text: &[u8],
    needs_escape: impl Fn(char, &[u8]) -> bool,
) -> Result<(), Fault> {
    limits::spend(text.len() / 4)?;
    out.push(b'"');
    for (rune, raw) in text::runes(text) {
        let _ = match rune {
            '"' | '\\' => out.write_all(&[b'\\', rune as u8]),
            '\x08' => out.write_all(br"\b"),
            '\x0c' => out.write_all(br"\f"),
            '\n' => out.write_all(br"\n"),
            '\r' => out.write_all(br"\r"),
            '\t' => out.write_all(br"\t"),
            _ if needs_escape(rune, raw) => write!(out, "\\u{:04x}", u32::from(rune)),
            _ => out.write_all(raw),
        };
        limits::check_string(out.len())?;
    }
    out.push(b'"');
    Ok(())
}
