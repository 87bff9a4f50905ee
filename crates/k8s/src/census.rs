//! Finds what Kubernetes deletes along with an object: a Namespace's contents, a CRD's objects, and dependants.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::TryFutureExt;
use gco_resume::try_concurrently;

use crate::json::{items, text};
use crate::{Action, ApiResource, Change, Cluster, Error, Object, ObjectRef, Selector};

/// The metadata of every object in a namespace, or in the cluster.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Each with only its `apiVersion`, `kind` and `metadata`.
    pub objects: Vec<Object>,
    /// The APIs and kinds that could not be listed.
    pub unread: Vec<String>,
}

/// Lists what is in a cluster. It caches each namespace's listing, so make a new one for each plan or decision.
pub struct Census {
    cluster: Cluster,
    listings: HashMap<Option<String>, Arc<Listing>>,
}

impl Census {
    /// Sends nothing yet.
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), listings: HashMap::new() }
    }

    /// Every object that can be deleted, apart from Events. No `namespace` means the whole cluster.
    pub async fn list(&mut self, namespace: Option<&str>) -> Result<Arc<Listing>, Error> {
        let key = namespace.map(str::to_owned);
        if let Some(known) = self.listings.get(&key) {
            return Ok(known.clone());
        }
        let listing = self.search(namespace, &|_| true).await?;
        Ok(self.listings.entry(key).or_insert(Arc::new(listing)).clone())
    }

    /// As [`Self::list`], but uncached, and keeping only the `chosen` objects in memory.
    pub async fn search(
        &self,
        namespace: Option<&str>,
        chosen: &(dyn Fn(&Object) -> bool + Sync),
    ) -> Result<Listing, Error> {
        let discovery = self.cluster.discover().await?;
        let mut seen = HashSet::new();
        let counts = |kind: &&ApiResource| {
            (kind.namespaced || namespace.is_none())
                && kind.supports("list")
                && kind.supports("delete")
                && kind.kind != "Event"
                && seen.insert((kind.group().to_owned(), kind.kind.clone()))
        };
        let kinds: Vec<_> = discovery.resources.iter().filter(counts).collect();
        let narrowed = |mut objects: Vec<Object>| {
            objects.retain(chosen);
            objects
        };
        let lists =
            kinds.iter().map(|kind| self.of_kind(kind, namespace).map_ok(|objects| objects.map(narrowed)));
        let lists = try_concurrently(lists.collect()).await?;
        let mut listing = Listing { objects: Vec::new(), unread: discovery.unavailable.clone() };
        for (kind, list) in kinds.iter().zip(lists) {
            match list {
                Some(objects) => listing.objects.extend(objects),
                None => listing.unread.push(kind.kind.clone()),
            }
        }
        Ok(listing)
    }

    /// `None` if the server refuses the list, as it does while a conversion webhook is down.
    async fn of_kind(
        &self,
        kind: &ApiResource,
        namespace: Option<&str>,
    ) -> Result<Option<Vec<Object>>, Error> {
        let (cluster, selector) =
            (self.cluster.within(crate::apply::SHORT_RETRY_TIMEOUT), Selector::default());
        match cluster.list(&kind.api_version, &kind.kind, namespace, &selector.metadata_only()).await {
            Err(error) if error.is_unknown_kind() || error.is_not_found() => Ok(Some(Vec::new())),
            Err(Error::Api(_) | Error::GroupUnavailable { .. }) => Ok(None),
            listed => listed.map(Some),
        }
    }

    /// The objects of a CRD, in every namespace. `None` if they cannot be listed.
    pub async fn instances(&self, crd: &Object) -> Result<Option<Vec<Object>>, Error> {
        let spec = &crd["spec"];
        let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
        // The storage version needs no conversion.
        let Some(version) = served.max_by_key(|version| version["storage"] == true) else { return Ok(None) };
        let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
        match self.cluster.resolve(&api_version, text(&spec["names"]["kind"])).await {
            Ok(kind) => self.of_kind(&kind, None).await,
            Err(Error::UnknownKind { .. } | Error::GroupUnavailable { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Everything else that goes when `doomed` do, as far as it can be listed. Dependants that are `spared` stay.
    pub async fn cascade(
        &mut self,
        doomed: &[Object],
        spared: &(dyn Fn(&Object) -> bool + Sync),
    ) -> Result<Vec<Object>, Error> {
        let mut seen: HashSet<String> = doomed.iter().filter_map(Object::uid).map(Into::into).collect();
        let (mut found, mut open) = (Vec::new(), doomed.to_vec());
        while let Some(owner) = open.pop() {
            let mut taken = Vec::new();
            if owner.is("", "Namespace") {
                taken.clone_from(&self.list(Some(owner.name())).await?.objects);
            } else if owner.is_crd() {
                taken = self.instances(&owner).await?.unwrap_or_default();
            }
            taken.extend(self.released_by(&owner).await?);
            let near = self.list(owner.namespace()).await?;
            let is_dependant = |object: &&Object| object.owner_uids().any(|uid| Some(uid) == owner.uid());
            taken.extend(near.objects.iter().filter(is_dependant).filter(|object| !spared(object)).cloned());
            taken.retain(|object| object.uid().is_some_and(|uid| seen.insert(uid.into())));
            found.extend(taken.iter().cloned());
            open.extend(taken);
        }
        Ok(found)
    }

    /// What a controller deletes along with an object although no owner reference says so: a Service's Endpoints, or
    /// the volume of a claim.
    async fn released_by(&self, doomed: &Object) -> Result<Option<Object>, Error> {
        let find = async |reference: ObjectRef| match self.cluster.find(&reference).await {
            Err(error) if error.is_denied() => Ok(None),
            found => found,
        };
        if doomed.is("", "Service") {
            return find(ObjectRef { kind: "Endpoints".into(), ..doomed.reference() }).await;
        }
        let claim =
            if doomed.is("", "PersistentVolumeClaim") { find(doomed.reference()).await? } else { None };
        let Some(name) = claim.as_ref().and_then(|claim| claim["spec"]["volumeName"].as_str()) else {
            return Ok(None);
        };
        let volume = find(ObjectRef::new("v1", "PersistentVolume", None, name)).await?;
        Ok(volume.filter(|volume| volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"))
    }

    /// Adds to a plan the objects that Kubernetes would delete along with those that it deletes or recreates.
    pub async fn add_cascades(
        &mut self,
        changes: &mut Vec<Change>,
        spared: &(dyn Fn(&Object) -> bool + Sync),
    ) -> Result<(), Error> {
        let deleted =
            changes.iter().filter(|change| matches!(change.action, Action::Deleted | Action::Recreated));
        let lives =
            try_concurrently(deleted.map(|change| self.cluster.find(&change.object)).collect()).await?;
        let doomed: Vec<_> = lives.into_iter().flatten().collect();
        let taken = self.cascade(&doomed, spared).await?;
        changes.extend(taken.iter().map(|object| Change::new(object.reference(), Action::Deleted)));
        Ok(())
    }
}
