//! Walks over a chart's values, for both sources.

use serde_json::Value;

/// From here on, a chart prints a number from a values file as `1e+06`, but one from `--set` in full.
const SMALLEST_WITH_EXPONENT: u64 = 1_000_000;

/// Replaces every text in `value`; `with` is told which are keys.
pub fn rewrite(value: &mut Value, with: &mut dyn FnMut(&str, bool) -> String) {
    match value {
        Value::String(text) => *text = with(text, false),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, with)),
        Value::Object(fields) => {
            for (key, mut item) in std::mem::take(fields) {
                rewrite(&mut item, with);
                fields.insert(with(&key, true), item);
            }
        }
        _ => {}
    }
}

/// The JSON pointers, below `pointer`, of the integers that a values file and `--set` would render differently.
pub fn large_integers(value: &Value, pointer: &str) -> Vec<String> {
    let below = |key: &str, child| large_integers(child, &child_pointer(pointer, key));
    match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, field)| below(key, field)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(at, item)| below(&at.to_string(), item)).collect()
        }
        _ if value.as_i64().is_some_and(|whole| whole.unsigned_abs() >= SMALLEST_WITH_EXPONENT) => {
            vec![pointer.to_owned()]
        }
        _ => Vec::new(),
    }
}

pub fn child_pointer(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}
