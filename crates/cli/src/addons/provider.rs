//! A provider stack's settings, and whether its functions can reach a cluster and read a project's secrets.

use anyhow::{Result, bail};
use aws_sdk_eks::types::{AuthenticationMode, Cluster};
use gco_aws::{Aws, secrets};
use gco_converge::Desired;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::stacks::{Parameters, Stack, Stacks};

/// An output that every provider stack has, and no other.
pub const MACHINE_OUTPUT: &str = "ConvergenceStateMachineArn";
const DEFAULT_SECRET_PREFIX: &str = "gco/";

pub struct Provider {
    /// `None` for one that is yet to be deployed.
    pub stack: Option<String>,
    parameters: Parameters,
}

impl Provider {
    /// The stack that has this convergence machine.
    pub async fn of_machine(aws: &Aws, arn: &str) -> Result<Option<Self>, gco_aws::Error> {
        Self::find(aws, |stack| stack.output(MACHINE_OUTPUT) == arn).await
    }

    /// A stack that has access entries on the cluster, or else one as the template's defaults would make it.
    pub async fn of_cluster(aws: &Aws, cluster: &str) -> Result<Self, gco_aws::Error> {
        let found = Self::find(aws, |stack| stack.parameter("ClusterName") == cluster).await?;
        let defaults = [("ClusterName", cluster), ("SecretPrefix", DEFAULT_SECRET_PREFIX)];
        let parameters = defaults.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        Ok(found.unwrap_or(Self::with(parameters)))
    }

    /// One that has, or would have, these parameters.
    pub fn with(parameters: Parameters) -> Self {
        Self { stack: None, parameters }
    }

    async fn find(aws: &Aws, wanted: impl Fn(&Stack) -> bool) -> Result<Option<Self>, gco_aws::Error> {
        let mut stacks = Stacks::new(aws).all().await?.into_iter();
        let found = stacks.find(|stack| !stack.output(MACHINE_OUTPUT).is_empty() && wanted(stack));
        Ok(found.map(|stack| Self { stack: Some(stack.name), parameters: stack.parameters }))
    }

    fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub fn has_additional_policies(&self) -> bool {
        !self.parameter("AdditionalIamPolicies").is_empty()
    }

    pub fn check_authentication(&self, cluster: &Cluster) -> Result<String> {
        let mode = cluster.access_config().and_then(|access| access.authentication_mode());
        // A cluster that is older than access entries reports no mode.
        let mode = mode.unwrap_or(&AuthenticationMode::ConfigMap);
        // Without ClusterName the stack makes no entries, and its roles may be in aws-auth.
        if *mode == AuthenticationMode::ConfigMap && cluster.name() == Some(self.parameter("ClusterName")) {
            bail!("CONFIG_MAP, in which the provider stack cannot make its access entries");
        }
        Ok(mode.as_str().to_owned())
    }

    pub fn check_endpoint(&self, cluster: &Cluster) -> Result<String> {
        if !self.parameter("SubnetIds").is_empty() {
            return Ok(
                "the functions are in a VPC; its routes and security groups are not checked".to_owned()
            );
        }
        let network = cluster.resources_vpc_config();
        if network.is_some_and(|network| !network.endpoint_public_access()) {
            bail!("private, and the functions are outside a VPC");
        }
        let ranges = network.map(|network| network.public_access_cidrs()).unwrap_or_default();
        if !ranges.is_empty() && !ranges.iter().any(|range| range == "0.0.0.0/0") {
            bail!(
                "publicAccessCidrs admits only {}, and functions outside a VPC have no fixed address",
                ranges.join(", ")
            );
        }
        Ok("public".to_owned())
    }

    /// Checks the references of the enabled entries, and of the mirror's login, against `SecretPrefix`.
    pub fn check_secrets(&self, desired: &Desired, mirror: Option<&str>) -> Result<String> {
        let prefix = self.parameter("SecretPrefix");
        let entries = desired.plan().enabled().map(|entry| {
            // A mirror is read with its own login, and a local chart with none.
            let signs_in = mirror.is_none() && entry.local_path().is_none();
            let login = signs_in.then_some([&entry.username, &entry.password, &entry.ca]);
            (entry.name.as_str(), json!([entry.values, login, entry.verify]))
        });
        let mirror = mirror.map(|url| ("the mirror", json!(percent_decode_str(url).decode_utf8_lossy())));
        let mut outside = Vec::new();
        for (user, value) in entries.chain(mirror) {
            let references = secrets::outside_prefix(&value, prefix)?;
            outside.extend(references.iter().map(|reference| format!("{reference} of {user}")));
        }
        if !outside.is_empty() {
            bail!("the provider's SecretPrefix, {prefix}, does not cover {}", outside.join(", "));
        }
        Ok(format!("none is outside {prefix}"))
    }
}
