//! Checks the properties before any call to AWS.

use std::net::IpAddr;

use gco_aws::Arn;
use gco_cfn::Error;

use super::{AuthenticationMode, IpFamily, Properties};
use crate::{objects, tags};

const MOST_PROBLEMS_SHOWN: usize = 8;

#[derive(Default)]
struct Problems(Vec<String>);

impl Problems {
    fn require(&mut self, holds: bool, otherwise: impl Into<String>) {
        if !holds {
            self.0.push(otherwise.into());
        }
    }
}

impl Properties {
    /// Reports everything that is wrong without knowing the cluster.
    pub fn validate(&self) -> Result<(), Error> {
        let mut problems = Problems::default();
        self.check_identity(&mut problems);
        self.check_network(&mut problems);
        self.check_auto_mode(&mut problems);
        self.check_tags(&mut problems);
        let log_types = self.log_types();
        problems.require(
            self.log_settings().all(|(kind, enabled)| log_types.get(&kind) == Some(&enabled)),
            "Logging.ClusterLogging both enables and disables a type",
        );
        match objects::parse(&self.kubernetes_objects) {
            Ok(objects) => problems.require(
                objects.is_empty() || self.creator_is_admin() || self.adopt,
                "KubernetesObjects are applied as the cluster's creator, \
                 so AccessConfig.BootstrapClusterCreatorAdminPermissions cannot be false",
            ),
            Err(error) => problems.require(false, error.to_string()),
        }

        let Problems(mut problems) = problems;
        if problems.len() > MOST_PROBLEMS_SHOWN {
            let more = problems.split_off(MOST_PROBLEMS_SHOWN).len();
            problems.push(format!("and {more} more"));
        }
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Error::new(format!("invalid properties: {}", problems.join("; "))))
        }
    }

    fn check_identity(&self, problems: &mut Problems) {
        let is_name = |name: &str| {
            name.len() <= 100
                && name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name.chars().all(|next| next.is_ascii_alphanumeric() || "-_".contains(next))
        };
        problems.require(
            self.cluster_name.as_deref().is_none_or(is_name),
            "ClusterName takes up to 100 letters, digits, - and _, starting with a letter or digit",
        );
        problems
            .require(self.role_arn.is_some() || self.is_auto(), "RoleArn is required unless Compute is auto");
        for (field, role) in
            [("RoleArn", &self.role_arn), ("ComputeConfig.NodeRoleArn", &self.compute_config.node_role_arn)]
        {
            let is_role = |arn: Arn<'_>| arn.service == "iam" && arn.resource.starts_with("role/");
            problems.require(
                role.as_deref().is_none_or(|role| Arn::parse(role).is_some_and(is_role)),
                format!("{field} must be the ARN of an IAM role"),
            );
        }
    }

    fn check_network(&self, problems: &mut Problems) {
        let (vpc, services) = (&self.resources_vpc_config, &self.kubernetes_network_config);
        problems.require(
            vpc.subnet_ids.len() >= 2,
            "ResourcesVpcConfig.SubnetIds needs at least two subnets, in different zones",
        );
        problems.require(
            vpc.endpoint_public_access != Some(false) || vpc.endpoint_private_access == Some(true),
            "ResourcesVpcConfig.EndpointPrivateAccess must be true when EndpointPublicAccess is false",
        );
        problems.require(
            vpc.public_access_cidrs.iter().all(|cidr| is_cidr(cidr)),
            "ResourcesVpcConfig.PublicAccessCidrs takes blocks such as 203.0.113.0/24",
        );
        problems.require(
            services.service_ipv4_cidr.as_deref().is_none_or(is_cidr),
            "KubernetesNetworkConfig.ServiceIpv4Cidr takes a block such as 172.20.0.0/16",
        );
        problems.require(
            services.service_ipv4_cidr.is_none() || services.ip_family != Some(IpFamily::Ipv6),
            "KubernetesNetworkConfig.ServiceIpv4Cidr cannot be set when IpFamily is ipv6",
        );
    }

    fn check_auto_mode(&self, problems: &mut Problems) {
        problems.require(
            self.auto_mode_switches().all(|switch| Some(switch) == self.auto_mode()),
            "ComputeConfig.Enabled, StorageConfig.BlockStorage.Enabled and \
             KubernetesNetworkConfig.ElasticLoadBalancing.Enabled must agree, since EKS switches them together",
        );
        let has_pools = self.node_pools().is_some_and(|pools| !pools.is_empty());
        let has_node_role = self.compute_config.node_role_arn.is_some();
        match self.auto_mode() {
            Some(true) => {
                problems.require(
                    self.access_config.authentication_mode != Some(AuthenticationMode::ConfigMap),
                    "Auto Mode needs AccessConfig.AuthenticationMode API or API_AND_CONFIG_MAP",
                );
                problems.require(
                    !has_pools || has_node_role || self.is_auto(),
                    "ComputeConfig.NodePools needs NodeRoleArn unless Compute is auto",
                );
            }
            Some(false) => {}
            None => problems.require(
                !has_pools && !has_node_role,
                "ComputeConfig.NodePools and NodeRoleArn need ComputeConfig.Enabled, or Compute: auto",
            ),
        }
    }

    fn check_tags(&self, problems: &mut Problems) {
        let own = &self.tags.0;
        problems.require(
            own.len() <= tags::MOST_USER_TAGS,
            format!("Tags has {} entries, and may have {}", own.len(), tags::MOST_USER_TAGS),
        );
        for (key, value) in own {
            problems.require(!tags::is_reserved(key), format!("Tags: the key {key} is reserved"));
            problems.require(
                (1..=128).contains(&key.chars().count()) && value.chars().count() <= 256,
                format!("Tags: {key:.128} needs a key of 1 to 128 characters and a value of at most 256"),
            );
        }
    }
}

