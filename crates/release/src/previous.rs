//! Compares what earlier revisions left in the cluster with a new manifest, and plans what to prune.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;

use gco_k8s::{
    Action, Change, Cluster, Fate, LastApplied, Leaving, Object, ObjectKey, ObjectRef, Provenance,
};
use gco_resume::try_concurrently;
use serde_json::Value;

use crate::adoption::Adoption;
use crate::generated::KnownWords;
use crate::history::History;
use crate::manifest::{self, HOOK_ANNOTATION, Item, POLICY_ANNOTATION, Support};
use crate::record::Record;
use crate::store::Store;
use crate::{Definitions, Error, former_hooks};

/// The objects of the earlier revisions that may have left any, sorted by whether the new manifest has them too.
#[derive(Default)]
pub struct PreviousObjects {
    /// The objects that the last successful revision also has, or that a hook of the release left.
    deployed: HashMap<ObjectKey, Deployed>,
    /// The objects that any of the earlier revisions also has.
    applied: BTreeSet<ObjectKey>,
    /// The objects that only earlier revisions have.
    dropped: BTreeMap<ObjectKey, Dropped>,
    /// The kinds that the earlier manifests define.
    pub definitions: Definitions,
    /// What secret references gave to those revisions.
    pub secrets: Vec<String>,
    /// What those revisions took over, each with whether its revision succeeded.
    adopted: BTreeMap<ObjectKey, (Adoption, bool)>,
}

struct Dropped {
    reference: ObjectRef,
    support: Support,
    has_policy: bool,
    /// It is a Secret whose content the chart generated, such as a password.
    generated: bool,
}

/// What becomes of the objects that a release no longer has.
#[derive(Default)]
pub struct PrunePlan {
    /// Live objects to delete, in uninstall order.
    pub to_delete: Vec<Object>,
    /// The release's own namespace, if it is one of those objects. It holds the records.
    pub namespace: Option<Object>,
    /// Objects that return to their earlier owners.
    returned: Vec<Adoption>,
    /// Every object that was decided on, whether it goes or stays.
    examined: Vec<Leaving>,
    pub kept: Vec<ObjectRef>,
    pub warnings: Vec<String>,
}

impl PrunePlan {
    /// Has the custodian record what stays, and gives adopted objects back. Call it before deleting anything.
    pub async fn secure(&self, cluster: &Cluster) -> Result<(), Error> {
        cluster.secure(&self.examined).await?;
        let patches = self.returned.iter().map(|adoption| adoption.hand_back(cluster));
        try_concurrently(patches.collect()).await.map(drop)
    }

    /// The same as entries of a plan.
    pub fn changes(&self) -> Vec<Change> {
        let deleted = self
            .to_delete
            .iter()
            .chain(&self.namespace)
            .map(|live| Change::new(live.reference(), Action::Deleted));
        let staying = self.kept.iter().chain(self.returned.iter().map(|adoption| &adoption.object));
        deleted.chain(staying.map(|object| Change::new(object.clone(), Action::Kept))).collect()
    }
}

enum Deployed {
    /// Every apply since that revision sent exactly the new object.
    Same,
    /// What that revision applied, without its `kind`. It then never equals the new object, which forces a write.
    Was(Value),
}

impl Deployed {
    fn was(mut object: Object) -> Self {
        object.remove(&["kind"]);
        Self::Was(object.into_value())
    }
}

