//! The resource `Custom::GaDeregistration`.

use gco_aws::Aws;
use gco_cfn::{Call, Direction, Outcome, Request, Resource};
use gco_endpoint::{Progress, Target};
use serde::Deserialize;

use super::{DeletionPolicy, POLL_INTERVAL, check_names, or_else, retry_if_transient};
use crate::Error;
use crate::cloud::{Deployment, Parameters, Records, parameter};

/// `Custom::GaDeregistration`: its Delete withdraws the endpoint, whatever became of the cluster.
pub struct Guard {
    /// The function's own identity and region.
    pub aws: Aws,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Properties {
    region: String,
    project_name: String,
    #[serde(default)]
    registry_region: String,
    endpoint_group_arn: Option<String>,
    ga_exclusive: Option<bool>,
    deletion_policy: Option<DeletionPolicy>,
}

impl Properties {
    fn deployment(&self) -> Deployment {
        Deployment { project: self.project_name.clone(), region: self.region.clone() }
    }

    fn target(&self) -> Target {
        let mut target =
            Target::new(&self.project_name, &self.region, or_else(&self.registry_region, &self.region));
        target.endpoint_group.clone_from(&self.endpoint_group_arn);
        target.exclusive = self.ga_exclusive.unwrap_or_default();
        target
    }
}

impl Resource for Guard {
    type Properties = Properties;
    type State = ();

    fn validate(&self, _: &Request, properties: &Properties) -> Result<(), gco_cfn::Error> {
        check_names(&properties.deployment(), &properties.registry_region)?;
        Ok(properties.target().validate()?)
    }

    fn physical_id(&self, _: &Request, properties: &Properties) -> String {
        format!("ga-dereg-{}", properties.region)
    }

    async fn create(&self, _: Call<Self>) -> Result<Outcome<()>, gco_cfn::Error> {
        Ok(Outcome::done())
    }

    async fn update(&self, _: Call<Self>) -> Result<Outcome<()>, gco_cfn::Error> {
        Ok(Outcome::done())
    }

    async fn delete(&self, call: Call<Self>) -> Result<Outcome<()>, gco_cfn::Error> {
        retry_if_transient(self.withdraw(&call).await, ())
    }
}

impl Guard {
    async fn withdraw(&self, call: &Call<Self>) -> Result<Outcome<()>, Error> {
        let properties = &call.properties;
        if properties.deletion_policy == Some(DeletionPolicy::Retain) {
            return Ok(Outcome::done());
        }
        // Leave the endpoint if it is another stack's, if it is older than this stack, or if the add-ons are still
        // installed, which means that only this resource's logical id is changing.
        let ledger = Records::new(&self.aws, &properties.deployment())?.ledger().await?;
        if ledger.is_foreign_to(&call.request.stack_id) || ledger.is_claimed() || ledger.spared {
            return Ok(Outcome::done());
        }
        // A create that published nothing is being undone, so any endpoint is older than the stack.
        let record = Parameters::new(&self.aws, &properties.deployment());
        if !ledger.has_owner()
            && record.get(parameter::ENDPOINTS).await?.is_none()
            && matches!(Direction::of(&self.aws, &call.request.stack_id).await, Ok(Direction::RollingBack))
        {
            return Ok(Outcome::done());
        }
        Ok(match gco_endpoint::forget(&self.aws, &properties.target(), call.deadline).await? {
            Progress::Done(()) => Outcome::done(),
            Progress::Pending(awaited) => Outcome::pending((), awaited, POLL_INTERVAL),
        })
    }
}
