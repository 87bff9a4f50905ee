//! The `--set` language: `a.b[0].c=x,d={y,z}`, where a backslash protects the next character.

use serde_json::Value;

use super::{from_json_value, into_floats, merge};
use crate::{Error, Values};

const MAX_INDEX: usize = 65_536;
const MAX_KEYS: usize = 31;
const MAX_SEGMENTS: usize = 64;

/// `--set`: whole numbers, `true`, `false` and `null` get their types.
pub fn set(values: &mut Values, assignments: &str) -> Result<(), Error> {
    assign_all(values, assignments, &mut |input| input.text_value(&mut |text| Ok(typed(text))))
}

/// `--set-string`.
pub fn set_string(values: &mut Values, assignments: &str) -> Result<(), Error> {
    assign_all(values, assignments, &mut |input| input.text_value(&mut |text| Ok(text.into())))
}

/// `--set-file`: each value is a path, which `read` turns into text or a message.
pub fn set_file(
    values: &mut Values,
    assignments: &str,
    read: &mut dyn FnMut(&str) -> Result<String, String>,
) -> Result<(), Error> {
    assign_all(values, assignments, &mut |input| input.text_value(&mut |path| read(&path).map(Value::from)))
}

/// `--set-json`: assignments of JSON values, or one JSON object to merge.
pub fn set_json(values: &mut Values, assignments: &str) -> Result<(), Error> {
    if !assignments.trim_start().starts_with('{') {
        return assign_all(values, assignments, &mut |input| input.json_value());
    }
    let object = serde_json::from_str(assignments).map_err(|cause| Error::Input(not_json(cause)))?;
    from_json_value(object).map(|overlay| merge(values, overlay))
}

/// `--set-literal`: one assignment, whose value is the rest of the text.
pub fn set_literal(values: &mut Values, assignment: &str) -> Result<(), Error> {
    let mut input = Input { rest: assignment, escapes: false };
    let Some(path) = input.path().map_err(Error::Input)? else { return Ok(()) };
    assign(values, &path, input.rest.into(), false).map_err(Error::Input)
}

type ReadValue<'a> = &'a mut dyn FnMut(&mut Input<'_>) -> Result<Value, String>;

fn assign_all(values: &mut Values, assignments: &str, read: ReadValue<'_>) -> Result<(), Error> {
    let mut input = Input { rest: assignments, escapes: true };
    while let Some(path) = input.path().map_err(Error::Input)? {
        let at_end = input.rest.is_empty();
        let value = read(&mut input).map_err(Error::Input)?;
        let unfinished = at_end && value.is_string();
        assign(values, &path, value, unfinished).map_err(Error::Input)?;
    }
    Ok(())
}

enum Segment {
    Key(String),
    Index(usize),
}

struct Input<'a> {
    rest: &'a str,
    escapes: bool,
}

