//! Making and combining values as Helm's `-f` and `--set` flags do.

mod assign;
mod reuse;

pub use assign::{set, set_file, set_json, set_literal, set_string};
pub use reuse::{computed, reuse, reuse_defaults};
use serde_json::Value;

use crate::limits::{self, Budget};
use crate::{Error, Values};

/// Reads a values file, in UTF-8 or UTF-16. Its documents are merged in order.
pub fn from_yaml(text: impl AsRef<[u8]>) -> Result<Values, Error> {
    read(text.as_ref(), &mut { Budget::VALUES_BYTES })
}

/// Takes a JSON object as Helm would read it from a file: every number becomes a float.
pub fn from_json_value(value: Value) -> Result<Values, Error> {
    match into_floats(value) {
        Value::Object(values) => Ok(values),
        Value::Null => Ok(Values::new()),
        _ => Err(Error::Input("values must be a map of keys to values".into())),
    }
}

/// Writes whole floats as integers, as Go does, so that values compare equal whoever stored them.
pub fn as_go_writes(values: &Values) -> Values {
    fn convert(value: &Value) -> Value {
        match value {
            Value::Number(number) => match number.as_f64() {
                Some(float) if float.fract() == 0.0 && float.abs() < 2f64.powi(53) => (float as i64).into(),
                Some(float) if !number.is_i64() => float.into(),
                _ => value.clone(),
            },
            Value::Array(items) => items.iter().map(convert).collect(),
            Value::Object(map) => Value::Object(as_go_writes(map)),
            _ => value.clone(),
        }
    }
    values.iter().map(|(key, value)| (key.clone(), convert(value))).collect()
}

/// Lays `overlay` over `base`, as a later `-f` does: maps merge, and everything else, null too,
/// replaces.
pub fn merge(base: &mut Values, overlay: Values) {
    if base.is_empty() {
        *base = overlay;
        return;
    }
    for (key, value) in overlay {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(overlay)) => merge(inner, overlay),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

pub(crate) fn into_floats(mut value: Value) -> Value {
    fn convert(value: &mut Value) {
        match value {
            Value::Number(number) => *value = number.as_f64().into(),
            Value::Array(items) => items.iter_mut().for_each(convert),
            Value::Object(map) => map.values_mut().for_each(convert),
            _ => {}
        }
    }
    convert(&mut value);
    value
}

pub(crate) fn read(bytes: &[u8], budget: &mut Budget) -> Result<Values, Error> {
    let mut text = gco_yaml::decode_text(bytes).map_err(|error| Error::from_yaml(error, Error::Input))?;
    // Helm reads whole lines, so a block scalar at the very end gains a newline.
    if !text.ends_with('\n') {
        text.to_mut().push('\n');
    }
    let mut values = Values::new();
    let mut add = |start: usize, end: usize| {
        // Each document costs a parser, so even empty ones draw on the budget.
        budget.spend(1024)?;
        let document = gco_yaml::from_str(&text[start..end]).map_err(|mut error| {
            error.line += if error.line == 0 { 0 } else { text[..start].lines().count() };
            Error::from_yaml(error, Error::Input)
        })?;
        budget.spend(limits::memory_size(&document))?;
        from_json_value(document).map(|overlay| merge(&mut values, overlay))
    };
    let mut start = 0;
    for at in
        memchr::memmem::find_iter(text.as_bytes(), "---").filter(|&at| at == 0 || text[..at].ends_with('\n'))
    {
        let line = text[at..].split_inclusive('\n').next().unwrap_or_default();
        if line[3..].trim_start().chars().next().is_some_and(|c| c != '#') {
            let number = text[..at].lines().count() + 1;
            return Err(Error::Input(format!("line {number}: only a comment may follow the --- separator")));
        }
        if at > start {
            add(start, at)?;
            start = at + line.len();
        }
    }
    add(start, text.len())?;
    Ok(values)
}
