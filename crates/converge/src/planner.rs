//! The planner function: a plan made with the workers' network and rights, for a caller that lacks them.
//!
//! Bundles and plans outgrow Lambda's payloads, so both travel through [`FOLDER`] of the provider's bucket.

use std::sync::Arc;
use std::time::Duration;

use gco_aws::{Aws, Bucket};
use gco_catalog::Layer;
use gco_cfn::Task;
use gco_k8s::{WriteGate, async_trait};
use gco_resume::clock;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::plan::{self, Explained};
use crate::status::Silent;
use crate::version::Version;
use crate::{Desired, Engine, Error, Input, cloud, desired};

/// Objects here expire after a day.
pub const FOLDER: &str = "pending/plans/";
/// A provider that was just made has new access entries, which take some seconds to work.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(75);

/// The function's event. It answers with `{"Key": KEY}`, where the bucket has an [`Answer`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Request {
    version: Version<1>,
    input: String,
    /// Whether the input keeps the outputs and built-in variables that it was stored with.
    is_stored: bool,
    /// The name and text of each file that replaces `Charts`.
    #[serde(default)]
    pub overrides: Vec<(String, String)>,
    /// Names and values, stronger than `Variables`.
    #[serde(default)]
    pub variables: Vec<(String, String)>,
    /// Label selectors. With none, everything is planned.
    #[serde(default)]
    pub selectors: Vec<String>,
}

/// A plan, as the function stores it.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// As [`plan::explain`] gives them.
    pub steps: Vec<Explained>,
    /// As [`Desired::warnings`] gives them.
    pub warnings: Vec<String>,
}

impl Request {
    /// Asks what a run of `input` would change.
    pub fn new(input: &Input) -> Self {
        Self {
            version: Version::default(),
            input: input.encode(),
            is_stored: input.facts.is_some(),
            overrides: Vec::new(),
            variables: Vec::new(),
            selectors: Vec::new(),
        }
    }

    fn input(&self) -> Option<Input> {
        let input = Input::decode(self.input.as_bytes()).filter(|_| self.version.is_readable())?;
        Some(if self.is_stored { input } else { input.reopened() })
    }
}

/// The function has helm-installer's role, since a dry run needs the right to write. This keeps it from using that.
struct DryRunsOnly;

#[async_trait]
impl WriteGate for DryRunsOnly {
    async fn check(&self) -> Result<(), gco_k8s::Error> {
        Err(gco_k8s::Error::WriteRefused("a plan makes no write".into()))
    }
}

pub(crate) async fn serve(aws: Aws, task: Task) -> Result<Value, gco_cfn::Error> {
    Box::pin(answer(&aws, task)).await.map_err(Error::into_task_error)
}

async fn answer(aws: &Aws, task: Task) -> Result<Value, Error> {
    // Not serde's message, which may quote a value.
    let unreadable =
        || Error::permanent("the event is no request for a plan, or is a newer gco's; run `gco deploy`");
    let request: Request = serde_json::from_value(task.event).map_err(|_| unreadable())?;
    let mut input = request.input().ok_or_else(unreadable)?;
    input.check_names()?;
    input.mirror = input.mirror.or_else(desired::provider_mirror);
    for (file, text) in &request.overrides {
        input.override_files.push(Layer::parse(file, text.as_bytes())?);
    }
    for (name, value) in &request.variables {
        input.variable_flags.set("--var", name, value)?;
    }
    let desired = Desired::load(aws, &input).await?;
    let only = desired.plan().matching(&request.selectors)?;

    let there = aws.in_region(&input.region);
    let cluster = gco_eks::connect(&there, &input.cluster_name, clock::after(CONNECT_TIMEOUT)).await?;
    let cluster = cluster.with_write_gate(Arc::new(DryRunsOnly));
    let engine = Engine::new(&input.project_name, cluster, Some(there), Arc::new(Silent))?;
    let answer = Answer {
        steps: plan::explain(&engine, &desired, &only).await?,
        warnings: desired.warnings().to_vec(),
    };

    let mut name = [0; 16];
    aws_lc_rs::rand::fill(&mut name).map_err(Error::permanent)?;
    let (key, body) = (format!("{FOLDER}{}.json", hex::encode(name)), serde_json::to_vec(&answer));
    Bucket::new(aws, cloud::setting("STATE_BUCKET")?).put(&key, body.map_err(Error::permanent)?).await?;
    Ok(json!({"Key": key}))
}
