//! How a release's stored objects differ from its chart's render, as JSON patches. No I/O.
//!
//! Each comparison has two renders. What differs between those is generated, and is left alone.

use gco_k8s::Object;
use serde_json::{Value, json};

use crate::addons::import::values::child_pointer;

pub const HOOK: &str = "helm.sh/hook";

#[derive(Default)]
pub struct Difference {
    /// Rendered objects, each with the operations that give the stored one.
    pub changed: Vec<(Object, Vec<Value>)>,
    /// Rendered, but not stored.
    pub removed: Vec<Object>,
    /// Stored, but not rendered.
    pub added: Vec<Object>,
}

impl Difference {
    pub fn between(stored: &[Object], [first, second]: &[Vec<Object>; 2], namespace: &str) -> Self {
        let (as_stored, as_second) = (partners(first, stored, namespace), partners(first, second, namespace));
        let mut difference = Self::default();
        for ((object, stored_at), second_at) in first.iter().zip(&as_stored).zip(&as_second) {
            let again = second_at.map(|at| &second[at]);
            match stored_at {
                Some(at) => {
                    let mut operations = Vec::new();
                    compare("", &stored[*at], object, again.unwrap_or(object), &mut operations);
                    difference.changed.extend((!operations.is_empty()).then(|| (object.clone(), operations)));
                }
                None => difference.removed.extend(again.map(|_| object.clone())),
            }
        }
        // A chart may render an object only while `lookup` does not find it.
        let in_second = partners(stored, second, namespace);
        let is_added = |at: &usize| !as_stored.contains(&Some(*at)) && in_second[*at].is_none();
        difference.added = (0..stored.len()).filter(is_added).map(|at| stored[at].clone()).collect();
        difference
    }

    pub fn size(&self) -> usize {
        let operations: usize = self.changed.iter().map(|(_, operations)| operations.len()).sum();
        operations + self.removed.len() + self.added.len()
    }

    pub fn is_empty(&self) -> bool {
        self.size() == 0
    }
}

pub fn is_hook(object: &Object) -> bool {
    object.annotation(HOOK).is_some()
}

/// For each of `these`, where it is in `those`. An object that was renamed, or has a random name, is taken to be a
/// leftover one of its kind whose name has the most in common with its own.
fn partners(these: &[Object], those: &[Object], namespace: &str) -> Vec<Option<usize>> {
    let same_kind = |a: &Object, b: &Object| a.is(b.group(), b.kind()) && is_hook(a) == is_hook(b);
    let same_name = |a: &Object, b: &Object| {
        a.name() == b.name() && a.namespace().unwrap_or(namespace) == b.namespace().unwrap_or(namespace)
    };
    let (mut found, mut taken) = (vec![None; these.len()], vec![false; those.len()]);
    for exactly in [true, false] {
        for (this, partner) in these.iter().zip(&mut found).filter(|(_, partner)| partner.is_none()) {
            let free = (0..those.len()).filter(|at| !taken[*at] && same_kind(this, &those[*at]));
            *partner = match exactly {
                true => free.into_iter().find(|at| same_name(this, &those[*at])),
                false => {
                    let scored = free.map(|at| (likeness(this.name(), those[at].name()), at));
                    scored.filter(|(score, _)| *score > 0).max().map(|(_, at)| at)
                }
            };
            partner.iter().for_each(|at| taken[*at] = true);
        }
    }
    found
}

/// The length of the shorter name if the other has it, as after a prefix was added; or else that of all but the last
/// word, if they differ only in that.
fn likeness(a: &str, b: &str) -> usize {
    match (a.rsplit_once('-'), b.rsplit_once('-')) {
        _ if a.contains(b) || b.contains(a) => a.len().min(b.len()) + 1,
        (Some((stem, one)), Some((other_stem, other))) if stem == other_stem && one.len() == other.len() => {
            stem.len()
        }
        _ => 0,
    }
}

