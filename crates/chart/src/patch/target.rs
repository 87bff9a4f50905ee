//! Which objects a patch is for.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::input::{Input, Pattern};
use super::selector::Selector;
use super::{merge_keys, shown};

const FIELDS: [&str; 7] =
    ["group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector"];

/// What tells one object from another.
#[derive(Clone, PartialEq)]
pub(super) struct Identity {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) kind: String,
    pub(super) name: String,
    /// Empty if the object has none.
    pub(super) namespace: String,
}

impl Identity {
    pub(super) fn of(object: &Value) -> Self {
        let api_version = text(&object["apiVersion"]);
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        Self {
            group: group.into(),
            version: version.into(),
            kind: text(&object["kind"]),
            name: text(&object["metadata"]["name"]),
            namespace: text(&object["metadata"]["namespace"]),
        }
    }

    /// With the namespace that the object will have: none for a built-in kind that has none, else by default the
    /// release's.
    pub(super) fn placed(mut self, release_namespace: &str) -> Self {
        if merge_keys::is_cluster_scoped(&self.group, &self.kind) {
            self.namespace.clear();
        } else if self.namespace.is_empty() {
            self.namespace = release_namespace.into();
        }
        self
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        f.write_str(&shown(&format!("{} {}{slash}{}", self.kind, self.namespace, self.name)))
    }
}

/// What a target can see of an object.
pub(super) struct Subject {
    pub(super) identity: Identity,
    /// As the chart rendered it. A patch that renames an object does not hide it from the later ones.
    pub(super) original: Identity,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

impl Subject {
    pub(super) fn of(object: &Value, release_namespace: &str) -> Self {
        let texts = |field: &str| {
            let entries = object["metadata"][field].as_object().into_iter().flatten();
            entries.map(|(key, value)| (key.clone(), text(value))).collect()
        };
        let identity = Identity::of(object).placed(release_namespace);
        Self {
            original: identity.clone(),
            identity,
            labels: texts("labels"),
            annotations: texts("annotations"),
        }
    }
}

/// A scalar as text; empty for anything else.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => String::new(),
    }
}

/// The conditions that were given, by field. An object must meet them all.
#[derive(Clone, PartialEq)]
pub(super) struct Target(Vec<(&'static str, Condition)>);

#[derive(Clone, PartialEq)]
enum Condition {
    Pattern(Pattern),
    Selector(Selector),
}

impl Target {
    pub(super) fn read(value: Value) -> Result<Self, String> {
        let mut input = Input::new(value, "`target`", &FIELDS)?;
        let mut conditions = Vec::new();
        for field in FIELDS {
            let source = input.text(field).map_err(|problem| format!("in `target`, {problem}"))?;
            let name = format!("target.{field}");
            if source.is_empty() {
                continue;
            } else if field.ends_with("Selector") {
                conditions.push((field, Condition::Selector(Selector::new(&name, source)?)));
            } else {
                conditions.push((field, Condition::Pattern(Pattern::new(&name, source, "")?)));
            }
        }
        Ok(Self(conditions))
    }

    /// The fields whose conditions the object does not meet.
    pub(super) fn misses<'a>(&'a self, subject: &'a Subject) -> impl Iterator<Item = &'static str> + 'a {
        let Subject { identity: now, original, labels, annotations } = subject;
        let meets = move |field: &str, condition: &Condition| match (field, condition) {
            ("group", Condition::Pattern(pattern)) => pattern.matches(&now.group),
            ("version", Condition::Pattern(pattern)) => pattern.matches(&now.version),
            ("kind", Condition::Pattern(pattern)) => pattern.matches(&now.kind),
            ("name", Condition::Pattern(pattern)) => {
                [now, original].iter().any(|it| pattern.matches(&it.name))
            }
            (_, Condition::Pattern(pattern)) => {
                [now, original].iter().any(|it| pattern.matches(&it.namespace))
            }
            ("labelSelector", Condition::Selector(selector)) => selector.matches(labels),
            (_, Condition::Selector(selector)) => selector.matches(annotations),
        };
        self.0.iter().filter(move |(field, condition)| !meets(field, condition)).map(|(field, _)| *field)
    }

    fn written(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(field, condition)| match condition {
            Condition::Pattern(Pattern { source, .. }) | Condition::Selector(Selector { source, .. }) => {
                (*field, source.as_str())
            }
        })
    }
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.written())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<_> =
            self.written().map(|(field, text)| format!("{field}: {}", shown(text))).collect();
        write!(f, "target {{{}}}", fields.join(", "))
    }
}

/// A target, or the object that a patch without one names.
pub(super) enum Wanted<'a> {
    Target(&'a Target),
    Named(Identity),
}

impl Wanted<'_> {
    /// The fields in which the object differs from what is wanted. None means that it matches.
    pub(super) fn misses(&self, subject: &Subject) -> Vec<&'static str> {
        match self {
            Self::Target(target) => target.misses(subject).collect(),
            Self::Named(named) if *named == subject.original => Vec::new(),
            Self::Named(named) => {
                let found = &subject.identity;
                let same = [
                    named.group == found.group,
                    named.version == found.version,
                    named.kind == found.kind,
                    named.name == found.name,
                    named.namespace == found.namespace,
                ];
                FIELDS.into_iter().zip(same).filter_map(|(field, same)| (!same).then_some(field)).collect()
            }
        }
    }
}

impl fmt::Display for Wanted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Target(target) => target.fmt(f),
            Self::Named(identity) => write!(f, "for {identity}"),
        }
    }
}
