//! Compares a stack, its nested stacks and a project's add-ons with what was deployed, and sends one message.

mod cluster;
mod report;
mod stacks;
mod target;

use std::time::Duration;

use gco_aws::{Aws, During};
use gco_cfn::{Error, Task};
use gco_converge::operator;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::report::{Findings, Report};
use crate::stacks::Stacks;
use crate::target::{Target, setting};

/// Time reserved after the checks, so that a check that times out is still reported.
const TIME_TO_REPORT: Duration = Duration::from_secs(20);

/// Runs the checks, starts a repair if asked to, and publishes any findings to `TOPIC_ARN`.
///
/// A check that fails is a finding and not an error, because Lambda would retry an error and send the message twice.
/// This fails only if the event or the settings are invalid, or if the message cannot be published.
pub async fn check(aws: Aws, task: Task) -> Result<Value, Error> {
    let target = Target::read(task.event)?;
    let topic = setting("TOPIC_ARN").ok_or_else(|| Error::new("the function's TOPIC_ARN is not set"))?;
    let time_left = task.deadline.saturating_duration_since(Instant::now());
    let mut report = inspect(&aws, &target, task.deadline - TIME_TO_REPORT.min(time_left / 2)).await;

    if let Some(deployment) = target.deployment(aws.region()).filter(|_| target.repair)
        && !report.cluster.drift.is_empty()
    {
        match operator::replay(&aws, &deployment, &[]).await {
            Ok(execution) => report.repair = Some(execution),
            Err(error) => report.cluster.failures.push(format!("the repair did not start: {error}")),
        }
    }
    tracing::info!(status = report.status(), "checked");
    if let Some(alert) = report.alert(target.name(), aws.region()) {
        let publish = aws_sdk_sns::Client::new(aws.config()).publish().topic_arn(topic);
        Box::pin(publish.subject(alert.subject).message(alert.body).send()).await.during("sns:Publish")?;
    }
    Ok(json!({"Status": report.status(), "Findings": report}))
}

async fn inspect(aws: &Aws, target: &Target, deadline: Instant) -> Report {
    let stacks = Stacks::new(aws, deadline);
    // A deployment under way differs from its template by design, and is about to start a run.
    if let Some(stack) = &target.stack
        && stacks.is_changing(stack).await
    {
        return Report {
            stacks: Findings::skipped(format!("{stack} is being changed")),
            ..Report::default()
        };
    }
    let of_stacks = async {
        match &target.stack {
            Some(stack) => stacks.check(stack).await,
            None => Findings::default(),
        }
    };
    let of_cluster = async {
        match target.deployment(aws.region()) {
            Some(deployment) => cluster::check(aws, &deployment, deadline).await,
            None => Findings::default(),
        }
    };
    let (stacks, cluster) = tokio::join!(Box::pin(of_stacks), Box::pin(of_cluster));
    Report { stacks, cluster, repair: None }
}

/// The work's result, with a failure or the deadline as text for the message.
async fn within<T>(deadline: Instant, work: impl Future<Output = Result<T, Error>>) -> Result<T, String> {
    match tokio::time::timeout_at(deadline, work).await {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err("not finished before the function's timeout".to_owned()),
    }
}
