//! Proves that every manifest's object is there, as this input has it, and ready.

use std::time::Duration;

use gco_k8s::{Finding, Level, ObjectRef, Readiness};
use gco_resume::Stop;

use super::job::{Context, Finished, Job, REASONS_SHOWN};
use crate::phase::Phase;
use crate::{Desired, Error, Resumable, desired, names, text};

const REASON_CHARS: usize = 500;
/// How long a wait lasts before everything is checked again, and the status row says what is awaited.
const ROUND: Duration = Duration::from_secs(30);

/// Drift does not fail validation: another controller may own those fields, and the drift detector reports them.
fn is_valid(finding: &Finding) -> bool {
    finding.present && finding.current && matches!(finding.readiness, Readiness::Ready)
}

fn may_yet_become_valid(finding: &Finding) -> bool {
    finding.present && finding.current && !matches!(finding.readiness, Readiness::Failed(_))
}

pub(crate) async fn look(context: &Context, desired: &Desired) -> Result<Vec<(Phase, Finding)>, Error> {
    let mut findings = Vec::new();
    for phase in Phase::BOTH {
        let objects = desired::objects(phase.pass(desired.manifests()))?;
        let found = phase.set(&context.engine).verify(&objects, Level::Strict).await?;
        findings.extend(found.into_iter().map(|finding| (phase, finding)));
    }
    Ok(findings)
}

pub(crate) fn job(desired: &Desired) -> Job<'_> {
    Job::new(names::MANIFEST_VALIDATION, desired.validation_timeout(), |context| validate(context, desired))
        .skippable()
}

async fn validate(context: Context, desired: &Desired) -> Resumable<Finished> {
    let mut findings = look(&context, desired).await?;
    let worth_waiting =
        |findings: &[(Phase, Finding)]| findings.iter().all(|(_, found)| may_yet_become_valid(found));
    let unready: Vec<_> = findings
        .iter()
        .filter(|(_, found)| !is_valid(found))
        .map(|(_, found)| found.object.clone())
        .collect();
    if worth_waiting(&findings) && !unready.is_empty() {
        await_ready(&context, &unready).await?;
        findings = look(&context, desired).await?;
    }
    match conclude(desired, &findings) {
        Err(error) if worth_waiting(&findings) => Err(Stop::Pending(error.to_string())),
        concluded => Ok(concluded?),
    }
}

/// Fails unless every object is valid now.
pub(crate) fn conclude(desired: &Desired, findings: &[(Phase, Finding)]) -> Result<Finished, Error> {
    let faulty = || findings.iter().filter(|(_, found)| !is_valid(found));
    if faulty().next().is_none() {
        let (token, total) = (&desired.input.deployment_token, findings.len());
        let token = if token.is_empty() { String::new() } else { format!("token={token} ") };
        return Ok(Finished::new("validated", format!("{token}validated={total} expected={total}")));
    }
    let reasons = faulty().filter_map(|(_, found)| Some(text::shorten(&found.problem()?, REASON_CHARS)));
    let suspects = Phase::BOTH.into_iter().filter(|phase| faulty().any(|(own, _)| own == phase));
    let suspects = suspects.map(|phase| phase.step().to_owned()).collect();
    Err(Error::permanent(text::list(reasons, REASONS_SHOWN, "; ")).suspecting(suspects))
}

/// Returns when the objects are ready, one has failed, or time is up. The caller's next look tells which.
pub(super) async fn await_ready(context: &Context, objects: &[ObjectRef]) -> Result<(), Error> {
    match context.engine.cluster.wait(objects, Level::Strict, context.within(ROUND)).await {
        Ok(_) | Err(gco_k8s::Error::Failed { .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
