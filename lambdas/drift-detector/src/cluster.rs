//! Drift of the releases and manifests that a project's stack last asked for.

use std::sync::Arc;

use gco_aws::Aws;
use gco_cfn::Error;
use gco_converge::operator::{self, Verdict};
use gco_converge::status::{self, Deployment, RunInfo, Silent};
use gco_converge::{Desired, Engine, drift};
use tokio::time::Instant;

use crate::report::Findings;

pub(crate) async fn check(aws: &Aws, deployment: &Deployment, deadline: Instant) -> Findings {
    crate::within(deadline, compare_at_rest(aws, deployment, deadline))
        .await
        .unwrap_or_else(|cause| Findings::failed(format!("project {}: {cause}", deployment.project)))
}

/// Skips the comparison if a run or a teardown overlaps it, because changes that are still being applied would look
/// like drift.
async fn compare_at_rest(aws: &Aws, deployment: &Deployment, deadline: Instant) -> Result<Findings, Error> {
    let busy = || Findings::skipped("a run or a teardown is under way".to_owned());
    let Some(before) = ended_run(aws, deployment).await? else { return Ok(busy()) };
    let drift = Box::pin(compare(aws, deployment, deadline)).await;
    if ended_run(aws, deployment).await? != Some(before) {
        return Ok(busy());
    }
    Ok(Findings { drift: drift?, ..Findings::default() })
}

/// The newest run, unless it or a teardown is under way.
async fn ended_run(aws: &Aws, deployment: &Deployment) -> Result<Option<RunInfo>, Error> {
    let report = status::read(aws, deployment).await?;
    if report.rows.iter().any(|row| row.status == "teardown-active") {
        return Ok(None);
    }
    let run = report.run.ok_or_else(|| {
        let root = deployment.root();
        Error::new(format_args!("{root} records no run; deploy its add-ons, or correct the project's name"))
    })?;
    // Step Functions forgets an execution after 90 days, so one that cannot be read counts as ended.
    let is_running = matches!(operator::verdict(aws, &run.execution_arn).await, Ok(Verdict::Running));
    Ok((!is_running).then_some(run))
}

async fn compare(aws: &Aws, deployment: &Deployment, deadline: Instant) -> Result<Vec<String>, Error> {
    let input = operator::stored_input(aws, deployment).await?;
    let desired = Desired::load(aws, &input).await?;
    let cluster = gco_eks::connect(aws, &input.cluster_name, deadline).await?;
    let engine = Engine::new(&deployment.project, cluster, Some(aws.clone()), Arc::new(Silent))?;
    let found = drift::find(&engine, &desired).await?;
    Ok(found.iter().map(|drift| format!("{} ({}): {}", drift.object, drift.step, drift.detail)).collect())
}
