//! The claims and snapshots that go with an object: those that it owns, and those that a StatefulSet made.

use std::collections::BTreeSet;

use gco_k8s::{
    Cluster, Fate, Leaving, Object, ObjectRef, Patch, Progress, Propagation, Provenance, Selector,
};
use serde_json::{Value, json};

use super::{Guardian, allows_deletion, data, is_protected};
use crate::{Error, clock};

/// Longer chains of owners than this are not followed.
const MOST_OWNERS: usize = 16;

/// A claim or snapshot of an object that is about to be deleted.
pub(super) struct Dependant {
    pub leaving: Leaving,
    /// Its owner, or its StatefulSet.
    pub owner: Object,
}

/// Whether the claim is from one of the StatefulSet's `volumeClaimTemplates`.
pub(super) fn is_claim_of(set: &Object, claim: &Object) -> bool {
    claim_stem(claim).is_some_and(|stem| claim_stems(set).any(|own| own == stem))
}

/// A claim's namespace and name, less the ordinal that a StatefulSet would have added.
pub(super) fn claim_stem(claim: &Object) -> Option<String> {
    let (stem, ordinal) = claim.name().rsplit_once('-').filter(|_| claim.is("", "PersistentVolumeClaim"))?;
    ordinal.parse::<u32>().ok().map(|_| format!("{}/{stem}", claim.namespace().unwrap_or("default")))
}

pub(super) fn claim_stems(set: &Object) -> impl Iterator<Item = String> {
    let templates = set["spec"]["volumeClaimTemplates"].as_array().filter(|_| set.is("apps", "StatefulSet"));
    let names = templates.into_iter().flatten().filter_map(|template| template["metadata"]["name"].as_str());
    names.map(|template| format!("{}/{template}-{}", set.namespace().unwrap_or("default"), set.name()))
}

impl Guardian {
    /// Judges the dependants of those of `leaving` that are to be deleted.
    pub(super) async fn dependants(&self, leaving: &[Leaving]) -> Result<Vec<Dependant>, Error> {
        let cluster = &self.project.engine.cluster;
        let doomed = || leaving.iter().filter(|leaving| leaving.fate() == Fate::Delete);
        let mut scopes: BTreeSet<_> = doomed().map(|leaving| leaving.live.namespace()).collect();
        if scopes.contains(&None) {
            scopes = BTreeSet::from([None]);
        }
        let mut found = Vec::new();
        for namespace in scopes {
            for live in claims_and_snapshots(cluster, namespace).await? {
                if live.is_terminating()
                    || leaving
                        .iter()
                        .any(|other| other.live.uid() == live.uid() && other.fate() == Fate::Delete)
                {
                    continue;
                }
                let owners = owners_of(cluster, &live).await?;
                let goes_with = |root: &&Leaving| {
                    owners.iter().any(|owner| owner.uid() == root.live.uid())
                        || (!root.replacing && is_claim_of(&root.live, &live))
                };
                let Some(root) = doomed().find(goes_with) else { continue };
                let owner = owners.first().unwrap_or(&root.live).clone();
                // A pod's own claim is an ephemeral volume.
                if !owner.is("", "Pod") {
                    found.push(Dependant { leaving: self.judge_dependant(live, root).await?, owner });
                }
            }
        }
        Ok(found)
    }

    async fn judge_dependant(&self, live: Object, root: &Leaving) -> Result<Leaving, Error> {
        let created = |object: &Object| object["metadata"]["creationTimestamp"].as_str().map(str::to_owned);
        let mut leaving = Leaving::new(live);
        let Leaving { live, facts, .. } = &mut leaving;
        facts.data = data::held_in(live);
        facts.delete_data = !root.replacing && (root.facts.delete_data || allows_deletion(live));
        (facts.protected, facts.undoing) = (is_protected(live), root.facts.undoing);
        if created(live) < created(&root.live) || gco_k8s::owner_of(live).is_some() {
            facts.provenance = Provenance::Inherited;
        }
        // One that a release or a set names itself is theirs to decide about.
        facts.protected |= gco_release::release_of(live).is_some() || self.project.is_applied_by_a_set(live);
        if facts.delete_data {
            facts.wanted = self.project.wants(&self.holder, live).await?;
        }
        Ok(leaving)
    }
}

async fn claims_and_snapshots(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Object>, Error> {
    let (mut found, selector) = (Vec::new(), Selector::default().metadata_only());
    for (api_version, kind) in
        [("v1", "PersistentVolumeClaim"), ("snapshot.storage.k8s.io/v1", "VolumeSnapshot")]
    {
        match cluster.list(api_version, kind, namespace, &selector).await {
            Err(error) if error.is_unknown_kind() => {}
            listed => found.extend(listed?),
        }
    }
    Ok(found)
}

/// An object's owners, then theirs, and so on.
async fn owners_of(cluster: &Cluster, live: &Object) -> Result<Vec<Object>, Error> {
    let (mut chain, mut next) = (vec![live.clone()], 0);
    while let Some(object) = chain.get(next).filter(|_| next < MOST_OWNERS) {
        for owner in object["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default() {
            let [api_version, kind, name] =
                ["apiVersion", "kind", "name"].map(|key| owner[key].as_str().unwrap_or_default());
            let found = cluster.find(&ObjectRef::new(api_version, kind, live.namespace(), name)).await?;
            chain.extend(found.filter(|found| found.uid() == owner["uid"].as_str()));
        }
        next += 1;
    }
    Ok(chain.split_off(1))
}

/// Deletes the dependants that may go, and takes the others' owner references off so that they outlive their owners.
pub(super) async fn settle(cluster: &Cluster, dependants: &[Dependant]) -> Result<(), Error> {
    for Dependant { leaving, owner } in dependants {
        let live = &leaving.live;
        if leaving.fate() == Fate::Delete {
            cluster.delete(&live.reference(), live.uid(), Propagation::Background).await?;
        } else if live.owner_uids().next().is_some() {
            retain_claims(cluster, owner).await?;
            let unowned = json!({"metadata": {"uid": live.uid(), "ownerReferences": Value::Null}});
            cluster.patch(&live.reference(), &Patch::Merge(unowned)).await?;
        }
    }
    Ok(())
}

/// Stops a StatefulSet's controller from putting its owner references back.
async fn retain_claims(cluster: &Cluster, owner: &Object) -> Result<(), Error> {
    if !owner.is("apps", "StatefulSet") {
        return Ok(());
    }
    let retain =
        Patch::Merge(json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}}));
    let generation = cluster.patch(&owner.reference(), &retain).await?["metadata"]["generation"].as_u64();
    let has_seen_it = |set: Option<&Object>| match set {
        Some(set) if set["status"]["observedGeneration"].as_u64() < generation => {
            Progress::Pending(String::new())
        }
        _ => Progress::Done(()),
    };
    let _ = cluster.watch_object(&owner.reference(), clock::from_now(15), has_seen_it).await?;
    Ok(())
}

/// Whether a StatefulSet has a kept claim in use again.
pub(super) async fn is_in_use(cluster: &Cluster, claim: &Object) -> Result<bool, Error> {
    if claim_stem(claim).is_none() {
        return Ok(false);
    }
    let sets = cluster.list("apps/v1", "StatefulSet", claim.namespace(), &Selector::default()).await?;
    Ok(sets.iter().any(|set| !set.is_terminating() && is_claim_of(set, claim)))
}
