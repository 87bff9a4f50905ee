//! Applies one pass of manifests.

use gco_catalog::{Manifest, Manifests, Pass};
use gco_k8s::{Action, ObjectRef, ObjectSet, Progress, Removal, Report, SetOptions, done};
use serde_json::{Value, json};

use super::{Context, Finished, REASONS_SHOWN, Work, credentials, restart};
use crate::{Desired, Engine, Error, desired, names, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Base,
    PostHelm,
}

impl Phase {
    pub const BOTH: [Self; 2] = [Self::Base, Self::PostHelm];

    /// From an event's `PostHelm`.
    pub fn of(post_helm: Option<bool>) -> Self {
        if post_helm == Some(true) { Self::PostHelm } else { Self::Base }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Base => "base",
            Self::PostHelm => "post-helm",
        }
    }

    pub fn step(self) -> &'static str {
        match self {
            Self::Base => names::BASE_MANIFESTS,
            Self::PostHelm => names::POST_HELM_MANIFESTS,
        }
    }

    pub fn pass(self, manifests: &Manifests) -> &Pass {
        match self {
            Self::Base => &manifests.base,
            Self::PostHelm => &manifests.post_helm,
        }
    }

    pub fn set(self, engine: &Engine) -> ObjectSet {
        engine.set(self.label())
    }

    /// An entry of the `ExpectedResources` list.
    pub fn describe(self, manifest: &Manifest, object: &ObjectRef) -> Value {
        json!({
            "apiVersion": object.api_version,
            "kind": object.kind,
            "namespace": object.namespace.as_deref().unwrap_or("<cluster>"),
            "name": object.name,
            "sourceFile": manifest.file,
            "phase": self.label(),
        })
    }
}

/// An object that another project's manifests also have goes back to them.
pub(crate) fn removal() -> Removal {
    Removal { hand_back: true, ..Removal::default() }
}

/// Prunes nothing, since in a run that is a later step's work.
pub(crate) fn options(undoing: bool) -> SetOptions {
    let mut options = SetOptions { prune: None, ..SetOptions::default() };
    options.apply.undoing = undoing;
    options
}

pub(super) async fn apply(context: &Context<'_>, desired: &Desired, phase: Phase) -> Work {
    let manifests = desired.manifests();
    let (pass, mut options) = (phase.pass(manifests), options(context.project.is_undoing()));
    // A direct task has no later step.
    options.prune = context.attempt.is_none().then(removal);
    let objects = desired::objects(pass)?;
    let report = done!(context.project.manifests(phase).apply(&objects, &options, context.deadline).await?);
    check(pass, &report)?;

    let mut finished = summarize(manifests, phase, &report);
    if phase == Phase::Base {
        let cluster = &context.engine.cluster;
        let restarted =
            restart::after_role_changes(cluster, &desired.plan().settings.restart_on_role_change).await;
        finished.result["RestartedDeployments"] = joined(restarted);
        finished.result["CredentialWarnings"] = joined(credentials::warnings(&objects));
    }
    Ok(Progress::Done(finished))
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
        failures => Err(Error::lasting(failures)),
    }
}

fn summarize(manifests: &Manifests, phase: Phase, report: &Report) -> Finished {
    let pass = phase.pass(manifests);
    let deleted = report.removed.iter().filter(|outcome| matches!(outcome.result, Ok(Action::Deleted)));
    let pruned: Vec<_> = deleted.map(|outcome| prune_id(&outcome.object)).collect();
    let mut skipped: Vec<_> =
        pass.skipped.iter().map(|file| format!("{}:unreplaced-placeholders", file.file)).collect();
    if phase == Phase::Base {
        let later = &manifests.post_helm;
        let files = later
            .objects
            .iter()
            .map(|found| &found.file)
            .chain(later.skipped.iter().map(|gated| &gated.file));
        let files: std::collections::BTreeSet<_> = files.collect();
        skipped.extend(files.iter().map(|file| format!("{file}:deferred-to-post-helm")));
    }

    let count = pass.objects.len();
    let mut message = format!("applied={count} expected={count} skipped={}", pass.skipped.len());
    let gates =
        pass.skipped.iter().map(|file| format!("{} needs {}", file.file, file.placeholders.join(" ")));
    if !pass.skipped.is_empty() {
        message = format!("{message} ({})", text::list(gates, REASONS_SHOWN, "; "));
    }
    let expected = pass.objects.iter().zip(&report.applied);
    let result = json!({
        "AppliedCount": count,
        "ExpectedCount": count,
        "FailedCount": 0,
        "SkippedCount": skipped.len(),
        "PrunedCount": pruned.len(),
        "ExpectedResources": expected.map(|(found, outcome)| phase.describe(found, &outcome.object)).collect::<Vec<_>>(),
        "Failed": "None",
        "Skipped": joined(skipped),
        "Pruned": joined(pruned),
        "PruneFailures": "None",
    });
    Finished::new("applied", message, result)
}

fn prune_id(object: &ObjectRef) -> String {
    let namespace = object.namespace.as_deref().unwrap_or("<cluster>");
    format!("{}/{}/{namespace}/{}", object.api_version, object.kind, object.name)
}

fn joined(items: Vec<String>) -> Value {
    if items.is_empty() { "None".into() } else { items.join(",").into() }
}
