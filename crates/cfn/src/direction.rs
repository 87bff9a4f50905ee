//! Finds out whether a stack is rolling back.
//!
//! CloudFormation sends a rollback the same requests as any other change, but a rollback must not delete objects that
//! existed before a resource adopted them.

use std::time::Duration;

use gco_aws::Aws;

use crate::current::Current;
use crate::{Error, Stack};

const TIMEOUT: Duration = Duration::from_secs(30);

/// What a stack is doing. Needs `cloudformation:DescribeStacks` and `DescribeStackEvents`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// It is being created or deleted.
    Forward,
    /// It is being updated, so its other resources will stay.
    Updating,
    /// A create or an update is being undone, in this stack or in its root stack.
    RollingBack,
    /// CloudFormation does not know the stack.
    Unknown,
}

impl Direction {
    /// Asks CloudFormation, and fails if it refuses or does not answer within 30 seconds.
    pub async fn of(aws: &Aws, stack_id: &str) -> Result<Self, Error> {
        if Current::of(stack_id).is_some_and(|current| current.origin.undoes_create) {
            return Ok(Self::RollingBack);
        }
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

    /// As [`Direction::of`], for an Update, where an error could leave the stack in `UPDATE_ROLLBACK_FAILED`. If the
    /// stack's status cannot be read, treat the request as a rollback, because a rollback deletes less.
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
