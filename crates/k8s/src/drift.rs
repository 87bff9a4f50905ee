//! Finds the fields that we applied and no longer own.
//!
//! Comparing values cannot show drift, because the server defaults and normalises them. Ownership can: any
//! write that changes or removes a field takes it out of our `managedFields` entry.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::apply::body::{normalized, with_nulls};
use crate::apply::ownership::{Owners, Versions};
use crate::fieldset::{self, is_leaf, unite};
use crate::json::{child_path, child_pointer, covers, entries, has_key, is_zero, items, remove_pointer};
use crate::managers::Manager;
use crate::{Cluster, Error, Object, secret};

pub(crate) const HPA_ANNOTATION: &str = "gco.aws/hpa-controls-replicas";
const REPLICAS: &str = "/spec/replicas";
/// Fields that no manager ever owns.
const UNOWNED: &[&str] = &["/apiVersion", "/kind", "/status", "/metadata/name", "/metadata/namespace"];

/// What the caller knows of the last successful apply of an object.
#[derive(Clone, Copy)]
pub enum LastApplied<'a> {
    /// Nothing, or an apply since then may have been cut short.
    Unknown,
    /// It was exactly the desired object.
    Same,
    /// It was this, which may or may not equal the desired object.
    Was(&'a Value),
}

impl LastApplied<'_> {
    /// Turns `Was` into `Same` if it holds the desired object.
    pub(crate) fn compared_with(self, desired: &Object) -> Self {
        match self {
            Self::Was(last) if *last == **desired => Self::Same,
            other => other,
        }
    }
}

/// A field of ours that someone changed or removed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drift {
    /// Such as `spec.template.spec.containers[name=app].image`.
    pub path: String,
    /// The field manager that changed it; `None` if it was removed.
    pub manager: Option<String>,
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.manager {
            Some(manager) => write!(f, "{} was changed by {manager}", self.path),
            None => write!(f, "{} was removed", self.path),
        }
    }
}

/// The hand edits to `live`, given that `desired` is what `manager` last applied. A field that the server does not
/// know counts as removed; [`Cluster::drift`] leaves those out.
pub fn drift(desired: &Object, live: &Object, manager: &str) -> Result<Vec<Drift>, Error> {
    Ok(prepare(desired, Some(live), manager, LastApplied::Same)?.into_drift())
}

impl Cluster {
    /// As [`drift()`], without the fields that the server dropped because the kind does not have them.
    pub async fn drift(&self, desired: &Object, live: &Object, manager: &str) -> Result<Vec<Drift>, Error> {
        let mut prepared = prepare(desired, Some(live), manager, LastApplied::Same)?;
        self.excuse_undeclared(&mut prepared).await?;
        Ok(prepared.into_drift())
    }

    pub(crate) async fn excuse_undeclared(&self, prepared: &mut Prepared) -> Result<(), Error> {
        let removed = prepared.drift.iter().filter(|(_, drift)| drift.manager.is_none());
        let undeclared = self.undeclared(&prepared.body, removed.map(|(at, _)| at.clone()).collect()).await?;
        prepared.drift.retain(|(at, _)| !undeclared.contains(at));
        Ok(())
    }
}

pub(crate) struct Prepared {
    /// What to send: the desired object without the fields that are left to controllers.
    pub body: Object,
    /// The last applied object in the same form; null unless all of it is known.
    pub last: Value,
    /// The same with its nulls, which a client that applied it owns.
    last_with_nulls: Value,
    /// Each with its JSON pointer. Meaningful only if the desired object is what was last applied.
    pub drift: Vec<(String, Drift)>,
    /// A changed replica count that was left out because other automation owns the field. The caller puts it back
    /// unless an HPA targets the object.
    pub contested_replicas: Option<Value>,
}

impl Prepared {
    pub fn versions<'a>(&'a self, live: &'a Value) -> Versions<'a> {
        Versions { live, last: &self.last, body: &self.body }
    }

    /// [`Owners::inherit`], for this object.
    pub fn inherit(&self, owners: &mut Owners, live: &Object) {
        owners.inherit(live, Versions { last: &self.last_with_nulls, ..self.versions(live) });
    }

    pub fn into_drift(self) -> Vec<Drift> {
        self.drift.into_iter().map(|(_, drift)| drift).collect()
    }
}

