//! Reads a stack's status and tags.

use std::collections::BTreeMap;

use gco_aws::{Aws, During, NoneIf};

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
    pub async fn describe(aws: &Aws, stack_id: &str) -> Result<Self, gco_aws::Error> {
        let call = aws_sdk_cloudformation::Client::new(aws.config()).describe_stacks().stack_name(stack_id);
        let answer = Box::pin(call.send()).await.during("cloudformation:DescribeStacks");
        // CloudFormation reports a stack that does not exist as a `ValidationError`.
        let Some(answer) = answer.none_if("ValidationError")? else { return Ok(Self::default()) };
        let stack = answer.stacks.into_iter().flatten().next().map(|stack| Self {
            status: stack.stack_status.map(|status| status.as_str().to_owned()).unwrap_or_default(),
            tags: stack.tags.into_iter().flatten().filter_map(|tag| Some((tag.key?, tag.value?))).collect(),
            id: stack_id.to_owned(),
            root: stack.root_id.filter(|root| root != stack_id),
        });
        Ok(stack.unwrap_or_default())
    }

    /// Whether an update, its rollback or its cleanup is under way, so that the stack itself will stay.
    pub fn is_updating(&self) -> bool {
        self.status.starts_with("UPDATE_") && self.status.ends_with("_IN_PROGRESS")
    }

    /// Whether a create or an update of this stack is being undone.
    pub fn is_rolling_back(&self) -> bool {
        self.status.contains("ROLLBACK") && self.status.ends_with("_IN_PROGRESS")
    }

    /// Whether the request is part of a rollback. When a parent stack rolls back, a new nested stack only shows
    /// `DELETE_IN_PROGRESS`, so the root stack's status is read too.
    pub async fn is_being_undone(&self, aws: &Aws) -> Result<bool, gco_aws::Error> {
        let root = match &self.root {
            _ if self.is_rolling_back() => return Ok(true),
            Some(root) => &Self::describe(aws, root).await?,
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
