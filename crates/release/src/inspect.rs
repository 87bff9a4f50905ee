//! Reading releases, and checking one against the cluster.

use std::collections::BTreeMap;

use gco_k8s::{Cluster, Drift, Level, Object, ObjectRef, Readiness};
use gco_resume::try_concurrently;

use crate::manifest::{self, Parse};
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
    objects_of(&store, &stored, manifest::parse).await
}

/// Checks the newest record, and that each of its objects is present, ready and unedited. Writes nothing.
pub async fn verify(cluster: &Cluster, id: &ReleaseId, expected: &Expected) -> Result<Verification, Error> {
    let store = Store::new(cluster, id)?.with_read_cache();
    let mut found = [verify_record(&store, expected, manifest::parse).await?];
    verify_objects(&store.cluster, &mut found).await?;
    let [mut found] = found;
    let looks = try_concurrently(found.objects.iter().map(|object| drift(&store, object)).collect()).await?;
    let edits = found.objects.iter().map(Object::reference).zip(looks);
    found.drift = edits.filter(|(_, fields)| !fields.is_empty()).collect();
    Ok(found)
}

/// As [`verify`] for each release, in few requests, and without looking for drift. To save memory, the
/// [objects](Verification::objects) keep little more than their names and labels.
pub async fn verify_all(
    cluster: &Cluster,
    releases: &[(ReleaseId, Expected)],
) -> Result<Vec<Verification>, Error> {
    let (cluster, mut records) = (&cluster.with_read_cache(), Vec::new());
    store::prefetch_histories(cluster, releases.iter().map(|(id, _)| id)).await;
    for (id, expected) in releases {
        records.push(async move { verify_record(&Store::new(cluster, id)?, expected, outlines).await });
    }
    let mut found = try_concurrently(records).await?;
    verify_objects(cluster, &mut found).await?;
    Ok(found)
}

fn outlines(text: &str, origin: &str) -> Result<Vec<Object>, Error> {
    let mut objects = manifest::parse_without_schemas(text, origin)?;
    for object in objects.iter_mut().filter(|object| !manifest::expires(object)) {
        for bulk in ["spec", "data", "binaryData", "stringData", "rules"] {
            object.remove(&[bulk]);
        }
    }
    Ok(objects)
}

async fn verify_record(store: &Store, expected: &Expected, parse: Parse) -> Result<Verification, Error> {
    let mut found = Verification::default();
    let Some(stored) = store.newest().await? else {
        found.mismatches.push(format!("release {} is not installed", store.id));
        return Ok(found);
    };
    found.objects = objects_of(store, &stored, parse).await?;
    let release = found.release.insert(stored.record.summary(stored.head.labels));
    found.mismatches = mismatches(release, expected);
    Ok(found)
}

/// Fills in which objects are missing or unready. `cluster` has a read cache.
async fn verify_objects(cluster: &Cluster, releases: &mut [Verification]) -> Result<(), Error> {
    let objects: Vec<_> = releases.iter().flat_map(|release| &release.objects).collect();
    cluster.prefetch(&objects).await;
    let references: Vec<_> = objects.into_iter().map(Object::reference).collect();
    let mut states = cluster.readiness(&references, Level::Strict).await?.into_iter();
    for Verification { objects, missing, unready, .. } in releases {
        for (object, state) in objects.iter().zip(&mut states).filter(|(_, state)| *state != Readiness::Ready)
        {
            match cluster.find(&object.reference()).await? {
                Some(_) => unready.push((object.reference(), state)),
                None if manifest::expires(object) => {}
                None => missing.push(object.reference()),
            }
        }
    }
    Ok(())
}

async fn drift(store: &Store, object: &Object) -> Result<Vec<Drift>, Error> {
    let Some(live) = store.cluster.find(&object.reference()).await? else { return Ok(Vec::new()) };
    Ok(store.cluster.drift(object, &live, apply::MANAGER).await?)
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

async fn objects_of(store: &Store, stored: &Stored, parse: Parse) -> Result<Vec<Object>, Error> {
    let text = if stored.head.status == Status::Uninstalled { "" } else { &stored.record.manifest };
    let items = store.items_read_by(parse, text, &mut Definitions::default()).await?;
    Ok(items.into_iter().map(|item| item.object).collect())
}
