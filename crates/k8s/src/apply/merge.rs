//! Works out on the client what an apply would make of a live object.

use serde_json::{Map, Value};

use crate::fieldset::{self, field, is_leaf};
use crate::json::{covers, entries, has_key, items};

/// The parts of our field set and of everybody else's that are about one place.
#[derive(Clone, Copy)]
pub(super) struct Sets<'a> {
    pub ours: Option<&'a Value>,
    pub theirs: Option<&'a Value>,
}

impl<'a> Sets<'a> {
    fn narrow(self, part: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        Self { ours: self.ours.and_then(&part), theirs: self.theirs.and_then(&part) }
    }

    fn both(self) -> impl Iterator<Item = &'a Value> {
        self.ours.into_iter().chain(self.theirs)
    }

    fn is_owned_whole(self) -> bool {
        self.both().next().is_some() && self.both().all(is_leaf)
    }
}

/// The mapping `live` with the fields of `body`, and without the others that only we own.
pub(super) fn mapping(live: &Value, body: &Value, sets: Sets) -> Value {
    let mut merged = body.as_object().cloned().unwrap_or_default();
    for (key, live) in entries(live) {
        let sets = sets.narrow(|fields| fields.get(field(key)));
        merged.extend(value(live, body.get(key), sets).map(|value| (key.clone(), value)));
    }
    Value::Object(merged)
}

/// `None` if the value goes.
fn value(live: &Value, body: Option<&Value>, sets: Sets) -> Option<Value> {
    match (live, body) {
        (_, None) if sets.ours.is_some() && sets.theirs.is_none() => None,
        (_, None) if sets.ours.is_none() || sets.theirs.is_some_and(is_leaf) => Some(live.clone()),
        (_, Some(body)) if sets.is_owned_whole() => Some(body.clone()),
        (Value::Object(_), None | Some(Value::Object(_))) => {
            Some(mapping(live, body.unwrap_or(&Value::Null), sets))
        }
        (Value::Array(live), None | Some(Value::Array(_))) => Some(list(live, body.map_or(&[], items), sets)),
        _ => Some(body.unwrap_or(live).clone()),
    }
}

/// The items of `body` in its order, and among them those of `live` that are not ours.
fn list(live: &[Value], body: &[Value], sets: Sets) -> Value {
    let mut merged = body.to_vec();
    let Some((_, sample)) = sets.both().flat_map(fieldset::item_names).next() else { return merged.into() };
    let mut foreign = Vec::new();
    for (index, item) in live.iter().enumerate() {
        let key = key_of(item, &sample);
        let sets = sets.narrow(|fields| fieldset::of_item(fields, item));
        let wanted: Vec<_> = (0..body.len()).filter(|at| has_key(&body[*at], &key)).collect();
        match wanted[..] {
            [] => foreign.extend(value(item, None, sets).map(|item| (index, item))),
            // Where either list repeats the key, nothing tells which item is which, so the body's stand as they are.
            [at] if item.is_object() && live.iter().filter(|other| has_key(other, &key)).count() == 1 => {
                merged[at] = mapping(item, &body[at], sets)
            }
            _ => {}
        }
    }
    for (index, item) in foreign {
        merged.insert(index.min(merged.len()), item);
    }
    merged.into()
}

/// An item's key, given the key of any item of its list.
fn key_of(item: &Value, sample: &Value) -> Value {
    let fields = entries(sample).map(|(field, _)| (field.clone(), item[field].clone()));
    if sample.is_object() { Value::Object(fields.collect::<Map<_, _>>()) } else { item.clone() }
}

/// Makes the mapping that holds a refused field exactly the body's, or the list if the body lacks that item. Such a
/// refusal means that the body clashes with what the server or somebody else added there.
///
/// `path` is as the server spells it. A top-level field such as `spec` or `data` is never replaced: it holds what is
/// allocated or generated.
pub(super) fn overwrite_around(merged: &mut Value, body: &Value, path: &str) {
    let steps: Vec<_> = path.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect();
    let (mut pointer, mut wanted, mut nearest) = (String::new(), body, None);
    for (depth, step) in steps.iter().enumerate() {
        pointer = format!("{pointer}/{step}");
        let Some(present) = merged.pointer(&pointer) else { break };
        // Foreign items shift a list, so an item is found by its content.
        let Some(next) = wanted.get(step).or(items(wanted).iter().find(|item| covers(present, item))) else {
            break;
        };
        wanted = next;
        if depth > 0 && steps[0] != "metadata" && present != wanted {
            nearest = Some((pointer.clone(), wanted));
        }
    }
    if let Some((pointer, wanted)) = nearest
        && let Some(place) = merged.pointer_mut(&pointer)
    {
        *place = wanted.clone();
    }
}