impl Input<'_> {
    /// The text up to one of `stops`, and which one it was.
    fn until(&mut self, stops: &[char]) -> (String, Option<char>) {
        let mut chars = self.rest.chars();
        let mut text = String::new();
        let stop = loop {
            match chars.next() {
                Some('\\') if self.escapes => text.extend(chars.next()),
                Some(c) if !stops.contains(&c) => text.push(c),
                stop => break stop,
            }
        };
        self.rest = chars.as_str();
        (text, stop)
    }

    fn skip(&mut self, c: char) -> bool {
        self.rest.strip_prefix(c).map(|rest| self.rest = rest).is_some()
    }

    /// Reads up to and including `=`. Nothing is left when the result is `None`.
    fn path(&mut self) -> Result<Option<Vec<Segment>>, String> {
        let mut path = Vec::new();
        for _ in 0..MAX_KEYS {
            let stops: &[char] = if self.escapes { &['=', '[', '.', ','] } else { &['=', '[', '.'] };
            let (key, mut stop) = self.until(stops);
            match stop {
                None if key.is_empty() => return Ok(None),
                // The text may be the tail of a secret that held a comma, so it is not shown.
                None | Some(',') => {
                    return Err("a key has no value; write key=value, and a comma as \\,".into());
                }
                _ => path.push(Segment::Key(key)),
            }
            while stop == Some('[') && path.len() < MAX_SEGMENTS {
                let index = self.until(&[']']).0.parse().ok().filter(|index| *index <= MAX_INDEX);
                path.push(Segment::Index(
                    index.ok_or(format!("a list index must be a number from 0 to {MAX_INDEX}"))?,
                ));
                stop = ['[', '.', '='].into_iter().find(|&c| self.skip(c));
            }
            match stop {
                Some('=') => return Ok(Some(path)),
                Some('.') => {}
                Some(_) => break,
                None => return Err("a list index must be followed by =, a dot or another index".into()),
            }
        }
        Err(format!("a key nests deeper than the limit of {} levels", MAX_KEYS - 1))
    }

    fn text_value(
        &mut self,
        convert: &mut dyn FnMut(String) -> Result<Value, String>,
    ) -> Result<Value, String> {
        if self.rest.is_empty() {
            return Ok("".into());
        }
        if !self.skip('{') {
            return convert(self.until(&[',']).0);
        }
        let mut items = Vec::new();
        loop {
            let (text, stop) = self.until(&[',', '}']);
            let stop = stop.ok_or("a list must end with }")?;
            items.push(convert(text)?);
            if stop == '}' {
                self.skip(',');
                return Ok(items.into());
            }
        }
    }

    fn json_value(&mut self) -> Result<Value, String> {
        self.rest = self.rest.trim_start();
        let mut stream = serde_json::Deserializer::from_str(self.rest).into_iter();
        let value =
            if self.rest.starts_with(',') { None } else { stream.next().transpose().map_err(not_json)? };
        self.rest = self.rest[stream.byte_offset()..].trim_start();
        self.skip(',');
        Ok(value.map_or(Value::Null, into_floats))
    }
}

fn not_json(cause: serde_json::Error) -> String {
    format!("the value is not JSON: {cause}")
}

fn typed(text: String) -> Value {
    match text.to_ascii_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        digits if digits.starts_with('0') && digits != "0" => text.into(),
        digits => digits.parse::<i64>().map_or_else(|_| text.into(), Value::from),
    }
}

/// Sets the value at `path`. `unfinished` is true if the text ends right after `=`, as in `a[0].b=`. Helm
/// then does not add the map to the list.
fn assign(map: &mut Values, path: &[Segment], value: Value, unfinished: bool) -> Result<(), String> {
    let [Segment::Key(key), rest @ ..] = path else { return Ok(()) };
    if key.is_empty() {
        return Ok(());
    }
    let Some(next) = rest.first() else {
        map.insert(key.clone(), value);
        return Ok(());
    };
    let empty =
        if matches!(next, Segment::Key(_)) { Value::Object(Values::new()) } else { Value::Array(Vec::new()) };
    match (map.entry(key).or_insert(empty), next) {
        (Value::Object(inner), Segment::Key(_)) => {
            assign(inner, rest, value, unfinished)?;
            if inner.is_empty() { Err(format!("key {key:?} has no value")) } else { Ok(()) }
        }
        (Value::Array(items), Segment::Index(_)) => assign_item(items, rest, value, unfinished),
        (_, Segment::Key(_)) => Err(format!("key {key:?} is already set to something that is not a map")),
        (_, Segment::Index(_)) => Err(format!("key {key:?} is already set to something that is not a list")),
    }
}

fn assign_item(
    items: &mut Vec<Value>,
    path: &[Segment],
    value: Value,
    unfinished: bool,
) -> Result<(), String> {
    let [Segment::Index(index), rest @ ..] = path else { return Ok(()) };
    if items.len() <= *index {
        if unfinished && rest.iter().any(|segment| matches!(segment, Segment::Key(_))) {
            return Ok(());
        }
        items.resize(index + 1, Value::Null);
    }
    let item = &mut items[*index];
    match rest.first() {
        Some(Segment::Key(_)) if !item.is_object() => *item = Value::Object(Values::new()),
        Some(Segment::Index(_)) if item.is_null() => *item = Value::Array(Vec::new()),
        _ => {}
    }
    match (rest.first(), item) {
        (None, item) => *item = value,
        (Some(Segment::Key(_)), Value::Object(inner)) => assign(inner, rest, value, unfinished)?,
        (Some(Segment::Index(_)), Value::Array(inner)) => assign_item(inner, rest, value, unfinished)?,
        _ => return Err(format!("item {index} is already set to something that is not a list")),
    }
    Ok(())
}
