//! Field-by-field differences that are safe to show.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Object;
use crate::annotations::{CREATED_ANNOTATION, DIGEST_ANNOTATION};
use crate::json::{child_path, entries, items};

/// One field that differs. A side that lacks the field is `None`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    /// Such as `spec.containers[name=app].image`.
    pub path: String,
    /// The old value; `None` if the field is added.
    pub before: Option<Value>,
    /// The new value; `None` if the field is removed.
    pub after: Option<Value>,
}

/// Compares two states of an object, leaving out its status and the server's bookkeeping.
/// A Secret's values are masked, but its changed keys are listed.
pub fn diff(before: Option<&Object>, after: Option<&Object>) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    compare(String::new(), &comparable(before), &comparable(after), &mut changes);
    if before.or(after).is_some_and(|object| object.is("", "Secret")) {
        let is_data = |path: &str| path.starts_with("data") || path.starts_with("stringData");
        for change in changes.iter_mut().filter(|change| is_data(&change.path)) {
            change.before = change.before.as_ref().map(|_| "*** (before)".into());
            change.after = change.after.as_ref().map(|_| "*** (after)".into());
        }
    }
    changes
}

fn comparable(object: Option<&Object>) -> Value {
    let Some(mut object) = object.cloned() else { return Value::Object(Map::new()) };
    object.remove(&["status"]);
    for field in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"] {
        object.remove(&["metadata", field]);
    }
    // kubectl's annotation holds a copy of the object, Secret data included.
    for annotation in
        ["kubectl.kubernetes.io/last-applied-configuration", DIGEST_ANNOTATION, CREATED_ANNOTATION]
    {
        object.remove(&["metadata", "annotations", annotation]);
    }
    if entries(&object["metadata"]["annotations"]).next().is_none() {
        object.remove(&["metadata", "annotations"]);
    }
    object.into_value()
}

fn compare(path: String, before: &Value, after: &Value, changes: &mut Vec<FieldChange>) {
    if before == after {
        return;
    }
    let keys: BTreeSet<_> = entries(before).chain(entries(after)).map(|(key, _)| key).collect();
    if !keys.is_empty() && [before, after].iter().all(|side| side.is_object() || side.is_null()) {
        for key in keys {
            compare(child_path(&path, key), &before[key], &after[key], changes);
        }
        return;
    }
    let found = changes.len();
    if let (Some(old), Some(new)) = (names(before), names(after)) {
        for name in old.union(&new) {
            compare(format!("{path}[name={name}]"), named(before, name), named(after, name), changes);
        }
    }
    if changes.len() == found {
        let present = |side: &Value| Some(side.clone()).filter(|value| !value.is_null());
        changes.push(FieldChange { path, before: present(before), after: present(after) });
    }
}

/// The names of a list's items, if each has one of its own.
fn names(list: &Value) -> Option<BTreeSet<&str>> {
    let list = list.as_array()?;
    let names: BTreeSet<_> = list.iter().filter_map(|item| item["name"].as_str()).collect();
    (names.len() == list.len()).then_some(names)
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    items(list).iter().find(|item| item["name"] == name).unwrap_or(&Value::Null)
}
