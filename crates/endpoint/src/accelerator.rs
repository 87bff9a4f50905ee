//! The calls to Global Accelerator.

use aws_sdk_globalaccelerator::Client;
use aws_sdk_globalaccelerator::types::{
    AcceleratorStatus, EndpointConfiguration, EndpointDescription, EndpointGroup, EndpointIdentifier,
    HealthCheckProtocol,
};
use gco_aws::{Aws, During, NoneIf};

use crate::plan::{Change, HEALTH_CHECK_PORT};
use crate::{Error, HealthCheck};

/// Global Accelerator serves its API only in this region, wherever the endpoints are.
const API_REGION: &str = "us-west-2";
const WEIGHT: i32 = 100;
const GROUP_NOT_FOUND: &str = "EndpointGroupNotFoundException";

/// One endpoint group.
pub(crate) struct Group<'a> {
    client: Client,
    arn: &'a str,
}

impl<'a> Group<'a> {
    pub(crate) fn new(aws: &Aws, arn: &'a str) -> Self {
        Self { client: Client::new(aws.in_region(API_REGION).config()), arn }
    }

    pub(crate) async fn describe(&self) -> Result<Option<EndpointGroup>, Error> {
        let answer =
            Box::pin(self.client.describe_endpoint_group().endpoint_group_arn(self.arn).send()).await;
        let answer =
            answer.during("globalaccelerator:DescribeEndpointGroup").map_err(|error| error.about(self.arn));
        Ok(answer.none_if(GROUP_NOT_FOUND)?.and_then(|found| found.endpoint_group))
    }

    /// Whether the accelerator has finished deploying, or is gone.
    pub(crate) async fn is_deployed(&self) -> Result<bool, Error> {
        let arn = self.accelerator();
        let answer = Box::pin(self.client.describe_accelerator().accelerator_arn(arn).send()).await;
        let answer = answer.during("globalaccelerator:DescribeAccelerator").map_err(|error| error.about(arn));
        let accelerator = answer.none_if("AcceleratorNotFoundException")?.and_then(|found| found.accelerator);
        Ok(accelerator.is_none_or(|accelerator| accelerator.status == Some(AcceleratorStatus::Deployed)))
    }

    pub(crate) fn accelerator(&self) -> &str {
        self.arn.split_once("/listener/").map_or(self.arn, |(accelerator, _)| accelerator)
    }

    /// Makes one change. If the group was deleted after `seen` was read, this succeeds, and the next read finds it
    /// missing.
    pub(crate) async fn apply(&self, change: &Change<'_>, seen: &EndpointGroup) -> Result<(), Error> {
        let answer = match change {
            Change::Add(load_balancer) => self.add(load_balancer).await,
            Change::Remove(endpoints) => self.remove(endpoints).await,
            Change::SetHealthCheck(check) => self.set_health_check(check, seen).await,
        };
        Ok(answer.map_err(|error| error.about(self.arn)).none_if(GROUP_NOT_FOUND).map(drop)?)
    }

    async fn add(&self, load_balancer: &str) -> Result<(), gco_aws::Error> {
        tracing::info!(group = self.arn, load_balancer, "adding an endpoint");
        let endpoint = EndpointConfiguration::builder().endpoint_id(load_balancer).weight(WEIGHT);
        let endpoint = endpoint.client_ip_preservation_enabled(true).build();
        let call = self.client.add_endpoints().endpoint_group_arn(self.arn).endpoint_configurations(endpoint);
        Box::pin(call.send()).await.during("globalaccelerator:AddEndpoints").map(drop)
    }

    async fn remove(&self, endpoints: &[&EndpointDescription]) -> Result<(), gco_aws::Error> {
        let identifiers = endpoints.iter().filter_map(|endpoint| {
            tracing::info!(group = self.arn, endpoint = endpoint.endpoint_id(), "removing an endpoint");
            let identifier = EndpointIdentifier::builder().set_endpoint_id(endpoint.endpoint_id.clone());
            identifier
                .set_client_ip_preservation_enabled(endpoint.client_ip_preservation_enabled)
                .build()
                .ok()
        });
        let call = self.client.remove_endpoints().endpoint_group_arn(self.arn);
        let call = call.set_endpoint_identifiers(Some(identifiers.collect()));
        Box::pin(call.send()).await.during("globalaccelerator:RemoveEndpoints").map(drop)
    }

    /// Sends the group's other settings back unchanged, because `UpdateEndpointGroup` does not document what happens
    /// to omitted ones.
    async fn set_health_check(
        &self,
        check: &HealthCheck,
        seen: &EndpointGroup,
    ) -> Result<(), gco_aws::Error> {
        tracing::info!(group = self.arn, "setting the health check");
        let endpoints = seen.endpoint_descriptions().iter().map(|endpoint| {
            EndpointConfiguration::builder()
                .set_endpoint_id(endpoint.endpoint_id.clone())
                .set_weight(endpoint.weight)
                .set_client_ip_preservation_enabled(endpoint.client_ip_preservation_enabled)
                .build()
        });
        let call = (self.client.update_endpoint_group().endpoint_group_arn(self.arn))
            .set_endpoint_configurations(Some(endpoints.collect()))
            .set_traffic_dial_percentage(seen.traffic_dial_percentage)
            .set_port_overrides(seen.port_overrides.clone())
            .health_check_protocol(HealthCheckProtocol::Https)
            .health_check_port(HEALTH_CHECK_PORT)
            .health_check_path(&check.path)
            .health_check_interval_seconds(check.interval_seconds)
            .threshold_count(check.threshold);
        Box::pin(call.send()).await.during("globalaccelerator:UpdateEndpointGroup").map(drop)
    }
}
