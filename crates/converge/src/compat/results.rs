//! The JSON that single actions return, with GCO's keys. No I/O.

use std::collections::BTreeSet;

use gco_catalog::{Entry, Manifest};
use gco_endpoint::Published;
use gco_k8s::{Action, Finding, ObjectRef};
use serde_json::{Value, json};

use super::credentials;
use crate::phase::Phase;
use crate::steps::job::Finished;
use crate::steps::manifests::{Applied, prune_id};
use crate::steps::validate_releases::Examined;
use crate::{Desired, Error, Input, desired};

pub(super) fn status(finished: Finished) -> Value {
    json!({"status": finished.success.status, "message": finished.message})
}

pub(super) fn published(published: Option<Published>) -> Value {
    published.map_or_else(|| json!({"AlbArn": null, "AlbHostname": null}), |published| json!(published))
}

pub(super) fn cleaned_up(input: &Input) -> Value {
    json!({"RegistryParameterDeleted": true, "GlobalAcceleratorDeregistered": input.endpoint_group_arn.is_some()})
}

pub(super) fn deleted(gone: &[String]) -> Value {
    json!({"status": "deleted", "DeletedCount": gone.len(), "Deleted": gone})
}

pub(super) fn applied(
    desired: &Desired,
    phase: Phase,
    Applied { report, restarted }: Applied,
) -> Result<Value, Error> {
    let (pass, later) = (phase.pass(desired.manifests()), &desired.manifests().post_helm);
    let deleted = report.removed.iter().filter(|outcome| matches!(outcome.result, Ok(Action::Deleted)));
    let pruned: Vec<_> = deleted.map(|outcome| prune_id(&outcome.object)).collect();
    let mut skipped: Vec<_> =
        pass.skipped.iter().map(|file| format!("{}:unreplaced-placeholders", file.file)).collect();
    if phase == Phase::Base {
        let mut files: BTreeSet<_> = later.objects.iter().map(|found| &found.file).collect();
        files.extend(later.skipped.iter().map(|gated| &gated.file));
        skipped.extend(files.iter().map(|file| format!("{file}:deferred-to-post-helm")));
    }
    let expected = pass.objects.iter().zip(&report.applied);
    let mut result = json!({
        "AppliedCount": pass.objects.len(),
        "ExpectedCount": pass.objects.len(),
        "FailedCount": 0,
        "SkippedCount": skipped.len(),
        "PrunedCount": pruned.len(),
        "ExpectedResources": expected.map(|(found, outcome)| describe(phase, found, &outcome.object)).collect::<Vec<_>>(),
        "Failed": "None",
        "Skipped": joined(skipped),
        "Pruned": joined(pruned),
        "PruneFailures": "None",
    });
    if phase == Phase::Base {
        result["RestartedDeployments"] = joined(restarted);
        result["CredentialWarnings"] = joined(credentials::warnings(&desired::objects(pass)?));
    }
    Ok(result)
}

pub(super) fn manifests_validated(desired: &Desired, findings: &[(Phase, Finding)]) -> Value {
    let manifests = desired.manifests();
    let sources = manifests.base.objects.iter().chain(&manifests.post_helm.objects);
    let resources: Vec<Value> = sources
        .zip(findings)
        .map(|(source, (phase, found))| describe(*phase, source, &found.object))
        .collect();
    let (base, post_helm) = (manifests.base.objects.len(), manifests.post_helm.objects.len());
    let counts = |count: usize| json!({"ExpectedCount": count, "ValidatedCount": count});
    let (token, total) = (&desired.input.deployment_token, findings.len());
    json!({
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
    })
}

pub(super) fn releases_validated(desired: &Desired, found: &[Examined]) -> Value {
    let plan = desired.plan();
    let release = |(entry, found): (&Entry, &Examined)| {
        json!({
            "release": entry.release_name(),
            "namespace": entry.namespace,
            "chart": entry.chart,
            "version": found.version,
            "enabled": entry.enabled,
            "status": if entry.enabled { "deployed" } else { "absent" },
            "resource_count": found.objects,
        })
    };
    let pinned = |pinned: &gco_catalog::CrdBundle| {
        json!({
            "bundle": pinned.name,
            "object_count": pinned.object_count,
            "crd_count": pinned.crd_count,
            "sha256": pinned.sha256,
        })
    };
    let (releases, enabled) = (found.len(), plan.enabled().count());
    let objects: usize = found.iter().map(|one| one.objects).sum();
    json!({
        "status": "validated",
        "DeploymentToken": desired.input.deployment_token,
        "expected_release_count": releases,
        "validated_release_count": releases,
        "expected_resource_count": objects,
        "validated_resource_count": objects,
        "enabled_release_count": enabled,
        "disabled_release_count": releases - enabled,
        "gateway_crd_bundles": plan.enabled().flat_map(|entry| &entry.crd_bundles).map(pinned).collect::<Vec<Value>>(),
        "releases": plan.entries.iter().zip(found).map(release).collect::<Vec<Value>>(),
    })
}

/// An item of `ExpectedResources`.
fn describe(phase: Phase, manifest: &Manifest, object: &ObjectRef) -> Value {
    json!({
        "apiVersion": object.api_version,
        "kind": object.kind,
        "namespace": object.namespace.as_deref().unwrap_or("<cluster>"),
        "name": object.name,
        "sourceFile": manifest.file,
        "phase": phase.label(),
    })
}

fn joined(items: Vec<String>) -> Value {
    if items.is_empty() { "None".into() } else { items.join(",").into() }
}