/// Works out what to send for `desired`, and which of our fields others have changed.
pub(crate) fn prepare(
    desired: &Object,
    live: Option<&Object>,
    manager: &str,
    last: LastApplied,
) -> Result<Prepared, Error> {
    let earlier = match last {
        LastApplied::Same => Some(desired.clone()),
        LastApplied::Was(last) if last["metadata"].is_object() => {
            let mut last = last.clone();
            last["kind"] = desired.kind().into();
            Object::new(last).ok()
        }
        _ => None,
    };
    let last_as =
        |form: fn(&Object) -> Object| earlier.as_ref().map_or(Value::Null, |last| form(last).into_value());
    let mut prepared = Prepared {
        body: normalized(desired),
        last: last_as(normalized),
        last_with_nulls: last_as(with_nulls),
        drift: Vec::new(),
        contested_replicas: None,
    };
    if desired.is("", "Secret") {
        secret::generate_keys(&mut prepared.body, live)?;
    }
    let Some(live) = live else { return Ok(prepared) };
    let mut owners = Owners::new(items(&live["metadata"]["managedFields"]), manager, live.api_version());
    prepared.inherit(&mut owners, live);

    if desired.annotation(HPA_ANNOTATION) == Some("true") && live["spec"]["replicas"].is_number() {
        // Leaving out a field that only we own would reset it to 1.
        let owns = |entry: &Manager| entry.fields()["f:spec"].get("f:replicas").is_some();
        if Manager::all(live).filter(owns).any(|entry| !entry.is(manager) && !entry.is_manual_client()) {
            prepared.body.remove(&["spec", "replicas"]);
        } else {
            prepared.body.set(&["spec", "replicas"], live["spec"]["replicas"].clone());
        }
    }
    for lost in lost_fields(&prepared.body, live, &owners, manager) {
        let wanted = desired.pointer(&lost.pointer);
        let (is_new, is_changed) = match last {
            LastApplied::Same => (false, false),
            LastApplied::Was(last) => {
                (last.pointer(&lost.pointer).is_none(), last.pointer(&lost.pointer) != wanted)
            }
            LastApplied::Unknown => (false, true),
        };
        let by_automation = lost.owners.iter().any(|owner| !owner.is_manual_client());
        let cede = if wanted == Some(&Value::Null) {
            true
        } else if lost.pointer == REPLICAS {
            prepared.contested_replicas = wanted.filter(|_| by_automation && is_changed && !is_new).cloned();
            by_automation && !is_new
        } else if lost.pointer.ends_with("/caBundle") {
            by_automation || (!lost.owners.is_empty() && wanted.is_none_or(is_zero))
        } else {
            !is_changed && lost.owners.iter().any(|owner| owner.is_controller())
        };
        if !(cede && remove_pointer(prepared.body.value_mut(), &lost.pointer).is_some()) {
            let manager = lost.owners.first().map(|owner| owner.name().into());
            prepared.drift.push((lost.pointer, Drift { path: lost.path, manager }));
        }
    }
    Ok(prepared)
}

/// A desired field that is not ours, and whose live value is not the desired one.
struct Lost<'a> {
    path: String,
    pointer: String,
    owners: Vec<Manager<'a>>,
}

/// One field of the live object, with its part of each manager's field set.
struct Place<'a, 'b> {
    path: String,
    pointer: String,
    live: &'a Value,
    ours: Option<&'b Value>,
    theirs: Vec<(Manager<'a>, &'a Value)>,
}

fn lost_fields<'a>(desired: &Value, live: &'a Object, owners: &'a Owners, manager: &str) -> Vec<Lost<'a>> {
    let (own, others): (Vec<_>, Vec<_>) = owners.others().partition(|entry| entry.is(manager));
    let mut ours = serde_json::json!({"f:metadata": {".": {}}});
    for fields in own.into_iter().map(Manager::fields).chain([owners.ours()]) {
        unite(&mut ours, fields);
    }
    let theirs = others.into_iter().map(|entry| (entry, entry.fields())).collect();
    let owns_zeros = Manager::all(live).any(|entry| entry.is(manager) && entry.applied());
    let mut walk = Walk { lost: Vec::new(), owns_zeros };
    let root = Place { path: String::new(), pointer: String::new(), live, ours: Some(&ours), theirs };
    walk.visit(desired, root);
    walk.lost
}

