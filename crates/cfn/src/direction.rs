//! Tells a rollback from an ordinary change. The requests look alike, but a rollback must not destroy
//! what a resource only took over.

use std::time::Duration;

use gco_aws::Aws;

use crate::{Error, Stack};

const TIMEOUT: Duration = Duration::from_secs(20);

/// What a stack is doing. Needs `cloudformation:DescribeStacks` and `DescribeStackEvents`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// It is being created or deleted.
    Forward,
    /// It is being updated, so its other resources will stay.
    Updating,
    RollingBack,
    /// CloudFormation does not know the stack.
    Unknown,
}

impl Direction {
    pub async fn of(aws: &Aws, stack_id: &str) -> Result<Self, Error> {
        let cause = match tokio::time::timeout(TIMEOUT, Box::pin(Self::ask(aws, stack_id))).await {
            Ok(Ok(direction)) => return Ok(direction),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "CloudFormation did not answer".into(),
        };
        Err(Error::new(format_args!(
            "this resource took over what existed before it, and cannot tell whether the stack is rolling back: \
             {cause}. Allow cloudformation:DescribeStacks, DescribeStackEvents and a route to CloudFormation, \
             or retain the resource"
        )))
    }

    /// For an Update, where failing could wedge a rollback. Doubt counts as one, which destroys less.
    pub async fn or_rollback(aws: &Aws, stack_id: &str) -> Self {
        let direction = Self::of(aws, stack_id).await;
        direction.inspect_err(|error| tracing::warn!(%error)).unwrap_or(Self::RollingBack)
    }

    async fn ask(aws: &Aws, stack_id: &str) -> Result<Self, gco_aws::Error> {
        let stack = Stack::describe(aws, stack_id).await?;
        Ok(if stack.status.is_empty() {
            Self::Unknown
        } else if stack.is_being_undone(aws).await? {
            Self::RollingBack
        } else if stack.is_updating() {
            Self::Updating
        } else {
            Self::Forward
        })
    }
}
