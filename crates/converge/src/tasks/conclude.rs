//! The last task of both machines. It runs outside the VPC, so it can report a cluster that is out of reach.

use gco_aws::Aws;
use gco_cfn::properties;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cloud::{self, ExecutionInput, Parameters, Records, metrics};
use crate::error::Class;
use crate::history::recording::{self, Ending};
use crate::history::{self, Outcome, StepChange};
use crate::status::{self, Row, SsmSink, StatusSink};
use crate::{Error, names};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ConcludeEvent {
    execution: String,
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
    changes: Vec<StepChange>,
    failed_steps: Vec<String>,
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
    history::tag_log(&input);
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
    if is_run {
        let outcome = match &failure {
            None => Outcome::Succeeded,
            Some(error) if error.is_superseded() => Outcome::Superseded,
            Some(_) => Outcome::Failed,
        };
        let Last { changes, mut failed_steps, caught, .. } = event.last;
        if caught.is_some() {
            failed_steps = failed_rows(aws, &input).await;
        }
        tracing::info!(outcome = outcome.as_str(), "run ended");
        let ending = Ending { input: &input, execution: &event.execution, outcome, changes, failed_steps };
        recording::ended(aws, &ending).await;
    }
    failure.map_or_else(|| Ok(json!({"Outcome": "done", "DeploymentToken": input.deployment_token})), Err)
}

/// Serves Step Functions' own event about an execution that was stopped or timed out, and so never concluded.
pub(super) async fn conclude_stopped(aws: &Aws, detail: &Value) -> Result<Value, Error> {
    let text = |key| detail[key].as_str().unwrap_or_default();
    let input = ExecutionInput::from_event(&serde_json::from_str(text("input")).unwrap_or_default())?;
    history::tag_log(&input);
    tracing::info!(outcome = Outcome::Stopped.as_str(), "run ended");
    let ending = Ending {
        input: &input,
        execution: text("executionArn"),
        outcome: Outcome::Stopped,
        changes: Vec::new(),
        failed_steps: failed_rows(aws, &input).await,
    };
    recording::ended(aws, &ending).await;
    Ok(json!({"Outcome": "done"}))
}

/// The failed steps of an attempt that ended before any worker could list them.
async fn failed_rows(aws: &Aws, input: &ExecutionInput) -> Vec<String> {
    let rows = status::read(aws, &input.deployment()).await.unwrap_or_default().rows.into_iter();
    let failed = rows.filter(|row| row.status == "failed" && is_of(row, input));
    failed.map(|row| row.name).collect()
}

fn is_of(row: &Row, input: &ExecutionInput) -> bool {
    (row.epoch, row.run) == (Some(input.epoch), Some(input.generation))
}

/// No worker could record this failure, so it goes on the first phase that has not ended.
async fn post_interruption(aws: &Aws, input: &ExecutionInput, error: &Error) -> Result<(), Error> {
    let deployment = input.deployment();
    Records::new(aws, &deployment)?.ledger().await?.check_current(input.run())?;
    let parameters = Parameters::new(aws, &deployment);
    for name in names::RUN_PHASES {
        let row = parameters.get(name).await?.map(|value| Row::decode(name, &value)).unwrap_or_default();
        if !is_of(&row, input) || !row.is_healthy() {
            let row = Row::new(name, "failed", &error.to_string()).in_run(Some(input.run()));
            SsmSink(parameters).post(&row).await;
            break;
        }
    }
    Ok(())
}
