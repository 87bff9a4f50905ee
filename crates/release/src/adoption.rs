//! Objects that a revision took over, remembered so that undoing it does not destroy them.

use gco_k8s::{Cluster, Object, ObjectRef, Patch};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Error;
use crate::manifest::{MANAGED_BY_LABEL, NAME_ANNOTATION, NAMESPACE_ANNOTATION};

/// An object, with Helm's three marks as they were before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adoption {
    pub object: ObjectRef,
    managed_by: Option<String>,
    release_name: Option<String>,
    release_namespace: Option<String>,
}

impl Adoption {
    pub fn of(live: &Object) -> Self {
        Self {
            object: live.reference(),
            managed_by: live.label(MANAGED_BY_LABEL).map(Into::into),
            release_name: live.annotation(NAME_ANNOTATION).map(Into::into),
            release_namespace: live.annotation(NAMESPACE_ANNOTATION).map(Into::into),
        }
    }

    /// Restores the marks. The object keeps the content last applied.
    pub async fn hand_back(&self, cluster: &Cluster) -> Result<(), Error> {
        let metadata = json!({
            "labels": {MANAGED_BY_LABEL: self.managed_by},
            "annotations": {NAME_ANNOTATION: self.release_name, NAMESPACE_ANNOTATION: self.release_namespace},
        });
        match cluster.patch(&self.object, &Patch::Merge(json!({"metadata": metadata}))).await {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }
}
