//! Stops the workloads that would publish the endpoint again after teardown has withdrawn it.

use std::time::Duration;

use gco_k8s::{Object, ObjectRef, Patch, Selector};
use gco_resume::Progress;
use serde_json::json;

use super::job::{Context, Finished, Job};
use crate::phase::Phase;
use crate::{Error, Resumable, names};

/// `writers` are Deployments, as `namespace/name`; by default, those that the last run recorded.
pub(crate) fn job(writers: Option<&[String]>, timeout: Duration) -> Job<'_> {
    Job::new(names::ENDPOINT_WRITERS, timeout, move |context| quiesce(context, writers)).removing()
}

async fn quiesce(context: Context, writers: Option<&[String]>) -> Resumable<Finished> {
    let cluster = &context.engine.cluster;
    let mut stopped = Vec::new();
    for writer in writers.unwrap_or(&context.project.head.endpoint_writers) {
        let (namespace, name) = writer.split_once('/').unwrap_or(("default", writer));
        let reference = ObjectRef::new("apps/v1", "Deployment", Some(namespace), name);
        let Some(deployment) = cluster.get(&reference).await? else { continue };
        // Every catalog has the same default writer, which may be another project's on a shared cluster.
        if gco_k8s::owner_of(&deployment).is_some_and(|owner| !context.engine.owns(owner)) {
            continue;
        }
        let release =
            gco_release::release_of(&deployment).and_then(|id| context.project.head.releases.get(&id.name));
        if release.is_some_and(|release| release.retain)
            || (context.project.is_undoing() && outlives_rollback(&context, &deployment).await?)
        {
            continue;
        }
        if deployment["spec"]["replicas"] != 0 {
            cluster.patch(&reference, &Patch::Merge(json!({"spec": {"replicas": 0}}))).await?;
        }
        if let Some(selector) = Selector::pods_of(&deployment) {
            let none_running = |pods: &[Object]| match pods.iter().find(|pod| is_running(pod)) {
                Some(pod) => Progress::Pending(format!("{} has not stopped", pod.reference())),
                None => Progress::Done(()),
            };
            cluster
                .watch_list("v1", "Pod", Some(namespace), &selector, context.deadline, none_running)
                .await?
                .done()?;
        }
        stopped.push(writer.as_str());
    }
    let message = if stopped.is_empty() {
        "no writer is running".into()
    } else {
        format!("stopped {}", stopped.join(", "))
    };
    Ok(Finished::new("quiesced", message))
}

async fn outlives_rollback(context: &Context, deployment: &Object) -> Result<bool, Error> {
    if let Some(name) = deployment.annotation("meta.helm.sh/release-name") {
        return Ok(!context.project.head.releases.contains_key(name));
    }
    for phase in Phase::BOTH {
        if phase.set(&context.engine).adopted().await?.contains(&deployment.reference()) {
            return Ok(true);
        }
    }
    Ok(gco_k8s::owner_of(deployment).is_none())
}

/// Evicted and completed pods linger, but write nothing.
fn is_running(pod: &Object) -> bool {
    !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}
