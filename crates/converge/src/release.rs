//! A catalog entry as a Helm release.

use std::sync::Arc;

use gco_aws::Redactor;
use gco_catalog::{CrdPolicy, Entry, Plan};
use gco_chart::{Chart, Values};
use gco_k8s::{Removal, SetOptions};
use gco_release::{ReleaseId, ReleaseSpec, Status};
use gco_source::Fetcher;

use crate::{Desired, Engine, Error};

/// Fetches the chart and resolves the values. The redactor removes the values' secrets from messages.
pub(crate) async fn spec(
    engine: &Engine,
    desired: &Desired,
    entry: &Entry,
    fetcher: &Fetcher,
) -> Result<(ReleaseSpec, Redactor), Error> {
    let (chart, (values, redactor)) = futures::try_join!(
        desired.chart(entry, fetcher),
        desired.resolved_values(entry, engine.aws.as_ref())
    )?;
    Ok((release_spec(entry, chart, values), redactor))
}

pub(crate) fn id(entry: &Entry) -> ReleaseId {
    ReleaseId::new(entry.release_name(), &entry.namespace)
}

/// The entry for a release. Disabled entries may name it too, so an enabled one comes first.
pub(crate) fn entry_for<'a>(plan: &'a Plan, id: &ReleaseId) -> Option<&'a Entry> {
    let is_for = |entry: &&Entry| entry.release_name() == id.name && entry.namespace == id.namespace;
    plan.entries.iter().filter(is_for).min_by_key(|entry| !entry.enabled)
}

/// An entry's release, given its chart and values. The spec's chart has the entry's patches and relocation.
pub fn release_spec(entry: &Entry, mut chart: Arc<Chart>, values: Values) -> ReleaseSpec {
    if !entry.patches.is_empty() || !entry.images.is_empty() || entry.relocation.is_some() {
        let patched = Arc::unwrap_or_clone(chart).with_patches(entry.patches.clone(), entry.images.clone());
        chart = patched.with_relocation(entry.relocation.clone()).into();
    }
    let mut spec = ReleaseSpec::new(id(entry), chart, values);
    spec.rollout.wait = entry.wait;
    spec.rollout.wait_for_jobs = entry.wait_for_jobs;
    spec.rollout.timeout = entry.wait_timeout;
    spec.rollout.history_max = entry.history_max;
    spec.rollout.take_ownership = entry.take_ownership;
    spec.create_namespace = entry.create_namespace;
    spec.atomic = entry.atomic;
    spec.crds = match entry.crds {
        CrdPolicy::Create => gco_release::CrdPolicy::Create,
        CrdPolicy::Upgrade => gco_release::CrdPolicy::Upgrade,
        CrdPolicy::Skip => gco_release::CrdPolicy::Skip,
    };
    spec
}

/// Pinned bundles are often shared with other installers, so what was there before us is never removed.
pub(crate) fn pinned_removal() -> Removal {
    Removal { keep_adopted: true, ..Removal::default() }
}

pub(crate) fn pinned_options() -> SetOptions {
    SetOptions { prune: Some(pinned_removal()), ..SetOptions::default() }
}

pub(crate) async fn is_installed(engine: &Engine, entry: &Entry) -> Result<bool, Error> {
    let newest = gco_release::current(&engine.cluster, &id(entry)).await?;
    Ok(newest.is_some_and(|release| release.status != Status::Uninstalled))
}
