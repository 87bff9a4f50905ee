//! Kubernetes objects as JSON, and references to them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Error;

/// JSON that is known to have an `apiVersion`, a `kind` and a name. It dereferences to that JSON.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Object(Value);

impl Object {
    /// Checks the fields that identify an object. `metadata.generateName` may stand in for the name.
    pub fn new(value: Value) -> Result<Self, Error> {
        let invalid = |problem: String| Err(Error::InvalidInput(problem));
        if !value.is_object() {
            return invalid(
                "a Kubernetes object must be a mapping with apiVersion, kind and metadata".into(),
            );
        }
        let object = Self(value);
        let what = format!("{} {}", object.kind(), object.name());
        let what = if what == " " { "an object" } else { what.trim() };
        let metadata = &object["metadata"];
        for (field, value) in [("apiVersion", object.api_version()), ("kind", object.kind())] {
            if value.is_empty() {
                return invalid(format!("{what} has no {field}; set it to a string"));
            }
        }
        if object.name().is_empty() && text(&metadata["generateName"]).is_empty() {
            return invalid(format!("{what} has no metadata.name; set it to a string"));
        }
        if !(metadata["namespace"].is_null() || metadata["namespace"].is_string()) {
            return invalid(format!("metadata.namespace of {what} must be a string; quote it"));
        }
        for field in ["labels", "annotations"] {
            if !(metadata[field].is_null() || metadata[field].is_object()) {
                return invalid(format!("metadata.{field} of {what} must be a mapping"));
            }
        }
        Ok(object)
    }

    /// The objects of one document: none if it is empty, and the items if it is a `List`.
    pub fn from_document(mut document: Value) -> Result<Vec<Self>, Error> {
        if document.is_null() {
            return Ok(Vec::new());
        }
        if text(&document["kind"]).ends_with("List")
            && let Some(list) = document.get_mut("items").filter(|list| list.is_array() || list.is_null())
        {
            let items = list.as_array_mut().map(std::mem::take).unwrap_or_default();
            let nested = items.into_iter().map(Self::from_document).collect::<Result<Vec<_>, _>>()?;
            return Ok(nested.into_iter().flatten().collect());
        }
        Ok(vec![Self::new(document)?])
    }

    pub fn api_version(&self) -> &str {
        text(&self["apiVersion"])
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(self.api_version())
    }

    pub fn kind(&self) -> &str {
        text(&self["kind"])
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    /// Whether it is a CustomResourceDefinition.
    pub fn is_crd(&self) -> bool {
        self.is(CRD_GROUP, CRD_KIND)
    }

    pub fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    pub fn namespace(&self) -> Option<&str> {
        self.metadata_text("namespace")
    }

    pub fn uid(&self) -> Option<&str> {
        self.metadata_text("uid")
    }

    pub fn resource_version(&self) -> Option<&str> {
        self.metadata_text("resourceVersion")
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata_text("deletionTimestamp").is_some()
    }

    pub fn finalizers(&self) -> Vec<&str> {
        items(&self["metadata"]["finalizers"]).iter().map(text).collect()
    }

    /// The UIDs in `metadata.ownerReferences`.
    pub fn owner_uids(&self) -> impl Iterator<Item = &str> {
        items(&self["metadata"]["ownerReferences"]).iter().map(|owner| text(&owner["uid"]))
    }

    /// The names in `metadata.managedFields`.
    pub fn managers(&self) -> impl Iterator<Item = &str> {
        items(&self["metadata"]["managedFields"]).iter().map(|entry| text(&entry["manager"]))
    }

    /// Whether `metadata.managedFields` gives `manager` the field at `path`, such as `["spec", "accessModes"]`.
    ///
    /// The path holds mapping keys only. An empty one asks whether the manager has any entry.
    pub fn has_field_manager(&self, manager: &str, path: &[&str]) -> bool {
        let has_path =
            |fields: &Value| path.iter().try_fold(fields, |at, key| at.get(format!("f:{key}"))).is_some();
        let entries = items(&self["metadata"]["managedFields"]);
        entries.iter().any(|entry| entry["manager"] == manager && has_path(&entry["fieldsV1"]))
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(self.api_version(), self.kind(), self.namespace(), self.name())
    }

    pub fn set_namespace(&mut self, namespace: Option<&str>) {
        match namespace {
            Some(namespace) => self.set(&["metadata", "namespace"], namespace.into()),
            None => drop(self.remove(&["metadata", "namespace"])),
        }
    }

    pub fn set_label(&mut self, key: &str, value: &str) {
        self.set(&["metadata", "labels", key], value.into());
    }

    pub fn set_annotation(&mut self, key: &str, value: &str) {
        self.set(&["metadata", "annotations", key], value.into());
    }

    /// Sets a field, making the mappings that lead to it.
    pub fn set(&mut self, path: &[&str], value: Value) {
        let mut at = &mut self.0;
        for key in path {
            if !at.is_object() {
                *at = Value::Object(Map::new());
            }
            at = &mut at[*key];
        }
        *at = value;
    }

    pub fn remove(&mut self, path: &[&str]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        parents.iter().try_fold(&mut self.0, |at, key| at.get_mut(*key))?.as_object_mut()?.remove(*last)
    }

    pub fn into_value(self) -> Value {
        self.0
    }

    pub(crate) fn value_mut(&mut self) -> &mut Value {
        &mut self.0
    }

    fn metadata_text(&self, field: &str) -> Option<&str> {
        self["metadata"][field].as_str().filter(|value| !value.is_empty())
    }
}

impl std::ops::Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl TryFrom<Value> for Object {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self, Error> {
        Self::new(value)
    }
}

/// Shows only the reference, so that a Secret cannot reach a log.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object({})", self.reference())
    }
}

