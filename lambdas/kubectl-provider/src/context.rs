//! What a resource works with during one invocation, once it is connected to its cluster.

use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use gco_aws::{Aws, Redactor, secrets};
use gco_cfn::{Direction, Request};
use gco_k8s::Cluster;
use gco_resume::Failure;
use serde_json::Value;
use tokio::time::Instant;

use crate::properties::Common;

/// A physical id, spelt `cluster/target/resource`. It holds all that a Delete needs to find its objects.
#[derive(Clone, PartialEq)]
pub struct Id {
    pub cluster: String,
    /// What the resource acts on; a change is a replacement.
    pub target: String,
    /// A hash of the stack's id and the logical id.
    pub resource: String,
}

impl Id {
    pub fn parse(text: &str) -> Option<Self> {
        let (cluster, rest) = text.split_once('/')?;
        let (target, resource) = rest.rsplit_once('/')?;
        Some(Self { cluster: cluster.into(), target: target.into(), resource: resource.into() })
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.cluster, self.target, self.resource)
    }
}

pub struct Context<'a> {
    /// The function's own identity, whatever `RoleArn` says.
    pub aws: &'a Aws,
    pub cluster: Cluster,
    pub request: &'a Request,
    pub common: &'a Common,
    pub id: Id,
    pub deadline: Instant,
    /// The time from the request's first invocation to this one.
    pub elapsed: Duration,
    /// The work is known to be part of a rollback.
    pub undoing: bool,
    pub redactor: &'a Mutex<Redactor>,
}

impl Context<'_> {
    /// Replaces secret references, and keeps what they held out of every message.
    pub async fn resolve(&self, mut value: Value) -> Result<Value, Failure> {
        if self.common.resolves_secrets(self.request) {
            let found = secrets::resolve(self.aws, &mut value).await?;
            self.redactor.lock().unwrap_or_else(PoisonError::into_inner).merge(found);
        }
        Ok(value)
    }

    /// Whether the stack is rolling back. It costs a call to CloudFormation, so ask only when something was adopted.
    pub async fn direction(&self) -> Result<Direction, Failure> {
        if self.undoing {
            return Ok(Direction::RollingBack);
        }
        Direction::of(self.aws, &self.request.stack_id).await.map_err(Failure::permanent)
    }

    /// The same for an Update, which must not fail here: a status that cannot be read counts as a rollback.
    pub async fn update_direction(&self) -> Direction {
        Direction::or_rollback(self.aws, &self.request.stack_id).await
    }

    /// What the references that were resolved so far held.
    pub fn secrets(&self) -> Vec<String> {
        self.redactor.lock().unwrap_or_else(PoisonError::into_inner).secrets()
    }

    pub fn redact(&self, text: &str) -> String {
        self.redactor.lock().unwrap_or_else(PoisonError::into_inner).redact(text)
    }
}
