//! Proves that every enabled release is the one asked for, whole and ready.

use std::collections::BTreeSet;

use gco_catalog::{Entry, Exemption};
use gco_k8s::{Level, Object, ObjectRef, Readiness};
use gco_release::{Expected, Verification};
use gco_resume::{Stop, try_concurrently};

use super::job::{Context, Finished, Job};
use super::validate_manifests::await_ready;
use crate::state::State;
use crate::{Desired, Engine, Error, Resumable, desired, names, release, text};

const FAULTS_SHOWN: usize = 8;
const FAULT_CHARS: usize = 600;

/// One release, as found.
#[derive(Default)]
pub(crate) struct Examined {
    name: String,
    enabled: bool,
    pub version: Option<String>,
    pub objects: usize,
    /// How many of `objects` the entry exempts.
    skipped: usize,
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
        .skippable()
}

async fn validate(context: Context, desired: &Desired) -> Resumable<Finished> {
    let state = context.engine.store().reload(&context.project.head).await?;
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
    let total = found.iter().filter(|one| one.enabled || one.problem().is_some()).count();
    let count = format!("validated {}/{total} releases", total - problems.len());
    if problems.is_empty() {
        let objects: usize = found.iter().map(|one| one.objects - one.skipped).sum();
        let skipped: usize = found.iter().map(|one| one.skipped).sum();
        let skipped = if skipped == 0 { String::new() } else { format!("; skipped {skipped}") };
        return Ok(Finished::new("validated", format!("{count} and {objects}/{objects} resources{skipped}")));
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
    let engine = &context.engine.with_read_cache();
    let releases: Vec<_> =
        desired.plan().enabled().map(|entry| (release::id(entry), expected(entry, state))).collect();
    let mut verifications = gco_release::verify_all(&engine.cluster, &releases).await?.into_iter();
    let mut looks = Vec::new();
    for entry in &desired.plan().entries {
        looks.push(examine(engine, entry, if entry.enabled { verifications.next() } else { None }));
    }
    try_concurrently(looks).await
}

async fn examine(
    engine: &Engine,
    entry: &Entry,
    verification: Option<Verification>,
) -> Result<Examined, Error> {
    let cluster = &engine.cluster;
    let mut found = Examined {
        name: entry.name.clone(),
        enabled: entry.enabled,
        version: entry.version.clone(),
        ..Examined::default()
    };
    // A run removes disabled releases only after this step.
    let Some(verification) = verification else { return Ok(found) };
    found.version = verification.release.map(|release| release.chart_version).or(found.version);
    found.objects = verification.objects.len();
    found.faults = verification.mismatches;
    let objects: Vec<_> = verification.objects.iter().map(Object::reference).collect();
    if found.faults.is_empty() {
        found.faults.extend(entry.skip_validation.iter().filter_map(|item| unmatched(item, &objects)));
    }
    let counts = |object: &ObjectRef| !entry.skip_validation.iter().any(|item| covers(item, object));
    found.skipped = objects.iter().filter(|object| !counts(object)).count();
    let missing = verification.missing.into_iter().filter(counts);
    found.faults.extend(missing.map(|object| format!("{object} is missing")));
    for (object, readiness) in verification.unready.into_iter().filter(|(object, _)| counts(object)) {
        found.note(object, readiness);
    }

    let pinned_count: usize = entry.crd_bundles.iter().map(|pinned| pinned.object_count).sum();
    if pinned_count > 0 {
        let pinned = engine.pinned_set(&entry.name).members().await?;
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

fn covers(item: &Exemption, object: &ObjectRef) -> bool {
    item.covers(&object.kind, object.namespace.as_deref(), &object.name)
}

/// The fault of an exemption that names none of the release's objects. A typo would otherwise cost a whole timeout.
fn unmatched(item: &Exemption, objects: &[ObjectRef]) -> Option<String> {
    if objects.iter().any(|object| covers(item, object)) {
        return None;
    }
    let written = item.to_string();
    let spell = |object: &ObjectRef| match written.matches('/').count() {
        1 if written.ends_with('*') => format!("{}/*", object.kind),
        1 => format!("{}/{}", object.kind, object.name),
        _ => object.to_string(),
    };
    let known: BTreeSet<_> = objects.iter().map(spell).collect();
    let hint = gco_catalog::suggestion(&written, known.iter().map(String::as_str));
    Some(format!(
        "`skip_validation` in the catalog names `{written}`, which the release does not have; {hint}"
    ))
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
