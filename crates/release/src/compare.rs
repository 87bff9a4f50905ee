//! Read-only questions about one release, for a caller that manages several and must know before it changes any.

use gco_k8s::{Cluster, Object, ObjectRef};

use crate::decide::origin;
use crate::render::{self, Lookups};
use crate::same_release::{has_same_source, renders_alike};
use crate::store::Store;
use crate::{Error, Labels, ReleaseId, ReleaseSpec, Status};

/// An installed release, compared with a spec.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The chart of its newest revision.
    pub chart_name: String,
    /// Its newest revision has the spec's chart, values and patches.
    pub same_inputs: bool,
    /// The user's labels on its newest record.
    pub labels: Labels,
}

/// Compares the newest revision with `spec`. `None` if the release is not installed.
///
/// It renders only to compare patches with a record that Helm wrote, as that does not say how it was patched.
pub async fn compare(cluster: &Cluster, spec: &ReleaseSpec) -> Result<Option<Comparison>, Error> {
    let store = Store::new(cluster, &spec.id)?;
    let history = store.history().await?;
    let Some(head) = history.newest().filter(|head| head.status != Status::Uninstalled) else {
        return Ok(None);
    };
    let (chart_name, same_inputs) = if head.inputs == Some(spec.inputs()) {
        (spec.chart.metadata().name.clone(), true)
    } else {
        let record = store.load(head.revision).await?.record;
        let mut is_same = head.inputs.is_none() && has_same_source(spec, &record);
        if is_same && spec.chart.is_patched() {
            let crds = render::crds(&store.cluster, spec).await?;
            is_same = renders_alike(&store, spec, &crds, &record).await?;
        }
        (record.chart_field("name").into(), is_same)
    };
    Ok(Some(Comparison { chart_name, same_inputs, labels: head.labels.clone() }))
}

/// The objects that the release will have once it matches `spec`, those of `crds/` included.
pub async fn wanted(cluster: &Cluster, spec: &ReleaseSpec) -> Result<Vec<Object>, Error> {
    let store = Store::new(cluster, &spec.id)?;
    let (history, crds) = futures::try_join!(store.history(), render::crds(&store.cluster, spec))?;
    let current = history
        .attempts()
        .next()
        .filter(|head| head.status != Status::Failed && head.inputs == Some(spec.inputs()));
    let record = match current {
        Some(head) => store.load(head.revision).await?.record,
        None => {
            let (revision, is_upgrade) =
                (history.next_revision(), origin(&store, &history).await?.is_upgrade());
            render::render(&store.cluster, spec, &crds, revision, is_upgrade, Lookups::Live).await?.0
        }
    };
    let items = store.items(&record.manifest, &mut render::definitions(spec, &crds)).await?;
    Ok(crds.into_iter().chain(items).map(|item| item.object).collect())
}

/// The objects in the `crds/` folder of the newest revision's chart. Helm stores no subcharts.
pub async fn stored_crds(cluster: &Cluster, id: &ReleaseId) -> Result<Vec<Object>, Error> {
    let newest = Store::new(cluster, id)?.newest().await?;
    let mut crds = newest.map(|stored| stored.record.crds()).unwrap_or_default();
    crds.iter_mut().filter(|crd| crd.is_crd()).for_each(|crd| crd.set_namespace(None));
    Ok(crds)
}

/// Whether `object` is the Secret of one of the release's revisions.
pub fn is_record_of(id: &ReleaseId, object: &ObjectRef) -> bool {
    let revision = object.name.strip_prefix(&format!("sh.helm.release.v1.{}.v", id.name));
    object.is("", "Secret")
        && object.namespace.as_ref() == Some(&id.namespace)
        && revision.is_some_and(|number| number.parse::<u32>().is_ok())
}