/// Where to find an object. Displays as `Kind/namespace/name` or `Kind/name`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    /// Ignored for a cluster-scoped kind. For a namespaced one, `None` is the cluster's default namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

/// An object's identity, which is the same in every API version.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey(String, String, Option<String>, String);

impl ObjectRef {
    pub fn new(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    /// Comparable only between references whose namespace is settled: see [`crate::Cluster::scope`].
    pub fn key(&self) -> ObjectKey {
        ObjectKey(self.group().into(), self.kind.clone(), self.namespace.clone(), self.name.clone())
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind, self.name),
            None => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}

pub(crate) const CRD_GROUP: &str = "apiextensions.k8s.io";
pub(crate) const CRD_KIND: &str = "CustomResourceDefinition";

pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Whether Go's `omitempty` would drop this value.
pub(crate) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(string) => string.is_empty(),
        Value::Array(list) => list.is_empty(),
        Value::Object(map) => map.values().all(is_zero),
    }
}

/// Whether `whole` says everything that `part` says, allowing for defaults and dropped zero values.
pub(crate) fn covers(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Null) => true,
        (Value::Null, _) => is_zero(part),
        (Value::Object(_), Value::Object(part)) => part.iter().all(|(key, value)| covers(&whole[key], value)),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| covers(whole, part))
        }
        (Value::Number(whole), Value::Number(part)) => whole.as_f64() == part.as_f64(),
        _ => whole == part,
    }
}

/// Extends a field path such as `metadata.labels["app.kubernetes.io/name"]`.
pub(crate) fn child_path(path: &str, key: &str) -> String {
    if key.contains(['.', '/', '[', ' ']) {
        format!("{path}[{key:?}]")
    } else if path.is_empty() {
        key.into()
    } else {
        format!("{path}.{key}")
    }
}

/// Extends a JSON pointer.
pub(crate) fn child_pointer(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Removes the mapping entry that a JSON pointer names.
pub(crate) fn remove_pointer(value: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, key) = pointer.rsplit_once('/')?;
    value.pointer_mut(parent)?.as_object_mut()?.remove(&key.replace("~1", "/").replace("~0", "~"))
}

/// A key field that the item leaves out has its default, which is known only for `protocol`.
pub(crate) fn has_key(item: &Value, key: &Value) -> bool {
    if !key.is_object() {
        return item == key;
    }
    entries(key).all(|(field, value)| match &item[field] {
        Value::Null => field != "protocol" || value == "TCP",
        given => covers(given, value),
    })
}
