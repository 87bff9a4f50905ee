//! Reading releases, and checking one against the cluster.

use std::collections::BTreeMap;

use gco_k8s::{Cluster, Drift, Level, Object, ObjectRef, Readiness};
use gco_resume::try_concurrently;

use crate::manifest::{self, Item};
use crate::store::{self, Store, Stored};
use crate::{Definitions, Error, ReleaseId, Revision, Status, apply};

/// What [`verify`] expects of the deployed revision. A field that is not set is not checked.
#[derive(Clone, Debug, Default)]
pub struct Expected {
    /// The `name` in the chart's Chart.yaml.
    pub chart_name: Option<String>,
    /// An exact version. A leading `v` does not count.
    pub chart_version: Option<String>,
}

/// What [`verify`] found.
#[derive(Clone, Debug, Default)]
pub struct Verification {
    /// The newest revision, if there is one.
    pub release: Option<Revision>,
    /// How the record differs from what was expected.
    pub mismatches: Vec<String>,
    /// Objects of the manifest that do not exist, apart from Jobs that delete themselves.
    pub missing: Vec<ObjectRef>,
    /// Objects that fail the strict readiness rules, each with the cause.
    pub unready: Vec<(ObjectRef, Readiness)>,
    /// Objects that were edited by hand, each with its fields.
    pub drift: Vec<(ObjectRef, Vec<Drift>)>,
    /// As [`objects`] gives them.
    pub objects: Vec<Object>,
}

impl Verification {
    /// Everything that keeps the release from being healthy. Drift alone does not.
    pub fn problems(&self) -> Vec<String> {
        let missing = self.missing.iter().map(|object| format!("{object} is missing"));
        let unready = self.unready.iter().filter_map(|(object, readiness)| match readiness {
            Readiness::Ready => None,
            Readiness::Waiting(why) => Some(format!("{object} is not ready: {why}")),
            Readiness::Failed(why) => Some(format!("{object} failed: {why}")),
        });
        self.mismatches.iter().cloned().chain(missing).chain(unready).collect()
    }
}

/// The newest revision, whatever its status; `None` if the release has no record.
pub async fn current(cluster: &Cluster, id: &ReleaseId) -> Result<Option<Revision>, Error> {
    Ok(Store::new(cluster, id)?.newest().await?.map(|stored| stored.record.summary(stored.head.labels)))
}

/// Every stored revision, oldest first.
pub async fn history(cluster: &Cluster, id: &ReleaseId) -> Result<Vec<Revision>, Error> {
    let store = Store::new(cluster, id)?;
    let mut revisions = Vec::new();
    for head in store.history().await?.all() {
        revisions.extend(summary(&store, head.revision).await?);
    }
    Ok(revisions)
}

/// The newest revision of each release in a namespace, or in all, if it matches the label selector.
pub async fn list(cluster: &Cluster, namespace: Option<&str>, labels: &str) -> Result<Vec<Revision>, Error> {
    let latest = |labels| async move {
        let mut heads = store::heads(cluster, namespace, labels).await?;
        heads.sort_by_key(|(_, head)| head.revision);
        Ok::<_, Error>(heads.into_iter().map(|(id, head)| (id, head.revision)).collect::<BTreeMap<_, _>>())
    };
    let mut releases = latest(labels).await?;
    if !labels.is_empty() && !releases.is_empty() {
        // An older revision may match where the newest does not.
        let all = latest("").await?;
        releases.retain(|id, revision| all.get(id) == Some(revision));
    }
    let mut revisions = Vec::new();
    for (id, revision) in releases {
        revisions.extend(summary(&Store { cluster: cluster.clone(), id }, revision).await?);
    }
    Ok(revisions)
}

/// The objects in the newest revision's manifest, as they are applied. None if the release is absent.
pub async fn objects(cluster: &Cluster, id: &ReleaseId) -> Result<Vec<Object>, Error> {
    let store = Store::new(cluster, id)?;
    let Some(stored) = store.newest().await? else { return Ok(Vec::new()) };
    Ok(items(&store, &stored).await?.into_iter().map(|item| item.object).collect())
}

/// Checks the newest record, and that each of its objects is present, ready and unedited. Writes nothing.
pub async fn verify(cluster: &Cluster, id: &ReleaseId, expected: &Expected) -> Result<Verification, Error> {
    let store = Store::new(cluster, id)?;
    let mut found = Verification::default();
    let Some(stored) = store.newest().await? else {
        found.mismatches.push(format!("release {id} is not installed"));
        return Ok(found);
    };
    let items = items(&store, &stored).await?;
    let release = found.release.insert(stored.record.summary(stored.head.labels));
    found.mismatches = mismatches(release, expected);

    let mut present = Vec::new();
    let looks = try_concurrently(items.iter().map(|item| drift(&store, item)).collect()).await?;
    for (item, look) in items.iter().zip(looks) {
        let reference = item.object.reference();
        match look {
            None if manifest::expires(&item.object) => {}
            None => found.missing.push(reference),
            Some(fields) => {
                found.drift.extend((!fields.is_empty()).then(|| (reference.clone(), fields)));
                present.push(reference);
            }
        }
    }
    let states = store.cluster.readiness(&present, Level::Strict).await?;
    found.unready = present.into_iter().zip(states).filter(|(_, state)| *state != Readiness::Ready).collect();
    found.objects = items.into_iter().map(|item| item.object).collect();
    Ok(found)
}

/// `None` if the object is missing.
async fn drift(store: &Store, item: &Item) -> Result<Option<Vec<Drift>>, Error> {
    let Some(live) = item.live(&store.cluster).await? else { return Ok(None) };
    Ok(Some(store.cluster.drift(&item.object, &live, apply::MANAGER).await?))
}

fn mismatches(release: &Revision, expected: &Expected) -> Vec<String> {
    let Revision { revision, status, chart_name, chart_version, description, .. } = release;
    let mut found = Vec::new();
    if *status != Status::Deployed {
        found.push(format!("revision {revision} is {status}, not deployed: {description}"));
    }
    if let Some(wanted) = expected.chart_name.as_ref().filter(|wanted| *wanted != chart_name) {
        found.push(format!("its chart is {chart_name}, not {wanted}"));
    }
    let differs = |wanted: &&String| wanted.trim_start_matches('v') != chart_version.trim_start_matches('v');
    if let Some(wanted) = expected.chart_version.as_ref().filter(differs) {
        found.push(format!("its chart version is {chart_version}, not {wanted}"));
    }
    found
}

async fn summary(store: &Store, revision: u32) -> Result<Option<Revision>, Error> {
    Ok(store.find(revision).await?.map(|stored| stored.record.summary(stored.head.labels)))
}

async fn items(store: &Store, stored: &Stored) -> Result<Vec<Item>, Error> {
    let manifest = if stored.head.status == Status::Uninstalled { "" } else { &stored.record.manifest };
    store.items(manifest, &mut Definitions::default()).await
}
