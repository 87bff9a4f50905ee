//! Finding the load balancers that belong to a Gateway.

use std::collections::BTreeSet;

use aws_sdk_elasticloadbalancingv2::Client;
use aws_sdk_elasticloadbalancingv2::types::{
    LoadBalancer, LoadBalancerSchemeEnum, LoadBalancerStateEnum, LoadBalancerTypeEnum, TagDescription,
};
use gco_aws::{Aws, During, NoneIf};
use gco_resume::{Resumable, Stop};
use serde::Serialize;

use crate::{Error, Gateway};

const GATEWAY_TAG: &str = "gco.aws/gateway";
const CLUSTER_TAG: &str = "elbv2.k8s.aws/cluster";
const ARNS_PER_TAGS_CALL: usize = 20;

/// The load balancer that is published. Serialises as `AlbArn` and `AlbHostname`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Published {
    /// The ARN, which is also its endpoint id in Global Accelerator.
    pub alb_arn: String,
    /// The DNS name, as written to SSM.
    pub alb_hostname: String,
}

/// The application load balancers that carry both ownership tags and, if given, have this address.
pub(crate) async fn owned(
    aws: &Aws,
    gateway: &Gateway,
    address: Option<&str>,
) -> Result<Vec<LoadBalancer>, Error> {
    let client = Client::new(aws.config());
    let mut pages = client.describe_load_balancers().into_paginator().send();
    let mut found = Vec::new();
    while let Some(page) = pages.next().await {
        let page = page.during("elasticloadbalancing:DescribeLoadBalancers")?;
        found.extend(page.load_balancers.into_iter().flatten().filter(|candidate| {
            let has_address =
                |address| candidate.dns_name().unwrap_or_default().eq_ignore_ascii_case(address);
            candidate.r#type() == Some(&LoadBalancerTypeEnum::Application) && address.is_none_or(has_address)
        }));
    }
    let mut ours = BTreeSet::new();
    for batch in found.chunks(ARNS_PER_TAGS_CALL) {
        let call = client.describe_tags().set_resource_arns(Some(batch.iter().map(arn).collect()));
        let answer = Box::pin(call.send()).await.during("elasticloadbalancing:DescribeTags")?;
        let tagged = answer.tag_descriptions.into_iter().flatten().filter(|tags| is_owner(gateway, tags));
        ours.extend(tagged.filter_map(|tags| tags.resource_arn));
    }
    // Removing from the set also drops one that two pages both listed.
    found.retain(|candidate| ours.remove(&arn(candidate)));
    Ok(found)
}

/// The controller makes a listener only for a port that has a route.
pub(crate) async fn has_listener(aws: &Aws, arn: &str) -> Result<bool, Error> {
    let call = Client::new(aws.config()).describe_listeners().load_balancer_arn(arn);
    let answer = Box::pin(call.send()).await.during("elasticloadbalancing:DescribeListeners");
    let answer = answer.map_err(|error| error.about(arn)).none_if("LoadBalancerNotFound")?;
    Ok(answer.is_some_and(|found| !found.listeners().is_empty()))
}

pub(crate) fn arn(load_balancer: &LoadBalancer) -> String {
    load_balancer.load_balancer_arn().unwrap_or_default().to_owned()
}

fn is_owner(gateway: &Gateway, tags: &TagDescription) -> bool {
    let has =
        |key, value: &str| tags.tags().iter().any(|tag| tag.key() == Some(key) && tag.value() == Some(value));
    has(GATEWAY_TAG, &gateway.name) && has(CLUSTER_TAG, &gateway.cluster)
}

/// The Gateway's one load balancer, once it is active.
pub(crate) async fn find(aws: &Aws, gateway: &Gateway) -> Resumable<Published, Error> {
    let address = gateway.address.as_deref().map(|text| text.trim().trim_end_matches('.'));
    let address = address.filter(|text| !text.is_empty());
    choose(&owned(aws, gateway, address).await?, gateway, address)
}

fn choose(matches: &[LoadBalancer], gateway: &Gateway, address: Option<&str>) -> Resumable<Published, Error> {
    let only = match matches {
        [only] => only,
        [] => {
            let Gateway { name, cluster, .. } = gateway;
            let at = address.map(|address| format!(" at {address}")).unwrap_or_default();
            let tags = format!("{GATEWAY_TAG}={name} and {CLUSTER_TAG}={cluster}");
            return Err(Stop::Pending(format!("an application load balancer{at} with the tags {tags}")));
        }
        _ => {
            let arns = matches.iter().map(arn).collect();
            return Err(Error::Ambiguous { gateway: gateway.name.clone(), arns }.into());
        }
    };
    let unusable = |problem| Err(Error::Unusable { arn: arn(only), problem }.into());
    if only.scheme() != Some(&LoadBalancerSchemeEnum::Internal) {
        return unusable(
            "it is not internal; set `scheme: internal` in its LoadBalancerConfiguration".into(),
        );
    }
    match (only.state().and_then(|state| state.code()), only.dns_name()) {
        (Some(LoadBalancerStateEnum::Active), Some(hostname)) => {
            Ok(Published { alb_arn: arn(only), alb_hostname: hostname.to_owned() })
        }
        (Some(LoadBalancerStateEnum::Failed), _) => {
            let reason = only.state().and_then(|state| state.reason()).unwrap_or("no reason given");
            unusable(format!(
                "it could not be set up ({reason}); delete it, so that its controller makes another"
            ))
        }
        (state, _) => {
            let state = state.map_or("unknown", LoadBalancerStateEnum::as_str);
            Err(Stop::Pending(format!("load balancer {} to be active; it is {state}", arn(only))))
        }
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_elasticloadbalancingv2::types::LoadBalancerState;

    use super::*;

    fn outcome(scheme: &str, state: &str) -> Resumable<Published, Error> {
        let state = LoadBalancerState::builder().code(state.into()).build();
        let found = LoadBalancer::builder()
            .load_balancer_arn("alb")
            .dns_name("host")
            .scheme(scheme.into())
            .state(state);
        choose(&[found.build()], &Gateway { cluster: "c".into(), name: "ns/g".into(), address: None }, None)
    }

    #[test]
    fn only_an_active_internal_load_balancer_is_published() {
        assert!(outcome("internal", "active").is_ok());
        assert!(
            matches!(outcome("internal", "provisioning"), Err(Stop::Pending(why)) if why.contains("provisioning"))
        );
        assert!(matches!(outcome("internal", "failed"), Err(Stop::Failed(Error::Unusable { .. }))));
        assert!(matches!(outcome("internet-facing", "active"), Err(Stop::Failed(Error::Unusable { .. }))));
    }
}
