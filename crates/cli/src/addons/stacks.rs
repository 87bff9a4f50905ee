//! Reads CloudFormation stacks.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::primitives::DateTime;
use aws_sdk_cloudformation::types::{self, StackStatus, TemplateStage};
use gco_aws::{Aws, During, Error, NoneIf};

/// CloudFormation has no code of its own for a stack that does not exist, or for an export that nothing imports.
const NOT_FOUND: &str = "ValidationError";

pub type Parameters = BTreeMap<String, String>;

#[derive(Clone, PartialEq)]
pub struct Stack {
    pub id: String,
    pub name: String,
    pub status: StackStatus,
    pub description: String,
    pub parameters: Parameters,
    pub outputs: BTreeMap<String, String>,
    pub exports: Vec<String>,
    /// The top of the stacks that it is nested in.
    pub root: Option<String>,
    pub updated: Option<DateTime>,
}

impl Stack {
    fn new(stack: types::Stack) -> Self {
        let parameters = stack.parameters.into_iter().flatten();
        let outputs = stack.outputs.unwrap_or_default();
        Self {
            id: stack.stack_id.unwrap_or_default(),
            name: stack.stack_name.unwrap_or_default(),
            status: stack.stack_status.unwrap_or(StackStatus::ReviewInProgress),
            description: stack.description.unwrap_or_default(),
            parameters: parameters.filter_map(|it| it.parameter_key.zip(it.parameter_value)).collect(),
            exports: outputs.iter().filter_map(|output| output.export_name.clone()).collect(),
            outputs: outputs.into_iter().filter_map(|it| it.output_key.zip(it.output_value)).collect(),
            root: stack.root_id,
            updated: stack.last_updated_time,
        }
    }

    /// Empty if it has none of that name, as is [`Self::output`].
    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub fn output(&self, name: &str) -> &str {
        self.outputs.get(name).map_or("", String::as_str)
    }

    /// Whether it was never created, and so holds no resource. It cannot be updated, only deleted.
    pub fn is_empty(&self) -> bool {
        matches!(self.status, StackStatus::RollbackComplete | StackStatus::ReviewInProgress)
    }

    pub fn is_busy(&self) -> bool {
        self.status.as_str().ends_with("_IN_PROGRESS") && !self.is_empty()
    }
}

#[derive(Clone)]
pub struct Stacks(pub Client);

impl Stacks {
    pub fn new(aws: &Aws) -> Self {
        Self(Client::new(aws.config()))
    }

    /// Those of the region that are not deleted.
    pub async fn all(&self) -> Result<Vec<Stack>, Error> {
        let listed = Box::pin(self.0.describe_stacks().into_paginator().items().send().try_collect()).await;
        let stacks = listed.during("cloudformation:DescribeStacks")?.into_iter().map(Stack::new);
        Ok(stacks.filter(|stack| stack.status != StackStatus::DeleteComplete).collect())
    }

    /// By name or id. `None` for a deleted one too.
    pub async fn get(&self, name: &str) -> Result<Option<Stack>, Error> {
        let answer = Box::pin(self.0.describe_stacks().stack_name(name).send()).await;
        let found = answer.during("cloudformation:DescribeStacks").none_if(NOT_FOUND)?;
        let stack = found.and_then(|found| found.stacks?.pop()).map(Stack::new);
        Ok(stack.filter(|stack| stack.status != StackStatus::DeleteComplete))
    }

    /// As it was sent, before any transform.
    pub async fn template(&self, stack: &Stack) -> Result<String, Error> {
        let call = self.0.get_template().stack_name(&stack.id).template_stage(TemplateStage::Original);
        let answer = Box::pin(call.send()).await.during("cloudformation:GetTemplate");
        Ok(answer.map_err(|error| error.about(&stack.name))?.template_body.unwrap_or_default())
    }

    /// The names of the stacks that import an export.
    pub async fn importers(&self, export: &str) -> Result<Vec<String>, Error> {
        let listed =
            Box::pin(self.0.list_imports().export_name(export).into_paginator().items().send().try_collect())
                .await;
        Ok(listed.during("cloudformation:ListImports").none_if(NOT_FOUND)?.unwrap_or_default())
    }
}
