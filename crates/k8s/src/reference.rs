//! The name by which an object is found, and the identity by which two are compared.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Where to find an object. Displays as `Kind/namespace/name` or `Kind/name`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// Such as `apps/v1`, or `v1` for the core group.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// Ignored for a cluster-scoped kind. For a namespaced one, `None` is the cluster's default namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// `metadata.name`. It is checked only when a request is made.
    pub name: String,
}

/// An object's identity, which is the same in every API version.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey(String, String, Option<String>, String);

impl ObjectRef {
    /// Checks nothing, and does not fill in a namespace.
    pub fn new(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        }
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Whether it has this group and kind, in any version. The core group is `""`.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    pub(crate) fn is_crd(&self) -> bool {
        self.is(CRD_GROUP, CRD_KIND)
    }

    /// Its identity. Compare keys only once [`crate::Cluster::scope`] has given both objects their namespace.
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
