//! Reads the event of a single action, and dispatches it.

use std::sync::Arc;

use gco_aws::{Aws, Partition};
use gco_resume::Stop;
use serde_json::Value;
use tokio::time::Instant;

use super::actions::Actions;
use super::results;
use crate::cloud::{Parameters, optional_setting};
use crate::status::{Silent, SsmSink, StatusSink};
use crate::steps::Action;
use crate::tasks::request::TaskRequest;
use crate::{Desired, Engine, Error, Input, Resumable, desired, gateway, input};

const DEFAULT_PROJECT: &str = "gco";

/// GCO's default, where the partition has it. Credentials are valid in one partition only.
fn default_registry_region(callers: &str) -> &str {
    if Partition::of_region(callers) == Partition::COMMERCIAL { "us-east-2" } else { callers }
}

/// An input given inline, completed from the function's environment.
pub(super) struct Inline {
    pub input: Input,
    /// Rows are written only for a project that was named.
    reports: bool,
}

impl Inline {
    pub fn read(aws: &Aws, event: &Value) -> Result<Self, Error> {
        let mut input = Input::from_event(event.as_object().unwrap_or(&serde_json::Map::new()))?;
        let fill = |field: &mut String, fallback: Option<String>| {
            if field.is_empty() {
                *field = fallback.unwrap_or_default();
            }
        };
        fill(&mut input.cluster_name, optional_setting("CLUSTER_NAME"));
        fill(&mut input.region, optional_setting("REGION").or(Some(aws.region().to_owned())));
        fill(&mut input.project_name, optional_setting("PROJECT_NAME"));
        let reports = !input.project_name.is_empty();
        fill(&mut input.project_name, Some(DEFAULT_PROJECT.to_owned()));
        fill(&mut input.registry_region, event["GlobalRegion"].as_str().map(str::to_owned));
        fill(&mut input.registry_region, Some(default_registry_region(aws.region()).to_owned()));
        input.mirror = input.mirror.or_else(desired::provider_mirror);
        input::check_project_name(&input.project_name)?;
        input::check_region("Region", &input.region)?;
        Ok(Self { input, reports })
    }

    pub fn unreported(self) -> Self {
        Self { reports: false, ..self }
    }

    pub async fn engine(&self, aws: &Aws, deadline: Instant) -> Result<Engine, Error> {
        input::check_cluster_name(&self.input.cluster_name)?;
        let aws = aws.in_region(&self.input.region);
        let cluster = gco_eks::connect(&aws, &self.input.cluster_name, deadline).await?;
        let sink: Arc<dyn StatusSink> = match self.reports {
            true => Arc::new(SsmSink(Parameters::new(&aws, &self.input.deployment()))),
            false => Arc::new(Silent),
        };
        Engine::new(&self.input.project_name, cluster, Some(aws), sink)
    }

    pub async fn actions(&self, aws: &Aws, deadline: Instant) -> Result<Actions, Error> {
        Ok(Actions { engine: self.engine(aws, deadline).await?, deadline })
    }

    pub async fn publish(&self, aws: &Aws, deadline: Instant) -> Resumable<Value> {
        let gateway = self.input.gateway.as_deref().unwrap_or(gateway::DEFAULT);
        self.actions(aws, deadline).await?.publish(&self.input, gateway).await
    }
}

pub(crate) async fn work(
    aws: &Aws,
    request: &TaskRequest,
    event: &Value,
    deadline: Instant,
) -> Result<Value, Error> {
    Box::pin(dispatch(aws, request, event, deadline)).await.map_err(|stop| match stop {
        Stop::Pending(awaited) => {
            Error::transient(format!("not finished; invoke it again to go on: {awaited}"))
        }
        Stop::Failed(error) => error,
    })
}

async fn dispatch(aws: &Aws, request: &TaskRequest, event: &Value, deadline: Instant) -> Resumable<Value> {
    let mut inline = Inline::read(aws, event)?;
    inline.input.enabled_charts.get_or_insert_default();
    if request.action == Action::PublishGatewayEndpoint {
        return inline.publish(aws, deadline).await;
    }
    if request.action == Action::CleanupGatewayEndpoint {
        gco_endpoint::cleanup(aws, &desired::target(&inline.input), deadline).await?.done()?;
        return Ok(results::cleaned_up(&inline.input));
    }
    // The cluster is contacted only once the event is known to be good.
    let (desired, actions) = (&Desired::load(aws, &inline.input).await?, inline.actions(aws, deadline));
    match request.action {
        Action::ApplyManifests => actions.await?.apply(desired, request.phase()).await,
        Action::ValidateManifests => actions.await?.validate_manifests(desired).await,
        Action::ValidateReleases => actions.await?.validate_releases(desired).await,
        Action::QuiesceHealthMonitor => actions.await?.quiesce(desired).await,
        Action::DeleteGatewayResources => actions.await?.delete_gateway().await,
        Action::InstallChart | Action::UninstallChart => {
            let unnamed = || Error::permanent("Chart: name a release of the catalog");
            let entry = desired.entry(request.chart.as_deref().ok_or_else(unnamed)?)?;
            match entry.enabled && request.action == Action::InstallChart {
                true => actions.await?.install(desired, entry).await,
                false => actions.await?.uninstall(desired, entry).await,
            }
        }
        _ => Err(request.misdirected().into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_registry_region_is_in_the_callers_partition() {
        let defaults = ["eu-west-1", "cn-north-1", "us-gov-west-1"].map(default_registry_region);
        assert_eq!(defaults, ["us-east-2", "cn-north-1", "us-gov-west-1"]);
    }
}
