//! What Create, Update and Delete share: the saved state, bounded waits, and tracking an EKS update.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, SystemTime};

use aws_sdk_eks::types::{Cluster, ClusterStatus, UpdateStatus};
use gco_cfn::{Attributes, Call, Error, Outcome, Request, Stack};
use gco_eks::Owner;
use gco_resume::{Failure, clock};
use serde::{Deserialize, Serialize};

use crate::live::Live;
use crate::plan::Change;
use crate::upgrade_check::Survey;
use crate::{EksCluster, names, tags};

/// How long a write to IAM or EKS may take to show in reads.
pub const PROPAGATION: Duration = Duration::from_secs(120);
/// How long to retry transient errors, and a resource that AWS says is in use.
pub const OUTAGE: Duration = Duration::from_secs(600);

/// Kept in the bucket between invocations.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    started: SystemTime,
    /// Keeps idempotency tokens apart when a retried deployment reuses a request id.
    nonce: u64,
    update: Option<RunningUpdate>,
    /// When each bounded wait began.
    waits: BTreeMap<String, SystemTime>,
    pub warnings: Vec<String>,
    pub objects_removed: bool,
    /// Whatever a failed replacement left has been dealt with.
    pub successor_removed: bool,
    /// The provider's roles that the cluster used when it was last seen.
    pub roles_in_use: Vec<String>,
    pub survey: Survey,
}

#[derive(Clone, Serialize, Deserialize)]
struct RunningUpdate {
    id: String,
    label: String,
}

impl Default for State {
    fn default() -> Self {
        Self {
            started: SystemTime::now(),
            nonce: fastrand::u64(..),
            update: None,
            waits: BTreeMap::new(),
            warnings: Vec::new(),
            objects_removed: false,
            successor_removed: false,
            roles_in_use: Vec::new(),
            survey: Survey::default(),
        }
    }
}

/// Why an invocation ends before the request is done. A transient failure is retried for [`OUTAGE`].
pub type Stop = gco_resume::Stop<Failure>;

/// Fails the request, with no retry.
pub fn fail(message: impl Display) -> Stop {
    Stop::Failed(Failure::permanent(message))
}

/// Converts the error of a call that makes or passes a role. A denial also names the provider's settings for that.
pub fn role_failure(error: gco_aws::Error) -> Stop {
    if error.is_denied() && error.to_string().contains("iam:") {
        return fail(format!(
            "{error}. The provider makes roles only with ManageClusterRoles=true, \
             and passes others only if PassableRoleArns lists them"
        ));
    }
    error.into()
}

/// A cluster as this invocation has read it.
pub struct Observed {
    pub name: String,
    pub record: Cluster,
    pub live: Live,
}

impl Observed {
    pub async fn read(provider: &EksCluster, name: &str) -> Result<Option<Self>, gco_aws::Error> {
        let record = gco_eks::describe(&provider.aws, name).await?;
        Ok(record.map(|record| Self { name: name.to_owned(), live: Live::of(&record), record }))
    }

    pub fn arn(&self) -> &str {
        self.record.arn().unwrap_or_default()
    }

    pub fn is(&self, status: &ClusterStatus) -> bool {
        self.record.status() == Some(status)
    }

    pub fn belongs_to(&self, owner: &str) -> bool {
        self.live.tag(tags::OWNER) == Some(owner)
    }

    pub fn wait(&self) -> Stop {
        let status = self.record.status().map_or("PENDING", ClusterStatus::as_str);
        Stop::Pending(format!("the cluster {} is {status}", self.name))
    }
}

pub fn owner_of(request: &Request) -> String {
    Owner::new(request.stack_name(), &request.logical_id, &request.resource_digest()).to_string()
}

/// Works on one request for one invocation.
pub struct Reconciler<'a> {
    pub provider: &'a EksCluster,
    pub call: &'a Call<EksCluster>,
    pub owner: String,
    pub state: State,
}

impl<'a> Reconciler<'a> {
    pub fn new(provider: &'a EksCluster, call: &'a Call<EksCluster>) -> Self {
        let state = call.state.clone().unwrap_or_default();
        Self { provider, call, owner: owner_of(&call.request), state }
    }

