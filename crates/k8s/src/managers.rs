//! Who set which field, according to `metadata.managedFields`.

use serde_json::Value;

use crate::Object;
use crate::fieldset::{self, subtract, unite};
use crate::json::{items, text};

/// Clients that people run. A client's default field manager is the start of its user agent, so these are prefixes.
const MANUAL_CLIENTS: &[&str] = &[
    "kubectl",
    "k9s",
    "curl",
    "python",
    "openapi-generator",
    "mozilla",
    "node-fetch",
    "dashboard",
    "headlamp",
    "lens",
    "helm",
    "terraform",
    "hashicorp",
    "pulumi",
    "gco",
    "before-first-apply",
];
const CONTROLLER_WORDS: &[&str] = &[
    "controller",
    "operator",
    "injector",
    "rotator",
    "autoscaler",
    "certgen",
    "webhook",
    "pilot-discovery",
    "keda",
];

/// One entry of `managedFields`.
#[derive(Clone, Copy)]
pub(crate) struct Manager<'a>(pub &'a Value);

impl<'a> Manager<'a> {
    pub fn all(live: &'a Object) -> impl Iterator<Item = Self> {
        items(&live["metadata"]["managedFields"]).iter().map(Self)
    }

    pub fn name(self) -> &'a str {
        text(&self.0["manager"])
    }

    pub fn fields(self) -> &'a Value {
        &self.0["fieldsV1"]
    }

    /// Whether this is `name`'s entry for the object itself, not for a subresource.
    pub fn is(self, name: &str) -> bool {
        self.name() == name && self.0["subresource"].is_null()
    }

    pub fn applied(self) -> bool {
        self.0["operation"] == "Apply"
    }

    pub fn is_manual_client(self) -> bool {
        let name = self.name().to_lowercase();
        !self.is_controller() && MANUAL_CLIENTS.iter().any(|tool| name.starts_with(tool))
    }

    /// The API does not say which managers are controllers, so this goes by name.
    pub fn is_controller(self) -> bool {
        let name = self.name();
        name == "manager"
            || name.ends_with("-manager")
            || CONTROLLER_WORDS.iter().any(|word| name.contains(word))
    }
}

/// `managedFields` with what `manager` and its `predecessors` set through client-side writes made part of
/// `manager`'s apply entry, so that the next apply removes what it leaves out. `None` if nothing would change.
pub(crate) fn migrated(live: &Object, manager: &str, predecessors: &[String]) -> Option<Vec<Value>> {
    let inherits = |entry: &Manager| entry.is(manager) || predecessors.iter().any(|name| entry.is(name));
    let (mut inherited, others): (Vec<_>, Vec<_>) = Manager::all(live).partition(inherits);
    inherited.sort_by_key(|entry| !(entry.is(manager) && entry.applied()));
    let (first, rest) = inherited.split_first()?;
    let mut merged = first.0.as_object()?.clone();
    let mut fields = first.fields().clone();
    let mut kept: Vec<Value> = others.iter().map(|entry| entry.0.clone()).collect();
    for entry in rest {
        // Field sets of different versions cannot be united.
        if entry.0["apiVersion"] == first.0["apiVersion"] {
            unite(&mut fields, entry.fields());
        } else {
            kept.push(entry.0.clone());
        }
    }
    if live.is("", "Secret") {
        fieldset::fold_string_data(&mut fields);
    }
    merged.insert("manager".into(), manager.into());
    merged.insert("operation".into(), "Apply".into());
    merged.insert("fieldsV1".into(), fields);
    let merged = Value::Object(merged);
    if merged == *first.0 && kept.len() == others.len() + rest.len() {
        return None;
    }
    kept.insert(0, merged);
    Some(kept)
}

/// `managedFields` with the fields that `manager` has applied removed from the entries of `others`. `None` if nothing
/// would change.
pub(crate) fn unshared(live: &Object, manager: &str, others: &[String]) -> Option<Vec<Value>> {
    let own = Manager::all(live).find(|entry| entry.is(manager) && entry.applied())?;
    let narrowed = |entry: Manager| {
        let mut value = entry.0.clone();
        if others.iter().any(|name| entry.is(name)) {
            subtract(&mut value["fieldsV1"], own.fields());
        }
        value
    };
    let entries: Vec<_> = Manager::all(live).map(narrowed).collect();
    (entries != items(&live["metadata"]["managedFields"])).then_some(entries)
}
