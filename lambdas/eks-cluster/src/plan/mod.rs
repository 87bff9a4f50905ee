//! From the live cluster and the properties to the updates that EKS accepts, one at a time. No I/O.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use crate::live::{AutoMode, Endpoint, Live};
use crate::properties::{AuthenticationMode, EgressMode, LogType, Names, Properties, SupportType, Version};

/// One asynchronous EKS update.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    AuthenticationMode(AuthenticationMode),
    /// With pools and no role, the provider's own node role is meant.
    AutoMode(AutoMode),
    Network {
        subnets: Names,
        security_groups: Names,
    },
    Endpoint(Endpoint),
    EgressMode(EgressMode),
    Logging(BTreeMap<LogType, bool>),
    SupportType(SupportType),
    DeletionProtection(bool),
    Version(Version),
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AuthenticationMode(mode) => write!(f, "authentication mode {}", mode.as_str()),
            Self::AutoMode(_) => f.write_str("Auto Mode"),
            Self::Network { .. } => f.write_str("subnets and security groups"),
            Self::Endpoint(_) => f.write_str("endpoint access"),
            Self::EgressMode(_) => f.write_str("control plane egress"),
            Self::Logging(_) => f.write_str("logging"),
            Self::SupportType(_) => f.write_str("upgrade policy"),
            Self::DeletionProtection(_) => f.write_str("deletion protection"),
            Self::Version(version) => write!(f, "version {version}"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// Changes that EKS cannot make, such as a downgrade. A rollback asks for these, so failing would leave it stuck.
    pub warnings: Vec<String>,
}

/// The properties that differ from `live` and that only a new cluster can have.
pub fn conflicts(live: &Live, new: &Properties) -> Vec<&'static str> {
    fn differs<T: PartialEq>(desired: Option<T>, live: Option<T>) -> bool {
        desired.zip(live).is_some_and(|(desired, live)| desired != live)
    }
    let services = &new.kubernetes_network_config;
    let admin = new.access_config.bootstrap_cluster_creator_admin_permissions;
    let node_role = live.auto_mode.node_role_arn.as_ref().filter(|_| live.auto_mode.enabled);
    let node_role = node_role.filter(|_| new.auto_mode() == Some(true));
    let cidr_differs =
        services.service_ipv4_cidr.is_some() && services.service_ipv4_cidr != live.service_cidr;
    [
        ("RoleArn", differs(new.role_arn.as_ref(), Some(&live.role_arn))),
        ("AccessConfig.BootstrapClusterCreatorAdminPermissions", differs(admin, live.creator_is_admin)),
        ("KubernetesNetworkConfig.ServiceIpv4Cidr", cidr_differs),
        ("KubernetesNetworkConfig.IpFamily", differs(services.ip_family, live.ip_family)),
        ("ComputeConfig.NodeRoleArn", differs(new.compute_config.node_role_arn.as_ref(), node_role)),
    ]
    .into_iter()
    .filter_map(|(field, conflict)| conflict.then_some(field))
    .collect()
}

/// Compares only what `new` sets. `old` matters for the log types and security groups that were dropped.
pub fn plan(live: &Live, old: Option<&Properties>, new: &Properties) -> Plan {
    let mut plan = Plan::default();
    // Auto Mode needs access entries first.
    plan.step_authentication(live, new);
    plan.changes.extend(auto_mode(live, new));
    plan.changes.extend(network(live, old, new));
    plan.changes.extend(endpoint(live, new));
    plan.step_egress(live, new);
    plan.changes.extend(logging(live, old, new));
    let protection = new.deletion_protection.filter(|&wanted| wanted != live.deletion_protection);
    plan.changes.extend(protection.map(Change::DeletionProtection));

    // A version in extended support needs the EXTENDED policy, so that comes before upgrades and STANDARD after.
    let support = new.upgrade_policy.support_type.filter(|&wanted| Some(wanted) != live.support_type);
    let policy = |kind| support.filter(|&wanted| wanted == kind).map(Change::SupportType);
    plan.changes.extend(policy(SupportType::Extended));
    plan.step_version(live, new);
    plan.changes.extend(policy(SupportType::Standard));
    plan
}

