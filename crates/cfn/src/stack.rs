//! Reads a stack's status, tags and outputs.
//!
//! `DescribeStacks` is eventually consistent, so a request may read the status from before the step that sent it.

use std::collections::BTreeMap;
use std::time::Duration;

use gco_aws::{Aws, During, NoneIf};
use gco_resume::clock;

use crate::RequestType;
use crate::current::Current;

/// For how long after a request's arrival a doubtful status is read again.
const STALE_FOR: Duration = Duration::from_secs(10);

/// The stack that sent a request, as it is now. Needs `cloudformation:DescribeStacks`.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// Such as `UPDATE_ROLLBACK_IN_PROGRESS`; empty if there is no such stack.
    pub status: String,
    /// The stack's own tags, which CloudFormation does not pass to a custom resource.
    pub tags: BTreeMap<String, String>,
    id: String,
    /// The outermost stack, if this one is nested.
    root: Option<String>,
}

impl Stack {
    /// `stack_id` is an ARN or a name. A stack that does not exist is no error: its status is empty.
    ///
    /// In the handler of that stack's request, a status that may be stale is read again for some seconds. If a Delete
    /// still finds the stack being created or updated, the status is that of the rollback, which removes less. An Update
    /// that is delivered again after its success finds the stack going the way that it went then.
    pub async fn describe(aws: &Aws, stack_id: &str) -> Result<Self, gco_aws::Error> {
        Self::read_for(aws, stack_id, Current::of(stack_id).as_ref()).await
    }

    async fn read_for(aws: &Aws, stack_id: &str, current: Option<&Current>) -> Result<Self, gco_aws::Error> {
        let Some(current) = current else { return Self::read(aws, stack_id).await };
        let stack = match (current.request.request_type, current.origin.was_rollback) {
            (RequestType::Update, Some(was_rollback)) => {
                let status = if was_rollback { "UPDATE_ROLLBACK_IN_PROGRESS" } else { "UPDATE_IN_PROGRESS" };
                Self { status: status.into(), ..Self::read(aws, stack_id).await? }
            }
            _ => Self::read_fresh(aws, stack_id, current).await?,
        };
        current.saw_rollback.note(stack.is_rolling_back());
        Ok(stack)
    }

    async fn read_fresh(aws: &Aws, stack_id: &str, current: &Current) -> Result<Self, gco_aws::Error> {
        loop {
            let mut stack = Self::read(aws, stack_id).await?;
            if !stack.may_be_stale(current) {
                return Ok(stack);
            }
            if current.origin.received.is_some_and(|received| clock::age(received) < STALE_FOR) {
                tokio::time::sleep(Duration::from_millis(500)).await;
                continue;
            }
            match (current.request.request_type, stack.status.as_str()) {
                (RequestType::Delete, "CREATE_IN_PROGRESS") => stack.status = "ROLLBACK_IN_PROGRESS".into(),
                (RequestType::Delete, "UPDATE_IN_PROGRESS") => {
                    stack.status = "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS".into();
                }
                _ => {}
            }
            return Ok(stack);
        }
    }

    /// A Delete is sent only while a stack is deleted, rolled back or cleaned up, and nothing else in a cleanup.
    /// Nothing tells an update from its rollback, but only an Update that reverses the last one can be a rollback.
    fn may_be_stale(&self, current: &Current) -> bool {
        let in_progress = |step| self.status.contains(step) && self.status.ends_with("_IN_PROGRESS");
        !self.status.is_empty()
            && match current.request.request_type {
                RequestType::Create | RequestType::Update if in_progress("CLEANUP") => true,
                RequestType::Create => false,
                RequestType::Update => current.origin.reverts && !self.is_rolling_back(),
                RequestType::Delete => !["DELETE", "ROLLBACK", "CLEANUP"].into_iter().any(in_progress),
            }
    }

