//! Rebuilds a lost state or inventory from the labels and annotations in the cluster.
//!
//! A missing record is never taken to mean that nothing is installed.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use gco_catalog::RESERVED_NAMES;
use gco_k8s::{Census, Object};
use gco_release::{ReleaseId, Status};

use crate::installed::{self, Installed};
use crate::phase::Phase;
use crate::state::State;
use crate::{Desired, Engine, Error, PROJECT_LABEL, names, release};

fn sets() -> [&'static str; 3] {
    [Phase::Base.label(), Phase::PostHelm.label(), names::KEPT_SET]
}

/// Fills a state that was not found with the releases that carry the project's label.
///
/// `was_there` says that the project is known to have run, so that its inventories may be lost as well.
pub(crate) async fn rebuild_state(engine: &Engine, state: &mut State, was_there: bool) -> Result<(), Error> {
    let label = format!("{PROJECT_LABEL}={}", engine.project);
    let labelled = match gco_release::list(&engine.cluster, None, &label).await {
        Err(gco_release::Error::Cluster(error)) if error.is_denied() => Vec::new(),
        listed => listed?,
    };
    for release in labelled.iter().filter(|release| release.status != Status::Uninstalled) {
        tracing::warn!(release = release.name, "the project's state is lost; recording this release again");
        let id = ReleaseId::new(&release.name, &release.namespace);
        let is_taken = state.releases.contains_key(&id.name) || RESERVED_NAMES.contains(&id.name.as_str());
        let key = if is_taken { installed::moved_key(&id) } else { id.name.clone() };
        state
            .releases
            .insert(key, Installed { name: is_taken.then(|| id.name.clone()), ..Installed::found(&id) });
    }
    if was_there || !state.releases.is_empty() {
        expect_inventories(state);
    }
    Ok(())
}

/// For a state that cannot say which inventories there should be.
pub(crate) fn expect_inventories(state: &mut State) {
    state.inventories.extend(sets().map(str::to_owned));
}

/// Fails if a release of the last input is installed, but the rebuilt state lacks it. It has no project label then,
/// because the label is added only with a new revision.
pub(crate) async fn check_releases(engine: &Engine, state: &State, last: &Desired) -> Result<(), Error> {
    for entry in
        last.plan().enabled().filter(|entry| !entry.retain && !state.releases.contains_key(&entry.name))
    {
        let id = release::id(entry);
        if release::is_installed(engine, entry).await? && engine.store().sharers(&id).await?.is_empty() {
            return Err(Error::permanent(format!(
                "{} is lost, so release {id} may or may not be this project's; to record it again, run `gco addons \
                 unfence` and `gco addons install`",
                engine.store().reference()
            )));
        }
    }
    Ok(())
}

/// The sets that have an inventory now.
pub(crate) async fn inventories(engine: &Engine) -> Result<BTreeSet<String>, Error> {
    let members = try_join_all(sets().map(|name| async move { engine.set(name).members().await })).await?;
    Ok(sets()
        .into_iter()
        .zip(members)
        .filter(|(_, members)| !members.is_empty())
        .map(|(name, _)| name.into())
        .collect())
}

/// An engine whose sets know the members of any inventory that should be there and is not. Nothing is written.
pub(crate) async fn find_members(engine: &Engine, state: &State) -> Result<Engine, Error> {
    if state.inventories.is_empty() || state.inventories.is_subset(&inventories(engine).await?) {
        return Ok(engine.clone());
    }
    let is_ours = |object: &Object| gco_k8s::owner_of(object).is_some_and(|owner| engine.owns(owner));
    let found = Census::new(&engine.cluster).search(None, &is_ours).await?;
    Ok(Engine { recovered: found.objects.into(), ..engine.clone() })
}

/// Stores what [`find_members`] found.
pub(crate) async fn rebuild_inventories(engine: &Engine) -> Result<(), Error> {
    for name in sets().into_iter().filter(|_| !engine.recovered.is_empty()) {
        engine.set(name).rebuild().await?;
    }
    Ok(())
}
