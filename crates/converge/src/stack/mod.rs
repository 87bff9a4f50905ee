//! The three custom resources of an add-ons stack. They run outside the VPC and never contact the cluster.

mod guard;
mod teardown;
mod trigger;

use std::time::Duration;

use gco_aws::Aws;
use gco_cfn::{Direction, Outcome, Request};
use serde::Deserialize;

pub use self::guard::Guard;
pub use self::teardown::Teardown;
pub(crate) use self::teardown::stop_runs;
pub use self::trigger::Trigger;
use crate::cloud::{Deployment, Ledger, Parameters, StackResource};
use crate::input::or_else;
use crate::status::RunInfo;
use crate::{Error, Input};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// The `DeletionPolicy` property: what deleting the stack does to the add-ons.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum DeletionPolicy {
    /// Remove them.
    #[default]
    Delete,
    /// Leave them in the cluster, for another stack to take over.
    Retain,
}

fn stack_resource(request: &Request) -> StackResource {
    StackResource { stack: request.stack_id.clone(), resource: request.logical_id.clone() }
}

/// Checks the names that every resource has. `RegistryRegion` may be blank.
fn check_names(deployment: &Deployment, registry_region: &str) -> Result<(), Error> {
    crate::input::check_project_name(&deployment.project)?;
    crate::input::check_region("Region", &deployment.region)?;
    crate::input::check_region("RegistryRegion", or_else(registry_region, &deployment.region))
}

/// The state machine of another provider stack that already runs this project, if there is one. That provider's ledger
/// is in its own bucket, so only SSM shows it.
async fn other_provider(
    ledger: &Ledger,
    parameters: &Parameters,
    machine: &str,
) -> Result<Option<String>, Error> {
    if ledger.has_owner() {
        return Ok(None);
    }
    let run = RunInfo::read(parameters).await?.filter(|run| run.generation > 0);
    Ok(run.map(|run| run.state_machine_arn).filter(|other| other != machine))
}

/// As [`Input::check_follows`], but lets a rollback through, which may return to an input that chose nothing.
pub(crate) async fn check_follows(
    aws: &Aws,
    request: &Request,
    input: &Input,
    earlier: &Input,
) -> Result<(), Error> {
    match input.check_follows(earlier) {
        Err(_) if matches!(Direction::of(aws, &request.stack_id).await, Ok(Direction::RollingBack)) => Ok(()),
        checked => checked,
    }
}

/// Names the steps that are still running, for the reason given to CloudFormation if time runs out.
async fn awaited(aws: &Aws, deployment: &Deployment, whole: &str) -> String {
    let report = crate::status::read(aws, deployment).await.unwrap_or_default();
    let running = report.rows.iter().filter(|row| row.status == "running");
    let steps = running.map(|row| format!("{} {}", row.name, row.message));
    crate::text::list([format!("{whole} to end")].into_iter().chain(steps), 5, "; ")
}

/// A transient error must not fail a stack, so it becomes a pending outcome, and the waiter calls again with `state`.
pub(crate) fn retry_if_transient<S>(
    result: Result<Outcome<S>, Error>,
    state: S,
) -> Result<Outcome<S>, gco_cfn::Error> {
    match result {
        Err(error) if error.is_transient() => Ok(Outcome::pending(state, error.to_string(), POLL_INTERVAL)),
        other => Ok(other?),
    }
}