    /// The outputs of the stack with this name or ARN. `None` if there is no such stack.
    pub async fn outputs(aws: &Aws, stack: &str) -> Result<Option<BTreeMap<String, String>>, gco_aws::Error> {
        let outputs = find(aws, stack).await?.map(|stack| stack.outputs.into_iter().flatten());
        Ok(outputs
            .map(|all| all.filter_map(|output| Some((output.output_key?, output.output_value?))).collect()))
    }

    async fn read(aws: &Aws, stack_id: &str) -> Result<Self, gco_aws::Error> {
        let unknown = Self { id: stack_id.to_owned(), ..Self::default() };
        let stack = find(aws, stack_id).await?.map(|stack| Self {
            status: stack.stack_status.map(|status| status.as_str().to_owned()).unwrap_or_default(),
            tags: stack.tags.into_iter().flatten().filter_map(|tag| Some((tag.key?, tag.value?))).collect(),
            id: stack_id.to_owned(),
            root: stack.root_id.filter(|root| root != stack_id),
        });
        Ok(stack.unwrap_or(unknown))
    }

    /// Whether an update, its rollback or its cleanup is under way, so that the stack itself will stay.
    pub fn is_updating(&self) -> bool {
        self.status.starts_with("UPDATE_") && self.status.ends_with("_IN_PROGRESS")
    }

    /// Whether the stack itself is being removed, or is gone.
    pub(crate) fn is_going(&self) -> bool {
        matches!(self.status.as_str(), "" | "DELETE_IN_PROGRESS" | "ROLLBACK_IN_PROGRESS")
    }

    /// Whether a create or an update of this stack is being undone.
    pub fn is_rolling_back(&self) -> bool {
        self.status.contains("ROLLBACK") && self.status.ends_with("_IN_PROGRESS")
    }

    /// Whether the request is part of a rollback. When a parent stack rolls back, a new nested stack only shows
    /// `DELETE_IN_PROGRESS`, so the root stack's status is read too.
    pub async fn is_being_undone(&self, aws: &Aws) -> Result<bool, gco_aws::Error> {
        let current = Current::of(&self.id);
        let root = match &self.root {
            _ if self.is_rolling_back() || current.as_ref().is_some_and(|it| it.origin.undoes_create) => {
                return Ok(true);
            }
            Some(root) => &Self::read_for(aws, root, current.as_ref()).await?,
            None => self,
        };
        Ok(root.is_rolling_back()
            || (root.status == "DELETE_IN_PROGRESS" && root.create_never_completed(aws).await?))
    }

    /// Whether the stack is being deleted because its create failed, as with `--on-failure DELETE`. The status is
    /// that of any other delete, so this reads the stack's events.
    async fn create_never_completed(&self, aws: &Aws) -> Result<bool, gco_aws::Error> {
        let call = aws_sdk_cloudformation::Client::new(aws.config()).describe_stack_events();
        let mut newest_first = call.stack_name(&self.id).into_paginator().items().send();
        let mut create_began = false;
        while let Some(event) = Box::pin(newest_first.next()).await {
            let event = event.during("cloudformation:DescribeStackEvents")?;
            if event.physical_resource_id() != event.stack_id() {
                continue;
            }
            match event.resource_status().map_or("", |status| status.as_str()) {
                "CREATE_COMPLETE" | "UPDATE_COMPLETE" | "IMPORT_COMPLETE" => return Ok(false),
                status => create_began |= status == "CREATE_IN_PROGRESS",
            }
        }
        Ok(create_began)
    }
}

async fn find(
    aws: &Aws,
    stack: &str,
) -> Result<Option<aws_sdk_cloudformation::types::Stack>, gco_aws::Error> {
    let call = aws_sdk_cloudformation::Client::new(aws.config()).describe_stacks().stack_name(stack);
    let answer = Box::pin(call.send()).await.during("cloudformation:DescribeStacks");
    // CloudFormation reports a stack that does not exist as a `ValidationError`.
    Ok(answer.none_if("ValidationError")?.and_then(|answer| answer.stacks?.into_iter().next()))
}
