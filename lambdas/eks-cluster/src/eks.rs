//! The EKS calls, from our types to the SDK's.

use std::collections::BTreeMap;

use aws_sdk_eks::Client;
use aws_sdk_eks::operation::create_cluster::CreateClusterError;
use aws_sdk_eks::types::{
    BlockStorage, ComputeConfigRequest, CreateAccessConfigRequest, ElasticLoadBalancing,
    KubernetesNetworkConfigRequest, LogSetup, Logging, StorageConfigRequest, Update,
    UpdateAccessConfigRequest, UpgradePolicyRequest, VpcConfigRequest,
};
use gco_aws::{Aws, During, Error, NoneIf};

use crate::live::AutoMode;
use crate::plan::Change;
use crate::properties::{AuthenticationMode, LogType, Names, Properties, SupportType};
use crate::tags::{Edit, Tags};

pub struct Eks(Client);

/// Everything that goes into `CreateCluster`.
pub struct NewCluster<'a> {
    pub name: &'a str,
    pub properties: &'a Properties,
    pub role_arn: String,
    pub auto_mode: Option<AutoMode>,
    pub tags: Tags,
}

/// Why `CreateCluster` failed.
pub struct Refusal {
    /// The zones that EKS serves, if the cause is a subnet in another zone.
    pub usable_zones: Option<Vec<String>>,
    pub cause: Error,
}

impl Eks {
    pub fn new(aws: &Aws) -> Self {
        Self(Client::new(aws.config()))
    }

    /// Sets everything at once, so that a fresh cluster needs no update.
    pub async fn create(&self, new: NewCluster<'_>, token: &str) -> Result<(), Refusal> {
        let NewCluster { name, properties, role_arn, auto_mode, tags } = new;
        let (vpc, services) = (&properties.resources_vpc_config, &properties.kubernetes_network_config);
        let is_auto = auto_mode.as_ref().is_some_and(|mode| mode.enabled);
        let switch = auto_mode.as_ref().map(|mode| mode.enabled);
        let mode =
            properties.access_config.authentication_mode.or(is_auto.then_some(AuthenticationMode::Api));
        let access = CreateAccessConfigRequest::builder()
            .set_authentication_mode(mode.map(|mode| mode.as_str().into()))
            .bootstrap_cluster_creator_admin_permissions(properties.creator_is_admin());
        let network = KubernetesNetworkConfigRequest::builder()
            .set_service_ipv4_cidr(services.service_ipv4_cidr.clone())
            .set_ip_family(services.ip_family.map(|family| family.as_str().into()))
            .set_elastic_load_balancing(switch.map(load_balancing));
        let vpc = VpcConfigRequest::builder()
            .set_subnet_ids(non_empty(&vpc.subnet_ids))
            .set_security_group_ids(vpc.security_group_ids.as_ref().and_then(non_empty))
            .set_endpoint_public_access(vpc.endpoint_public_access)
            .set_endpoint_private_access(vpc.endpoint_private_access)
            .set_public_access_cidrs(
                non_empty(&vpc.public_access_cidrs).filter(|_| vpc.endpoint_public_access != Some(false)),
            )
            .set_control_plane_egress_mode(vpc.control_plane_egress_mode.map(|mode| mode.as_str().into()));
        let call = (self.0.create_cluster().name(name).client_request_token(token))
            .role_arn(role_arn)
            .set_version(properties.version.map(|version| version.to_string()))
            .resources_vpc_config(vpc.build())
            .access_config(access.build())
            .kubernetes_network_config(network.build())
            .set_compute_config(auto_mode.as_ref().map(compute))
            .set_storage_config(switch.map(storage))
            // Auto Mode brings its own networking and DNS, and refuses the self-managed ones.
            .set_bootstrap_self_managed_addons(is_auto.then_some(false))
            .set_logging(Some(properties.log_types()).filter(|types| !types.is_empty()).as_ref().map(logging))
            .set_upgrade_policy(properties.upgrade_policy.support_type.map(upgrade_policy))
            .set_deletion_protection(properties.deletion_protection)
            .set_tags(Some(tags.into_iter().collect()));
        let Err(error) = Box::pin(call.send()).await else { return Ok(()) };
        let usable_zones = match error.as_service_error() {
            Some(CreateClusterError::UnsupportedAvailabilityZoneException(zones)) => {
                Some(zones.valid_zones().to_vec())
            }
            _ => None,
        };
        Err(Refusal { usable_zones, cause: Error::from_sdk("eks:CreateCluster", error) })
    }

