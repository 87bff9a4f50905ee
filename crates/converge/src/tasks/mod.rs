//! Events with an `Action`: the machines' tasks, and the same actions invoked directly.
//!
//! An event that names its `Execution` is a machine's. Its outcome is recorded in the run's state, and returned as
//! data.
//! Any other event is a single action: it carries its own input, gets the action's full result, and fails by raising.

mod conclude;
mod machine;
pub(crate) mod request;

use gco_aws::Aws;
use gco_cfn::Task;
use serde_json::{Value, json};

use self::request::TaskRequest;
use crate::cloud::ExecutionInput;
use crate::compat::direct;
use crate::steps::Action;
pub use crate::steps::Worker;
use crate::{Error, stack};

/// Serves one of a worker's tasks.
pub async fn work(worker: Worker, aws: Aws, task: Task) -> Result<Value, gco_cfn::Error> {
    let serve = async {
        let request = TaskRequest::read(&task.event)?;
        match &request.execution {
            _ if request.action.worker() != Some(worker) => Err(request.misdirected()),
            Some(execution) => {
                machine::work(
                    &aws,
                    &request,
                    execution,
                    ExecutionInput::from_event(&task.event)?,
                    task.deadline,
                )
                .await
            }
            None => direct::work(&aws, &request, &task.event, task.deadline).await,
        }
    };
    Box::pin(serve).await.map_err(Error::into_task_error)
}

/// Serves the tasks of the functions outside the VPC.
pub async fn respond(aws: Aws, task: Task) -> Result<Value, gco_cfn::Error> {
    let serve = async {
        // The drain has always been asked for with an empty event.
        if task.event == json!({}) {
            return Ok(json!({"StoppedExecutions": stack::stop_runs(&aws, None).await?}));
        }
        if task.event["source"] == "aws.states" {
            return conclude::conclude_stopped(&aws, &task.event["detail"]).await;
        }
        let request = TaskRequest::read(&task.event)?;
        match request.action {
            Action::ConcludeRun => conclude::conclude(&aws, task.event, true).await,
            Action::ConcludeTeardown => conclude::conclude(&aws, task.event, false).await,
            Action::DrainInstallExecutions => {
                let deployment = request
                    .execution
                    .map(|_| ExecutionInput::from_event(&task.event))
                    .transpose()?
                    .map(|it| it.deployment());
                Ok(json!({"StoppedExecutions": stack::stop_runs(&aws, deployment.as_ref()).await?}))
            }
            _ => Err(request.misdirected()),
        }
    };
    Box::pin(serve).await.map_err(Error::into_task_error)
}
