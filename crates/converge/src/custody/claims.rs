//! PersistentVolumeClaims and snapshots that would be deleted with another object: through an owner reference, or
//! through a StatefulSet's retention policy.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use gco_k8s::{Cluster, Fate, Leaving, Object, ObjectRef, Patch, Provenance, Selector};
use gco_resume::{Progress, clock};
use serde_json::{Value, json};

use super::{ProjectCustodian, allows_deletion, data, is_protected};
use crate::Error;
use crate::wants::{claim_stem, is_claim_of};

/// Longer chains of owners than this are not followed.
const MAX_OWNERS: usize = 16;
/// How long a StatefulSet's controller gets to observe a new retention policy.
const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(15);
const RETENTION_POLICY: &str = "persistentVolumeClaimRetentionPolicy";

/// A claim or snapshot of an object that is about to be deleted.
pub(super) struct Dependant {
    pub leaving: Leaving,
    /// Its owner, or its StatefulSet.
    pub owner: Object,
    /// Its owners that are being deleted, each followed by its own owners.
    going: Vec<Object>,
}

impl ProjectCustodian {
    /// Finds the claims and snapshots of the objects that are to be deleted, and decides for each.
    pub(super) async fn dependants(&self, leaving: &[Leaving]) -> Result<Vec<Dependant>, Error> {
        let cluster = &self.project.engine.cluster;
        let doomed = || leaving.iter().filter(|leaving| leaving.fate() == Fate::Delete);
        let find_doomed = |object: &Object| doomed().find(|root| root.live.uid() == object.uid());
        let is_going = |owner: &Object| {
            find_doomed(owner).is_some() || owner.is_terminating() || self.project.plans_to_delete(owner)
        };
        let mut scopes: BTreeSet<_> = doomed().map(|leaving| leaving.live.namespace()).collect();
        if scopes.contains(&None) {
            scopes = BTreeSet::from([None]);
        }
        let (mut found, mut owners) = (Vec::new(), Owners { cluster, by_uid: HashMap::new() });
        for namespace in scopes {
            for live in claims_and_snapshots(cluster, namespace).await? {
                if live.is_terminating() || find_doomed(&live).is_some() {
                    continue;
                }
                let (mut going, mut is_shared) = (Vec::new(), false);
                for owner in owners.of(&live).await? {
                    let chain = owners.chain_from(owner).await?;
                    match chain.iter().any(is_going) {
                        true => going.extend(chain),
                        false => is_shared = true,
                    }
                }
                let by_template = || doomed().find(|root| !root.replacing && is_claim_of(&root.live, &live));
                let Some(root) = going.iter().find_map(find_doomed).or_else(by_template) else { continue };
                // Its controller may not have added the owner reference yet.
                if going.is_empty() && root.live["spec"][RETENTION_POLICY]["whenDeleted"] == "Delete" {
                    going.push(root.live.clone());
                }
                if !going.iter().any(|owner| is_ephemeral_volume_of(owner, &live)) {
                    let owner = going.first().unwrap_or(&root.live).clone();
                    let leaving = self.judge_dependant(live, root, is_shared).await?;
                    found.push(Dependant { leaving, owner, going });
                }
            }
        }
        Ok(found)
    }

    /// `is_shared` says that it has another owner, which stays.
    async fn judge_dependant(&self, live: Object, root: &Leaving, is_shared: bool) -> Result<Leaving, Error> {
        let created = |object: &Object| object["metadata"]["creationTimestamp"].as_str().map(str::to_owned);
        let mut leaving = Leaving::new(live);
        let Leaving { live, facts, .. } = &mut leaving;
        facts.data = data::held_in(live);
        facts.delete_data = !root.replacing && (root.facts.delete_data || allows_deletion(live));
        (facts.protected, facts.undoing) = (is_protected(live), root.facts.undoing);
        let (is_older, is_marked) = (created(live) < created(&root.live), gco_k8s::owner_of(live).is_some());
        if is_shared || (is_older && !is_marked && !is_from_a_template(live)) {
            facts.provenance = Provenance::Foreign;
            facts.returns_foreign = is_shared || !allows_deletion(live);
        } else if is_older || is_marked {
            facts.provenance = Provenance::Inherited;
        }
        // If a release or an object set applies the claim itself, only that one may delete it.
        facts.protected |= gco_release::release_of(live).is_some() || self.project.is_applied_by_a_set(live);
        if facts.delete_data {
            facts.wanted = self.project.wants(&self.holder, live).await?;
        }
        self.spare_if_used(&mut leaving).await?;
        Ok(leaving)
    }
}

/// Whether the StatefulSet controller made the claim. It also binds others' claims, but never sets their access modes.
fn is_from_a_template(claim: &Object) -> bool {
    claim.has_field_manager("kube-controller-manager", &["spec", "accessModes"])
}

