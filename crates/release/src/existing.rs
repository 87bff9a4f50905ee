//! Works back from a deployed revision to the chart and values that would reproduce it. Nothing is written.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use gco_chart::{Chart, File, Values};
use gco_k8s::{Cluster, Object};
use jiff::Timestamp;

use crate::record::Record;
use crate::render::{self, Lookups};
use crate::same_release::{objects, render_again, render_as, renders_alike};
use crate::store::{self, Store};
use crate::{CrdPolicy, Error, ReleaseId, ReleaseSpec, Revision, Status, apply};

/// A release's last revision that succeeded. It has no `Debug`, because values may be secret.
#[non_exhaustive]
pub struct Existing {
    /// That revision. Its labels are those of the newest.
    pub revision: Revision,
    /// The number and status of the newest revision, which may be a later one.
    pub newest: (u32, Status),
    /// How many revisions are stored.
    pub revisions: usize,
    /// When the release was installed.
    pub first_deployed: Option<Timestamp>,
    /// The objects of its manifest and hooks, but not of its tests.
    pub objects: Vec<Object>,
    store: Store,
    record: Record,
    inputs: Option<String>,
}

/// What a spec gives in place of an [`Existing`] revision.
pub enum Rerender {
    /// The same, so that an upgrade would make no revision.
    Same,
    /// The objects of two renders. A field in which they differ is generated, as a password is.
    Other([Vec<Object>; 2]),
}

impl Existing {
    /// Every release that has a record in a namespace, or in any.
    pub async fn list(cluster: &Cluster, namespace: Option<&str>) -> Result<BTreeSet<ReleaseId>, Error> {
        Ok(store::heads(cluster, namespace, "").await?.into_iter().map(|(id, _)| id).collect())
    }

    /// Fails with [`Error::Invalid`] if no revision is deployed, or if the records are not in the release's namespace.
    pub async fn read(cluster: &Cluster, id: &ReleaseId) -> Result<Self, Error> {
        let store = Store::new(cluster, id)?;
        let history = store.history().await?;
        let interrupted = || Error::Interrupted(id.clone());
        let newest = history.newest().ok_or_else(interrupted)?;
        let head = history.baseline().ok_or_else(|| {
            Error::Invalid(format!(
                "it has no deployed revision; revision {} is {}",
                newest.revision, newest.status
            ))
        })?;
        // Not `Store::find`, which hides the namespace that the record names.
        let reference = store.secret(head.revision);
        let secret = store.cluster.get(&reference).await?.ok_or_else(interrupted)?;
        let mut record = Record::decode(&decoded(secret["data"]["release"].as_str().unwrap_or_default()))
            .map_err(|problem| Error::Unreadable { secret: Box::new(reference), problem })?;
        if record.namespace != id.namespace {
            return Err(Error::Invalid(format!(
                "its records are in the namespace {}, but it was installed in {}, as with Flux's storageNamespace; \
                 gco needs the two to be the same",
                id.namespace, record.namespace
            )));
        }
        (record.name, record.version) = (id.name.clone(), head.revision);
        Ok(Self {
            revision: record.summary(newest.labels.clone()),
            newest: (newest.revision, newest.status),
            revisions: history.all().len(),
            first_deployed: record.info.first_deployed.as_deref().and_then(|time| time.parse().ok()),
            objects: objects(&record)?,
            inputs: head.inputs.clone(),
            store,
            record,
        })
    }

    /// The values that the user supplied. A record does not tell an integer from a whole float.
    pub fn values(&self) -> &Values {
        &self.record.config
    }

    /// The texts within the values that came from secret references.
    pub fn secrets(&self) -> &[String] {
        &self.record.secrets
    }

    /// The stored chart as a folder's files; `None` if it uses subcharts, which are not stored.
    pub fn chart_files(&self) -> Option<Vec<File>> {
        let Record { chart, manifest, hooks, .. } = &self.record;
        // A subchart need not be declared.
        let inside = format!("{}/charts/", self.revision.chart_name);
        if chart["metadata"]["dependencies"].as_array().is_some_and(|list| !list.is_empty())
            || manifest.contains(&format!("# Source: {inside}"))
            || hooks.iter().any(|hook| hook.path.starts_with(&inside))
        {
            return None;
        }
        let stored = self.record.chart_files("templates").chain(self.record.chart_files("files"));
        let mut files: BTreeMap<_, _> = stored.map(|(name, data)| (name, decoded(data))).collect();
        for (name, value) in [("Chart.yaml", &chart["metadata"]), ("values.yaml", &chart["values"])] {
            if !value.is_null() {
                files.insert(name, gco_yaml::to_string_pretty(value).ok()?.into_bytes());
            }
        }
        files.extend(chart["schema"].as_str().map(|schema| ("values.schema.json", decoded(schema))));
        Some(files.into_iter().map(|(name, data)| File { name: name.into(), data }).collect())
    }

    /// Whether the stored chart has a lock file, which shows that it came with subcharts, used or not.
    pub fn has_chart_lock(&self) -> bool {
        !self.record.chart["lock"].is_null()
    }

    /// Whether `chart` has the stored chart's name, version and templates.
    pub fn is_of(&self, chart: &Chart) -> bool {
        let stored: BTreeMap<_, _> =
            self.record.chart_files("templates").map(|(name, data)| (name, decoded(data))).collect();
        let Revision { chart_name, chart_version, .. } = &self.revision;
        (&chart.metadata().name, &chart.metadata().version) == (chart_name, chart_version)
            && chart.templates().len() == stored.len()
            && chart.templates().iter().all(|file| stored.get(file.name.as_str()) == Some(&file.data))
    }

    /// Whether the cluster lacks an object of the chart's `crds/`, as after `--skip-crds`.
    pub async fn lacks_crds(&self, spec: &ReleaseSpec) -> Result<bool, Error> {
        let crds = render::crds(&self.store.cluster, spec).await?;
        Ok(!apply::due_crds(&self.store.cluster, &crds, CrdPolicy::Create).await?.is_empty())
    }

    /// Renders `spec` as this revision.
    pub async fn rerender(&self, spec: &ReleaseSpec) -> Result<Rerender, Error> {
        let Self { store, record, .. } = self;
        let crds = render::crds(&store.cluster, spec).await?;
        let is_same = match &self.inputs {
            Some(inputs) => *inputs == spec.inputs(),
            None => renders_alike(store, spec, &crds, record).await?,
        };
        if is_same {
            return Ok(Rerender::Same);
        }
        let first = render_as(store, spec, &crds, record, Lookups::Live).await?;
        let second = render_again(store, spec, &crds, record).await?;
        Ok(Rerender::Other([objects(&first)?, objects(&second)?]))
    }
}

fn decoded(base64: &str) -> Vec<u8> {
    BASE64.decode(base64).unwrap_or_default()
}
