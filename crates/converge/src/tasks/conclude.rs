//! The last task of both machines. It runs outside the VPC, so it can report a cluster that is out of reach.

use gco_aws::Aws;
use gco_cfn::properties;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cloud::{self, ExecutionInput, Parameters, Records, metrics};
use crate::error::Class;
use crate::status::{Row, SsmSink, StatusSink};
use crate::{Error, names};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ConcludeEvent {
    last: Last,
    /// The execution's redrive count now, and when this round of its steps began.
    redrives: u64,
    redrives_seen: u64,
}

/// The last step's result, or the error that cut the round short.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Last {
    /// The worker found every step done.
    complete: bool,
    causes: Option<String>,
    deployment_token: Option<String>,
    caught: Option<Caught>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Caught {
    error: String,
    cause: String,
}

impl Last {
    fn failure(&self, input: &ExecutionInput) -> Option<Error> {
        if let Some(Caught { error, cause }) = &self.caught {
            let message = cloud::lambda_message(cause);
            return Some(match Class::named(error) {
                Some(class @ (Class::Superseded | Class::ClusterUnreachable)) => Error::new(class, message),
                Some(_) => Error::new(Class::StepsFailed, message),
                None => Error::new(Class::StepsFailed, format!("{error}: {message}")),
            });
        }
        let vouched = self.complete && self.deployment_token == input.deployment_token;
        let causes = self.causes.as_deref().unwrap_or("no worker vouched for this deployment token");
        (!vouched).then(|| Error::new(Class::StepsFailed, causes))
    }
}

pub(super) async fn conclude(aws: &Aws, event: Value, is_run: bool) -> Result<Value, Error> {
    let input = ExecutionInput::from_event(&event)?;
    let event: ConcludeEvent = properties::from_value(event)?;
    let failure = event.last.failure(&input);
    // A redrive repeats this task with the same input, so only the count tells that somebody asked again.
    if failure.is_some() && event.redrives > event.redrives_seen {
        return Ok(json!({"Outcome": "again"}));
    }
    if is_run && !failure.as_ref().is_some_and(Error::is_superseded) {
        metrics::run_ended(&input.project_name, failure.is_none());
        if let (Some(error), Some(_)) = (&failure, &event.last.caught)
            && let Err(error) = post_interruption(aws, &input, error).await
        {
            tracing::warn!(%error, "the cause was not written to the status");
        }
    }
    failure.map_or_else(|| Ok(json!({"Outcome": "done", "DeploymentToken": input.deployment_token})), Err)
}

/// No worker could record this failure, so it goes on the first phase that has not ended.
async fn post_interruption(aws: &Aws, input: &ExecutionInput, error: &Error) -> Result<(), Error> {
    let deployment = input.deployment();
    Records::new(aws, &deployment)?.ledger().await?.check_current(input.run())?;
    let parameters = Parameters::new(aws, &deployment);
    for name in names::RUN_PHASES {
        let row = parameters.get(name).await?.map(|value| Row::decode(name, &value)).unwrap_or_default();
        let current = (row.epoch, row.run) == (Some(input.epoch), Some(input.generation));
        if !current || !row.is_healthy() {
            let row = Row::new(name, "failed", &error.to_string()).in_run(Some(input.run()));
            SsmSink(parameters).post(&row).await;
            break;
        }
    }
    Ok(())
}
