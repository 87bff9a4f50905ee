//! Inputs that look like a mistake, given what is installed. A run refuses them before it changes anything.

use std::time::Duration;

use futures::{StreamExt, stream};
use gco_catalog::{Entry, Replacements, Skipped};
use gco_k8s::Object;

use crate::graph::Scope;
use crate::phase::Phase;
use crate::state::State;
use crate::{Desired, Engine, Error, chart_source, release, text};

const NAMES_SHOWN: usize = 10;
const SIGNATURES_TIMEOUT: Duration = Duration::from_secs(60);
const SIGNATURES_AT_ONCE: usize = 4;

/// `state` is the last run's, after [`State::update_inventory`]. `withdrawn` names placeholders that the stack used to supply.
pub(crate) async fn check(
    engine: &Engine,
    desired: &Desired,
    state: &State,
    scope: Scope<'_>,
    withdrawn: &[String],
) -> Result<(), Error> {
    if let Some(lack) = desired.lacking().first() {
        return Err(lack.clone());
    }
    if !state.undoing {
        check_environment(desired, state.environment.as_deref())?;
        check_takeovers(engine, desired, state, scope).await?;
        Box::pin(check_signatures(engine, desired, scope)).await?;
    }
    check_removals(engine, desired, state, scope).await?;
    // A rollback returns to an input that did run.
    if state.undoing || !matches!(scope, Scope::Everything) {
        return Ok(());
    }
    for phase in Phase::BOTH {
        for skipped in &phase.pass(desired.manifests()).skipped {
            let was_supplied = |placeholder: &&String| {
                let name = placeholder.trim_matches(['{', '}']);
                state.supplied.contains(name) || withdrawn.iter().any(|other| other == name)
            };
            if let Some(placeholder) =
                skipped.placeholders.iter().find(|placeholder| !was_supplied(placeholder))
                && is_applied(engine, desired, state, skipped).await?
            {
                return Err(Error::permanent(format!(
                    "{}: {placeholder} has no replacement, so this file would be skipped and its objects deleted; \
                     supply it, or remove it (in comments too), or to delete the objects, remove the file",
                    skipped.file
                )));
            }
        }
    }
    Ok(())
}

/// Refuses the whole run for a chart that is not signed as its entry says.
///
/// The worker that begins a stack's run cannot read secrets or the user's buckets. So a chart that cannot be read
/// here is left to its own step, which checks it again in any case.
async fn check_signatures(engine: &Engine, desired: &Desired, scope: Scope<'_>) -> Result<(), Error> {
    let fetcher = desired.fetcher(engine.aws.clone())?;
    let signed = |entry: &&Entry| entry.verify.is_some() && scope.covers(&entry.name);
    let mut checks = Vec::new();
    for entry in desired.plan().enabled().filter(signed) {
        let (source, fetcher) = (chart_source(entry)?, &fetcher);
        checks.push(async move { (entry, fetcher.archive(&source).await.err()) });
    }
    let checks = stream::iter(checks).buffered(SIGNATURES_AT_ONCE);
    let mut checks = Box::pin(checks.take_until(tokio::time::sleep(SIGNATURES_TIMEOUT)));
    while let Some((entry, error)) = checks.next().await {
        if let Some(error @ (gco_source::Error::Signature { .. } | gco_source::Error::Mismatch { .. })) =
            error
        {
            return Err(Error::from(error).about(&entry.name));
        }
    }
    Ok(())
}

/// Refuses an input that has lost its environment, which would put the base values on that environment's cluster.
pub(crate) fn check_environment(desired: &Desired, earlier: Option<&str>) -> Result<(), Error> {
    match (earlier, desired.environment()) {
        (Some(earlier), None) if !desired.bundle().catalog().environments().is_empty() => {
            Err(Error::permanent(format!(
                "the last run had the environment {earlier}, and this one has none; give --env or Environment \
                 again, or for the entries as they are, choose an environment that changes nothing"
            )))
        }
        _ => Ok(()),
    }
}

/// Refuses to take a release over with no environment, if the catalog has some: it may lose that environment's values.
async fn check_takeovers(
    engine: &Engine,
    desired: &Desired,
    state: &State,
    scope: Scope<'_>,
) -> Result<(), Error> {
    if desired.environment().is_some() || desired.bundle().catalog().environments().is_empty() {
        return Ok(());
    }
    for entry in desired.plan().enabled().filter(|entry| scope.covers(&entry.name)) {
        if !state.releases.contains_key(&entry.name) && release::is_installed(engine, entry).await? {
            return Err(Error::permanent(format!(
                "this run would take over release {} with none of the catalog's environments; choose one with --env \
                 or Environment, if need be one that changes nothing",
                release::id(entry)
            )));
        }
    }
    Ok(())
}

async fn check_removals(
    engine: &Engine,
    desired: &Desired,
    state: &State,
    scope: Scope<'_>,
) -> Result<(), Error> {
    let mut leaving = state.leaving(desired.plan());
    leaving.retain(|key, release| {
        scope.covers(key) && !state.leaves_installed(release) && !state.is_undoing_addition(release)
    });
    if !leaving.is_empty() && !state.undoing {
        desired.bundle().catalog().check_complete()?;
    }
    let own = desired.plan().settings.max_removals;
    let limit = state.last_success.as_ref().map_or(own, |limits| limits.max_removals);
    let Some(limit) = limit.filter(|limit| leaving.len() > *limit) else { return Ok(()) };
    let mut doomed = Vec::new();
    for id in leaving.iter().map(|(key, release)| release.id(key)) {
        if gco_release::current(&engine.cluster, &id).await?.is_some()
            && engine.store().sharers(&id).await?.is_empty()
        {
            doomed.push(id.to_string());
        }
    }
    if doomed.len() <= limit {
        return Ok(());
    }
    Err(Error::permanent(format!(
        "max_removals: this run would uninstall {} releases ({}), and the limit in force is {limit}; remove fewer \
         at a time, or first raise max_removals in a run that keeps them",
        doomed.len(),
        text::list(doomed.clone(), NAMES_SHOWN, ", ")
    )))
}

/// Whether the file's objects are applied. If the state does not know the file, it may have been renamed, so look for
/// its objects in the inventories.
async fn is_applied(
    engine: &Engine,
    desired: &Desired,
    state: &State,
    skipped: &Skipped,
) -> Result<bool, Error> {
    if let Some(applied) = state.files.get(&skipped.file) {
        return Ok(*applied);
    }
    let mut replacements = Replacements::clone(&desired.replacements);
    replacements.extend(skipped.placeholders.iter().map(|name| (name.clone(), "x".to_owned())));
    let parsed = desired.bundle().manifest_file(&skipped.file, &replacements).unwrap_or_default();
    let objects = parsed.base.objects.into_iter().chain(parsed.post_helm.objects);
    let objects: Vec<_> = objects.filter_map(|manifest| Object::new(manifest.object).ok()).collect();
    let (has, wanted) = (crate::wants::Wants::of(&objects), desired.manifests_want()?);
    for phase in Phase::BOTH {
        if phase.set(engine).members().await?.iter().any(|member| has.names(member) && !wanted.names(member))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
