//! The properties that all four resources share.

use gco_cfn::Request;
use gco_cfn::properties::Timeout;
use gco_resume::Failure;
use serde::Deserialize;
use serde_json::Value;

/// The names of [`Common`]'s properties, and `Trigger`, whose only effect is to cause an Update.
pub const COMMON: &[&str] =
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

/// The documents of a JSON or YAML text.
pub fn documents(property: &str, text: &str) -> Result<Vec<Value>, Failure> {
    match serde_json::from_str(text) {
        Ok(json) => Ok(vec![json]),
        Err(_) => gco_yaml::documents(text).map_err(|error| {
            Failure::permanent(format_args!("{property} is neither JSON nor YAML: {error}"))
        }),
    }
}