fn is_cidr(text: &str) -> bool {
    text.split_once('/').is_some_and(|(address, length)| match (address.parse(), length.parse::<u8>()) {
        (Ok(IpAddr::V4(_)), Ok(length)) => length <= 32,
        (Ok(IpAddr::V6(_)), Ok(length)) => length <= 128,
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use gco_cfn::properties::from_value;
    use serde_json::{Value, json};

    use super::Properties;

    fn check(changes: Value) -> Result<(), String> {
        let mut given = json!({ "Compute": "auto", "ResourcesVpcConfig": { "SubnetIds": ["a", "b"] } });
        given.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let properties: Properties = from_value(given).map_err(|error| error.to_string())?;
        properties.validate().map_err(|error| error.to_string())
    }

    #[test]
    fn each_mistake_names_its_property() {
        assert_eq!(check(json!({ "Tags": [{ "Key": "team", "Value": "ml" }] })), Ok(()));
        let both =
            [json!({ "Types": ["api"], "Enabled": "true" }), json!({ "Types": "api", "Enabled": "false" })];
        for (changes, expected) in [
            (json!({ "ResourcesVpcConfig": { "SubnetIds": ["a", "a"] } }), "at least two subnets"),
            (
                json!({ "ResourcesVpcConfig": { "EndpointPublicAccess": "false" } }),
                "EndpointPrivateAccess must",
            ),
            (
                json!({ "ResourcesVpcConfig": { "PublicAccessCidrs": "10.0.0.0/33" } }),
                "PublicAccessCidrs takes",
            ),
            (json!({ "Compute": "" }), "RoleArn is required"),
            (json!({ "RoleArn": "admin" }), "RoleArn must be the ARN"),
            (json!({ "AccessConfig": { "AuthenticationMode": "CONFIG_MAP" } }), "Auto Mode needs"),
            (json!({ "ClusterName": "a/b" }), "ClusterName takes"),
            (json!({ "Version": "1.3" }), "Version: expected a minor version"),
            (json!({ "DeletionPolicy": "Keep" }), "DeletionPolicy: expected one of Delete, Retain"),
            (json!({ "Tags": { "gco:owner": "me" } }), "gco:owner is reserved"),
            (json!({ "Logging": { "ClusterLogging": both } }), "both enables and disables"),
            (json!({ "KubernetesObjects": "kind: ConfigMap" }), "KubernetesObjects: document 1"),
            (json!({ "KubernetesObjects": [{}, "a: [" ] }), "KubernetesObjects[0]"),
            (
                json!({ "ComputeConfig": { "Enabled": true }, "StorageConfig": { "BlockStorage": { "Enabled": false } } }),
                "must agree",
            ),
        ] {
            let error = check(changes).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn a_flood_of_problems_is_capped() {
        let tags: Value = (0..40).map(|index| (format!("aws:{index}"), "x")).collect();
        assert!(check(json!({ "Tags": tags })).unwrap_err().ends_with("; and 32 more"));
    }
}
