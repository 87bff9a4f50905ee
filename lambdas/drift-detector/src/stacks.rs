//! CloudFormation's own drift detection, which does not descend into nested stacks by itself.

use std::time::Duration;

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{
    ResourceStatus, StackDriftDetectionStatus, StackResourceDrift, StackResourceDriftStatus,
};
use futures::{StreamExt, stream};
use gco_aws::{Aws, During};
use gco_cfn::{Error, Stack};
use serde_json::Value;
use tokio::time::Instant;

use crate::report::Findings;
use crate::within;

/// CloudFormation throttles readily, and each detection reads many other services.
const STACKS_AT_ONCE: usize = 4;
const POLL_INTERVAL: Duration = Duration::from_secs(3);

pub(crate) struct Stacks {
    aws: Aws,
    client: Client,
    deadline: Instant,
}

/// A stack's name, from that or its id.
pub(crate) fn name_of(stack: &str) -> &str {
    stack.split('/').nth(1).unwrap_or(stack)
}

impl Stacks {
    pub fn new(aws: &Aws, deadline: Instant) -> Self {
        Self { aws: aws.clone(), client: Client::new(aws.config()), deadline }
    }

    /// Whether an operation on the stack is in progress. False if it cannot be read, so that the check runs and
    /// reports why.
    pub async fn is_changing(&self, stack: &str) -> bool {
        let described = within(self.deadline, async { Ok(Stack::describe(&self.aws, stack).await?) }).await;
        described.is_ok_and(|stack| stack.status.ends_with("_IN_PROGRESS"))
    }

    /// Checks the whole tree. One stack's failure does not hide the others' drift.
    pub async fn check(&self, root: &str) -> Findings {
        let mut findings = Findings::default();
        let mut level = vec![root.to_owned()];
        while !level.is_empty() {
            let checks = stream::iter(std::mem::take(&mut level)).map(|stack| self.check_one(stack));
            for (found, nested) in checks.buffered(STACKS_AT_ONCE).collect::<Vec<_>>().await {
                findings.drift.extend(found.drift);
                findings.failures.extend(found.failures);
                level.extend(nested);
            }
        }
        findings
    }

    async fn check_one(&self, stack: String) -> (Findings, Vec<String>) {
        let failed = |cause: String| Findings::failed(format!("stack {}: {cause}", name_of(&stack)));
        match within(self.deadline, self.nested_in(&stack)).await {
            Ok(nested) => (within(self.deadline, self.drift_of(&stack)).await.unwrap_or_else(failed), nested),
            Err(cause) => (failed(cause), Vec::new()),
        }
    }

    async fn nested_in(&self, stack: &str) -> Result<Vec<String>, Error> {
        let pages = self.client.list_stack_resources().stack_name(stack).into_paginator().items().send();
        let resources = Box::pin(pages.try_collect()).await.during("cloudformation:ListStackResources")?;
        let nested = resources.into_iter().filter(|resource| {
            resource.resource_type() == Some("AWS::CloudFormation::Stack")
                && resource.resource_status() != Some(&ResourceStatus::DeleteComplete)
        });
        Ok(nested.filter_map(|resource| resource.physical_resource_id).collect())
    }

    async fn drift_of(&self, stack: &str) -> Result<Findings, Error> {
        let incomplete = self.detect(stack).await?;
        let call = self
            .client
            .describe_stack_resource_drifts()
            .stack_name(stack)
            .stack_resource_drift_status_filters(StackResourceDriftStatus::Modified)
            .stack_resource_drift_status_filters(StackResourceDriftStatus::Deleted);
        let pages = Box::pin(call.into_paginator().send().try_collect())
            .await
            .during("cloudformation:DescribeStackResourceDrifts")?;
        let (name, resources) = (name_of(stack), pages.iter().flat_map(|page| page.stack_resource_drifts()));
        Ok(Findings {
            drift: resources.filter_map(|resource| describe(name, resource)).collect(),
            failures: incomplete.map(|reason| format!("stack {name}: {reason}")).into_iter().collect(),
            skipped: None,
        })
    }

    /// Runs a detection to its end. If it failed for some resources, returns why; the rest still have results.
    async fn detect(&self, stack: &str) -> Result<Option<String>, Error> {
        let call = self.client.detect_stack_drift().stack_name(stack);
        let id =
            Box::pin(call.send()).await.during("cloudformation:DetectStackDrift")?.stack_drift_detection_id;
        loop {
            let call = self.client.describe_stack_drift_detection_status();
            let answer = Box::pin(call.set_stack_drift_detection_id(id.clone()).send()).await;
            match answer.during("cloudformation:DescribeStackDriftDetectionStatus") {
                Ok(answer) => match answer.detection_status() {
                    Some(StackDriftDetectionStatus::DetectionInProgress) => {}
                    Some(StackDriftDetectionStatus::DetectionComplete) => return Ok(None),
                    _ => {
                        return Ok(Some(answer.detection_status_reason.unwrap_or("detection failed".into())));
                    }
                },
                Err(error) if error.is_transient() => tracing::warn!(%error, "asking again"),
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

/// Names the properties, never their values. `None` if they differ in spelling alone.
fn describe(stack: &str, resource: &StackResourceDrift) -> Option<String> {
    let differences = resource.property_differences();
    let real =
        differences.iter().filter(|found| meaning(found.expected_value()) != meaning(found.actual_value()));
    let paths: Vec<_> = real.filter_map(|difference| difference.property_path()).collect();
    let detail = match resource.stack_resource_drift_status() {
        Some(StackResourceDriftStatus::Deleted) => "deleted".to_owned(),
        _ if differences.is_empty() => "changed".to_owned(),
        _ if paths.is_empty() => return None,
        _ => format!("changed at {}", paths.join(", ")),
    };
    let id = resource.logical_resource_id().unwrap_or_default();
    Some(format!("{} {id} ({stack}): {detail}", resource.resource_type().unwrap_or_default()))
}

/// Normalises a value for comparison. AWS returns a policy document with other spacing than the template's, and with
/// lists of one item unwrapped.
fn meaning(text: Option<&str>) -> Option<Value> {
    fn unwrap_lists(value: Value) -> Value {
        match value {
            Value::Array(mut items) if items.len() == 1 => unwrap_lists(items.remove(0)),
            Value::Array(items) => items.into_iter().map(unwrap_lists).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(key, value)| (key, unwrap_lists(value))).collect()
            }
            scalar => scalar,
        }
    }
    text.map(|text| match serde_json::from_str(text) {
        Ok(document @ Value::Object(_)) => unwrap_lists(document),
        _ => text.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_respelt_policy_is_the_same_and_a_changed_one_is_not() {
        let written = meaning(Some("{\n  \"b\": [\"x\"], \"a\": 1\n}"));
        assert_eq!(written, meaning(Some(r#"{"a":1,"b":"x"}"#)));
        assert_ne!(written, meaning(Some(r#"{"a":1,"b":["x","y"]}"#)));
        assert_ne!(meaning(Some("1.10")), meaning(Some("1.1")));
    }
}
