//! The resource `Custom::HelmTeardown`.

use gco_aws::Aws;
use gco_cfn::properties::Timeout;
use gco_cfn::{Call, Direction, Outcome, Request, Resource};
use gco_resume::clock;
use serde::Deserialize;

use super::{
    DeletionPolicy, POLL_INTERVAL, awaited, check_names, or_else, other_provider, retry_if_transient,
    stack_resource,
};
use crate::cloud::{
    self, Deployment, ExecutionInput, Ledger, Machine, Parameters, Reason, Records, TeardownDecision,
    Verdict, parameter,
};
use crate::error::Class;
use crate::{Error, input};

/// `Custom::HelmTeardown`: its Delete removes the add-ons, and answers when they are gone.
pub struct Teardown {
    /// The function's own identity and region.
    pub aws: Aws,
}

/// Other properties are accepted and ignored: what to remove is in the cluster's inventory.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Properties {
    cluster_name: String,
    region: String,
    project_name: String,
    #[serde(default)]
    registry_region: String,
    endpoint_group_arn: Option<String>,
    deletion_policy: Option<DeletionPolicy>,
    delete_timeout: Option<Timeout>,
}

impl Properties {
    fn deployment(&self) -> Deployment {
        Deployment { project: self.project_name.clone(), region: self.region.clone() }
    }
}

/// The execution, once it has been started.
type Started = Option<String>;

impl Resource for Teardown {
    type Properties = Properties;
    type State = Started;

    fn validate(&self, _: &Request, properties: &Properties) -> Result<(), gco_cfn::Error> {
        input::check_cluster_name(&properties.cluster_name)?;
        Ok(check_names(&properties.deployment(), &properties.registry_region)?)
    }

    fn physical_id(&self, _: &Request, _: &Properties) -> String {
        "helm-teardown".to_owned()
    }

    async fn create(&self, call: Call<Self>) -> Result<Outcome<Started>, gco_cfn::Error> {
        let resource = stack_resource(&call.request);
        let records = Records::new(&self.aws, &call.properties.deployment())?;
        let added = records.update(|ledger| {
            ledger.check_not_clearing(clock::now_millis())?;
            ledger.add_teardown(&resource);
            Ok(Outcome::done())
        });
        retry_if_transient(added.await, None)
    }

    async fn update(&self, _: Call<Self>) -> Result<Outcome<Started>, gco_cfn::Error> {
        Ok(Outcome::done())
    }

    async fn delete(&self, call: Call<Self>) -> Result<Outcome<Started>, gco_cfn::Error> {
        let deployment = call.properties.deployment();
        let deletion = Deletion {
            aws: &self.aws,
            properties: &call.properties,
            records: Records::new(&self.aws, &deployment)?,
            parameters: Parameters::new(&self.aws, &deployment),
            machine: Machine::new(&self.aws, cloud::setting("TEARDOWN_STATE_MACHINE_ARN")?),
        };
        let started = call.state.flatten();
        let outcome = match &started {
            None => deletion.start(&call.request).await,
            Some(execution) => deletion.poll(execution).await,
        };
        retry_if_transient(outcome, started)
    }
}

/// Stops the running convergences of one deployment, or of all, and returns how many there were.
pub(crate) async fn stop_runs(aws: &Aws, deployment: Option<&Deployment>) -> Result<usize, Error> {
    let machine = Machine::new(aws, cloud::setting("INSTALL_STATE_MACHINE_ARN")?);
    machine.stop_running(deployment, "superseded by a teardown").await
}

struct Deletion<'a> {
    aws: &'a Aws,
    properties: &'a Properties,
    records: Records,
    parameters: Parameters,
    machine: Machine,
}

