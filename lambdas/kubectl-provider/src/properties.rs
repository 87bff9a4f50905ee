//! The properties that all four resources share.

use gco_cfn::Request;
use gco_cfn::properties::{Timeout, from_value};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::lifecycle::Kind;

const COMMON: &[&str] =
    &["ClusterName", "RoleArn", "Timeout", "DeletionPolicy", "NoEcho", "ResolveSecrets", "Trigger"];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Common {
    pub cluster_name: String,
    pub role_arn: Option<String>,
    pub timeout: Option<Timeout>,
    pub deletion_policy: Option<DeletionPolicy>,
    pub no_echo: Option<bool>,
    pub resolve_secrets: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum DeletionPolicy {
    Delete,
    Retain,
}

impl Common {
    pub fn retains(&self) -> bool {
        self.deletion_policy == Some(DeletionPolicy::Retain)
    }

    /// Off for CDK's types, whose manifests may hold the same syntax for another tool.
    pub fn resolves_secrets(&self, request: &Request) -> bool {
        self.resolve_secrets.unwrap_or(!is_cdk(request))
    }
}

pub fn is_cdk(request: &Request) -> bool {
    request.resource_type.starts_with("Custom::AWSCDK-")
}

pub struct Properties<K> {
    pub common: Common,
    pub own: K,
    pub unknown: Vec<String>,
}

/// Decodes the map twice, because `#[serde(flatten)]` would hide the types that scalars are coerced to.
impl<'de, K: Kind> Deserialize<'de> for Properties<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Map::<String, Value>::deserialize(deserializer)?;
        let is_unknown = |name: &&String| !COMMON.iter().chain(K::PROPERTIES).any(|known| known == name);
        Ok(Self {
            unknown: fields.keys().filter(is_unknown).cloned().collect(),
            common: from_value(fields.clone().into()).map_err(D::Error::custom)?,
            own: from_value(fields.into()).map_err(D::Error::custom)?,
        })
    }
}

/// The documents of a JSON or YAML text.
pub fn documents(property: &str, text: &str) -> Result<Vec<Value>, crate::failure::Failure> {
    match serde_json::from_str(text) {
        Ok(json) => Ok(vec![json]),
        Err(_) => gco_yaml::documents(text).map_err(|error| {
            crate::failure::Failure::new(format_args!("{property} is neither JSON nor YAML: {error}"))
        }),
    }
}
