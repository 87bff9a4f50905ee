//! Turns an object as a manifest writes it into the body of a write.

use serde_json::Value;

use crate::json::text;
use crate::{Object, secret};

/// Fields that the server sets, and that it refuses or ignores in an apply.
const SERVER_METADATA: &[&str] = &[
    "creationTimestamp",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];
const POD_SPECS: [&str; 3] = ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];
/// The fields of built-in kinds whose keys the user chooses, and whose values are text.
const STRING_MAPS: &[&str] = &[
    "annotations",
    "binaryData",
    "data",
    "labels",
    "matchLabels",
    "nodeSelector",
    "options",
    "parameters",
    "selector",
    "stringData",
    "volumeAttributes",
];

pub(crate) fn is_string_map(key: &str) -> bool {
    STRING_MAPS.contains(&key)
}

/// Whether Kubernetes itself defines the kind, or one of its own projects does.
pub(crate) fn is_built_in(object: &Object) -> bool {
    !object.group().contains('.') || object.group().ends_with(".k8s.io")
}

/// `object` without what the server sets, and in the form that the server stores.
pub(crate) fn normalized(object: &Object) -> Object {
    let mut body = with_nulls(object);
    // In a schema or a custom resource, null can be a value.
    if is_built_in(object) && !object.is_crd() {
        remove_nulls(body.value_mut());
    }
    body
}

/// As [`normalized`], but the nulls stay, as they do in what Helm sends.
pub(crate) fn with_nulls(object: &Object) -> Object {
    let mut body = object.clone();
    for field in SERVER_METADATA {
        body.remove(&["metadata", field]);
    }
    if body.is("", "Secret") {
        secret::fold_string_data(&mut body);
    }
    if body.kind() == "ClusterRole" && body["aggregationRule"].is_object() {
        body.remove(&["rules"]);
    }
    if is_built_in(object) {
        for pointer in POD_SPECS {
            // The server overwrites the deprecated field with its successor.
            if let Some(pod) = body.value_mut().pointer_mut(pointer)
                && pod["serviceAccount"].is_string()
                && !text(&pod["serviceAccountName"]).is_empty()
            {
                pod["serviceAccount"] = pod["serviceAccountName"].clone();
            }
        }
    }
    body
}

/// An apply would own a null, and reset what the server or a controller put there. In a string map it stays, because
/// the server reads it as the empty string, and pods may refer to the key.
fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            // An empty `protocol` means TCP too, but as part of a list's key it would name another item.
            fields.retain(|key, value| !(value.is_null() || (key == "protocol" && value == "")));
            let structs = fields.iter_mut().filter(|(key, _)| !is_string_map(key));
            structs.for_each(|(_, value)| remove_nulls(value));
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}
