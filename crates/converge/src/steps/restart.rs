//! Pods get their IAM role when they start, so a role that is attached later needs a restart.

use gco_catalog::Restart;
use gco_k8s::{Cluster, Object, ObjectRef, Patch, Selector};
use serde_json::{Value, json};

pub(crate) const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";
pub(crate) const ROLE_VARIABLE: &str = "AWS_ROLE_ARN";
/// On the pod template: the role that the workload was last restarted for.
const RESTARTED_FOR: &str = "gco.io/restarted-for-role";

/// Restarts the workloads whose pods lack their service account's role, and returns their names.
/// These workloads belong to others, so a failure here is logged and fails nothing.
pub(super) async fn after_role_changes(cluster: &Cluster, workloads: &[Restart]) -> Vec<String> {
    let mut restarted = Vec::new();
    for workload in workloads {
        match restart_if_needed(cluster, workload).await {
            Ok(true) => restarted.push(format!("{}/{}", workload.namespace, workload.name)),
            Ok(false) | Err(gco_k8s::Error::WriteRefused(_)) => {}
            Err(error) => tracing::warn!(workload = workload.name, %error, "not restarted for its new role"),
        }
    }
    restarted
}

async fn restart_if_needed(cluster: &Cluster, workload: &Restart) -> Result<bool, gco_k8s::Error> {
    let namespace = Some(workload.namespace.as_str());
    let account =
        cluster.get(&ObjectRef::new("v1", "ServiceAccount", namespace, &workload.service_account)).await?;
    let Some(role) = account.as_ref().and_then(|account| account.annotation(ROLE_ANNOTATION)) else {
        return Ok(false);
    };
    let reference = ObjectRef::new("apps/v1", &workload.kind, namespace, &workload.name);
    let Some(live) = cluster.get(&reference).await? else { return Ok(false) };
    if live["spec"]["template"]["metadata"]["annotations"][RESTARTED_FOR] == role {
        return Ok(false);
    }
    if pods_of(cluster, &live).await?.iter().all(|pod| variable(&pod["spec"], ROLE_VARIABLE) == Some(role)) {
        return Ok(false);
    }
    let now = format!("{:.0}", jiff::Timestamp::now());
    let annotations = json!({RESTARTED_FOR: role, "kubectl.kubernetes.io/restartedAt": now});
    let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
    cluster.patch(&reference, &Patch::Merge(patch)).await.map(|_| true)
}

async fn pods_of(cluster: &Cluster, workload: &Object) -> Result<Vec<Object>, gco_k8s::Error> {
    match Selector::pods_of(workload) {
        Some(selector) => cluster.list("v1", "Pod", workload.namespace(), &selector).await,
        None => Ok(Vec::new()),
    }
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// An environment variable's value in the first container of a pod that sets it.
pub(crate) fn variable<'a>(pod: &'a Value, name: &str) -> Option<&'a str> {
    let mut variables = items(&pod["containers"]).flat_map(|container| items(&container["env"]));
    variables.find(|variable| variable["name"] == name)?["value"].as_str()
}