fn compare(path: &str, stored: &Value, first: &Value, second: &Value, operations: &mut Vec<Value>) {
    match (stored, first) {
        _ if stored == first || stored == second => {}
        (Value::Object(old), Value::Object(new)) => {
            let below = |key: &str| child_pointer(path, key);
            for (key, value) in new {
                match old.get(key) {
                    Some(old) => {
                        compare(&below(key), old, value, second.get(key).unwrap_or(value), operations)
                    }
                    None if second.get(key).is_some() => {
                        operations.push(json!({"op": "remove", "path": below(key)}))
                    }
                    None => {}
                }
            }
            let added = old.iter().filter(|(key, _)| !new.contains_key(*key) && second.get(key).is_none());
            operations
                .extend(added.map(|(key, value)| json!({"op": "add", "path": below(key), "value": value})));
        }
        (Value::Array(old), Value::Array(new)) if let Some(places) = align(old, new) => {
            compare_lists(path, old, (new, second), &places, operations);
        }
        _ if first != second => {}
        _ => {
            // Otherwise the next version of the chart would silently keep this version's image.
            if path.ends_with("/image") {
                operations.push(json!({"op": "test", "path": path, "value": first}));
            }
            operations.push(json!({"op": "replace", "path": path, "value": stored}));
        }
    }
}

/// For each rendered item, its place in the stored list. `None` if the list was reordered or rewritten.
fn align(stored: &[Value], rendered: &[Value]) -> Option<Vec<Option<usize>>> {
    let is_named = stored.iter().chain(rendered).all(|item| item["name"].is_string());
    if !is_named && stored.len() == rendered.len() {
        return Some((0..stored.len()).map(Some).collect());
    }
    let place = |item: &Value| {
        stored.iter().position(|old| if is_named { old["name"] == item["name"] } else { old == item })
    };
    let places: Vec<_> = rendered.iter().map(place).collect();
    places.iter().flatten().is_sorted_by(|a, b| a < b).then_some(places)
}

fn compare_lists(
    path: &str,
    stored: &[Value],
    (first, second): (&[Value], &Value),
    places: &[Option<usize>],
    operations: &mut Vec<Value>,
) {
    // From the end, so that a removal moves no item that is still to come.
    for (at, (item, place)) in first.iter().zip(places).enumerate().rev() {
        let (path, start) = (format!("{path}/{at}"), operations.len());
        let again = second.get(at).unwrap_or(item);
        match place {
            Some(place) => compare(&path, &stored[*place], item, again, operations),
            None => operations.push(json!({"op": "remove", "path": path})),
        }
        // If a later version of the chart moves the item, the patch fails instead of changing another.
        if operations.len() > start && item["name"].is_string() && item["name"] == again["name"] {
            operations
                .insert(start, json!({"op": "test", "path": format!("{path}/name"), "value": item["name"]}));
        }
    }
    let last_kept = places.iter().flatten().max();
    for (at, item) in stored.iter().enumerate().filter(|(at, _)| !places.contains(&Some(*at))) {
        let place = if Some(&at) > last_kept { "-".to_owned() } else { at.to_string() };
        operations.push(json!({"op": "add", "path": format!("{path}/{place}"), "value": item}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn operations(stored: Value, first: Value, second: Value) -> Value {
        let mut operations = Vec::new();
        compare("", &stored, &first, &second, &mut operations);
        operations.into()
    }

    #[test]
    fn generated_fields_are_not_pinned() {
        let (first, second) = (json!({"key": "b", "a/b": 1}), json!({"key": "c", "a/b": 1}));
        let expected = json!([{"op": "replace", "path": "/a~1b", "value": 2}]);
        assert_eq!(operations(json!({"key": "a", "a/b": 2}), first, second), expected);
    }

    #[test]
    fn items_are_matched_by_name() {
        let rendered = json!([{"name": "a"}, {"name": "b", "value": 1}]);
        let stored = json!([{"name": "new"}, {"name": "b", "value": 2}, {"name": "last"}]);
        let expected = json!([
            {"op": "test", "path": "/1/name", "value": "b"},
            {"op": "replace", "path": "/1/value", "value": 2},
            {"op": "test", "path": "/0/name", "value": "a"},
            {"op": "remove", "path": "/0"},
            {"op": "add", "path": "/0", "value": {"name": "new"}},
            {"op": "add", "path": "/-", "value": {"name": "last"}},
        ]);
        assert_eq!(operations(stored, rendered.clone(), rendered), expected);
    }
}
