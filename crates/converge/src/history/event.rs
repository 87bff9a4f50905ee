//! Publishes the end of a run to EventBridge.

use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use gco_aws::{Aws, During};
use serde_json::json;

use super::Run;
use super::recording::Ending;
use crate::Error;

pub(super) async fn publish(aws: &Aws, ending: &Ending<'_>, record: Option<&Run>) -> Result<(), Error> {
    let input = ending.input;
    let detail = json!({
        "version": 1,
        "project": input.project_name,
        "cluster": input.cluster_name,
        "region": input.region,
        "environment": record.and_then(|run| run.environment.as_ref()),
        "run": input.generation,
        "outcome": ending.outcome,
        "failed_steps": ending.failed_steps,
        "only": input.only,
        "commit": record.and_then(|run| run.origin.commit.as_ref()),
        "execution_arn": ending.execution,
    });
    let entry = PutEventsRequestEntry::builder().source("gco").detail_type("Run Finished");
    let entry = entry.resources(ending.execution).detail(detail.to_string()).build();
    let call = aws_sdk_eventbridge::Client::new(aws.config()).put_events().entries(entry);
    // The call succeeds even when its entry is refused.
    match Box::pin(call.send())
        .await
        .during("events:PutEvents")?
        .entries()
        .first()
        .and_then(|it| it.error_code())
    {
        Some(code) => Err(Error::transient(format!("events:PutEvents failed: {code}"))),
        None => Ok(()),
    }
}
