//! Proves that every enabled release is the one asked for, whole and ready.

use futures::{StreamExt, TryStreamExt, stream};
use gco_catalog::Entry;
use gco_k8s::{Level, ObjectRef, Progress, Readiness};
use gco_release::{Expected, ReleaseId, Status};
use serde_json::{Value, json};

use super::validate_manifests::await_ready;
use super::{Context, Finished, Work};
use crate::state::State;
use crate::{Desired, Error, desired, text};

const RELEASES_AT_ONCE: usize = 4;
const FAULTS_SHOWN: usize = 8;
const FAULT_CHARS: usize = 600;

/// One release, as found.
#[derive(Default)]
struct Examined {
    name: String,
    version: Option<String>,
    objects: usize,
    /// What no amount of waiting will mend.
    faults: Vec<String>,
    unready: Vec<(ObjectRef, String)>,
}

impl Examined {
    fn problem(&self) -> Option<String> {
        let unready = self.unready.iter().map(|(object, why)| format!("{object} is not ready: {why}"));
        let problems = text::list(self.faults.iter().cloned().chain(unready), 3, "; ");
        (!problems.is_empty()).then(|| format!("{}: {}", self.name, text::shorten(&problems, FAULT_CHARS)))
    }

    fn note(&mut self, object: ObjectRef, readiness: Readiness) {
        match readiness {
            Readiness::Ready => {}
            Readiness::Waiting(why) => self.unready.push((object, why)),
            Readiness::Failed(why) => self.faults.push(format!("{object} failed: {why}")),
        }
    }
}

pub(super) async fn validate(context: &Context<'_>, desired: &Desired) -> Work {
    let state = context.engine.store().read().await?;
    let mut found = look(context, desired, &state).await?;
    // A direct task takes one look, and leaves the waiting to its caller's retries.
    let patient =
        |found: &[Examined]| context.attempt.is_some() && found.iter().all(|one| one.faults.is_empty());
    let unready: Vec<_> =
        found.iter().flat_map(|one| &one.unready).map(|(object, _)| object.clone()).collect();
    if patient(&found) && !unready.is_empty() {
        await_ready(context, &unready).await?;
        found = look(context, desired, &state).await?;
    }
    let problems: Vec<_> = found.iter().filter_map(Examined::problem).collect();
    if problems.is_empty() {
        return Ok(Progress::Done(evidence(desired, &found)));
    }
    let sound = found.len() - problems.len();
    let message =
        format!("validated {sound}/{} releases; {}", found.len(), text::list(problems, FAULTS_SHOWN, "; "));
    if patient(&found) {
        return Ok(Progress::Pending(message));
    }
    let suspects = found.into_iter().filter(|one| !one.faults.is_empty()).map(|one| one.name).collect();
    Err(Error::lasting(message).suspecting(suspects))
}

async fn look(context: &Context<'_>, desired: &Desired, state: &State) -> Result<Vec<Examined>, Error> {
    let mut looks = Vec::new();
    for entry in &desired.plan().entries {
        looks.push(examine(context, entry, state));
    }
    stream::iter(looks).buffered(RELEASES_AT_ONCE).try_collect().await
}

async fn examine(context: &Context<'_>, entry: &Entry, state: &State) -> Result<Examined, Error> {
    let (cluster, id) = (&context.engine.cluster, ReleaseId::new(&entry.name, &entry.namespace));
    let mut found =
        Examined { name: entry.name.clone(), version: entry.version.clone(), ..Examined::default() };
    if !entry.enabled {
        // A run removes disabled releases only after this step.
        if context.attempt.is_none()
            && !entry.retain
            && gco_release::current(cluster, &id)
                .await?
                .is_some_and(|left| left.status != Status::Uninstalled)
        {
            found.faults.push("it is disabled, but still installed".to_owned());
        }
        return Ok(found);
    }

    let verification = gco_release::verify(cluster, &id, &expected(context, entry, state)).await?;
    found.version = verification.release.map(|release| release.chart_version).or(found.version);
    found.objects = verification.objects.len();
    found.faults = verification.mismatches;
    found.faults.extend(verification.missing.iter().map(|object| format!("{object} is missing")));
    verification.unready.into_iter().for_each(|(object, readiness)| found.note(object, readiness));

    let pinned_count: usize = entry.crd_bundles.iter().map(|pinned| pinned.object_count).sum();
    if pinned_count > 0 {
        let pinned = context.engine.pinned_set(&entry.name).members().await?;
        if pinned.len() < pinned_count {
            found.faults.push(format!("{} of its {pinned_count} pinned objects are applied", pinned.len()));
        }
        found.objects += pinned.len();
        for (object, readiness) in pinned.iter().zip(cluster.readiness(&pinned, Level::Strict).await?) {
            if readiness != Readiness::Ready && cluster.find(object).await?.is_none() {
                found.faults.push(format!("{object} is missing"));
            } else {
                found.note(object.clone(), readiness);
            }
        }
    }
    Ok(found)
}

/// Within a run, a range or a local chart must be at the version that the run installed.
fn expected(context: &Context<'_>, entry: &Entry, state: &State) -> Expected {
    let settled = context.attempt.and_then(|_| state.step(&entry.name)?.settlement.as_ref()?.version.clone());
    let in_repository = entry.repo_url.is_some();
    Expected {
        chart_name: entry.chart.rsplit('/').next().filter(|_| in_repository).map(str::to_owned),
        chart_version: settled.or_else(|| desired::exact_version(entry)),
    }
}

fn evidence(desired: &Desired, found: &[Examined]) -> Finished {
    let plan = desired.plan();
    let release = |(entry, found): (&Entry, &Examined)| {
        json!({
            "release": entry.name,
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
    let result = json!({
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
    });
    let message = format!("validated {releases}/{releases} releases and {objects}/{objects} resources");
    Finished::new("validated", message, result)
}
