//! The small checks that readiness rules are made of.

use serde_json::Value;

use super::Readiness;
use crate::Object;
use crate::json::{items, text};

/// `Err` holds why the object is not ready, so that rules chain with `?`.
pub(super) type RuleResult = Result<(), Readiness>;

pub(super) fn require(holds: bool, otherwise: impl FnOnce() -> String) -> RuleResult {
    if holds { Ok(()) } else { Err(Readiness::Waiting(otherwise())) }
}

/// Some controllers write their numbers as strings.
pub(super) fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

pub(super) fn count(object: &Object, field: &str) -> i64 {
    number(&object["status"][field]).unwrap_or(0)
}

pub(super) fn replicas(object: &Object) -> i64 {
    number(&object["spec"]["replicas"]).unwrap_or(1)
}

/// Each of these status counters equals `wanted`.
pub(super) fn counts(object: &Object, fields: &[&str], wanted: i64) -> RuleResult {
    fields.iter().try_for_each(|field| {
        let found = count(object, field);
        require(found == wanted, || format!("{field} is {found}, not {wanted}"))
    })
}

/// Requires a Deployment to have exactly its replicas, all updated and available.
pub(super) fn rolled_out(deployment: &Object) -> RuleResult {
    let fields = ["updatedReplicas", "readyReplicas", "availableReplicas", "replicas"];
    counts(deployment, &fields, replicas(deployment))
}

/// Whether `holder.observedGeneration` is behind the object's generation. False if it is absent or not a number.
pub(super) fn is_stale(object: &Object, holder: &Value) -> bool {
    let generations = number(&holder["observedGeneration"]).zip(number(&object["metadata"]["generation"]));
    generations.is_some_and(|(observed, current)| observed < current)
}

pub(super) fn observed(object: &Object) -> RuleResult {
    let status = &object["status"];
    require(!status["observedGeneration"].is_null() && !is_stale(object, status), unobserved)
}

pub(super) fn unobserved() -> String {
    "its controller has not seen the latest change".into()
}

/// The condition of this type in a status, a listener's status or a route's parent.
pub(super) fn condition<'a>(holder: &'a Value, name: &str) -> &'a Value {
    items(&holder["conditions"]).iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

pub(super) fn describe(name: &str, condition: &Value) -> String {
    match condition["status"].as_str() {
        Some(status) => format!("{name} is {status}{}", detail(condition)),
        None => format!("it has no {name} condition yet"),
    }
}

/// ` (reason: message)`, as far as they are given.
pub(super) fn detail(holder: &Value) -> String {
    let mut parts = vec![text(&holder["reason"]), text(&holder["message"]).trim()];
    parts.retain(|part| !part.is_empty());
    let detail: String = parts.join(": ").chars().take(300).collect();
    if detail.is_empty() { detail } else { format!(" ({detail})") }
}

pub(super) fn is_true(holder: &Value, name: &str) -> RuleResult {
    let condition = condition(holder, name);
    require(condition["status"] == "True", || describe(name, condition))
}

pub(super) fn fails_if(object: &Object, name: &str, status: &str) -> RuleResult {
    let condition = condition(&object["status"], name);
    if condition["status"] == status { Err(Readiness::Failed(describe(name, condition))) } else { Ok(()) }
}

pub(super) fn in_phase(object: &Object, phases: &[&str]) -> RuleResult {
    let phase = object["status"]["phase"].as_str().unwrap_or("Pending");
    require(phases.contains(&phase), || format!("its phase is {phase}"))
}

/// Whether a Job or a custom resource is told to do nothing. Kueue suspends what it queues, and resumes it later.
pub(super) fn is_suspended(object: &Object) -> bool {
    let spec = &object["spec"];
    (spec["suspend"] == true && object.label("kueue.x-k8s.io/queue-name").is_none())
        || (object.is("batch", "Job") && spec["parallelism"] == 0)
}

/// Whether the object has finished, or its controller is told to leave it alone, so that its status will not improve.
pub(super) fn is_at_rest(object: &Object) -> bool {
    let is_set =
        |annotation| object.annotation(annotation).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    match (object.group(), object.kind()) {
        ("", "Pod") => object["status"]["phase"] == "Succeeded",
        ("batch", "Job") => is_suspended(object) && fails_if(object, "Failed", "True").is_ok(),
        // A paused Deployment still keeps its pods running, so it has rules of its own.
        ("apps", _) => false,
        ("keda.sh", _) => {
            is_set("autoscaling.keda.sh/paused")
                || object.annotation("autoscaling.keda.sh/paused-replicas").is_some()
        }
        _ => is_suspended(object) || object["spec"]["paused"] == true || is_set("crossplane.io/paused"),
    }
}

/// Whether a StatefulSet or a DaemonSet replaces a pod only when somebody deletes it.
pub(super) fn updates_on_delete(set: &Object) -> bool {
    set["spec"]["updateStrategy"]["type"] == "OnDelete"
}

/// How many pods of a StatefulSet its controller is going to update.
pub(super) fn updates_due(set: &Object) -> i64 {
    let partition = number(&set["spec"]["updateStrategy"]["rollingUpdate"]["partition"]).unwrap_or(0);
    if updates_on_delete(set) { 0 } else { replicas(set).saturating_sub(partition) }
}

pub(super) fn at_least(object: &Object, field: &str, wanted: i64) -> RuleResult {
    let found = count(object, field);
    require(found >= wanted, || format!("{field} is {found}, not {wanted}"))
}

pub(super) fn job_complete(job: &Object) -> RuleResult {
    fails_if(job, "Failed", "True")?;
    require(is_true(&job["status"], "Complete").is_ok(), || "it has not completed".into())
}

pub(super) fn pod_not_failed(pod: &Object) -> RuleResult {
    match text(&pod["status"]["phase"]) {
        "Failed" => Err(Readiness::Failed(format!("its phase is Failed{}", detail(&pod["status"])))),
        _ => Ok(()),
    }
}

pub(super) fn established(crd: &Object) -> RuleResult {
    fails_if(crd, "NamesAccepted", "False")?;
    is_true(&crd["status"], "Established")
}
