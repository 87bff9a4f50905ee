//! What earlier revisions left in the cluster, compared with a new manifest.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gco_k8s::{Cluster, LastApplied, Object, ObjectKey, ObjectRef};
use serde_json::Value;

use crate::Error;
use crate::adoption::Adoption;
use crate::history::History;
use crate::manifest::{self, Definitions, Item, POLICY_ANNOTATION, Support};
use crate::store::Store;

#[derive(Default)]
pub struct Past {
    /// The objects that the last successful revision also has.
    deployed: HashMap<ObjectKey, Deployed>,
    /// The objects that only earlier revisions have.
    dropped: BTreeMap<ObjectKey, Dropped>,
    /// The kinds that the earlier manifests define.
    pub definitions: Definitions,
    /// What those revisions took over, each with whether its revision succeeded.
    adopted: BTreeMap<ObjectKey, (Adoption, bool)>,
}

struct Dropped {
    reference: ObjectRef,
    support: Support,
    has_policy: bool,
}

/// What becomes of the objects that a release no longer has.
#[derive(Default)]
pub struct Fates {
    /// Live objects to delete, in uninstall order.
    pub doomed: Vec<Object>,
    /// The release's own namespace, if it is one of those objects. It holds the records.
    pub namespace: Option<Object>,
    /// Objects that return to their earlier owners.
    returned: Vec<Adoption>,
    pub kept: Vec<String>,
    pub warnings: Vec<String>,
}

impl Fates {
    pub async fn hand_back(&self, cluster: &Cluster) -> Result<(), Error> {
        let patches = self.returned.iter().map(|adoption| adoption.hand_back(cluster));
        crate::concurrently(patches.collect()).await.map(drop)
    }
}

enum Deployed {
    /// Every apply since that revision sent exactly the new object.
    Same,
    /// What that revision applied. It never equals the new object, so a write is certain.
    Was(Value),
}

impl Past {
    /// Reads the revisions of `history` that may have left objects.
    pub async fn read(store: &Store, history: &History, items: &[Item]) -> Result<Self, Error> {
        let wanted: HashMap<_, _> = items.iter().map(|item| (item.key(), &item.object)).collect();
        let (mut past, mut disturbed) = (Self::default(), BTreeSet::new());
        for head in history.with_objects() {
            let Some(record) = store.find(head.revision).await?.map(|stored| stored.record) else { continue };
            for adoption in record.adopted {
                past.adopted.insert(adoption.object.key(), (adoption, head.status.succeeded()));
            }
            for mut earlier in
                manifest::items(&store.cluster, &store.id, &record.manifest, &mut past.definitions).await?
            {
                let key = earlier.key();
                let Some(&object) = wanted.get(&key) else {
                    let has_policy = earlier.object.annotation(POLICY_ANNOTATION).is_some();
                    let (reference, support) = (earlier.object.reference(), earlier.support);
                    past.dropped.entry(key).or_insert(Dropped { reference, support, has_policy });
                    continue;
                };
                // Fields written client-side must change hands, or Helm's next server-side apply conflicts.
                if earlier.object != *object || record.apply_method != "ssa" {
                    disturbed.insert(key.clone());
                }
                if head.status.succeeded() {
                    earlier.object.remove(&["kind"]);
                    let last = if disturbed.contains(&key) {
                        Deployed::Was(earlier.object.into_value())
                    } else {
                        Deployed::Same
                    };
                    past.deployed.insert(key, last);
                }
            }
        }
        Ok(past)
    }

    /// The past of a revision that is itself the deployed one.
    pub fn unchanged(items: &[Item]) -> Self {
        Self { deployed: items.iter().map(|item| (item.key(), Deployed::Same)).collect(), ..Self::default() }
    }

    pub fn was_deployed(&self, item: &Item) -> bool {
        self.deployed.contains_key(&item.key())
    }

    /// How an attempt that failed took the object over, if one did.
    pub fn unsettled_adoption(&self, item: &Item) -> Option<&Adoption> {
        self.adopted.get(&item.key()).filter(|(_, succeeded)| !succeeded).map(|(adoption, _)| adoption)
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
    ) -> Result<Fates, Error> {
        let moved: BTreeSet<_> = crds.iter().map(Item::key).collect();
        let mut fates =
            self.fates(store, spare_adopted, |dropped| moved.contains(&dropped.reference.key())).await?;
        fates.doomed.retain(|live| !live.is_terminating());
        if let Some(namespace) = fates.namespace.take() {
            fates.warnings.push(format!(
                "{} left the chart, but stays because the release is in it",
                namespace.reference()
            ));
        }
        Ok(fates)
    }

    /// What an uninstall deletes. As in Helm, any resource policy in the stored manifest spares an object.
    pub async fn on_uninstall(&self, store: &Store, spare_adopted: bool) -> Result<Fates, Error> {
        self.fates(store, spare_adopted, |dropped| dropped.has_policy).await
    }

    /// Forgets objects that have moved to `crds/`, where nothing deletes them.
    pub fn leave(&mut self, crds: &[Object]) {
        for crd in crds {
            self.dropped.remove(&ObjectRef { namespace: None, ..crd.reference() }.key());
        }
    }

    /// The release's namespace, if an uninstall is to delete it.
    pub async fn own_namespace(&self, store: &Store, spare_adopted: bool) -> Result<Option<Object>, Error> {
        if !self.dropped.contains_key(&manifest::namespace_of(&store.id).key()) {
            return Ok(None);
        }
        Ok(self.on_uninstall(store, spare_adopted).await?.namespace)
    }

    async fn fates(
        &self,
        store: &Store,
        spare_adopted: bool,
        spare: impl Fn(&Dropped) -> bool,
    ) -> Result<Fates, Error> {
        let reads = self.dropped.values().map(|dropped| store.cluster.find(&dropped.reference));
        let mut fates = Fates::default();
        for (dropped, live) in self.dropped.values().zip(crate::concurrently(reads.collect()).await?) {
            let reference = &dropped.reference;
            let adoption = self.adopted.get(&reference.key()).filter(|_| spare_adopted);
            match live {
                Some(live) if adoption.is_some() && manifest::owner(&live).as_ref() == Some(&store.id) => {
                    fates.returned.extend(adoption.map(|(adoption, _)| adoption.clone()));
                }
                // An earlier call has handed it back.
                Some(_) if adoption.is_some() => {}
                None if dropped.support == Support::Unknown => fates.warnings.push(vanished(reference)),
                None => {}
                Some(live) if spare(dropped) || live.annotation(POLICY_ANNOTATION) == Some("keep") => {
                    fates.kept.push(reference.to_string());
                }
                Some(live) if manifest::owner(&live).as_ref() != Some(&store.id) => {
                    fates.warnings.extend(disowned(&live))
                }
                Some(live) if *reference == manifest::namespace_of(&store.id) => fates.namespace = Some(live),
                Some(live) => fates.doomed.push(live),
            }
        }
        fates.doomed.sort_by(|a, b| manifest::delete_order(a).cmp(&manifest::delete_order(b)));
        Ok(fates)
    }
}

pub fn vanished(reference: &ObjectRef) -> String {
    format!("{reference} was skipped: the cluster no longer serves that kind")
}

/// An object that became a hook is no surprise, and gets no warning.
fn disowned(live: &Object) -> Option<String> {
    let warning = format!("{} was not deleted: it does not belong to this release", live.reference());
    live.annotation(crate::hooks::HOOK_ANNOTATION).is_none().then_some(warning)
}
