//! Which objects hold data, in themselves or in what Kubernetes would delete with them.

use std::collections::{BTreeSet, HashSet};

use gco_k8s::{Census, Cluster, Fate, Leaving, Object, ObjectRef, Patch, Progress, Selector, Wanted};
use serde_json::{Value, json};

use super::{Guardian, Holder, allows_deletion, is_protected};
use crate::{Error, clock, text};

const SNAPSHOTS: &str = "snapshot.storage.k8s.io";
const GROUP_SNAPSHOTS: &str = "groupsnapshot.storage.k8s.io";
/// Longer chains of owners than this are not followed.
const MOST_OWNERS: usize = 16;

pub(super) fn is_crd(object: &Object) -> bool {
    object.is("apiextensions.k8s.io", "CustomResourceDefinition")
}

/// Why deleting this object would lose data, as far as the object itself shows.
pub(super) fn held_in(live: &Object) -> Option<String> {
    let why = match (live.group(), live.kind()) {
        ("", "PersistentVolumeClaim") => "it is a claim",
        ("", "PersistentVolume") => "it is a volume",
        (SNAPSHOTS | GROUP_SNAPSHOTS, kind) if !kind.ends_with("Class") => "it is a snapshot",
        ("", "Secret") if live.annotation("gco.io/generate-keys").is_some() => "gco generated its content",
        ("", "Secret") if was_filled_in(live) => "somebody else filled it in",
        _ => return None,
    };
    Some(why.into())
}

/// Whether a Secret has a key that its manifest does not. A service account's token can be issued again.
fn was_filled_in(secret: &Object) -> bool {
    let entries = secret["metadata"]["managedFields"].as_array().map(Vec::as_slice).unwrap_or_default();
    let is_ours = |key: &String| {
        let own = entries.iter().filter(|entry| matches!(entry["manager"].as_str(), Some("gco" | "helm")));
        own.map(|entry| &entry["fieldsV1"]).any(|fields| {
            ["f:data", "f:stringData"].iter().any(|field| fields[field].get(format!("f:{key}")).is_some())
        })
    };
    secret["type"] != "kubernetes.io/service-account-token"
        && !secret["data"].as_object().into_iter().flatten().all(|(key, _)| is_ours(key))
}

/// What Kubernetes puts in a namespace by itself, or derives from other objects in it.
fn is_incidental(object: &Object) -> bool {
    let is_derived = object.owner_uids().next().is_some() && held_in(object).is_none();
    is_derived
        || matches!(
            (object.group(), object.kind(), object.name()),
            ("", "ServiceAccount", "default")
                | ("", "ConfigMap", "kube-root-ca.crt")
                | ("", "Endpoints", _)
                | ("coordination.k8s.io", "Lease", _)
        )
}

/// A claim or snapshot that the garbage collector would delete along with a doomed object.
pub(super) struct OwnedData {
    pub live: Object,
    /// Its own owner, on the way to that object.
    pub owner: Object,
}

impl Guardian {
    /// A CRD or a Namespace holds data if it holds anything that is not going anyway.
    pub(super) async fn examine_containers(&self, leaving: &mut [Leaving]) -> Result<(), Error> {
        let is_container = |live: &Object| is_crd(live) || live.is("", "Namespace");
        let doomed =
            leaving.iter().filter(|other| other.fate() == Fate::Delete && !is_container(&other.live));
        let going: HashSet<String> = doomed.filter_map(|other| other.live.uid().map(Into::into)).collect();
        let mut census = Census::new(&self.project.engine.cluster);
        for Leaving { live, facts, .. } in leaving {
            if !is_container(live) || live.is_terminating() || facts.wanted == Wanted::Yes || facts.protected
            {
                continue;
            }
            let contents = if is_crd(live) {
                census.instances(live).await?
            } else {
                let listing = census.list(Some(live.name())).await?;
                let others =
                    listing.objects.iter().filter(|object| !is_incidental(object) || is_protected(object));
                listing.unread.is_empty().then(|| others.cloned().collect())
            };
            let Some(mut contents) = contents else {
                facts.data = Some("not all that it holds could be listed".into());
                continue;
            };
            contents.retain(|object| !self.is_going(object, &going));
            facts.protected = contents.iter().any(is_protected);
            let names = text::list(contents.iter().map(|object| object.reference().to_string()), 3, ", ");
            facts.data = (!contents.is_empty()).then(|| format!("it holds {names}"));
        }
        Ok(())
    }

    fn is_going(&self, object: &Object, going: &HashSet<String>) -> bool {
        object.is_terminating()
            || object.uid().is_some_and(|uid| going.contains(uid))
            || matches!(&self.holder, Holder::Release(id) if gco_release::is_record_of(id, &object.reference()))
            || self.project.plans_to_delete(object)
    }

    /// The data that deleting the doomed objects would take along, unless that is allowed.
    pub(super) async fn owned_data(&self, leaving: &[Leaving]) -> Result<Vec<OwnedData>, Error> {
        let cluster = &self.project.engine.cluster;
        let doomed = || leaving.iter().filter(|leaving| leaving.fate() == Fate::Delete);
        let mut scopes: BTreeSet<_> = doomed().map(|leaving| leaving.live.namespace()).collect();
        if scopes.contains(&None) {
            scopes = BTreeSet::from([None]);
        }
        let fate_of = |uid: &str| doomed().find(|leaving| leaving.live.uid() == Some(uid));
        let mut found = Vec::new();
        for namespace in scopes {
            for live in claims_and_snapshots(cluster, namespace).await? {
                if live.is_terminating() || live.uid().and_then(fate_of).is_some() {
                    continue;
                }
                let owners = owners_of(cluster, &live).await?;
                let doomed_owner = owners.iter().find_map(|owner| owner.uid().and_then(fate_of));
                let may_go = |owner: &Leaving| {
                    (owner.facts.delete_data || allows_deletion(&live)) && !is_protected(&live)
                };
                // A pod's own claim is an ephemeral volume.
                if doomed_owner.is_some_and(|owner| !may_go(owner))
                    && let Some(owner) = owners.into_iter().next().filter(|owner| !owner.is("", "Pod"))
                {
                    found.push(OwnedData { live, owner });
                }
            }
        }
        Ok(found)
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

/// Takes the data's owner references off, so that it outlives its owners.
pub(super) async fn detach(cluster: &Cluster, owned: &[OwnedData]) -> Result<(), Error> {
    for OwnedData { live, owner } in owned {
        // Its controller would put the reference back.
        if owner.is("apps", "StatefulSet") {
            let retain = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}});
            let generation =
                cluster.patch(&owner.reference(), &Patch::Merge(retain)).await?["metadata"]["generation"]
                    .as_u64();
            let has_seen_it = |set: Option<&Object>| match set {
                Some(set) if set["status"]["observedGeneration"].as_u64() < generation => {
                    Progress::Pending(String::new())
                }
                _ => Progress::Done(()),
            };
            let _ = cluster.watch_object(&owner.reference(), clock::from_now(15), has_seen_it).await?;
        }
        let unowned = json!({"metadata": {"uid": live.uid(), "ownerReferences": Value::Null}});
        cluster.patch(&live.reference(), &Patch::Merge(unowned)).await?;
    }
    Ok(())
}
