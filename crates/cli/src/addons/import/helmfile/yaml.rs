//! A helmfile's YAML, and the three ways in which helmfile merges it.
//!
//! helmfile reads YAML 1.2, where `yes` and `on` are text. Only the values files that it hands to Helm are YAML 1.1.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use gco_yaml::{Kind, Node, Style};
use regex::Regex;
use serde_json::{Map, Value};

use super::inputs;

pub type Object = Map<String, Value>;

/// The keys that hold the user's own data. Everywhere else a scalar is kept as text, so that version 1.10 is not 1.1.
const DATA_LISTS: [&str; 5] = ["values", "valuesTemplate", "jsonPatches", "strategicMergePatches", "secrets"];
const NAMED_BY_USER: [&str; 2] = ["templates", "environments"];

static DATE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("^[0-9]{4}-[01][0-9]-[0-3][0-9]$").ok());

/// The documents of a helmfile.
pub fn states(text: &str) -> Result<Vec<Object>> {
    let state = |document: &gco_yaml::Document| match settings(checked(document.root())?) {
        Value::Object(state) => Ok(state),
        _ => bail!("line {}: expected a map with keys such as `releases`", document.root().line()),
    };
    gco_yaml::nodes(text)?.iter().map(state).collect()
}

/// The keys of a helmfile's `environments`, in the order in which they are written.
pub fn environment_names(text: &str) -> Vec<String> {
    let documents = gco_yaml::nodes(text).unwrap_or_default();
    let entries =
        documents.iter().filter_map(|document| document.root().get("environments")).flat_map(Node::entries);
    entries.filter_map(|(key, _)| key.text().map(str::to_owned)).collect()
}

/// The first document of `text`.
pub fn value(text: &str) -> Result<Value> {
    gco_yaml::nodes(text)?.first().map_or(Ok(Value::Null), |document| Ok(data(checked(document.root())?)))
}

/// The first document of `text`, which must be a map or empty.
pub fn object(text: &str) -> Result<Object> {
    match value(text)? {
        Value::Object(object) => Ok(object),
        Value::Null => Ok(Object::new()),
        _ => bail!("expected a map of keys to values"),
    }
}

/// Refuses what is past the limits on aliases and size, before it is expanded here.
fn checked(node: Node<'_>) -> Result<Node<'_>> {
    Ok(node.to_json().map(|_| node)?)
}

fn settings(node: Node<'_>) -> Value {
    let item = |node: Node<'_>| if node.kind() == Kind::Mapping { data(node) } else { settings(node) };
    match node.kind() {
        Kind::Mapping => map(node, &|key, node| match node.kind() {
            Kind::Sequence if DATA_LISTS.contains(&key) => node.items().map(item).collect(),
            Kind::Mapping if NAMED_BY_USER.contains(&key) => map(node, &|_, node| settings(node)),
            _ if key == "renderedvalues" => data(node),
            _ => settings(node),
        }),
        Kind::Sequence => node.items().map(settings).collect(),
        Kind::Scalar if node.is_null() => Value::Null,
        Kind::Scalar => node.text().into(),
    }
}

fn data(node: Node<'_>) -> Value {
    match (node.kind(), node.text().unwrap_or_default()) {
        (Kind::Mapping, _) => map(node, &|_, node| data(node)),
        (Kind::Sequence, _) => node.items().map(data).collect(),
        (_, text)
            if node.style() == Some(Style::Plain)
                && DATE.as_ref().is_some_and(|date| date.is_match(text)) =>
        {
            format!("{text}T00:00:00Z").into()
        }
        (_, text) => match node.to_json().unwrap_or_default() {
            Value::Bool(truth) if !text.eq_ignore_ascii_case(&truth.to_string()) => text.into(),
            Value::String(text) => inputs::scalar(&text, node.style() == Some(Style::Plain)).into(),
            value => value,
        },
    }
}

fn map(node: Node<'_>, convert: &dyn Fn(&str, Node<'_>) -> Value) -> Value {
    // A key that is written out beats a merged one, even if the `<<` comes after it.
    let entries = node.entries().into_iter().chain(node.written_entries());
    let winners: std::collections::BTreeMap<_, _> =
        entries.map(|(key, node)| (key.text().unwrap_or_default(), node)).collect();
    winners.into_iter().map(|(key, node)| (key.to_owned(), convert(key, node))).collect::<Object>().into()
}

/// What a list of settings does to an earlier one.
#[derive(Clone, Copy, PartialEq)]
pub enum Lists {
    Append,
    Replace,
}

/// Merges helmfile's own settings. They are Go structs, in which `false` and `0` mean "not set": so, as in helmfile,
/// `wait: false` does not undo a template's `wait: true`.
pub fn merge_settings(base: &mut Object, overlay: Object, lists: Lists) {
    for (key, value) in overlay {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(old)), Value::Object(new)) if key == "helmDefaults" => {
                merge_settings(old, new, lists);
            }
            (Some(Value::Object(old)), Value::Object(new)) => old.extend(new),
            (Some(Value::Array(old)), Value::Array(new)) if lists == Lists::Append => old.extend(new),
            (Some(_), value) if is_unset(&value) && !key.ends_with("Template") => {}
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Whether a setting has Go's zero value.
pub fn is_unset(value: &Value) -> bool {
    match value {
        Value::String(text) => matches!(text.as_str(), "" | "0") || flag(text) == Some(false),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => other.is_null(),
    }
}

pub fn flag(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "y" => Some(true),
        "false" | "no" | "off" | "n" => Some(false),
        _ => None,
    }
}

/// Merges one layer of state values, such as an environment's, over another. Null leaves a value alone, and a list
/// that holds a null merges by index.
pub fn merge_state(base: &mut Object, overlay: Object) {
    fn merge(old: &mut Value, new: Value) {
        match (old, new) {
            (_, Value::Null) => {}
            (Value::Object(old), Value::Object(new)) => merge_state(old, new),
            (Value::Array(old), Value::Array(new)) if new.contains(&Value::Null) => {
                old.resize(old.len().max(new.len()), Value::Null);
                for (old, new) in old.iter_mut().zip(new) {
                    if new.is_array() { *old = new } else { merge(old, new) }
                }
            }
            (old, new) => *old = new,
        }
    }
    for (key, value) in overlay {
        merge(base.entry(key).or_insert(Value::Null), value);
    }
}
