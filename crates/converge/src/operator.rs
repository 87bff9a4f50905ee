//! What an operator does to a deployed stack's add-ons. None of it needs access to the cluster.

use gco_aws::{Aws, Bucket};
use gco_resume::clock;

use crate::cloud::{Deployment, ExecutionInput, Machine, Parameters, Records, parameter};
pub use crate::cloud::{Verdict, verdict};
use crate::status::RunInfo;
use crate::{Desired, Error, Input};

/// Runs the stored input again, every step or only the named charts, and returns the execution's ARN.
pub async fn replay(aws: &Aws, deployment: &Deployment, only: &[String]) -> Result<String, Error> {
    let parameters = Parameters::new(aws, deployment);
    if parameters.get(parameter::FENCE).await?.is_some() {
        return Err(Error::fenced());
    }
    if !only.is_empty() {
        Desired::load(aws, &stored_input(aws, deployment).await?).await?.check_names(only)?;
    }
    let (input, info) = stored_run(&parameters).await?;
    let name = unique_name("helm-replay");
    let input = ExecutionInput { replay: Some(name.clone()), only: only.to_vec(), ..input };
    Machine::new(aws, info.state_machine_arn).start_or_join(&name, &input.canonical()).await
}

/// What the stack last asked for.
pub async fn stored_input(aws: &Aws, deployment: &Deployment) -> Result<Input, Error> {
    let input = ExecutionInput::load(&Parameters::new(aws, deployment)).await?;
    Records::load_input(aws, &input.input_ref.unwrap_or_default()).await
}

/// The provider's bucket, which has the deployment's records.
pub async fn bucket(aws: &Aws, deployment: &Deployment) -> Result<String, Error> {
    ExecutionInput::load(&Parameters::new(aws, deployment)).await?.bucket()
}

/// The id of the stack that has the deployment. `None` once that has let go of it.
pub async fn owner(aws: &Aws, deployment: &Deployment) -> Result<Option<String>, Error> {
    let ledger = Records::in_bucket(aws, bucket(aws, deployment).await?, deployment).ledger().await?;
    Ok(ledger.owning_stack().filter(|_| ledger.is_claimed()).map(str::to_owned))
}

/// The deployments that a provider's bucket has records of, those that a deleted stack has retained included.
pub async fn deployments(aws: &Aws, bucket: &str) -> Result<Vec<Deployment>, Error> {
    let mut found = Vec::new();
    for key in Bucket::new(aws, bucket).list("addons/").await? {
        let [_, project, region, "ledger.json"] = key.split('/').collect::<Vec<_>>()[..] else { continue };
        let deployment = Deployment { project: project.to_owned(), region: region.to_owned() };
        if Records::in_bucket(aws, bucket.to_owned(), &deployment).ledger().await?.has_owner() {
            found.push(deployment);
        }
    }
    Ok(found)
}

/// Has a worker lift the fence of a teardown that will not be finished, and returns the execution's ARN.
pub async fn lift_fence(aws: &Aws, deployment: &Deployment) -> Result<String, Error> {
    let parameters = Parameters::new(aws, deployment);
    let (input, info) = stored_run(&parameters).await?;
    let machine = Machine::new(aws, info.teardown_state_machine_arn);
    if let Some(name) = parameters.get(parameter::FENCE).await?
        && matches!(verdict(aws, &machine.execution_arn(&name)).await, Ok(Verdict::Running))
    {
        return Err(Error::permanent(format!(
            "teardown {name} is still running; wait for it to end, or stop it"
        )));
    }
    let input = ExecutionInput { lift_fence: Some(true), input_ref: None, ..input };
    machine.start_or_join(&unique_name("helm-unfence"), &input.canonical()).await
}

/// Lets the present or the next stack delete succeed, leaving behind whatever is still in the cluster.
pub async fn abandon(aws: &Aws, deployment: &Deployment) -> Result<(), Error> {
    let parameters = Parameters::new(aws, deployment);
    // A flag left on a healthy deployment would make some later delete leak everything.
    if parameters.get(parameter::FENCE).await?.is_none() {
        return Err(Error::permanent(format!(
            "{} has no teardown to abandon; to delete a stack and keep its add-ons, set DeletionPolicy to Retain",
            deployment.root()
        )));
    }
    parameters.put(parameter::ABANDON, &(clock::now_millis() / 1000).to_string()).await
}

async fn stored_run(parameters: &Parameters) -> Result<(ExecutionInput, RunInfo), Error> {
    let input = ExecutionInput::load(parameters).await?;
    let info = RunInfo::read(parameters).await?;
    Ok((input, info.ok_or_else(|| Error::unreadable(parameters.path(parameter::EXECUTION)))?))
}

pub(crate) fn unique_name(prefix: &str) -> String {
    format!("{prefix}-{}-{:08x}", clock::now_millis(), fastrand::u32(..))
}
