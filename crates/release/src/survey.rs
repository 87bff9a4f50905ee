//! Finds every release of a cluster, whoever made it, and reads what kinds of objects it has. Values are never decoded.

use std::collections::BTreeMap;

use gco_k8s::{Cluster, Object, ObjectRef};
use serde::Deserialize;

use crate::history::{Head, History};
use crate::record::{self, or_default};
use crate::{Error, ReleaseId, manifest, store};

/// One revision's record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordRef {
    /// The release that it belongs to.
    pub release: ReleaseId,
    /// Counts from 1.
    pub revision: u32,
    /// The kind of object that holds it.
    holder: &'static str,
}

/// A revision's chart, and the names of its objects.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// `name` in Chart.yaml.
    pub chart_name: String,
    /// `version` in Chart.yaml.
    pub chart_version: String,
    /// `kubeVersion` in Chart.yaml; empty if it has none.
    pub kube_version: String,
    /// The objects of the manifest, and then the hooks.
    pub objects: Vec<ObjectRef>,
}

#[derive(Deserialize)]
struct Sparse {
    chart: Chart,
    #[serde(default)]
    manifest: String,
    #[serde(default, deserialize_with = "or_default")]
    hooks: Vec<Hook>,
}

#[derive(Deserialize)]
struct Chart {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    version: String,
    kube_version: String,
}

#[derive(Deserialize)]
struct Hook {
    #[serde(default)]
    manifest: String,
}

/// The records that Helm's next operation on each release would read, in order: the newest, and the last success if
/// that is another. They are found in every namespace, in Secrets and in the ConfigMaps of Helm's other driver.
pub async fn records_in_use(cluster: &Cluster) -> Result<Vec<RecordRef>, Error> {
    let mut records = Vec::new();
    for holder in ["Secret", "ConfigMap"] {
        let mut releases = BTreeMap::<ReleaseId, Vec<Head>>::new();
        for (id, head) in store::heads_in(cluster, holder, None, "").await? {
            releases.entry(id).or_default().push(head);
        }
        for (release, heads) in releases {
            let history = History::new(heads);
            let newest = history.with_objects().first().copied();
            let record =
                |head: &Head| RecordRef { release: release.clone(), revision: head.revision, holder };
            records.extend(newest.into_iter().chain(history.baseline()).map(record));
        }
    }
    records.sort();
    records.dedup();
    Ok(records)
}

impl RecordRef {
    /// Reads the record. One that has gone since it was listed is [`Error::Interrupted`].
    pub async fn outline(&self, cluster: &Cluster) -> Result<Outline, Error> {
        let name = store::secret_name(&self.release.name, self.revision);
        let holder = ObjectRef::new("v1", self.holder, Some(&self.release.namespace), &name);
        let found = cluster.get(&holder).await?.ok_or_else(|| Error::Interrupted(self.release.clone()))?;
        let stored = match self.holder {
            "Secret" => store::payload(&found),
            _ => found["data"]["release"].as_str().unwrap_or_default().into(),
        };
        outline(&stored).map_err(|problem| Error::Unreadable { secret: Box::new(holder), problem })
    }
}

fn outline(stored: &[u8]) -> Result<Outline, String> {
    let Sparse { chart: Chart { metadata }, manifest, hooks } = record::decode(stored)?;
    let mut objects = Vec::new();
    let texts = [&manifest].into_iter().chain(hooks.iter().map(|hook| &hook.manifest));
    // One document at a time bounds the memory. The parser's message could quote a Secret, so it is left out.
    for document in texts.flat_map(|text| manifest::documents(text)) {
        let parsed = manifest::parse(document, "").map_err(|_| "one of its documents is not an object")?;
        objects.extend(parsed.iter().map(Object::reference));
    }
    let Metadata { name: chart_name, version: chart_version, kube_version } = metadata;
    Ok(Outline { chart_name, chart_version, kube_version, objects })
}
