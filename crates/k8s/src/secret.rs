//! Handles a Secret's values: folding `stringData`, generating keys, and finding what to mask in messages.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use crate::json::{entries, items, text};
use crate::{Error, Object};

const GENERATE_KEYS_ANNOTATION: &str = "gco.io/generate-keys";
/// Shorter values are not masked: they also occur inside ordinary words, where the gaps would reveal them.
const SHORTEST_HIDDEN: usize = 4;

/// Every spelling of the values in a Secret or in a patch to one, longest first.
pub(crate) fn values(body: &Value) -> Vec<String> {
    let mut found = Vec::new();
    // An operation's value is one key's, a mapping of keys, or the whole Secret.
    let patched = items(body).iter().map(|operation| match &operation["value"] {
        whole if operation["path"] == "" => &whole["data"],
        value => value,
    });
    for holder in [&body["data"], &body["stringData"]].into_iter().chain(patched) {
        for value in entries(holder).map(|(_, value)| value).chain([holder]) {
            let written = if value.is_number() { value.to_string() } else { text(value).to_owned() };
            found.extend(
                BASE64_STANDARD.decode(&written).ok().and_then(|bytes| String::from_utf8(bytes).ok()),
            );
            found.push(written);
        }
    }
    found.retain(|value| value.len() >= SHORTEST_HIDDEN);
    found.sort_by_key(|value| std::cmp::Reverse(value.len()));
    found
}

/// Moves `stringData` into `data`, as the server would. The server stores only `data`, so owning `stringData` would
/// neither show a hand edit nor remove a key that left the manifest.
pub(crate) fn fold_string_data(secret: &mut Object) {
    let plain = &secret["stringData"];
    if !plain.is_object() || !entries(plain).all(|(_, value)| value.is_string() || value.is_null()) {
        return;
    }
    let plain = secret.remove(&["stringData"]).unwrap_or_default();
    for (key, value) in entries(&plain) {
        secret.set(&["data", key], BASE64_STANDARD.encode(text(value)).into());
    }
}

/// Fills in the keys that the Secret asks to have generated, keeping the values that are live.
pub(crate) fn generate_keys(secret: &mut Object, live: Option<&Object>) -> Result<(), Error> {
    let keys = secret.annotation(GENERATE_KEYS_ANNOTATION).unwrap_or_default().to_owned();
    for key in keys.split(',').map(str::trim).filter(|key| !key.is_empty()) {
        if secret["data"][key].is_null() {
            let value = match live.and_then(|live| live["data"].get(key)) {
                Some(present) => present.clone(),
                None => BASE64_STANDARD.encode(random_text()?).into(),
            };
            secret.set(&["data", key], value);
        }
    }
    Ok(())
}

/// 32 random bytes as URL-safe text.
pub(crate) fn random_text() -> Result<String, Error> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes)
        .map_err(|_| Error::Config("the system has no source of randomness".into()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
