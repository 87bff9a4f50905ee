//! Finds a project's objects whose APIs a Kubernetes version lacks or has deprecated.

use std::collections::BTreeSet;

use anyhow::Result;
use gco_catalog::Manifests;
use gco_chart::Capabilities;
use gco_k8s::Object;
use gco_upgrade::{Finding, Minor};
use serde::Serialize;

use crate::addons::render::Outcome;
use crate::output;

/// A manifest.
#[derive(Serialize)]
pub struct File {
    pub file: String,
    pub findings: Vec<Finding>,
}

/// What charts see with `--kube-version`, and the version to hold their objects against.
pub fn target(kube_version: &str) -> Result<(Capabilities, Option<Minor>)> {
    let mut capabilities = Capabilities::for_kube_version(kube_version)?;
    let (minor, newest) = (Minor::of(kube_version), gco_upgrade::newest());
    if minor.is_none_or(|minor| minor > newest) {
        output::warn(format_args!(
            "this gco knows Kubernetes up to {newest}, so it may miss what {kube_version} removes; update gco"
        ));
    }
    if let Some(minor) = minor {
        capabilities.api_versions = gco_upgrade::api_versions(minor, &BTreeSet::new());
    }
    Ok((capabilities, minor))
}

pub fn fail(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.blocking)
}

/// One for each object, however often it is there.
pub fn of_objects(objects: &[Object], version: Minor) -> Vec<Finding> {
    let mut seen = BTreeSet::new();
    let references = objects.iter().map(Object::reference).filter(|it| seen.insert(it.clone()));
    references.filter_map(|object| Finding::of_object(&object, version)).collect()
}

/// Every file of both passes.
pub fn of_manifests(Manifests { base, post_helm }: &Manifests, version: Minor) -> Vec<File> {
    let files = [base, post_helm].into_iter().flat_map(|pass| pass.objects.chunk_by(|a, b| a.file == b.file));
    let check = files.filter_map(|manifests| {
        let objects: Vec<_> = manifests.iter().filter_map(|it| Object::new(it.object.clone()).ok()).collect();
        Some(File { file: manifests.first()?.file.clone(), findings: of_objects(&objects, version) })
    });
    check.collect()
}

/// Those of an entry's pinned CRDs, and then of its render.
pub fn of_entry(outcome: &Outcome, version: Minor) -> Vec<Finding> {
    let Outcome::Rendered { objects, pinned, .. } = outcome else { return Vec::new() };
    [pinned, objects].into_iter().flat_map(|objects| of_objects(objects, version)).collect()
}
