//! Masks resolved secrets in messages and values.

use std::collections::BTreeSet;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde_json::Value;

const MASK: &str = "[redacted]";
/// Shorter fragments of a secret would match by chance, and give little away.
const MIN_FRAGMENT: usize = 8;
/// A shorter secret is not looked for in a field's name or in decoded text, where it would mostly match by chance.
const MIN_IN_NAME: usize = 4;

/// Removes known secrets from text, also where they are escaped, indented or in base64.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: BTreeSet<String>,
    spellings: BTreeSet<String>,
}

impl Redactor {
    /// Remembers `secret`, in each spelling that a message may give it. A blank one is ignored.
    pub fn add(&mut self, secret: &str) {
        if secret.trim().is_empty() || !self.secrets.insert(secret.to_owned()) {
            return;
        }
        let json = Value::from(secret).to_string();
        let escaped = json.strip_prefix('"').and_then(|json| json.strip_suffix('"')).unwrap_or_default();
        let escaped_by_go = escaped.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
        let whole = [
            secret.to_owned(),
            secret.trim().to_owned(),
            escaped.to_owned(),
            escaped_by_go,
            secret.replace('\'', "''"),
            url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
            STANDARD_NO_PAD.encode(secret),
        ];
        self.spellings.extend(whole.into_iter().filter(|spelling| !spelling.trim().is_empty()));

        // What a template may make of it: its lines, the items of a list, the fields of JSON, or another case.
        let json = serde_json::from_str(secret).unwrap_or_default();
        let parts = secret
            .lines()
            .chain(secret.split(','))
            .chain(super::strings(&json))
            .map(|part| part.trim().to_owned());
        let password = url::Url::parse(secret).ok().and_then(|url| url.password().map(str::to_owned));
        let parts = parts.chain(password).chain([secret.to_uppercase(), secret.to_lowercase()]);
        // Inside longer base64 text, the encoding depends on the secret's offset modulo three.
        let embedded = (0..3).filter_map(|skip| {
            let bytes = secret.as_bytes().get(skip..)?;
            Some(STANDARD_NO_PAD.encode(bytes.get(..bytes.len() / 3 * 3)?))
        });
        self.spellings.extend(parts.chain(embedded).filter(|fragment| fragment.len() >= MIN_FRAGMENT));
    }

    /// Also remembers all that `other` knows.
    pub fn merge(&mut self, other: Self) {
        self.secrets.extend(other.secrets);
        self.spellings.extend(other.spellings);
    }

    /// The secrets as they were added.
    pub fn secrets(&self) -> Vec<String> {
        self.secrets.iter().cloned().collect()
    }

    /// Whether no secret is known, so that redacting changes nothing.
    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    /// `text` with each known secret replaced by `[redacted]`.
    pub fn redact(&self, text: &str) -> String {
        self.redact_from(0, text)
    }

    /// As [`Self::redact`], for a key or a field's path. Secrets of up to three bytes are left in it.
    pub fn redact_name(&self, name: &str) -> String {
        self.redact_from(MIN_IN_NAME, name)
    }

    fn redact_from(&self, shortest: usize, text: &str) -> String {
        if self.is_empty() {
            return text.to_owned();
        }
        // Mark every match before masking any. Otherwise, masking one secret could leave part of an overlapping one
        // visible.
        let mut hidden = vec![false; text.len()];
        for spelling in self.spellings.iter().filter(|spelling| spelling.len() >= shortest) {
            for (start, found) in text.match_indices(spelling.as_str()) {
                hidden[start..start + found.len()].fill(true);
            }
        }
        let mut start = 0;
        for word in text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric() && !b"+/-_".contains(byte)) {
            if self.is_encoded_in(word) {
                hidden[start..start + word.len()].fill(true);
            }
            start += word.len() + 1;
        }
        let mut clean = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            if !hidden[at] {
                clean.push(character);
            } else if at == 0 || !hidden[at - 1] {
                clean.push_str(MASK);
            }
        }
        clean
    }

    /// Whether `word` is base64 for text that holds a secret. All of it must then go, since the characters at the
    /// secret's edges hold a part of it too.
    fn is_encoded_in(&self, word: &[u8]) -> bool {
        let decoded =
            STANDARD_NO_PAD.decode(word).or_else(|_| URL_SAFE_NO_PAD.decode(word)).unwrap_or_default();
        let text = str::from_utf8(&decoded).unwrap_or_default();
        text.len() >= MIN_IN_NAME
            && self.spellings.iter().any(|spelling| spelling.len() >= MIN_IN_NAME && text.contains(spelling))
    }

    /// Redacts every string and key in `value`, and every number or boolean that is a secret.
    pub fn redact_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_value(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.redact_value(field));
                *fields = std::mem::take(fields)
                    .into_iter()
                    .map(|(key, field)| (self.redact_name(&key), field))
                    .collect();
            }
            Value::Number(_) | Value::Bool(_) if self.spellings.contains(&value.to_string()) => {
                *value = MASK.into()
            }
            _ => {}
        }
    }

    /// Redacts the old and the new value of one field. If the new one has more secrets than are found in the old, the
    /// old one may hold a secret that is not known, such as one set by hand, so all of it is masked.
    pub fn redact_change(&self, before: &mut Option<Value>, after: &mut Option<Value>) {
        let [old, new] = [&mut *before, after].map(|side| {
            side.iter_mut().for_each(|value| self.redact_value(value));
            side.as_ref().map_or(0, |value| value.to_string().matches(MASK).count())
        });
        if let Some(before) = before.as_mut().filter(|_| old < new) {
            *before = MASK.into();
        }
    }
}

/// Calls `edit` on every string in `value`, at any depth. Keys are left alone.
pub(super) fn edit_strings(value: &mut Value, edit: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_strings(item, edit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| edit_strings(field, edit)),
        _ => {}
    }
}

impl<S: AsRef<str>> FromIterator<S> for Redactor {
    fn from_iter<I: IntoIterator<Item = S>>(secrets: I) -> Self {
        let mut redactor = Self::default();
        secrets.into_iter().for_each(|secret| redactor.add(secret.as_ref()));
        redactor
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}
