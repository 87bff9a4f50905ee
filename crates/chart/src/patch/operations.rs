//! JSON patches (RFC 6902), with the liberties that Kustomize allows and its users' patches rely on.

use json_patch::jsonptr::{Pointer, PointerBuf};
use json_patch::{AddOperation, PatchErrorKind, PatchOperation};
use serde::Serialize;
use serde_json::{Map, Value};

use super::input::Input;
use super::shown;
use crate::Error;
use crate::limits::{Budget, memory_size};

const NAMES: [&str; 6] = ["add", "remove", "replace", "move", "copy", "test"];

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct Operation(PatchOperation);

pub(super) fn read(items: Vec<Value>) -> Result<Vec<Operation>, String> {
    if items.is_empty() {
        return Err("`patch` is an empty list; give it an operation, or remove the patch".into());
    }
    let read =
        |(index, item)| read_one(item).map_err(|problem| format!("operation {index} of `patch`: {problem}"));
    (1..).zip(items).map(read).collect()
}

fn read_one(item: Value) -> Result<Operation, String> {
    // Null is a value like any other here.
    let value = item.get("value").or(item.get("Value")).cloned();
    let has_path = item["path"].is_string();
    let mut input = Input::new(item, "it", &["op", "path", "value", "from"])?;
    let op = input.text("op")?;
    if !NAMES.contains(&op.as_str()) {
        return Err(format!("`op` must be one of {}", NAMES.join(", ")));
    }
    let mut fields = Map::from_iter([("op".into(), op.as_str().into())]);
    for name in ["path", "from"].into_iter().take(if matches!(op.as_str(), "move" | "copy") { 2 } else { 1 })
    {
        let text = input.text(name)?;
        if Pointer::parse(&text).is_err() || text.is_empty() && !(name == "path" && has_path) {
            return Err(format!(
                "`{name}` must be a JSON pointer, such as /spec/replicas; within a key, write / as ~1 and ~ as ~0"
            ));
        }
        fields.insert(name.into(), text.into());
    }
    fields.extend(value.map(|value| ("value".into(), value)));
    serde_json::from_value(fields.into()).map(Operation).map_err(|_| format!("{op} needs a `value`"))
}

/// `growth` bounds what the operations add to the object, and `work` what they cost.
pub(super) fn apply(
    object: &mut Value,
    operations: &[Operation],
    growth: &mut Budget,
    work: &mut Budget,
) -> Result<(), Error> {
    // Kustomize keeps notes of its own there, so its users add annotations without making the map first.
    if let Some(Value::Object(metadata)) = object.get_mut("metadata")
        && metadata.get("annotations").is_none_or(Value::is_null)
    {
        metadata.insert("annotations".into(), Map::new().into());
    }
    for (index, Operation(written)) in (1..).zip(operations) {
        let operation = adapted(written, object);
        let (name, from, value) = match &operation {
            PatchOperation::Add(add) => ("add", None, Some(&add.value)),
            PatchOperation::Replace(replace) => ("replace", None, Some(&replace.value)),
            PatchOperation::Copy(copy) => ("copy", Some(&copy.from), object.pointer(copy.from.as_str())),
            PatchOperation::Move(moved) => ("move", Some(&moved.from), object.pointer(moved.from.as_str())),
            PatchOperation::Remove(_) => ("remove", None, None),
            PatchOperation::Test(_) => ("test", None, None),
        };
        let name = if matches!(written, PatchOperation::Replace(_)) { "replace" } else { name };
        let place = format!("operation {index} ({name} {})", shown(written.path().as_str()));
        if let Some(value) = value {
            let size = memory_size(value);
            work.spend(size).and_then(|()| growth.spend(size)).map_err(|error| error.within(&place))?;
            if operation.path().count() + depth(value) > gco_yaml::MAX_DEPTH {
                let limit = gco_yaml::MAX_DEPTH;
                return Err(Error::Limit(format!("{place} nests deeper than the limit of {limit} levels")));
            }
        }
        if matches!(&operation, PatchOperation::Test(test) if test.value.is_null() && is_vacant(object, &test.path))
        {
            continue;
        }
        json_patch::patch_unsafe(object, std::slice::from_ref(&operation)).map_err(|error| {
            let problem = match (error.kind, from) {
                (PatchErrorKind::TestFailed, _) => "the object has another value there".into(),
                (PatchErrorKind::CannotMoveInsideItself, _) => "a value cannot move into itself".into(),
                (PatchErrorKind::InvalidFromPointer, Some(from)) => missing(object, from),
                _ => missing(object, operation.path()),
            };
            Error::Input(format!("{place} failed: {problem}"))
        })?;
    }
    Ok(())
}

/// The standard operation for one that counts from the end of a list, or replaces a key that is not there.
fn adapted(operation: &PatchOperation, object: &Value) -> PatchOperation {
    let mut operation = operation.clone();
    let (path, from, inserts) = match &mut operation {
        PatchOperation::Add(add) => (&mut add.path, None, true),
        PatchOperation::Copy(copy) => (&mut copy.path, Some(&mut copy.from), true),
        PatchOperation::Move(moved) => (&mut moved.path, Some(&mut moved.from), true),
        PatchOperation::Replace(replace) => (&mut replace.path, None, false),
        PatchOperation::Remove(remove) => (&mut remove.path, None, false),
        PatchOperation::Test(test) => (&mut test.path, None, false),
    };
    *path = from_start(path, object, inserts);
    if let Some(from) = from {
        *from = from_start(from, object, false);
    }
    match operation {
        PatchOperation::Replace(replace) if is_vacant(object, &replace.path) => {
            PatchOperation::Add(AddOperation { path: replace.path, value: replace.value })
        }
        other => other,
    }
}

fn from_start(path: &Pointer, object: &Value, inserts: bool) -> PointerBuf {
    let (mut result, count) = (PointerBuf::new(), path.count());
    if !path.as_str().contains("/-") || count > gco_yaml::MAX_DEPTH {
        return path.to_buf();
    }
    for (position, token) in (1..).zip(path.tokens()) {
        let back = token.encoded().strip_prefix('-').and_then(|digits| digits.parse::<usize>().ok());
        let length = object.pointer(result.as_str()).and_then(Value::as_array).map(Vec::len);
        let end = length.map(|length| length + usize::from(inserts && position == count));
        match end.zip(back).and_then(|(end, back)| end.checked_sub(back)) {
            Some(index) => result.push_back(index),
            None => result.push_back(token),
        }
    }
    result
}

/// Whether `path` is a missing key of a map that exists.
fn is_vacant(object: &Value, path: &Pointer) -> bool {
    let parent = path.parent().and_then(|parent| object.pointer(parent.as_str()));
    parent.is_some_and(Value::is_object) && object.pointer(path.as_str()).is_none()
}

/// Says where `path` leaves the object.
fn missing(object: &Value, path: &Pointer) -> String {
    let mut reached = PointerBuf::new();
    for token in path.tokens() {
        let parent = shown(reached.as_str());
        let here = object.pointer(reached.as_str());
        reached.push_back(token);
        match here {
            _ if object.pointer(reached.as_str()).is_some() => {}
            Some(Value::Array(items)) => {
                return format!(
                    "{parent} is a list of {}; pick an item by its position, from 0",
                    items.len()
                );
            }
            Some(Value::Object(_)) => {
                return format!(
                    "the object has no {}; add it first, or narrow the target",
                    shown(reached.as_str())
                );
            }
            _ => return format!("{parent} is not a map or a list; replace it as a whole"),
        }
    }
    "the whole object cannot be the path; to delete it, merge `$patch: delete`".into()
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