    /// Converts the result for `gco_cfn`. Polls slow down from 2 s to 20 s as the request gets older.
    pub fn conclude(mut self, result: Result<Attributes, Stop>) -> Result<Outcome<State>, Error> {
        const KEY: &str = "transient";
        let stop = match result {
            Ok(attributes) => return Ok(Outcome::Done(attributes)),
            Err(Stop::Failed(cause)) if cause.transient => self.wait_at_most(KEY, OUTAGE, cause),
            Err(stop) => {
                self.state.waits.remove(KEY);
                stop
            }
        };
        match stop {
            Stop::Pending(awaited) => {
                let elapsed = clock::age(self.state.started);
                let interval = (Duration::from_secs(2) + elapsed / 10).min(Duration::from_secs(20));
                Ok(Outcome::pending(self.state, awaited, interval))
            }
            Stop::Failed(failure) => Err(Error::new(failure)),
        }
    }

    /// Pending with `cause` as the reason, or a failure with the same text once `limit` has passed since the first
    /// wait on `key`.
    pub fn wait_at_most(&mut self, key: &str, limit: Duration, cause: impl Display) -> Stop {
        let since = self.state.waits.entry(key.to_owned()).or_insert_with(SystemTime::now);
        if clock::age(*since) > limit { fail(cause) } else { Stop::Pending(cause.to_string()) }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.state.warnings.contains(&warning) {
            tracing::warn!(warning);
            self.state.warnings.push(warning);
        }
    }

    pub async fn stack(&self) -> Result<Stack, Stop> {
        Ok(Stack::describe(&self.provider.aws, &self.call.request.stack_id).await?)
    }

    /// An idempotency token, which is the same for repeats of one action in one request, and different otherwise.
    pub fn token(&self, cluster: &str, action: &str) -> String {
        names::hash(&[&self.call.request.digest(), &self.state.nonce.to_string(), cluster, action], 48)
    }

    /// Starts an update, and returns what to wait for or why it failed. `later` only goes into the message.
    pub async fn start(&mut self, cluster: &str, change: &Change, later: &[Change]) -> Stop {
        let token = self.token(cluster, &format!("{change:?}"));
        let later: Vec<_> = later.iter().map(Change::to_string).collect();
        let then = if later.is_empty() { String::new() } else { format!(", then {}", later.join(", ")) };
        match self.provider.eks.start(cluster, change, &token).await {
            Ok(id) => {
                let awaited = format!(
                    "EKS is updating {cluster}: {change}{then}. \
                     If time runs out, the next stack update carries on from the live cluster"
                );
                self.state.update = id.map(|id| RunningUpdate { id, label: awaited.clone() });
                self.state.waits.remove("busy");
                Stop::Pending(awaited)
            }
            Err(error) => self.refused(error.about(format_args!("changing {change} of {cluster}"))),
        }
    }

    /// Pending while the update that we started is running. The cluster's status cannot tell, because it returns to
    /// ACTIVE even after a failed update.
    pub async fn await_update(&mut self, cluster: &str) -> Result<(), Stop> {
        let Some(RunningUpdate { id, label }) = self.state.update.clone() else { return Ok(()) };
        let Some(update) = self.provider.eks.describe_update(cluster, &id).await? else {
            return Err(self.wait_at_most(&id, PROPAGATION, format!("EKS does not know the update {id}")));
        };
        match update.status() {
            Some(UpdateStatus::Successful) => {
                self.state.update = None;
                Ok(())
            }
            Some(status @ (UpdateStatus::Failed | UpdateStatus::Cancelled)) => {
                let kind = update.r#type().map_or("update", |kind| kind.as_str());
                let causes = update.errors().iter().map(|error| {
                    let code = error.error_code().map_or("Unknown", |code| code.as_str());
                    format!(
                        "; {code}: {} {}",
                        error.error_message().unwrap_or_default(),
                        error.resource_ids().join(" ")
                    )
                });
                let causes: String = causes.collect();
                Err(fail(format!("the {kind} {id} of {cluster} ended as {status}{}", causes.trim_end())))
            }
            _ => Err(Stop::Pending(label)),
        }
    }

    /// Decides whether to wait or to fail when EKS refuses a write.
    pub fn refused(&mut self, error: gco_aws::Error) -> Stop {
        // The status turns UPDATING only some time after another update has begun.
        if error.has_code("ResourceInUseException") {
            return self.wait_at_most("busy", OUTAGE, error);
        }
        // EKS has no code of its own, and several wordings, for a role that it cannot see or use yet.
        if error.has_code("InvalidParameterException") && error.to_string().to_lowercase().contains("role") {
            return self.wait_at_most("role", PROPAGATION, error);
        }
        role_failure(error)
    }
}
