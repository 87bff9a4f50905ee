//! What EKS reports about a cluster, reduced to what can be compared.

use std::collections::BTreeSet;

use aws_sdk_eks::types::Cluster;

use crate::properties::{AuthenticationMode, EgressMode, IpFamily, LogType, Names, SupportType, Version};
use crate::tags::Tags;

/// A `None` is a value that EKS left out, or one that is newer than this code.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Live {
    pub role_arn: String,
    pub version: Option<Version>,
    pub subnets: Names,
    pub security_groups: Names,
    pub endpoint: Endpoint,
    pub egress_mode: Option<EgressMode>,
    pub authentication_mode: Option<AuthenticationMode>,
    pub creator_is_admin: Option<bool>,
    pub auto_mode: AutoMode,
    pub service_cidr: Option<String>,
    pub ip_family: Option<IpFamily>,
    pub log_types: BTreeSet<LogType>,
    pub support_type: Option<SupportType>,
    pub deletion_protection: bool,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Endpoint {
    pub public: bool,
    pub private: bool,
    pub public_cidrs: Names,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AutoMode {
    pub enabled: bool,
    pub node_pools: Names,
    pub node_role_arn: Option<String>,
}

impl Live {
    pub fn of(cluster: &Cluster) -> Self {
        let names = |list: Option<&[String]>| list.into_iter().flatten().cloned().collect();
        let (vpc, access) = (cluster.resources_vpc_config(), cluster.access_config());
        let (compute, services) = (cluster.compute_config(), cluster.kubernetes_network_config());
        let setups = cluster.logging().into_iter().flat_map(|logging| logging.cluster_logging());
        let logged = setups.filter(|setup| setup.enabled == Some(true)).flat_map(|setup| setup.types());
        Self {
            role_arn: cluster.role_arn.clone().unwrap_or_default(),
            version: cluster.version().and_then(Version::parse),
            subnets: names(vpc.map(|vpc| vpc.subnet_ids())),
            security_groups: names(vpc.map(|vpc| vpc.security_group_ids())),
            endpoint: Endpoint {
                public: vpc.is_some_and(|vpc| vpc.endpoint_public_access),
                private: vpc.is_some_and(|vpc| vpc.endpoint_private_access),
                public_cidrs: names(vpc.map(|vpc| vpc.public_access_cidrs())),
            },
            egress_mode: vpc
                .and_then(|vpc| vpc.control_plane_egress_mode())
                .map_or(Some(EgressMode::AwsManaged), |mode| EgressMode::parse(mode.as_str())),
            authentication_mode: access
                .and_then(|access| access.authentication_mode())
                .map_or(Some(AuthenticationMode::ConfigMap), |mode| AuthenticationMode::parse(mode.as_str())),
            creator_is_admin: access.and_then(|access| access.bootstrap_cluster_creator_admin_permissions),
            auto_mode: AutoMode {
                enabled: compute.is_some_and(|compute| compute.enabled == Some(true)),
                node_pools: names(compute.map(|compute| compute.node_pools())),
                node_role_arn: compute
                    .and_then(|compute| compute.node_role_arn.clone())
                    .filter(|arn| !arn.is_empty()),
            },
            service_cidr: services.and_then(|services| services.service_ipv4_cidr.clone()),
            ip_family: services.and_then(|services| IpFamily::parse(services.ip_family()?.as_str())),
            log_types: logged.filter_map(|kind| LogType::parse(kind.as_str())).collect(),
            support_type: cluster
                .upgrade_policy()
                .and_then(|policy| SupportType::parse(policy.support_type()?.as_str())),
            deletion_protection: cluster.deletion_protection == Some(true),
            tags: cluster.tags.clone().into_iter().flatten().collect(),
        }
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(String::as_str)
    }

    /// Whether the cluster or its nodes use the role called `name`.
    pub fn uses_role(&self, name: &str) -> bool {
        let arns = [Some(&self.role_arn), self.auto_mode.node_role_arn.as_ref()];
        arns.into_iter().flatten().any(|arn| arn.rsplit('/').next() == Some(name))
    }
}
