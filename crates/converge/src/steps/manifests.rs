//! Applies one pass of manifests.

use gco_catalog::Pass;
use gco_k8s::{Action, ObjectRef, Removal, Report, SetOptions};

use super::job::{APPLY_TIMEOUT, CHANGES_SHOWN, Context, Finished, Job, REASONS_SHOWN};
use super::restart;
use crate::phase::Phase;
use crate::{Desired, Error, Resumable, desired, text};

pub(crate) struct Applied {
    pub report: Report,
    /// Workloads that were restarted for a new IAM role, as `namespace/name`.
    pub restarted: Vec<String>,
}

pub(crate) fn job(desired: &Desired, phase: Phase) -> Job<'_> {
    // A later step prunes, once everything else has succeeded.
    let work = move |context| async move {
        let Applied { report, .. } = apply(&context, desired, phase, None).await?;
        Ok(finished(phase.pass(desired.manifests())).changing(&changes(&report)))
    };
    Job::new(phase.step(), APPLY_TIMEOUT, work).wanting(Some(desired)).skippable()
}

/// If another project's manifests have the object too, it passes to that project and is not deleted.
pub(crate) fn removal() -> Removal {
    Removal { hand_back: true, ..Removal::default() }
}

pub(crate) fn options(undoing: bool, prune: Option<Removal>) -> SetOptions {
    let mut options = SetOptions { prune, ..SetOptions::default() };
    options.apply.undoing = undoing;
    options
}

pub(crate) async fn apply(
    context: &Context,
    desired: &Desired,
    phase: Phase,
    prune: Option<Removal>,
) -> Resumable<Applied> {
    let (pass, options) = (phase.pass(desired.manifests()), options(context.project.is_undoing(), prune));
    let objects = desired::objects(pass)?;
    let report =
        context.project.manifests(phase).apply(&objects, &options, context.deadline).await?.done()?;
    check(pass, &report)?;
    let workloads =
        if phase == Phase::Base { &desired.plan().settings.restart_on_role_change[..] } else { &[] };
    Ok(Applied { report, restarted: restart::after_role_changes(&context.engine.cluster, workloads).await })
}

fn check(pass: &Pass, report: &Report) -> Result<(), Error> {
    let applied = pass.objects.iter().zip(&report.applied).filter_map(|(manifest, outcome)| {
        let (error, object) = (outcome.result.as_ref().err()?, &outcome.object);
        Some(format!("{}:{}/{}: {error}", manifest.file, object.kind, object.name))
    });
    let pruned = report.removed.iter().filter_map(|outcome| {
        Some(format!("prune:{}: {}", prune_id(&outcome.object), outcome.result.as_ref().err()?))
    });
    match text::list(applied.chain(pruned), REASONS_SHOWN, "; ") {
        failures if failures.is_empty() => Ok(()),
        failures => Err(Error::permanent(failures)),
    }
}

fn changes(report: &Report) -> String {
    let changes = report.applied.iter().filter_map(|outcome| {
        let action = outcome.result.as_ref().ok().filter(|action| **action != Action::Unchanged)?;
        Some(format!("{} {}", serde_json::json!(action).as_str()?, outcome.object))
    });
    text::list(changes, CHANGES_SHOWN, ", ")
}

pub(crate) fn finished(pass: &Pass) -> Finished {
    let count = pass.objects.len();
    let mut message = format!("applied={count} expected={count} skipped={}", pass.skipped.len());
    let gates =
        pass.skipped.iter().map(|file| format!("{} needs {}", file.file, file.placeholders.join(" ")));
    if !pass.skipped.is_empty() {
        message = format!("{message} ({})", text::list(gates, REASONS_SHOWN, "; "));
    }
    Finished::new("applied", message)
}

pub(crate) fn prune_id(object: &ObjectRef) -> String {
    let namespace = object.namespace.as_deref().unwrap_or("<cluster>");
    format!("{}/{}/{namespace}/{}", object.api_version, object.kind, object.name)
}
