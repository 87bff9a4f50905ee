//! Deletes a controller's custom resources while the controller is still there to clear their finalizers.

use std::time::Duration;

use gco_k8s::{Cluster, Leaving, Object, Patch, Selector};
use gco_release::ReleaseId;
use gco_resume::{Progress, clock};
use jiff::Timestamp;
use serde_json::json;

use super::job::Context;
use crate::custody::{Holder, Project};
use crate::installed::Installed;
use crate::{Error, Resumable};

const LONGEST_STALL: Duration = Duration::from_secs(45);

/// Decides for each custom resource of the release's `drain_api_groups`. Delete them through the handle returned.
pub(crate) async fn examine(
    project: &Project,
    id: &ReleaseId,
    release: &Installed,
    namespaced: bool,
) -> Result<(Cluster, Vec<Leaving>), Error> {
    let cluster = project.cluster_for(Holder::Drain(id.clone()), release.delete_data);
    let mut objects = list(&cluster, &release.drain_api_groups, namespaced).await?;
    // A rollback spares what is older than the release.
    if project.is_undoing() && !objects.is_empty() {
        let installed_at = gco_release::history(&cluster, id).await?.first().and_then(|first| first.updated);
        objects.retain(|object| time(object, "creationTimestamp") > installed_at);
    }
    let mut leaving: Vec<_> = objects.into_iter().map(Leaving::new).collect();
    cluster.examine(&mut leaving).await?;
    Ok((cluster, leaving))
}

pub(super) async fn custom_resources(
    context: &Context,
    id: &ReleaseId,
    release: &Installed,
) -> Resumable<()> {
    let timeout = Duration::from_secs(release.uninstall_timeout_seconds);
    // Namespaced objects hold finalizers on the cluster-scoped ones that they use.
    for namespaced in [true, false] {
        let (cluster, leaving) = &examine(&context.project, id, release, namespaced).await?;
        let objects = cluster.dismiss(leaving).await?;
        let stall = LONGEST_STALL.min(timeout / 2);
        if cluster.wait_all_gone(&objects, context.within(stall)).await?.is_done() {
            continue;
        }
        for object in list(cluster, &release.strip_finalizers, namespaced).await? {
            if terminating_for(&object) >= stall && objects.iter().any(|doomed| doomed.uid() == object.uid())
            {
                strip_finalizers(cluster, &object).await?;
            }
        }
        let until = context.within(timeout.saturating_sub(stall));
        match cluster.wait_all_gone(&objects, until).await? {
            Progress::Pending(awaited) if until < context.deadline => {
                return Err(Error::permanent(awaited).into());
            }
            progress => progress.done()?,
        }
    }
    Ok(())
}

async fn list(cluster: &Cluster, groups: &[String], namespaced: bool) -> Result<Vec<Object>, Error> {
    let mut objects = Vec::new();
    for group in groups {
        for resource in cluster.group_resources(group).await? {
            if resource.namespaced == namespaced && resource.supports("list") && resource.supports("delete") {
                objects.extend(
                    cluster.list(&resource.api_version, &resource.kind, None, &Selector::default()).await?,
                );
            }
        }
    }
    Ok(objects)
}

fn time(object: &Object, field: &str) -> Option<Timestamp> {
    object["metadata"][field].as_str()?.parse().ok()
}

fn terminating_for(object: &Object) -> Duration {
    time(object, "deletionTimestamp").map(|since| clock::age(since.into())).unwrap_or_default()
}

async fn strip_finalizers(cluster: &Cluster, object: &Object) -> Result<(), Error> {
    tracing::warn!(object = %object.reference(), finalizers = ?object.finalizers(), "removing stalled finalizers");
    let patch = Patch::Merge(json!({"metadata": {"uid": object.uid(), "finalizers": null}}));
    Ok(cluster.patch_if_present(&object.reference(), &patch).await?)
}
