//! Proves that every enabled release is the one asked for, whole and ready.

use futures::{StreamExt, TryStreamExt, stream};
use gco_catalog::Entry;
use gco_k8s::{Level, ObjectRef, Readiness};
use gco_release::{Expected, ReleaseId};
use gco_resume::Stop;

use super::job::{Context, Finished, Job};
use super::validate_manifests::await_ready;
use crate::state::State;
use crate::{Desired, Error, Resumable, desired, names, text};

const RELEASES_AT_ONCE: usize = 4;
const FAULTS_SHOWN: usize = 8;
const FAULT_CHARS: usize = 600;

/// One release, as found.
#[derive(Default)]
pub(crate) struct Examined {
    name: String,
    pub version: Option<String>,
    pub objects: usize,
    /// What no amount of waiting will mend.
    pub faults: Vec<String>,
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

pub(crate) fn job(desired: &Desired) -> Job<'_> {
    Job::new(names::HELM_VALIDATION, desired.validation_timeout(), |context| validate(context, desired))
}

async fn validate(context: Context, desired: &Desired) -> Resumable<Finished> {
    let state = context.engine.store().read().await?;
    let mut found = look(&context, desired, &state).await?;
    let worth_waiting = |found: &[Examined]| found.iter().all(|one| one.faults.is_empty());
    let unready: Vec<_> =
        found.iter().flat_map(|one| &one.unready).map(|(object, _)| object.clone()).collect();
    if worth_waiting(&found) && !unready.is_empty() {
        await_ready(&context, &unready).await?;
        found = look(&context, desired, &state).await?;
    }
    match conclude(&found) {
        Err(error) if worth_waiting(&found) => Err(Stop::Pending(error.to_string())),
        concluded => Ok(concluded?),
    }
}

/// Fails unless every release is valid now.
pub(crate) fn conclude(found: &[Examined]) -> Result<Finished, Error> {
    let problems: Vec<_> = found.iter().filter_map(Examined::problem).collect();
    let count = format!("validated {}/{} releases", found.len() - problems.len(), found.len());
    if problems.is_empty() {
        let objects: usize = found.iter().map(|one| one.objects).sum();
        return Ok(Finished::new("validated", format!("{count} and {objects}/{objects} resources")));
    }
    let suspects = found.iter().filter(|one| !one.faults.is_empty()).map(|one| one.name.clone()).collect();
    Err(Error::permanent(format!("{count}; {}", text::list(problems, FAULTS_SHOWN, "; ")))
        .suspecting(suspects))
}

/// One result for each entry, in the plan's order. `state` says which versions the run installed.
pub(crate) async fn look(
    context: &Context,
    desired: &Desired,
    state: &State,
) -> Result<Vec<Examined>, Error> {
    let mut looks = Vec::new();
    for entry in &desired.plan().entries {
        looks.push(examine(context, entry, state));
    }
    stream::iter(looks).buffered(RELEASES_AT_ONCE).try_collect().await
}

async fn examine(context: &Context, entry: &Entry, state: &State) -> Result<Examined, Error> {
    let (cluster, id) = (&context.engine.cluster, ReleaseId::new(&entry.name, &entry.namespace));
    let mut found =
        Examined { name: entry.name.clone(), version: entry.version.clone(), ..Examined::default() };
    // A run removes disabled releases only after this step.
    if !entry.enabled {
        return Ok(found);
    }

    let verification = gco_release::verify(cluster, &id, &expected(entry, state)).await?;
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

/// For a version range or a local chart, the version to expect is the one that this run installed.
fn expected(entry: &Entry, state: &State) -> Expected {
    let settled = state.step(&entry.name).and_then(|step| step.success.as_ref()?.version.clone());
    let in_repository = entry.repo_url.is_some();
    Expected {
        chart_name: entry.chart.rsplit('/').next().filter(|_| in_repository).map(str::to_owned),
        chart_version: settled.or_else(|| desired::exact_version(entry)),
    }
}