impl PreviousObjects {
    /// Reads the revisions of `history` that may have left objects.
    pub async fn read(store: &Store, history: &History, items: &[Item]) -> Result<Self, Error> {
        let wanted: HashMap<_, _> = items.iter().map(|item| (item.key(), &item.object)).collect();
        let (mut previous, mut changed) = (Self::default(), BTreeSet::new());
        for head in history.with_objects() {
            let Some(record) = store.find(head.revision).await?.map(|stored| stored.record) else { continue };
            for adoption in &record.adopted {
                previous.adopted.insert(adoption.object.key(), (adoption.clone(), head.status.succeeded()));
            }
            previous.secrets.extend_from_slice(&record.secrets);
            let known_words = OnceLock::new();
            for earlier in store.items(&record.manifest, &mut previous.definitions).await? {
                let key = earlier.key();
                let Some(&object) = wanted.get(&key) else {
                    let has_policy = earlier.object.annotation(POLICY_ANNOTATION).is_some();
                    let (reference, support) = (earlier.object.reference(), earlier.support);
                    // Only a project keeps a generated Secret. Without a custodian it is deleted, as in Helm.
                    let generated = store.cluster.has_custodian()
                        && reference.is("", "Secret")
                        && known_words.get_or_init(|| KnownWords::of(&record)).lacks_data_of(&earlier.object);
                    let dropped = Dropped { reference, support, has_policy, generated };
                    previous.dropped.entry(key).or_insert(dropped);
                    continue;
                };
                previous.applied.insert(key.clone());
                // Also apply an object that was last written client-side, so that its fields move to the server-side
                // manager. Otherwise Helm's next server-side apply conflicts.
                if earlier.object != *object || record.apply_method != "ssa" {
                    changed.insert(key.clone());
                }
                if head.status.succeeded() {
                    let last =
                        if changed.contains(&key) { Deployed::was(earlier.object) } else { Deployed::Same };
                    previous.deployed.insert(key, last);
                }
            }
        }
        let new: Vec<_> = items.iter().filter(|item| !previous.was_applied(item)).collect();
        for hook in former_hooks::find(store, history, &new).await? {
            previous.deployed.insert(hook.reference().key(), Deployed::was(hook));
        }
        Ok(previous)
    }

    /// For a repair, in which the manifest is the deployed revision's own.
    pub fn unchanged(items: &[Item]) -> Self {
        Self { deployed: items.iter().map(|item| (item.key(), Deployed::Same)).collect(), ..Self::default() }
    }

    pub fn was_deployed(&self, item: &Item) -> bool {
        self.deployed.contains_key(&item.key())
    }

    pub fn dropped(&self) -> impl Iterator<Item = &ObjectRef> {
        self.dropped.values().map(|dropped| &dropped.reference)
    }

    /// Whether the release has had the object before, if only in an attempt that failed.
    pub fn was_applied(&self, item: &Item) -> bool {
        self.was_deployed(item) || self.applied.contains(&item.key())
    }

    /// The adoption that a new revision copies: one by a failed revision, or with `keep_foreign`, of any foreign
    /// object.
    pub fn carried_adoption(&self, item: &Item, keep_foreign: bool) -> Option<&Adoption> {
        let (adoption, succeeded) = self.adopted.get(&item.key())?;
        (!succeeded || (keep_foreign && adoption.provenance() == Provenance::Foreign)).then_some(adoption)
    }

