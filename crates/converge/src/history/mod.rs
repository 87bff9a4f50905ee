//! The record of a stack's runs: who started each, with which input, and what it changed. It holds no values.
//!
//! The orchestrator writes a record as a run starts, and again as each attempt ends. No run fails for want of one.

mod event;
pub(crate) mod recording;
mod store;

use gco_aws::{Aws, Bucket};
use serde::{Deserialize, Serialize};

use self::store::Store;
use crate::cloud::{Deployment, ExecutionInput, Records, Verdict, verdict};
use crate::error::Class;
use crate::state::RunId;
use crate::version::Version;
use crate::{Error, Input, operator, text};

/// How many runs are kept, besides the last that succeeded.
pub const RUNS_KEPT: usize = 50;

/// How a run stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// Its first attempt has not ended.
    #[default]
    Running,
    /// Every step succeeded.
    Succeeded,
    /// A step failed, or the cluster was out of reach.
    Failed,
    /// A newer run or a teardown took over.
    Superseded,
    /// Its execution was stopped, or timed out.
    Stopped,
}

impl Outcome {
    /// As it is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Superseded => "superseded",
            Self::Stopped => "stopped",
        }
    }

    fn of(verdict: &Verdict) -> Self {
        match verdict {
            Verdict::Running => Self::Running,
            Verdict::Succeeded => Self::Succeeded,
            Verdict::Failed { error, .. } => match Class::named(error) {
                Some(Class::Superseded) => Self::Superseded,
                Some(_) => Self::Failed,
                None => Self::Stopped,
            },
        }
    }
}

/// Where a run came from. CloudFormation does not tell a resource who called it, so the CLI [announces](announce) it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Origin {
    /// The caller's ARN.
    pub by: Option<String>,
    /// The commit that the project's folder had checked out.
    pub commit: Option<String>,
    /// The earlier run whose input this one deploys again.
    pub rollback_to: Option<u64>,
}

/// What one step changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StepChange {
    /// The entry's or step's name.
    pub step: String,
    /// Such as `upgraded: web 1.2.0, revision 3`, or the names of objects.
    pub change: String,
    /// Unix seconds, as are a run's times.
    pub finished_at: u64,
}

/// One Create or Update of the stack, with all its attempts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Run {
    version: Version<1>,
    epoch: u64,
    /// Its number, as in `gco addons status`.
    pub run: u64,
    /// When the stack started it.
    pub started_at: u64,
    /// When its last attempt ended.
    pub finished_at: Option<u64>,
    /// That of its last attempt.
    pub outcome: Outcome,
    /// Whether any attempt succeeded in full.
    pub has_succeeded: bool,
    /// Empty if the CLI had no part in it.
    pub origin: Origin,
    /// CloudFormation started it, to roll back a failed update.
    pub undoing: bool,
    /// The catalog's environment.
    pub environment: Option<String>,
    /// The stored input's address, which ends in its digest.
    pub input: String,
    /// The bundle's address.
    pub bundle: Option<String>,
    /// The execution of its last attempt.
    pub execution_arn: String,
    /// Where the functions logged it.
    pub log_group: Option<String>,
    /// In the order of the steps.
    pub changes: Vec<StepChange>,
    /// Those of its last attempt.
    pub failed_steps: Vec<String>,
}

impl Run {
    fn id(&self) -> RunId {
        RunId { epoch: self.epoch, generation: self.run }
    }

    /// The value of the field `run` in its log lines.
    pub fn log_tag(&self, deployment: &Deployment) -> String {
        log_tag(deployment, self.id())
    }

    /// What the stack asked for.
    pub async fn load_input(&self, aws: &Aws) -> Result<Input, Error> {
        Records::load_input(aws, &self.input).await
    }
}

fn log_tag(deployment: &Deployment, run: RunId) -> String {
    format!("{}/{}/{}@{}", deployment.project, deployment.region, run.generation, run.epoch)
}

/// Marks the rest of this invocation's log lines as a run's.
pub(crate) fn tag_log(input: &ExecutionInput) {
    tracing::Span::current().record("run", log_tag(&input.deployment(), input.run()));
}

/// The deployment's runs, newest first.
pub async fn list(aws: &Aws, deployment: &Deployment) -> Result<Vec<Run>, Error> {
    let records = Records::in_bucket(aws, operator::bucket(aws, deployment).await?, deployment);
    let mut runs = Store(records).all().await?;
    // Its end may have gone unrecorded.
    for run in runs.iter_mut().filter(|run| run.outcome == Outcome::Running) {
        if let Ok(verdict) = verdict(aws, &run.execution_arn).await {
            run.outcome = Outcome::of(&verdict);
            run.has_succeeded = run.outcome == Outcome::Succeeded;
        }
    }
    Ok(runs)
}

/// Where a bundle goes that is to expire with the runs that use it.
pub fn bundle_key(deployment: &Deployment, zip: &[u8]) -> String {
    format!("{}bundles/{}.zip", Records::prefix_of(deployment), text::sha256(zip))
}

/// Leaves `origin` for the next run that has this bundle, if one starts within a day.
pub async fn announce(bucket: &Bucket, bundle: &str, origin: &Origin) -> Result<(), Error> {
    bucket.put(&origin_key(bundle), serde_json::json!(origin).to_string()).await?;
    Ok(())
}

fn origin_key(bundle: &str) -> String {
    format!("pending/origins/{}.json", text::sha256(bundle))
}
