//! Puts the workers in the cluster's VPC when its endpoint would keep them out otherwise.

use anyhow::{Result, bail};
use aws_sdk_eks::types::Cluster;
use gco_aws::Aws;
use gco_aws::subnets::{self, Egress};

use super::say;
use crate::addons::stacks::Parameters;

/// Lambda's limit.
const MOST_SUBNETS: usize = 16;
const BY_HAND: &str = "--provider-param SubnetIds=A,B --provider-param SecurityGroupIds=C";

/// `SubnetIds` and `SecurityGroupIds`. `obstacle` says why the workers cannot stay outside.
pub async fn placement(aws: &Aws, cluster: &Cluster, obstacle: &str) -> Result<Parameters> {
    let obstacle = format!("the cluster's endpoint: {obstacle}");
    let Some(network) =
        cluster.resources_vpc_config().filter(|it| it.endpoint_private_access || !it.endpoint_public_access)
    else {
        bail!(
            "{obstacle}. Turn its private endpoint on, or if it admits the address of a NAT gateway, name that \
             gateway's subnets with {BY_HAND}"
        );
    };
    // The cluster's own group admits its members to the API server.
    let groups = network.cluster_security_group_id.clone().unwrap_or(network.security_group_ids().join(","));
    let mut subnets = network.subnet_ids().to_vec();
    if subnets.is_empty() || groups.is_empty() {
        bail!("{obstacle}. The cluster names no subnet or no security group, so give them with {BY_HAND}");
    }
    match subnets::egress(aws, network.vpc_id().unwrap_or_default(), &subnets).await {
        Ok(routes) => {
            let best = routes.iter().min().copied();
            if best == Some(Egress::InternetGateway) {
                bail!(
                    "{obstacle}. Its subnets are all public, where a function has no route to AWS's services; name \
                     private ones with {BY_HAND}"
                );
            }
            subnets = subnets
                .into_iter()
                .zip(routes)
                .filter(|(_, route)| Some(*route) == best)
                .map(|it| it.0)
                .collect();
        }
        Err(error) => {
            say::warn(&format!("all the cluster's subnets are used, as their routes are unknown: {error}"))
        }
    }
    subnets.truncate(MOST_SUBNETS);
    Ok([("SubnetIds".to_owned(), subnets.join(",")), ("SecurityGroupIds".to_owned(), groups)].into())
}
