//! A Kubernetes object, held as JSON.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::json::{items, text};
use crate::reference::{CRD_GROUP, CRD_KIND, group_of};
use crate::{Error, ObjectRef};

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

    /// Such as `apps/v1`. Never empty.
    pub fn api_version(&self) -> &str {
        text(&self["apiVersion"])
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(self.api_version())
    }

    /// Such as `Deployment`. Never empty.
    pub fn kind(&self) -> &str {
        text(&self["kind"])
    }

    /// Whether it has this group and kind, in any version. The core group is `""`.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    /// Whether it is a CustomResourceDefinition.
    pub fn is_crd(&self) -> bool {
        self.is(CRD_GROUP, CRD_KIND)
    }

    /// Empty if the object has only `metadata.generateName`.
    pub fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    /// `None` if it is unset or empty.
    pub fn namespace(&self) -> Option<&str> {
        self.metadata_text("namespace")
    }

    /// `None` unless the object came from the cluster.
    pub fn uid(&self) -> Option<&str> {
        self.metadata_text("uid")
    }

    /// `None` unless the object came from the cluster, or the caller set one to guard a write.
    pub fn resource_version(&self) -> Option<&str> {
        self.metadata_text("resourceVersion")
    }

    /// `None` if the label is absent or is not a string.
    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    /// `None` if the annotation is absent or is not a string.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    /// Whether it has a `deletionTimestamp`.
    pub fn is_terminating(&self) -> bool {
        self.metadata_text("deletionTimestamp").is_some()
    }

    /// The names in `metadata.finalizers`; empty if there are none.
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

    /// Its API version, kind, namespace and name, as they are written.
    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(self.api_version(), self.kind(), self.namespace(), self.name())
    }

    /// Sets `metadata.namespace`, or with `None` removes it.
    pub fn set_namespace(&mut self, namespace: Option<&str>) {
        match namespace {
            Some(namespace) => self.set(&["metadata", "namespace"], namespace.into()),
            None => drop(self.remove(&["metadata", "namespace"])),
        }
    }

    /// Adds or overwrites a label.
    pub fn set_label(&mut self, key: &str, value: &str) {
        self.set(&["metadata", "labels", key], value.into());
    }

    /// Adds or overwrites an annotation.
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

    /// Removes a field and returns it; `None` if it was absent.
    pub fn remove(&mut self, path: &[&str]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        parents.iter().try_fold(&mut self.0, |at, key| at.get_mut(*key))?.as_object_mut()?.remove(*last)
    }

    /// The JSON, without copying it.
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
