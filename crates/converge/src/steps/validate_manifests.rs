//! Proves that every manifest's object is there, as this input has it, and ready.

use gco_k8s::{Finding, Level, ObjectRef, Progress, Readiness};
use serde_json::{Value, json};

use super::{Context, Finished, Phase, REASONS_SHOWN, Work};
use crate::{Desired, Error, desired, text};

const REASON_CHARS: usize = 500;

/// Hand edits are the next run's and the drift detector's business: another controller may have made them.
fn is_sound(finding: &Finding) -> bool {
    finding.present && finding.current && matches!(finding.readiness, Readiness::Ready)
}

fn may_yet_become_sound(finding: &Finding) -> bool {
    finding.present && finding.current && !matches!(finding.readiness, Readiness::Failed(_))
}

async fn look(context: &Context<'_>, desired: &Desired) -> Result<Vec<(Phase, Finding)>, Error> {
    let mut findings = Vec::new();
    for phase in Phase::BOTH {
        let objects = desired::objects(phase.pass(desired.manifests()))?;
        let found = phase.set(context.engine).verify(&objects, Level::Strict).await?;
        findings.extend(found.into_iter().map(|finding| (phase, finding)));
    }
    Ok(findings)
}

pub(super) async fn validate(context: &Context<'_>, desired: &Desired) -> Work {
    let mut findings = look(context, desired).await?;
    let unsound = |findings: &[(Phase, Finding)]| -> Vec<ObjectRef> {
        findings.iter().filter(|(_, found)| !is_sound(found)).map(|(_, found)| found.object.clone()).collect()
    };
    // A direct task takes one look, and leaves the waiting to its caller's retries.
    let patient = |findings: &[(Phase, Finding)]| {
        context.attempt.is_some() && findings.iter().all(|(_, found)| may_yet_become_sound(found))
    };
    if patient(&findings) && !unsound(&findings).is_empty() {
        await_ready(context, &unsound(&findings)).await?;
        findings = look(context, desired).await?;
    }
    if unsound(&findings).is_empty() {
        return Ok(Progress::Done(evidence(desired, &findings)));
    }
    let faulty = || findings.iter().filter(|(_, found)| !is_sound(found));
    let reasons = faulty().filter_map(|(_, found)| Some(text::shorten(&found.problem()?, REASON_CHARS)));
    let reasons = text::list(reasons, REASONS_SHOWN, "; ");
    let suspects = Phase::BOTH.into_iter().filter(|phase| faulty().any(|(own, _)| own == phase));
    let suspects = suspects.map(|phase| phase.step().to_owned()).collect();
    if patient(&findings) {
        Ok(Progress::Pending(reasons))
    } else {
        Err(Error::lasting(reasons).suspecting(suspects))
    }
}

/// Returns when the objects are ready, one has failed, or time is up. The caller's next look tells which.
pub(super) async fn await_ready(context: &Context<'_>, objects: &[ObjectRef]) -> Result<(), Error> {
    match context.engine.cluster.wait(objects, Level::Strict, context.deadline).await {
        Ok(_) | Err(gco_k8s::Error::Failed { .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn evidence(desired: &Desired, findings: &[(Phase, Finding)]) -> Finished {
    let manifests = desired.manifests();
    let sources = manifests.base.objects.iter().chain(&manifests.post_helm.objects);
    let resources: Vec<Value> =
        sources.zip(findings).map(|(source, (phase, found))| phase.describe(source, &found.object)).collect();
    let (base, post_helm) = (manifests.base.objects.len(), manifests.post_helm.objects.len());
    let counts = |count: usize| json!({"ExpectedCount": count, "ValidatedCount": count});
    let (token, total) = (&desired.input.deployment_token, findings.len());
    let result = json!({
        "status": "validated",
        "DeploymentToken": token,
        "ExpectedCount": total,
        "ValidatedCount": total,
        "BaseExpectedCount": base,
        "BaseValidatedCount": base,
        "PostHelmExpectedCount": post_helm,
        "PostHelmValidatedCount": post_helm,
        "PhaseCounts": {"base": counts(base), "post-helm": counts(post_helm)},
        "ExpectedResources": resources,
        "ValidatedResources": resources,
    });
    Finished::new("validated", format!("token={token} validated={total} expected={total}"), result)
}