/// Such a claim is scratch space, which Kubernetes deletes whenever the pod is replaced.
fn is_ephemeral_volume_of(pod: &Object, claim: &Object) -> bool {
    let volumes = pod["spec"]["volumes"].as_array().filter(|_| pod.is("", "Pod")).into_iter().flatten();
    let mut names =
        volumes.filter(|volume| volume["ephemeral"].is_object()).filter_map(|it| it["name"].as_str());
    names.any(|volume| claim.name() == format!("{}-{volume}", pod.name()))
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

/// Follows owner references, and reads each owner once.
struct Owners<'a> {
    cluster: &'a Cluster,
    by_uid: HashMap<String, Option<Object>>,
}

impl Owners<'_> {
    /// The object's owners that still exist.
    async fn of(&mut self, live: &Object) -> Result<Vec<Object>, Error> {
        let mut owners = Vec::new();
        for reference in owner_references(live) {
            let [api_version, kind, name, uid] =
                ["apiVersion", "kind", "name", "uid"].map(|key| reference[key].as_str().unwrap_or_default());
            if !self.by_uid.contains_key(uid) {
                let found =
                    self.cluster.find(&ObjectRef::new(api_version, kind, live.namespace(), name)).await?;
                self.by_uid.insert(uid.into(), found.filter(|found| found.uid() == Some(uid)));
            }
            owners.extend(self.by_uid[uid].clone());
        }
        Ok(owners)
    }

    /// The object, then its owners, then theirs, and so on.
    async fn chain_from(&mut self, first: Object) -> Result<Vec<Object>, Error> {
        let (mut chain, mut next) = (vec![first], 0);
        while let Some(object) = chain.get(next).filter(|_| next < MAX_OWNERS) {
            let owners = self.of(object).await?;
            chain.extend(owners);
            next += 1;
        }
        Ok(chain)
    }
}

fn owner_references(object: &Object) -> &[Value] {
    object["metadata"]["ownerReferences"].as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Deletes the dependants that may go, and detaches the others from the owners that are going.
pub(super) async fn settle(cluster: &Cluster, dependants: &[Dependant]) -> Result<(), Error> {
    let (doomed, staying): (Vec<_>, Vec<_>) =
        dependants.iter().partition(|dependant| dependant.leaving.fate() == Fate::Delete);
    let mut seen = BTreeSet::new();
    for owner in staying.iter().flat_map(|dependant| &dependant.going) {
        if owner.is("apps", "StatefulSet") && !owner.is_terminating() && seen.insert(owner.uid()) {
            retain_claims(cluster, owner).await?;
        }
    }
    for dependant in staying.iter().filter(|dependant| !dependant.going.is_empty()) {
        detach(cluster, dependant).await?;
    }
    cluster.dismiss(&doomed.iter().map(|dependant| dependant.leaving.clone()).collect::<Vec<_>>()).await?;
    Ok(())
}

async fn detach(cluster: &Cluster, dependant: &Dependant) -> Result<(), Error> {
    let Some(live) = cluster.get(&dependant.leaving.live.reference()).await? else { return Ok(()) };
    let stays =
        |reference: &&Value| dependant.going.iter().all(|owner| owner.uid() != reference["uid"].as_str());
    let owners: Vec<_> = owner_references(&live).iter().filter(stays).collect();
    if owners.len() == owner_references(&live).len() {
        return Ok(());
    }
    // The patch replaces the whole list, and another lane may be detaching another owner.
    let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "ownerReferences": owners}});
    match cluster.patch(&live.reference(), &Patch::Merge(patch)).await {
        Err(error) if error.is_conflict() => Err(Error::transient(error)),
        patched => Ok(patched.map(drop)?),
    }
}

/// Stops a StatefulSet's controller from putting its owner references back.
async fn retain_claims(cluster: &Cluster, set: &Object) -> Result<(), Error> {
    let policy = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
    let retain = Patch::Merge(json!({"spec": {RETENTION_POLICY: policy}}));
    let generation = cluster.patch(&set.reference(), &retain).await?["metadata"]["generation"].as_u64();
    // With no `observedGeneration`, no controller has ever acted on it.
    let has_seen_it =
        |set: Option<&Object>| match set.and_then(|set| set["status"]["observedGeneration"].as_u64()) {
            Some(seen) if Some(seen) < generation => Progress::Pending(String::new()),
            _ => Progress::Done(()),
        };
    if cluster.watch_object(&set.reference(), clock::after(CONTROLLER_TIMEOUT), has_seen_it).await?.is_done()
    {
        return Ok(());
    }
    Err(Error::transient(format!(
        "{} stays until its controller has seen that its claims are to be kept; try again, or delete it with \
         `kubectl delete --cascade=orphan`",
        set.reference()
    )))
}

/// Whether a StatefulSet has a kept claim in use again.
pub(super) async fn is_in_use(cluster: &Cluster, claim: &Object) -> Result<bool, Error> {
    if claim_stem(claim).is_none() {
        return Ok(false);
    }
    let sets = cluster.list("apps/v1", "StatefulSet", claim.namespace(), &Selector::default()).await?;
    Ok(sets.iter().any(|set| !set.is_terminating() && is_claim_of(set, claim)))
}