impl Plan {
    fn step_egress(&mut self, live: &Live, new: &Properties) {
        match new.resources_vpc_config.control_plane_egress_mode {
            // Only warn: an error here would fail the rollback of the change to CUSTOMER_ROUTED.
            Some(EgressMode::AwsManaged) if live.egress_mode == Some(EgressMode::CustomerRouted) => {
                self.warnings.push("ControlPlaneEgressMode stays CUSTOMER_ROUTED: EKS cannot go back".into());
            }
            wanted if wanted != live.egress_mode => self.changes.extend(wanted.map(Change::EgressMode)),
            _ => {}
        }
    }

    fn step_authentication(&mut self, live: &Live, new: &Properties) {
        let Some(current) = live.authentication_mode else { return };
        // The mode cannot be changed back, so unless one is given, move only as far as Auto Mode requires.
        let least = (new.auto_mode() == Some(true)).then(|| current.max(AuthenticationMode::ApiAndConfigMap));
        let Some(wanted) = new.access_config.authentication_mode.or(least) else { return };
        if wanted < current {
            self.warnings.push(format!(
                "AuthenticationMode stays {}: EKS cannot go back to {}",
                current.as_str(),
                wanted.as_str()
            ));
        }
        let steps = AuthenticationMode::ALL.iter().filter(|&&step| current < step && step <= wanted);
        self.changes.extend(steps.copied().map(Change::AuthenticationMode));
    }

    fn step_version(&mut self, live: &Live, new: &Properties) {
        let Some((current, wanted)) = live.version.zip(new.version) else { return };
        if wanted < current {
            self.warnings.push(format!("Version stays {current}: the cluster is not taken back to {wanted}"));
        }
        self.changes.extend((current.0..wanted.0).map(|minor| Change::Version(Version(minor + 1))));
    }
}

fn auto_mode(live: &Live, new: &Properties) -> Option<Change> {
    let current = &live.auto_mode;
    if !new.auto_mode()? {
        return current.enabled.then(|| Change::AutoMode(AutoMode::default()));
    }
    let node_pools = new.node_pools().unwrap_or_else(|| current.node_pools.clone());
    if current.enabled && node_pools == current.node_pools {
        return None;
    }
    // EKS takes a node role only together with pools.
    let role = new.compute_config.node_role_arn.clone().or_else(|| current.node_role_arn.clone());
    let node_role_arn = role.filter(|_| !node_pools.is_empty());
    Some(Change::AutoMode(AutoMode { enabled: true, node_pools, node_role_arn }))
}

fn network(live: &Live, old: Option<&Properties>, new: &Properties) -> Option<Change> {
    let vpc = &new.resources_vpc_config;
    let dropped = old.and_then(|old| old.resources_vpc_config.security_group_ids.clone()).unwrap_or_default();
    let security_groups = vpc.security_group_ids.clone().unwrap_or_else(|| &live.security_groups - &dropped);
    (vpc.subnet_ids != live.subnets || security_groups != live.security_groups)
        .then(|| Change::Network { subnets: vpc.subnet_ids.clone(), security_groups })
}

fn endpoint(live: &Live, new: &Properties) -> Option<Change> {
    let (vpc, current) = (&new.resources_vpc_config, &live.endpoint);
    let public = vpc.endpoint_public_access.unwrap_or(current.public);
    // Without public access the CIDR blocks have no effect, and EKS treats a change to them alone as no change.
    let keeps_cidrs = vpc.public_access_cidrs.is_empty() || !public;
    let wanted = Endpoint {
        public,
        private: vpc.endpoint_private_access.unwrap_or(current.private),
        public_cidrs: if keeps_cidrs { &current.public_cidrs } else { &vpc.public_access_cidrs }.clone(),
    };
    (wanted != *current).then_some(Change::Endpoint(wanted))
}

fn logging(live: &Live, old: Option<&Properties>, new: &Properties) -> Option<Change> {
    let before = old.map(Properties::log_types).unwrap_or_default();
    let mut wanted: BTreeMap<_, _> =
        before.into_iter().filter(|&(_, on)| on).map(|(kind, _)| (kind, false)).collect();
    wanted.extend(new.log_types());
    wanted.retain(|kind, &mut on| on != live.log_types.contains(kind));
    (!wanted.is_empty()).then_some(Change::Logging(wanted))
}

/// Why no plan can reach `new` from `live`, other than [`conflicts`].
pub fn obstacle(live: &Live, new: &Properties) -> Option<&'static str> {
    matches!(endpoint(live, new), Some(Change::Endpoint(Endpoint { public: false, private: false, .. })))
        .then_some(
            "the cluster's public endpoint is off, so turning off the private one leaves none: \
         set ResourcesVpcConfig.EndpointPublicAccess to true as well",
        )
}