    /// Returns the update's id.
    pub async fn start(&self, name: &str, change: &Change, token: &str) -> Result<Option<String>, Error> {
        let call = self.0.update_cluster_config().name(name).client_request_token(token);
        let vpc = VpcConfigRequest::builder();
        let call = match change {
            Change::Version(version) => {
                let call = self.0.update_cluster_version().name(name).client_request_token(token);
                let answer = Box::pin(call.version(version.to_string()).send()).await;
                return Ok(answer.during("eks:UpdateClusterVersion")?.update.and_then(|update| update.id));
            }
            Change::AuthenticationMode(mode) => call.access_config(
                UpdateAccessConfigRequest::builder().authentication_mode(mode.as_str().into()).build(),
            ),
            Change::AutoMode(mode) => {
                let network = KubernetesNetworkConfigRequest::builder()
                    .elastic_load_balancing(load_balancing(mode.enabled));
                let call = call.compute_config(compute(mode)).storage_config(storage(mode.enabled));
                call.kubernetes_network_config(network.build())
            }
            Change::Network { subnets, security_groups } => call.resources_vpc_config(
                vpc.set_subnet_ids(non_empty(subnets))
                    .set_security_group_ids(Some(security_groups.iter().cloned().collect()))
                    .build(),
            ),
            Change::Endpoint(endpoint) => call.resources_vpc_config(
                vpc.endpoint_public_access(endpoint.public)
                    .endpoint_private_access(endpoint.private)
                    .set_public_access_cidrs(non_empty(&endpoint.public_cidrs).filter(|_| endpoint.public))
                    .build(),
            ),
            Change::EgressMode(mode) => {
                call.resources_vpc_config(vpc.control_plane_egress_mode(mode.as_str().into()).build())
            }
            Change::Logging(types) => call.logging(logging(types)),
            Change::SupportType(kind) => call.upgrade_policy(upgrade_policy(*kind)),
            Change::DeletionProtection(on) => call.deletion_protection(*on),
        };
        Ok(Box::pin(call.send()).await.during("eks:UpdateClusterConfig")?.update.and_then(|update| update.id))
    }

    pub async fn describe_update(&self, name: &str, id: &str) -> Result<Option<Update>, Error> {
        let call = self.0.describe_update().name(name).update_id(id);
        let answer = Box::pin(call.send()).await.during("eks:DescribeUpdate");
        Ok(answer.none_if("ResourceNotFoundException")?.and_then(|found| found.update))
    }

    /// Removes tags before it adds any, to stay within EKS's limit of 50.
    pub async fn retag(&self, arn: &str, edit: &Edit) -> Result<(), Error> {
        if !edit.remove.is_empty() {
            let call = self.0.untag_resource().resource_arn(arn).set_tag_keys(Some(edit.remove.clone()));
            Box::pin(call.send()).await.during("eks:UntagResource")?;
        }
        if !edit.set.is_empty() {
            let call = self.0.tag_resource().resource_arn(arn);
            let call = call.set_tags(Some(edit.set.clone().into_iter().collect()));
            Box::pin(call.send()).await.during("eks:TagResource")?;
        }
        Ok(())
    }

    pub async fn delete(&self, name: &str) -> Result<(), Error> {
        let answer = Box::pin(self.0.delete_cluster().name(name).send()).await;
        answer.during("eks:DeleteCluster").none_if("ResourceNotFoundException").map(drop)
    }
}

fn non_empty(names: &Names) -> Option<Vec<String>> {
    (!names.is_empty()).then(|| names.iter().cloned().collect())
}

fn compute(mode: &AutoMode) -> ComputeConfigRequest {
    ComputeConfigRequest::builder()
        .enabled(mode.enabled)
        .set_node_pools(mode.enabled.then(|| mode.node_pools.iter().cloned().collect()))
        .set_node_role_arn(mode.node_role_arn.clone())
        .build()
}

fn storage(enabled: bool) -> StorageConfigRequest {
    StorageConfigRequest::builder().block_storage(BlockStorage::builder().enabled(enabled).build()).build()
}

fn load_balancing(enabled: bool) -> ElasticLoadBalancing {
    ElasticLoadBalancing::builder().enabled(enabled).build()
}

fn upgrade_policy(kind: SupportType) -> UpgradePolicyRequest {
    UpgradePolicyRequest::builder().support_type(kind.as_str().into()).build()
}

fn logging(types: &BTreeMap<LogType, bool>) -> Logging {
    let setup = |enabled| {
        let chosen = types.iter().filter(|&(_, &on)| on == enabled).map(|(kind, _)| kind.as_str().into());
        let chosen: Vec<_> = chosen.collect();
        (!chosen.is_empty()).then(|| LogSetup::builder().enabled(enabled).set_types(Some(chosen)).build())
    };
    Logging::builder()
        .set_cluster_logging(Some([true, false].into_iter().filter_map(setup).collect()))
        .build()
}
