//! Reading and comparing JSON, where a missing field counts as an empty one.

use serde_json::Value;

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Whether Go's `omitempty` would drop this value.
pub(crate) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(string) => string.is_empty(),
        Value::Array(list) => list.is_empty(),
        Value::Object(map) => map.values().all(is_zero),
    }
}

/// Whether `whole` says everything that `part` says, allowing for defaults and dropped zero values.
pub(crate) fn covers(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Null) => true,
        (Value::Null, _) => is_zero(part),
        (Value::Object(_), Value::Object(part)) => part.iter().all(|(key, value)| covers(&whole[key], value)),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| covers(whole, part))
        }
        (Value::Number(whole), Value::Number(part)) => whole.as_f64() == part.as_f64(),
        _ => whole == part,
    }
}

/// As [`covers`], but the resource quantities `0.5` and `500m` are equal too, since the server stores one for the other.
pub(crate) fn covers_quantity(whole: &Value, part: &Value) -> bool {
    const SUFFIXES: [(&str, f64); 9] = [
        ("Ki", 1024.0),
        ("Mi", 1_048_576.0),
        ("Gi", 1_073_741_824.0),
        ("Ti", 1_099_511_627_776.0),
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("T", 1e12),
    ];
    let amount = |value: &Value| {
        let scaled = |(suffix, scale): &(&str, f64)| {
            Some(text(value).strip_suffix(suffix)?.parse::<f64>().ok()? * scale)
        };
        let amount = SUFFIXES.iter().find_map(scaled).or(value.as_f64()).or(text(value).parse().ok())?;
        Some((amount * 1e3).round())
    };
    covers(whole, part) || amount(whole).is_some_and(|found| Some(found) == amount(part))
}

/// Extends a field path such as `metadata.labels["app.kubernetes.io/name"]`.
pub(crate) fn child_path(path: &str, key: &str) -> String {
    if key.contains(['.', '/', '[', ' ']) {
        format!("{path}[{key:?}]")
    } else if path.is_empty() {
        key.into()
    } else {
        format!("{path}.{key}")
    }
}

/// Extends a JSON pointer.
pub(crate) fn child_pointer(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Removes the mapping entry that a JSON pointer names.
pub(crate) fn remove_pointer(value: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, key) = pointer.rsplit_once('/')?;
    value.pointer_mut(parent)?.as_object_mut()?.remove(&key.replace("~1", "/").replace("~0", "~"))
}

/// Whether a list item matches a key from `managedFields`. A key field that the item omits matches any value, since
/// its default is unknown, except that `protocol` defaults to TCP.
pub(crate) fn has_key(item: &Value, key: &Value) -> bool {
    if !key.is_object() {
        return item == key;
    }
    entries(key).all(|(field, value)| match &item[field] {
        Value::Null => field != "protocol" || value == "TCP",
        given => covers(given, value),
    })
}
