//! Field sets, as `managedFields` writes them.
//!
//! A set is a tree of names: `f:spec` for a mapping's key, `k:{"name":"app"}` and `v:"x"` for a list's item, and `.` for
//! the mapping or item itself. An empty tree is a leaf, which owns its value whole.

use serde_json::{Map, Value};

use crate::json::{entries, has_key, items};

pub(crate) const ITSELF: &str = ".";

pub(crate) fn empty() -> Value {
    Value::Object(Map::new())
}

pub(crate) fn is_leaf(fields: &Value) -> bool {
    entries(fields).next().is_none()
}

pub(crate) fn field(key: &str) -> String {
    format!("f:{key}")
}

/// The key or the value by which a name selects a list item.
pub(crate) fn item_key(name: &str) -> Option<Value> {
    serde_json::from_str(name.strip_prefix("k:").or(name.strip_prefix("v:"))?).ok()
}

/// The names of the list items in a set, each with its key.
pub(crate) fn item_names(fields: &Value) -> impl Iterator<Item = (&String, Value)> {
    entries(fields).filter_map(|(name, _)| Some((name, item_key(name)?)))
}

/// The part of a list's set that is about `item`.
pub(crate) fn of_item<'a>(fields: &'a Value, item: &Value) -> Option<&'a Value> {
    item_names(fields).find(|(_, key)| has_key(item, key)).map(|(name, _)| &fields[name])
}

/// What a name selects in a value: several items if a list repeats the key.
pub(crate) fn select_all<'a>(value: &'a Value, name: &str) -> Vec<&'a Value> {
    match (name.strip_prefix("f:"), item_key(name)) {
        (Some(key), _) => value.get(key).into_iter().collect(),
        (_, Some(key)) => items(value).iter().filter(|item| has_key(item, &key)).collect(),
        _ => Vec::new(),
    }
}

/// The first of [`select_all`], or null.
pub(crate) fn select<'a>(value: &'a Value, name: &str) -> &'a Value {
    select_all(value, name).first().copied().unwrap_or(&Value::Null)
}

/// The part of a set under `path`.
pub(crate) fn at<'a>(fields: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(fields, |fields, name| fields.get(name))
}

/// Adds one set to another.
pub(crate) fn unite(into: &mut Value, other: &Value) {
    if let Some(into) = into.as_object_mut() {
        for (key, fields) in entries(other) {
            match into.get_mut(key) {
                Some(known) => unite(known, fields),
                None => drop(into.insert(key.clone(), fields.clone())),
            }
        }
    }
}

/// Adds `part` to a set, under `path`.
pub(crate) fn insert(into: &mut Value, path: &[String], part: Value) {
    let nest = |part, name: &String| Value::Object(Map::from_iter([(name.clone(), part)]));
    unite(into, &path.iter().rev().fold(part, nest));
}

/// Takes out the part under `path`, and the parents that it leaves empty, as those would read as leaves.
pub(crate) fn remove(fields: &mut Value, path: &[String]) -> Option<Value> {
    let ((name, rest), fields) = (path.split_first()?, fields.as_object_mut()?);
    if rest.is_empty() {
        return fields.remove(name);
    }
    let removed = remove(fields.get_mut(name)?, rest)?;
    if is_leaf(&fields[name]) {
        fields.remove(name);
    }
    Some(removed)
}

/// Removes one set from another. A shared list item is removed whole: its other fields then have no owner, and stay
/// for as long as the item does.
pub(crate) fn subtract(fields: &mut Value, other: &Value) {
    let Some(fields) = fields.as_object_mut() else { return };
    fields.retain(|name, children| {
        let Some(shared) = other.get(name) else { return true };
        subtract(children, shared);
        name.starts_with("f:") && entries(children).any(|(name, _)| name != ITSELF)
    });
}

/// Renames a Secret's `stringData` to `data`, which is all that the server stores.
pub(crate) fn fold_string_data(fields: &mut Value) {
    if let Some(plain) = remove(fields, &[field("stringData")]) {
        insert(fields, &[field("data")], plain);
    }
}