/// Visits the desired object's fields, and collects those that are lost.
struct Walk<'a> {
    lost: Vec<Lost<'a>>,
    /// An apply owns even the zero values that the server drops; a client-side write does not.
    owns_zeros: bool,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, desired: &Value, at: Place<'a, '_>) {
        if UNOWNED.contains(&at.pointer.as_str()) {
            return;
        }
        if desired.is_null() {
            // Sending the null would erase a value that somebody else set.
            if at.ours.is_none() && !is_zero(at.live) && !at.path.ends_with(']') {
                self.lose(at);
            }
            return;
        }
        if at.ours.is_some_and(is_leaf) {
            // An empty field set means that we own the value as a whole, or that others took all our keys in it.
            for (key, value) in entries(desired) {
                let child = at.field(key);
                if !child.theirs.is_empty() || (child.live.is_null() && !is_zero(value)) {
                    self.visit(value, child);
                }
            }
            return;
        }
        let taken_whole = at.ours.is_none() && at.theirs.iter().any(|(_, fields)| is_leaf(fields));
        let itemised = at.ours.is_some() || !at.theirs.is_empty();
        match desired {
            Value::Object(fields) if !taken_whole && (at.live.is_object() || !fields.is_empty()) => {
                let before = self.lost.len();
                for (key, value) in fields {
                    self.visit(value, at.field(key));
                }
                // A removed list item is one finding, not one for each of its fields.
                if !at.live.is_object() && self.lost.len() > before && at.path.ends_with(']') {
                    self.lost.truncate(before);
                    self.lose(at);
                }
            }
            Value::Array(list) if !taken_whole && itemised => {
                for (index, item) in list.iter().enumerate() {
                    self.visit(item, at.item(index, item));
                }
            }
            _ if at.ours.is_some()
                || (covers(at.live, desired) && covers(desired, at.live) && !at.live.is_null()) => {}
            _ if at.theirs.is_empty() && is_zero(desired) && !self.would_own(desired, &at) => {}
            _ => self.lose(at),
        }
    }

    fn would_own(&self, zero: &Value, at: &Place) -> bool {
        self.owns_zeros
            && !zero.is_array()
            && !at.pointer.ends_with("/labels")
            && !at.pointer.ends_with("/annotations")
    }

    fn lose(&mut self, at: Place<'a, '_>) {
        let owners = at.theirs.into_iter().map(|(manager, _)| manager).collect();
        self.lost.push(Lost { path: at.path, pointer: at.pointer, owners });
    }
}

impl<'a, 'b> Place<'a, 'b> {
    fn field(&self, key: &str) -> Self {
        self.step(child_path(&self.path, key), key, &self.live[key], &format!("f:{key}"))
    }

    /// The place of a desired list item. Field sets name items by key (`k:{"name":"app"}`) or by value (`v:"x"`).
    fn item(&self, index: usize, item: &Value) -> Self {
        let sets = self.ours.into_iter().chain(self.theirs.iter().map(|(_, fields)| *fields));
        let mut names = sets.flat_map(fieldset::item_names);
        let Some((name, key)) = names.find(|(_, key)| has_key(item, key)) else {
            let label = item["name"].as_str().map_or(index.to_string(), |name| format!("name={name}"));
            let live = items(self.live).iter().find(|live| covers(live, item)).unwrap_or(&Value::Null);
            return self.step(format!("{}[{label}]", self.path), &index.to_string(), live, "");
        };
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let label: Vec<_> = entries(&key).map(|(field, value)| format!("{field}={}", plain(value))).collect();
        let label = if label.is_empty() { index.to_string() } else { label.join(",") };
        // A list may repeat a key.
        let same_key = fieldset::select_all(self.live, name);
        let live = same_key
            .iter()
            .find(|live| covers(live, item))
            .or(same_key.first())
            .map_or(&Value::Null, |live| live);
        self.step(format!("{}[{label}]", self.path), &index.to_string(), live, name)
    }

    fn step(&self, path: String, key: &str, live: &'a Value, name: &str) -> Self {
        let theirs = self.theirs.iter().filter_map(|(manager, fields)| Some((*manager, fields.get(name)?)));
        Self {
            path,
            pointer: child_pointer(&self.pointer, key),
            live,
            ours: self.ours.and_then(|fields| fields.get(name)),
            theirs: theirs.collect(),
        }
    }
}
