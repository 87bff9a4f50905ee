//! Reads the fields of a patch, a target or an image, with errors that name the field and never its value.

use std::collections::BTreeMap;

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::shown;

const MAX_FIELD_BYTES: usize = 4096;
const MAX_REGEX_BYTES: usize = 256 << 10;

pub(super) struct Input(BTreeMap<&'static str, Value>);

impl Input {
    /// Takes each of `names` in camelCase, snake_case or CloudFormation's PascalCase.
    pub(super) fn new(value: Value, what: &str, names: &[&'static str]) -> Result<Self, String> {
        let listed = names.join(", ");
        let Value::Object(map) = value else {
            return Err(format!("{what} must be a map, with the keys {listed}"));
        };
        let mut fields = BTreeMap::new();
        for (key, value) in map {
            let plain = key.replace('_', "");
            let Some(name) = names.iter().find(|name| name.eq_ignore_ascii_case(&plain)) else {
                return Err(format!("{what} has the unknown key `{}`; its keys are {listed}", shown(&key)));
            };
            if fields.insert(*name, value).is_some() {
                return Err(format!("{what} has `{name}` in two spellings; keep one"));
            }
        }
        Ok(Self(fields))
    }

    pub(super) fn take(&mut self, name: &str) -> Option<Value> {
        self.0.remove(name).filter(|value| !value.is_null())
    }

    /// Empty if the field is missing.
    pub(super) fn text(&mut self, name: &str) -> Result<String, String> {
        match self.take(name) {
            None => Ok(String::new()),
            Some(Value::String(text)) if text.len() <= MAX_FIELD_BYTES => Ok(text),
            Some(Value::String(_)) => {
                Err(format!("`{name}` is longer than the limit of {MAX_FIELD_BYTES} bytes"))
            }
            Some(Value::Array(_) | Value::Object(_)) => {
                Err(format!("`{name}` must be text, not a list or a map"))
            }
            Some(_) => Err(format!("`{name}` must be text; put it in quotes")),
        }
    }

    /// CloudFormation turns booleans into text.
    pub(super) fn flag(&mut self, name: &str) -> Result<bool, String> {
        match self.take(name).unwrap_or(false.into()) {
            Value::Bool(flag) => Ok(flag),
            Value::String(text) if text == "true" || text == "false" => Ok(text == "true"),
            _ => Err(format!("`{name}` must be true or false")),
        }
    }
}

/// A regular expression that must match the whole of a text.
#[derive(Clone)]
pub(super) struct Pattern {
    pub(super) source: String,
    regex: Regex,
}

impl Pattern {
    /// `suffix` is a pattern for what may follow the match.
    pub(super) fn new(field: &str, source: String, suffix: &str) -> Result<Self, String> {
        // Go's classes are ASCII, which also keeps `\w{1,63}` small.
        let build = |pattern: &str| {
            let limit = MAX_REGEX_BYTES;
            RegexBuilder::new(pattern).unicode(false).size_limit(limit).dfa_size_limit(limit).build()
        };
        // Alone first, since the brackets around it would balance `a)|(b`.
        match build(&source).and_then(|_| build(&format!("^(?:{source}){suffix}$"))) {
            Ok(regex) => Ok(Self { source, regex }),
            Err(regex::Error::CompiledTooBig(_)) => Err(format!(
                "`{field}` is a regular expression past the limit of 256 KiB compiled; simplify it"
            )),
            Err(error) => {
                let error = error.to_string();
                let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Err(format!(
                    "`{field}` is not a valid regular expression ({}); for any text, write `.*`",
                    shown(reason)
                ))
            }
        }
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        self.regex.is_match(text.as_bytes())
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}
