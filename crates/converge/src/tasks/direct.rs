//! Actions invoked on their own, with their input in the event.

use std::sync::Arc;

use gco_aws::Aws;
use gco_k8s::Progress;
use serde_json::Value;
use tokio::time::Instant;

use super::{Action, Order};
use crate::cloud::{Parameters, optional_setting};
use crate::installed::Installed;
use crate::status::{Board, Silent, SsmBoard};
use crate::steps::{DEFAULT_DELETE_TIMEOUT, Job, endpoint};
use crate::{Desired, Engine, Error, Input, desired, gateway, input};

const DEFAULT_PROJECT: &str = "gco";
const DEFAULT_REGISTRY_REGION: &str = "us-east-2";

/// An input given inline, completed from the function's environment.
pub(crate) struct Inline {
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
        fill(&mut input.registry_region, Some(DEFAULT_REGISTRY_REGION.to_owned()));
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
        let board: Arc<dyn Board> = match self.reports {
            true => Arc::new(SsmBoard(Parameters::new(&aws, &self.input.deployment()))),
            false => Arc::new(Silent),
        };
        Engine::new(&self.input.project_name, cluster, Some(aws), board)
    }

    pub async fn publish(&self, aws: &Aws, deadline: Instant) -> Result<Progress<Value>, Error> {
        let name = self.input.gateway.as_deref().unwrap_or(gateway::DEFAULT);
        self.engine(aws, deadline).await?.perform(&Job::Publish(&self.input, Some(name)), deadline).await
    }
}

pub(super) async fn work(aws: &Aws, order: &Order, event: &Value, deadline: Instant) -> Result<Value, Error> {
    let mut inline = Inline::read(aws, event)?;
    inline.input.enabled_charts.get_or_insert_default();
    let progress = match order.action {
        Action::PublishGatewayEndpoint => Box::pin(inline.publish(aws, deadline)).await?,
        Action::CleanupGatewayEndpoint => {
            let cleaned = gco_endpoint::cleanup(aws, &desired::target(&inline.input), deadline).await?;
            endpoint::progress(cleaned).map(|()| endpoint::cleaned_up(&inline.input))
        }
        _ => Box::pin(in_cluster(aws, order, &inline, deadline)).await?,
    };
    match progress {
        Progress::Done(result) => Ok(result),
        Progress::Pending(awaited) => {
            Err(Error::transient(format!("not finished; invoke it again to go on: {awaited}")))
        }
    }
}

async fn in_cluster(
    aws: &Aws,
    order: &Order,
    inline: &Inline,
    deadline: Instant,
) -> Result<Progress<Value>, Error> {
    let desired = Desired::load(aws, &inline.input).await?;
    let job = match order.action {
        Action::ApplyManifests => Job::Apply(&desired, order.phase()),
        Action::ValidateManifests => Job::ValidateManifests(&desired),
        Action::ValidateReleases => Job::ValidateReleases(&desired),
        Action::QuiesceHealthMonitor => {
            Job::Quiesce(Some(desired.endpoint_writers()), DEFAULT_DELETE_TIMEOUT)
        }
        Action::DeleteGatewayResources => Job::DeleteGateway(DEFAULT_DELETE_TIMEOUT),
        Action::InstallChart | Action::UninstallChart => {
            let name = order
                .chart
                .as_deref()
                .ok_or_else(|| Error::lasting("Chart: name a release of the catalog"))?;
            match desired.entry(name)? {
                entry if entry.enabled && order.action == Action::InstallChart => {
                    Job::Install(&desired, entry)
                }
                entry => Job::Uninstall(Some(&desired), name, Some(Installed::of(entry))),
            }
        }
        _ => return Err(order.misdirected()),
    };
    inline.engine(aws, deadline).await?.perform(&job, deadline).await
}
