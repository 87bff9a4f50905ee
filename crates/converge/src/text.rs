//! Bounded text, for stores with size limits.

const CUT: &str = " [...] ";

/// At most `limit` characters. The middle goes, as a message starts with its subject and ends with its cause.
pub(crate) fn shorten(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let kept = limit.saturating_sub(CUT.len());
    let tail = kept / 3;
    text.chars().take(kept - tail).chain(CUT.chars()).chain(text.chars().skip(length - tail)).collect()
}

/// The first `limit` items, then how many are left out.
pub(crate) fn list(items: impl IntoIterator<Item = String>, limit: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(limit).collect();
    let more = items.count();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    shown.join(separator)
}

pub(crate) fn sha256(data: impl AsRef<[u8]>) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, data.as_ref()))
}

/// The first `digits` hex digits of the SHA-256.
pub(crate) fn short_digest(data: &str, digits: usize) -> String {
    sha256(data).chars().take(digits).collect()
}

/// Sorted keys, no spaces, and only ASCII.
pub(crate) fn canonical_json(value: &serde_json::Value) -> String {
    let mut json = String::new();
    for character in value.to_string().chars() {
        if character.is_ascii() {
            json.push(character);
        } else {
            json.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    json
}

/// Escapes the braces inside a flat JSON object's strings, since SSM refuses `{{ }}`. Any JSON reader undoes it.
pub(crate) fn without_double_braces(object: &str) -> String {
    let inside = object.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or_default();
    format!("{{{}}}", inside.replace('{', "\\u007b").replace('}', "\\u007d"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_keeps_both_ends() {
        let short = shorten(&format!("Pod web: {} ImagePullBackOff", "é".repeat(500)), 70);
        assert_eq!(short.chars().count(), 70);
        assert!(short.starts_with("Pod web") && short.ends_with("ImagePullBackOff"));
    }

    #[test]
    fn canonical_json_sorts_keys_and_escapes_other_scripts() {
        let value = serde_json::json!({"b": "é😀", "a": {"d": 1, "c": null}});
        assert_eq!(canonical_json(&value), r#"{"a":{"c":null,"d":1},"b":"\u00e9\ud83d\ude00"}"#);
    }
}
