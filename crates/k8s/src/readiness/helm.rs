//! The rules of Helm's `--wait`, which are those of kstatus less any wait that cannot end, and of its hooks.

use super::Readiness;
use super::conditions::*;
use crate::Object;
use crate::reference::{CRD_GROUP, CRD_KIND};

pub(super) fn hook(object: &Object) -> RuleResult {
    match (object.group(), object.kind()) {
        ("batch", "Job") => job_complete(object),
        ("", "Pod") => pod_not_failed(object).and(in_phase(object, &["Succeeded"])),
        _ => Ok(()),
    }
}

pub(super) fn check(object: &Object, jobs: bool) -> RuleResult {
    let status = &object["status"];
    if object.is("apps", "Deployment") && object["spec"]["paused"] == true {
        return Ok(());
    }
    require(!is_stale(object, status), unobserved)?;
    let reconciling = condition(status, "Reconciling");
    require(reconciling["status"] != "True", || describe("Reconciling", reconciling))?;
    fails_if(object, "Stalled", "True")?;
    match (object.group(), object.kind()) {
        ("apps", "Deployment") => deployment(object),
        ("apps", "StatefulSet") => stateful_set(object),
        ("apps", "DaemonSet") => daemon_set(object),
        ("apps", "ReplicaSet") => {
            counts(object, &["readyReplicas", "availableReplicas", "replicas"], replicas(object))
        }
        ("batch", "Job") if jobs => job_complete(object),
        ("batch", "Job") => {
            fails_if(object, "Failed", "True")?;
            require(status["startTime"].is_string() || object["spec"]["suspend"] == true, || {
                "it has not started".into()
            })
        }
        ("", "Pod") => pod_not_failed(object).and(is_true(status, "Ready")),
        ("", "PersistentVolumeClaim") => in_phase(object, &["Bound"]),
        (CRD_GROUP, CRD_KIND) => established(object),
        _ if condition(status, "Ready").is_null() => Ok(()),
        _ => is_true(status, "Ready"),
    }
}

fn deployment(deployment: &Object) -> RuleResult {
    observed(deployment)?;
    let progressing = condition(&deployment["status"], "Progressing");
    if progressing["reason"] == "ProgressDeadlineExceeded" {
        return Err(Readiness::Failed(describe("Progressing", progressing)));
    }
    rolled_out(deployment)?;
    is_true(&deployment["status"], "Available")
}

fn stateful_set(set: &Object) -> RuleResult {
    if updates_on_delete(set) {
        return Ok(());
    }
    observed(set)?;
    counts(set, &["readyReplicas", "replicas"], replicas(set))?;
    at_least(set, "updatedReplicas", updates_due(set))
}

pub(super) fn daemon_set(set: &Object) -> RuleResult {
    observed(set)?;
    let desired = count(set, "desiredNumberScheduled");
    counts(set, &["currentNumberScheduled", "numberReady", "numberAvailable"], desired)?;
    if updates_on_delete(set) { Ok(()) } else { counts(set, &["updatedNumberScheduled"], desired) }
}
