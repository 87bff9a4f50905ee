//! Asks the cluster's OpenAPI documents which fields a kind has.

use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::json::{entries, items};
use crate::transport::Call;
use crate::{Cluster, Error, Object};

/// A parsed document takes tens of megabytes, so only one is held at a time.
static READING: Semaphore = Semaphore::const_new(1);

impl Cluster {
    /// Those of the JSON `pointers` that the object's kind does not have. None if the cluster does not say.
    pub(crate) async fn undeclared(
        &self,
        object: &Object,
        mut pointers: Vec<String>,
    ) -> Result<Vec<String>, Error> {
        if pointers.is_empty() {
            return Ok(pointers);
        }
        let _permit = READING.acquire().await;
        let (api_version, group) = (object.api_version(), object.group());
        let url = format!("/openapi/v3/{}/{api_version}", if group.is_empty() { "api" } else { "apis" });
        let document = match self.send(&Call::get(format!("read the schema of {api_version}"), url)).await {
            Err(failure) if failure.error.is_transient() => return Err(failure.error),
            answer => answer.unwrap_or_default(),
        };
        let kind = json!({"group": group, "version": api_version.rsplit('/').next(), "kind": object.kind()});
        let mut schemas = entries(&document["components"]["schemas"]).map(|(_, schema)| schema);
        let root = schemas.find(|schema| items(&schema["x-kubernetes-group-version-kind"]).contains(&kind));
        pointers.retain(|pointer| root.is_some_and(|root| !declares(&document, root, pointer)));
        Ok(pointers)
    }
}

fn declares<'a>(document: &'a Value, mut schema: &'a Value, pointer: &str) -> bool {
    for key in pointer.split('/').skip(1) {
        if let Some(reference) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
            let Some(target) = document.pointer(reference.trim_start_matches('#')) else { return true };
            schema = target;
        }
        let property = schema["properties"].get(key.replace("~1", "/").replace("~0", "~"));
        match property.or(schema.get("items")).or(schema.get("additionalProperties")) {
            Some(child) => schema = child,
            None => {
                return schema["type"] != "object" || schema["x-kubernetes-preserve-unknown-fields"] == true;
            }
        }
    }
    true
}
