//! Masks resolved secrets in messages and values.

use std::collections::BTreeSet;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::Value;

const MASK: &str = "[redacted]";
/// Shorter fragments of a secret would match by chance, and give little away.
const MIN_FRAGMENT: usize = 8;

/// Removes known secrets from text, also where they are escaped, indented or in base64.
#[derive(Clone, Default)]
pub struct Redactor {
    spellings: BTreeSet<String>,
}

impl Redactor {
    /// Remembers `secret`, in each spelling that a message may give it. A blank one is ignored.
    pub fn add(&mut self, secret: &str) {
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

        let lines = secret.lines().map(|line| line.trim().to_owned());
        // Inside longer base64 text, the encoding depends on the secret's offset modulo three.
        let embedded = (0..3).filter_map(|skip| {
            let bytes = secret.as_bytes().get(skip..)?;
            Some(STANDARD_NO_PAD.encode(bytes.get(..bytes.len() / 3 * 3)?))
        });
        self.spellings.extend(lines.chain(embedded).filter(|fragment| fragment.len() >= MIN_FRAGMENT));
    }

    /// Also remembers all that `other` knows.
    pub fn merge(&mut self, other: Self) {
        self.spellings.extend(other.spellings);
    }

    /// Whether no secret is known, so that redacting changes nothing.
    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    /// `text` with each known secret replaced by `[redacted]`.
    pub fn redact(&self, text: &str) -> String {
        // Mark every match before masking any. Otherwise, masking one secret could leave part of an overlapping one
        // visible.
        let mut hidden = vec![false; text.len()];
        for spelling in &self.spellings {
            for (start, found) in text.match_indices(spelling.as_str()) {
                hidden[start..start + found.len()].fill(true);
            }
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

    /// Redacts every string in `value`; keys are left alone.
    pub fn redact_value(&self, value: &mut Value) {
        edit_strings(value, &|text| *text = self.redact(text));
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

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}
