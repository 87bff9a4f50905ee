//! Strategic merge.

use serde_json::{Map, Value};

use super::merge_keys::Shape;
use super::shown;
use super::target::{Identity, text};
use crate::Error;
use crate::limits::Budget;

const DIRECTIVE: &str = "$patch";
const UNSUPPORTED: [&str; 3] = ["$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList"];

/// Refuses the directives that a merge does not know, which would otherwise end up in the object.
pub(super) fn check(patch: &Value) -> Result<(), String> {
    match patch {
        Value::Array(items) => items.iter().try_for_each(check),
        Value::Object(map) => map.iter().try_for_each(|(key, value)| {
            if let Some(name) = UNSUPPORTED.iter().find(|name| key.split('/').next() == Some(name)) {
                return Err(format!(
                    "`patch` uses {name}, which is not supported; use null, `$patch: replace` or a list of operations"
                ));
            }
            if key == DIRECTIVE && !matches!(value.as_str(), Some("delete" | "replace" | "merge")) {
                return Err("in `patch`, `$patch` must be delete, replace or merge".into());
            }
            check(value)
        }),
        _ => Ok(()),
    }
}

/// The merged object, which keeps its identity whatever the patch says; `None` if the patch deletes it.
pub(super) fn apply(object: Value, patch: &Value, work: &mut Budget) -> Result<Option<Value>, Error> {
    let Identity { group, kind, .. } = Identity::of(&object);
    let kept = |from: &Value, keys: [&'static str; 2]| keys.map(|key| (key, from.get(key).cloned()));
    let (outer, inner) =
        (kept(&object, ["apiVersion", "kind"]), kept(&object["metadata"], ["name", "namespace"]));
    let mut merger = Merger { path: Vec::new(), work };
    let Some(mut merged) = merger.value(object, patch, Shape::of_kind(&group, &kind))? else {
        return Ok(None);
    };
    if !merged["metadata"].is_object() {
        merged["metadata"] = Map::new().into();
    }
    restore(&mut merged, outer);
    restore(&mut merged["metadata"], inner);
    Ok(Some(merged))
}

fn restore(map: &mut Value, fields: [(&str, Option<Value>); 2]) {
    let Some(map) = map.as_object_mut() else { return };
    for (key, value) in fields {
        match value {
            Some(value) => map.insert(key.into(), value),
            None => map.remove(key),
        };
    }
}

struct Merger<'a> {
    path: Vec<String>,
    work: &'a mut Budget,
}