impl Deletion<'_> {
    async fn start(&self, request: &Request) -> Result<Outcome<Started>, Error> {
        let Properties { cluster_name, region, project_name, registry_region, .. } = self.properties;
        self.records.recover(&self.parameters, Some(&request.stack_id)).await?;
        let (resource, reason) = (stack_resource(request), self.reason(request).await?);
        let decided =
            self.records.update(|ledger| Ok((ledger.remove_teardown(&resource, reason), ledger.clone())));
        let run = match decided.await? {
            (TeardownDecision::TornDown, ledger) => ledger.run,
            (TeardownDecision::Spared, ledger) => return self.spare(&ledger).await,
            (TeardownDecision::Untouched, _) => {
                tracing::info!("the add-ons stay: they are retained, or another resource answers for them");
                return Ok(Outcome::done());
            }
        };
        let name = format!("helm-delete-{}", request.digest());
        self.parameters.put(parameter::FENCE, &name).await?;
        stop_runs(self.aws, Some(&self.properties.deployment())).await?;
        if self.is_abandoned().await? || self.cluster_is_gone().await? {
            return self.finish().await;
        }
        let execution_input = ExecutionInput {
            cluster_name: cluster_name.clone(),
            region: region.clone(),
            registry_region: or_else(registry_region, region).to_owned(),
            project_name: project_name.clone(),
            epoch: run.epoch,
            generation: run.generation,
            endpoint_group_arn: self.properties.endpoint_group_arn.clone(),
            delete_timeout_seconds: self.properties.delete_timeout.map(|timeout| timeout.0.as_secs()),
            undoing: reason == Reason::Rollback,
            stack_id: Some(request.stack_id.clone()),
            ..ExecutionInput::default()
        };
        let execution = self.machine.start_or_join(&name, &execution_input.canonical()).await?;
        Ok(Outcome::pending(Some(execution.clone()), execution, POLL_INTERVAL))
    }

    async fn reason(&self, request: &Request) -> Result<Reason, Error> {
        if self.properties.deletion_policy == Some(DeletionPolicy::Retain) {
            return Ok(Reason::Retain);
        }
        let ledger = self.records.ledger().await?;
        // Another provider runs the project, so this stack's Create was refused. Treat its Delete as a rollback,
        // which removes nothing that was there before.
        if self.is_another_providers(&ledger).await? {
            return Ok(Reason::Rollback);
        }
        match Direction::of(self.aws, &request.stack_id).await {
            Ok(Direction::RollingBack) => Ok(Reason::Rollback),
            Ok(_) => Ok(Reason::Delete),
            // The add-ons are older than the stack: a delete removes all of them and a rollback none, so do not guess.
            Err(error) if ledger.inherited => Err(Error::permanent(error)),
            Err(error) => {
                tracing::warn!(%error, "what was only taken over stays");
                Ok(Reason::Rollback)
            }
        }
    }

    async fn is_another_providers(&self, ledger: &Ledger) -> Result<bool, Error> {
        let machine = cloud::setting("INSTALL_STATE_MACHINE_ARN")?;
        Ok(other_provider(ledger, &self.parameters, &machine).await?.is_some())
    }

    async fn spare(&self, ledger: &Ledger) -> Result<Outcome<Started>, Error> {
        tracing::info!("the add-ons stay: this stack installed none, or took them over");
        stop_runs(self.aws, Some(&self.properties.deployment())).await?;
        // Keep the records if any add-ons stay. The ledger tells the guard that the endpoint is not this stack's.
        if ledger.reached || self.is_another_providers(ledger).await? {
            return Ok(Outcome::done());
        }
        let erase = async { if ledger.has_owner() { self.erase_parameters().await } else { Ok(()) } };
        self.records.clear(|latest| latest.run == ledger.run && !latest.reached, erase).await?;
        Ok(Outcome::done())
    }

    async fn poll(&self, execution: &str) -> Result<Outcome<Started>, Error> {
        if self.is_abandoned().await? {
            self.machine.stop(execution, "abandoned by an operator").await?;
            return self.finish().await;
        }
        match cloud::verdict(self.aws, execution).await? {
            Verdict::Running => {
                let awaited = awaited(self.aws, &self.properties.deployment(), "the teardown").await;
                Ok(Outcome::pending(Some(execution.to_owned()), awaited, POLL_INTERVAL))
            }
            Verdict::Succeeded => self.finish().await,
            Verdict::Failed { error, cause } => {
                let never_began =
                    matches!(Class::named(&error), Some(Class::ClusterUnreachable | Class::Superseded));
                if (never_began && !self.records.ledger().await?.reached) || self.cluster_is_gone().await? {
                    return self.finish().await;
                }
                Err(Error::permanent(format!(
                    "{cause}. Delete the stack again to resume, or run `gco addons abandon` first to leave the rest behind"
                )))
            }
        }
    }

    async fn is_abandoned(&self) -> Result<bool, Error> {
        Ok(self.parameters.get(parameter::ABANDON).await?.is_some())
    }

    async fn cluster_is_gone(&self) -> Result<bool, Error> {
        Ok(gco_eks::is_gone(&self.aws.in_region(&self.properties.region), &self.properties.cluster_name)
            .await?)
    }

    async fn finish(&self) -> Result<Outcome<Started>, Error> {
        self.records.clear(|ledger| ledger.closed, self.erase_parameters()).await?;
        Ok(Outcome::done())
    }

    /// The registered endpoints stay for the guard, which needs them to deregister.
    async fn erase_parameters(&self) -> Result<(), Error> {
        let last = [parameter::ABANDON, parameter::FENCE].map(str::to_owned);
        let mut names: Vec<_> = self.parameters.list().await?.into_keys().collect();
        names.retain(|name| name != parameter::ENDPOINTS && !last.contains(name));
        self.parameters.delete_all(&names).await?;
        self.parameters.delete_all(&last).await
    }
}
