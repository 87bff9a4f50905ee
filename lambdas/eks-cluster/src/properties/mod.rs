//! The resource's properties. Those that configure EKS are shaped as in its API.

mod scalars;
mod validate;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

pub use self::scalars::{AuthenticationMode, EgressMode, IpFamily, LogType, SupportType, TagSet, Version};

pub type Names = BTreeSet<String>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase", deny_unknown_fields)]
pub struct Properties {
    pub cluster_name: Option<String>,
    compute: Option<Compute>,
    pub role_arn: Option<String>,
    pub resources_vpc_config: VpcConfig,
    pub version: Option<Version>,
    upgrade_check: Option<bool>,
    pub access_config: AccessConfig,
    pub compute_config: ComputeConfig,
    storage_config: StorageConfig,
    pub kubernetes_network_config: NetworkConfig,
    logging: Logging,
    pub upgrade_policy: UpgradePolicy,
    pub deletion_protection: Option<bool>,
    pub tags: TagSet,
    pub kubernetes_objects: Value,
    deletion_policy: Option<DeletionPolicy>,
    pub adopt: bool,
    pub allow_replacement: bool,
    pub lift_deletion_protection: bool,
}

#[derive(Deserialize)]
enum Compute {
    #[serde(rename = "auto", alias = "Auto")]
    Auto,
}

#[derive(Deserialize, PartialEq)]
enum DeletionPolicy {
    Delete,
    Retain,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase", deny_unknown_fields)]
pub struct VpcConfig {
    pub subnet_ids: Names,
    pub security_group_ids: Option<Names>,
    pub endpoint_public_access: Option<bool>,
    pub endpoint_private_access: Option<bool>,
    pub public_access_cidrs: Names,
    pub control_plane_egress_mode: Option<EgressMode>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase", deny_unknown_fields)]
pub struct AccessConfig {
    pub authentication_mode: Option<AuthenticationMode>,
    pub bootstrap_cluster_creator_admin_permissions: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase", deny_unknown_fields)]
pub struct ComputeConfig {
    enabled: Option<bool>,
    node_pools: Option<Names>,
    pub node_role_arn: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase", deny_unknown_fields)]
struct StorageConfig {
    block_storage: Switch,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase", deny_unknown_fields)]
pub struct NetworkConfig {
    pub service_ipv4_cidr: Option<String>,
    pub ip_family: Option<IpFamily>,
    elastic_load_balancing: Switch,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase", deny_unknown_fields)]
struct Switch {
    enabled: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase", deny_unknown_fields)]
struct Logging {
    cluster_logging: Vec<LogSetup>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct LogSetup {
    types: Vec<LogType>,
    enabled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase", deny_unknown_fields)]
pub struct UpgradePolicy {
    pub support_type: Option<SupportType>,
}

impl Properties {
    /// `Compute: auto`, which also lets the provider make the roles.
    pub fn is_auto(&self) -> bool {
        self.compute.is_some()
    }

    pub fn checks_upgrades(&self) -> bool {
        self.upgrade_check == Some(true)
    }

    pub fn is_retained(&self) -> bool {
        self.deletion_policy == Some(DeletionPolicy::Retain)
    }

    /// Compute, storage and load balancing, which EKS only switches together.
    fn auto_mode_switches(&self) -> impl Iterator<Item = bool> {
        let balancing = self.kubernetes_network_config.elastic_load_balancing.enabled;
        [self.compute_config.enabled, self.storage_config.block_storage.enabled, balancing]
            .into_iter()
            .flatten()
    }

    /// Whether Auto Mode should be on; `None` if the properties do not say.
    pub fn auto_mode(&self) -> Option<bool> {
        self.auto_mode_switches().next().or(self.is_auto().then_some(true))
    }

    pub fn node_pools(&self) -> Option<Names> {
        let defaults = || ["general-purpose", "system"].map(String::from).into();
        self.compute_config.node_pools.clone().or_else(|| self.is_auto().then(defaults))
    }

    /// The log types that are mentioned, and whether each is on.
    pub fn log_types(&self) -> BTreeMap<LogType, bool> {
        self.log_settings().collect()
    }

    fn log_settings(&self) -> impl Iterator<Item = (LogType, bool)> {
        let setups = self.logging.cluster_logging.iter();
        setups.flat_map(|setup| setup.types.iter().map(|&kind| (kind, setup.enabled)))
    }

    pub fn creator_is_admin(&self) -> bool {
        self.access_config.bootstrap_cluster_creator_admin_permissions.unwrap_or(true)
    }
}