impl Merger<'_> {
    /// `old` is null where the object has nothing. `None` deletes.
    fn value(&mut self, old: Value, patch: &Value, shape: Shape) -> Result<Option<Value>, Error> {
        match (old, patch) {
            (_, Value::Null) => Ok(None),
            (_, Value::Object(_)) if patch[DIRECTIVE] == "delete" => Ok(None),
            (Value::Object(old), Value::Object(new)) if patch[DIRECTIVE] != "replace" => {
                self.map(old, new, shape)
            }
            (Value::Object(_) | Value::Null, Value::Object(new)) => self.map(Map::new(), new, shape),
            (Value::Array(old), Value::Array(new)) => self.list(old, new, shape),
            (Value::Null, Value::Array(new)) => self.list(Vec::new(), new, shape),
            (Value::Null, _) => Ok(Some(patch.clone())),
            (old, _) if form(&old) != form(patch) => Err(self.error(&format!(
                "the object has {} and the patch has {}; write {0}, or use a list of operations",
                form(&old),
                form(patch)
            ))),
            // The chart had to quote this one, as with an environment variable's "true", so its successor is text too.
            (Value::String(old), Value::Bool(_) | Value::Number(_))
                if !patch.is_f64() && needs_quotes(&old) =>
            {
                Ok(Some(patch.to_string().into()))
            }
            _ => Ok(Some(patch.clone())),
        }
    }

    fn map(
        &mut self,
        mut map: Map<String, Value>,
        patch: &Map<String, Value>,
        shape: Shape,
    ) -> Result<Option<Value>, Error> {
        for (key, new) in patch.iter().filter(|(key, _)| *key != DIRECTIVE) {
            self.path.push(key.clone());
            let merged = self.value(map.remove(key).unwrap_or_default(), new, shape.field(key))?;
            map.extend(merged.map(|value| (key.clone(), value)));
            self.path.pop();
        }
        Ok(Some(map.into()))
    }

    fn list(&mut self, mut old: Vec<Value>, patch: &[Value], shape: Shape) -> Result<Option<Value>, Error> {
        let is_directive = |item: &&Value| item.as_object().is_some_and(|it| it.keys().eq([DIRECTIVE]));
        let (directives, items): (Vec<&Value>, Vec<&Value>) = patch.iter().partition(is_directive);
        let directive = directives.first().and_then(|item| item[DIRECTIVE].as_str());
        match directive {
            Some("delete") => return Ok(None),
            Some("replace") => old.clear(),
            _ => {}
        }
        self.work.spend(items.len().saturating_mul(old.len() + items.len()))?;
        match shape.keys() {
            None if directive == Some("merge") || items.iter().copied().any(has_directive) => Err(self
                .error(
                    "this list has no merge key, so `$patch` cannot pick its items; \
                 give the whole list, or use a list of operations",
                )),
            None => Ok(Some(items.into_iter().cloned().collect())),
            Some(keys) if keys.is_empty() => {
                if items.iter().any(|item| item.is_object() || item.is_array()) {
                    return Err(self.error("the items of this list must be text"));
                }
                let mut seen = std::collections::HashSet::new();
                Ok(Some(
                    items.into_iter().cloned().chain(old).filter(|item| seen.insert(text(item))).collect(),
                ))
            }
            Some(keys) => self.keyed_list(old, &items, &keys, shape).map(|list| Some(list.into())),
        }
    }

    /// The patch's items come first, in its order. Where items have a second key, those that exist keep their
    /// places, as in Kustomize.
    fn keyed_list(
        &mut self,
        old: Vec<Value>,
        patch: &[&Value],
        keys: &[&str],
        shape: Shape,
    ) -> Result<Vec<Value>, Error> {
        let key = keys[0];
        let has_second_key = |item: &Value| keys[1..].iter().any(|key| !item[*key].is_null());
        let keeps_places = old.iter().chain(patch.iter().copied()).any(has_second_key);
        // Each item with its first key and its rank. One that was merged or deleted is left with the highest rank.
        let ranked = old.into_iter().zip(patch.len()..);
        let mut list: Vec<_> = ranked.map(|(item, rank)| (text(&item[key]), item, rank)).collect();
        for (position, new) in patch.iter().enumerate() {
            self.path.push(position.to_string());
            let name = text(&new[key]);
            if name.is_empty() {
                return Err(
                    self.error(&format!("the patch's item has no `{key}`, by which this list merges"))
                );
            }
            let named: Vec<usize> = (0..list.len()).filter(|at| list[*at].0 == name).collect();
            let meeting = |is_lenient: bool| -> Vec<usize> {
                let agrees = |old: &Value, key: &&str| {
                    second_key(old, key) == second_key(new, key) || is_lenient && new[*key].is_null()
                };
                named
                    .iter()
                    .copied()
                    .filter(|at| keys[1..].iter().all(|key| agrees(&list[*at].1, key)))
                    .collect()
            };
            let mut same = meeting(false);
            if same.is_empty() {
                same.extend(meeting(true).first());
            }
            // Of repeated items, such as two variables of one name, the last is the one that counts.
            let mut current = (Value::Null, position);
            for at in same {
                let (_, item, rank) = std::mem::take(&mut list[at]);
                current = (item, if keeps_places { rank } else { position });
                list[at].2 = usize::MAX;
            }
            list.extend(self.value(current.0, new, shape)?.map(|item| (name, item, current.1)));
            self.path.pop();
        }
        list.retain(|(.., rank)| *rank != usize::MAX);
        list.sort_by_key(|(.., rank)| *rank);
        Ok(list.into_iter().map(|(_, item, _)| item).collect())
    }

    fn error(&self, problem: &str) -> Error {
        Error::Input(format!("at {}, {problem}", shown(&self.path.join("."))))
    }
}

fn second_key(item: &Value, key: &str) -> String {
    if key == "protocol" && item[key].is_null() { "TCP".into() } else { text(&item[key]) }
}

fn needs_quotes(text: &str) -> bool {
    text.len() < 32 && gco_yaml::from_str(text).is_ok_and(|read| read.is_boolean() || read.is_number())
}

fn has_directive(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_directive),
        Value::Object(map) => map.contains_key(DIRECTIVE) || map.values().any(has_directive),
        _ => false,
    }
}

fn form(value: &Value) -> &'static str {
    match value {
        Value::Object(_) => "a map",
        Value::Array(_) => "a list",
        _ => "a single value",
    }
}
