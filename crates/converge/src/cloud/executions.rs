//! Starts, stops and describes Step Functions executions.

use aws_sdk_sfn::Client;
use aws_sdk_sfn::operation::describe_execution::DescribeExecutionOutput;
use aws_sdk_sfn::types::ExecutionStatus;
use gco_aws::{Arn, Aws, During, NoneIf};
use serde_json::Value;

use super::{Deployment, ExecutionInput};
use crate::Error;

const ATTEMPTS_PER_NAME: u32 = 100;

/// The status of an execution.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is running, or about to be redriven.
    Running,
    /// Every step succeeded.
    Succeeded,
    /// It failed, timed out or was stopped.
    Failed {
        /// The error type that a task raised, or else the execution's status.
        error: String,
        /// The message for the user.
        cause: String,
    },
}

impl Verdict {
    fn of(execution: &DescribeExecutionOutput) -> Self {
        let error = execution.error().unwrap_or(execution.status().as_str()).to_owned();
        match execution.status() {
            ExecutionStatus::Running | ExecutionStatus::PendingRedrive => Self::Running,
            ExecutionStatus::Succeeded => Self::Succeeded,
            _ => {
                Self::Failed { cause: execution.cause().map_or_else(|| error.clone(), lambda_message), error }
            }
        }
    }
}

/// The message inside the JSON that Step Functions keeps for a function's error.
pub(crate) fn lambda_message(cause: &str) -> String {
    let fields = serde_json::from_str::<Value>(cause).unwrap_or_default();
    fields.get("errorMessage").and_then(Value::as_str).unwrap_or(cause).to_owned()
}

fn client(aws: &Aws, arn: &str) -> Client {
    let region = Arn::parse(arn).map_or(aws.region(), |arn| arn.region);
    Client::new(aws.in_region(region).config())
}

async fn describe(client: &Client, arn: &str) -> Result<Option<DescribeExecutionOutput>, Error> {
    let call = client.describe_execution().execution_arn(arn);
    let answer = Box::pin(call.send()).await.during("states:DescribeExecution");
    Ok(answer.none_if("ExecutionDoesNotExist").map_err(|error| error.about(arn))?)
}

/// How an execution stands. One that was only just started may not be visible yet: that error is transient.
pub async fn verdict(aws: &Aws, execution_arn: &str) -> Result<Verdict, Error> {
    let execution = describe(&client(aws, execution_arn), execution_arn).await?;
    execution
        .as_ref()
        .map(Verdict::of)
        .ok_or_else(|| Error::transient(format!("{execution_arn} was not found")))
}

pub(crate) struct Machine {
    client: Client,
    pub arn: String,
}

impl Machine {
    pub fn new(aws: &Aws, arn: String) -> Self {
        Self { client: client(aws, &arn), arn }
    }

    pub fn execution_arn(&self, name: &str) -> String {
        format!("{}:{name}", self.arn.replacen(":stateMachine:", ":execution:", 1))
    }

    /// Starts an execution under `name`, or joins the one that has it, if that has the same input and has
    /// not failed. Otherwise tries `name-1`, `name-2` and so on.
    pub async fn start_or_join(&self, name: &str, input: &str) -> Result<String, Error> {
        for attempt in 0..ATTEMPTS_PER_NAME {
            let name = if attempt == 0 { name.to_owned() } else { format!("{name}-{attempt}") };
            let call = self.client.start_execution().state_machine_arn(&self.arn).name(&name).input(input);
            match Box::pin(call.send()).await.during("states:StartExecution") {
                Ok(started) => return Ok(started.execution_arn),
                Err(error) if error.has_code("ExecutionAlreadyExists") => {}
                Err(error) => return Err(error.about(&self.arn).into()),
            }
            let arn = self.execution_arn(&name);
            let joinable = |earlier: DescribeExecutionOutput| {
                same_json(earlier.input().unwrap_or_default(), input)
                    && !matches!(Verdict::of(&earlier), Verdict::Failed { .. })
            };
            // If it cannot be described yet, a duplicate of this request started it a moment ago.
            if describe(&self.client, &arn).await?.is_none_or(joinable) {
                return Ok(arn);
            }
        }
        Err(Error::permanent(format!(
            "{name} has already been tried {ATTEMPTS_PER_NAME} times; send a new request"
        )))
    }

    /// Succeeds too if the execution has ended or is gone.
    pub async fn stop(&self, execution_arn: &str, cause: &str) -> Result<(), Error> {
        let call = self.client.stop_execution().execution_arn(execution_arn).error("Stopped").cause(cause);
        let Err(error) = Box::pin(call.send()).await.during("states:StopExecution") else { return Ok(()) };
        match describe(&self.client, execution_arn).await? {
            Some(execution) if Verdict::of(&execution) == Verdict::Running => {
                Err(error.about(execution_arn).into())
            }
            _ => Ok(()),
        }
    }

    /// Stops the running executions of one deployment, or of all, and returns how many there were.
    pub async fn stop_running(&self, deployment: Option<&Deployment>, cause: &str) -> Result<usize, Error> {
        let call = self.client.list_executions().state_machine_arn(&self.arn);
        let mut listed =
            call.status_filter(ExecutionStatus::Running).max_results(100).into_paginator().items().send();
        // Stopping changes the listing, so read all of it first.
        let mut running = Vec::new();
        while let Some(execution) = listed.next().await {
            running.push(execution.during("states:ListExecutions")?.execution_arn);
        }
        let mut stopped = 0;
        for arn in running {
            let input = describe(&self.client, &arn).await?.and_then(|execution| execution.input);
            let input = input.and_then(|input| serde_json::from_str::<ExecutionInput>(&input).ok());
            if deployment.is_none() || input.map(|input| input.deployment()).as_ref() == deployment {
                self.stop(&arn, cause).await?;
                stopped += 1;
            }
        }
        Ok(stopped)
    }
}

fn same_json(left: &str, right: &str) -> bool {
    serde_json::from_str::<Value>(left).ok() == serde_json::from_str::<Value>(right).ok()
}