    pub fn last_applied(&self, item: &Item) -> LastApplied<'_> {
        match self.deployed.get(&item.key()) {
            Some(Deployed::Same) => LastApplied::Same,
            Some(Deployed::Was(value)) => LastApplied::Was(value),
            None => LastApplied::Unknown,
        }
    }

    /// What an upgrade deletes. A CRD that moved to `crds/` stays, or it would take its objects with it.
    pub async fn on_upgrade(
        &self,
        store: &Store,
        crds: &[Item],
        spare_adopted: bool,
    ) -> Result<PrunePlan, Error> {
        let moved: BTreeSet<_> = crds.iter().map(Item::key).collect();
        let own_namespace = manifest::namespace_of(&store.id);
        let leaves = |dropped: &Dropped| {
            !moved.contains(&dropped.reference.key()) && dropped.reference != own_namespace
        };
        let mut prune = self.prune_plan(store, spare_adopted, leaves, false).await?;
        prune.to_delete.retain(|live| !live.is_terminating());
        if self.dropped.contains_key(&own_namespace.key()) {
            let warning = format!("{own_namespace} left the chart, but stays because the release is in it");
            prune.warnings.push(warning);
        }
        Ok(prune)
    }

    /// What an uninstall deletes. As in Helm, any resource policy in the stored manifest spares an object.
    pub async fn on_uninstall(&self, store: &Store, spare_adopted: bool) -> Result<PrunePlan, Error> {
        self.prune_plan(store, spare_adopted, |_| true, true).await
    }

    /// For an uninstall, which drops every object. `record` is the newest revision.
    pub async fn of_uninstall(store: &Store, history: &History, record: &Record) -> Result<Self, Error> {
        let (mut previous, crds) = (Self::read(store, history, &[]).await?, record.crds());
        previous.definitions.learn(&crds);
        // Spare what the newest chart has in `crds/`, which is never deleted. A failed upgrade may have moved it
        // there, while an earlier manifest still lists it.
        for crd in crds.iter().filter(|_| history.with_objects().len() > 1) {
            previous.dropped.remove(&ObjectRef { namespace: None, ..crd.reference() }.key());
        }
        Ok(previous)
    }

    /// The release's namespace, if an uninstall is to delete it.
    pub async fn own_namespace(&self, store: &Store, spare_adopted: bool) -> Result<Option<Object>, Error> {
        if !self.dropped.contains_key(&manifest::namespace_of(&store.id).key()) {
            return Ok(None);
        }
        let prune = self.on_uninstall(store, spare_adopted).await?;
        prune.secure(&store.cluster).await?;
        Ok(prune.namespace)
    }

    async fn prune_plan(
        &self,
        store: &Store,
        spare_adopted: bool,
        leaves: impl Fn(&Dropped) -> bool,
        by_stored_policy: bool,
    ) -> Result<PrunePlan, Error> {
        let dropped: Vec<_> = self.dropped.values().filter(|dropped| leaves(dropped)).collect();
        let reads = dropped.iter().map(|dropped| store.cluster.find(&dropped.reference));
        let (mut prune, mut adoptions) = (PrunePlan::default(), Vec::new());
        for (dropped, live) in dropped.iter().zip(try_concurrently(reads.collect()).await?) {
            let recorded = self.adopted.get(&dropped.reference.key()).map(|(adoption, _)| adoption);
            match live {
                None if dropped.support == Support::Unknown => {
                    prune.warnings.push(unserved_warning(&dropped.reference))
                }
                None => {}
                Some(live) if manifest::release_of(&live).as_ref() == Some(&store.id) => {
                    let adoption = Adoption::noted_on(&live).or(recorded.cloned());
                    let mut leaving = Leaving::new(live);
                    let facts = &mut leaving.facts;
                    facts.provenance = adoption.as_ref().map(Adoption::provenance).unwrap_or_default();
                    facts.data = dropped.generated.then(|| "the chart generated its content".into());
                    facts.protected = (by_stored_policy && dropped.has_policy)
                        || leaving.live.annotation(POLICY_ANNOTATION) == Some("keep");
                    facts.undoing = spare_adopted;
                    adoptions.push(adoption);
                    prune.examined.push(leaving);
                }
                // An earlier call has handed it back, or another part of the project has taken it.
                Some(_) if (spare_adopted && recorded.is_some()) || store.cluster.has_custodian() => {}
                Some(live) => prune.warnings.extend(not_owned_warning(&live)),
            }
        }
        store.cluster.examine(&mut prune.examined).await?;
        for (leaving, adoption) in prune.examined.iter().zip(adoptions) {
            let live = &leaving.live;
            match leaving.fate() {
                Fate::Delete if live.reference() == manifest::namespace_of(&store.id) => {
                    prune.namespace = Some(live.clone())
                }
                Fate::Delete => prune.to_delete.push(live.clone()),
                Fate::Keep => prune.kept.push(live.reference()),
                Fate::HandBack => prune.returned.extend(adoption),
                Fate::HandOver | Fate::Postpone => {}
            }
        }
        prune.to_delete.sort_by(|a, b| manifest::delete_order(a).cmp(&manifest::delete_order(b)));
        Ok(prune)
    }
}

pub fn unserved_warning(reference: &ObjectRef) -> String {
    format!("{reference} was skipped: the cluster no longer serves that kind")
}

/// An object that became a hook is no surprise, and gets no warning.
fn not_owned_warning(live: &Object) -> Option<String> {
    let warning = format!("{} was not deleted: it does not belong to this release", live.reference());
    live.annotation(HOOK_ANNOTATION).is_none().then_some(warning)
}
