//! The rules of [`super::Level::Strict`], which ask for proof that an object works.

use serde_json::Value;

use super::Readiness;
use super::conditions::*;
use crate::Object;
use crate::json::{entries, items, text};
use crate::reference::{CRD_GROUP, CRD_KIND};

const ALLOW_EMPTY_ENDPOINTS: &str = "gco.io/allow-empty-endpoints";
const GATEWAY_API: &str = "gateway.networking.k8s.io";
pub(super) const CERT_MANAGER: &str = "cert-manager.io";

pub(super) fn check(object: &Object, related: &[Object]) -> RuleResult {
    if object.is("apps", "Deployment") && object["spec"]["paused"] == true {
        // It makes no pods from a new template, so ask only for those that it has.
        observed(object)?;
        return at_least(object, "availableReplicas", replicas(object).min(count(object, "replicas")));
    }
    by_kind(object, related)?;
    // Some operators call a resource with no replicas unavailable.
    let names: &[&str] = if replicas(object) == 0 { &[] } else { &["Ready", "Available"] };
    names.iter().try_for_each(|name| {
        let condition = condition(&object["status"], name);
        require(condition["status"] != "False", || describe(name, condition))
    })
}

fn by_kind(object: &Object, related: &[Object]) -> RuleResult {
    let status = &object["status"];
    match (object.group(), object.kind()) {
        ("apps", "Deployment") => {
            observed(object)?;
            rolled_out(object)?;
            counts(object, &["unavailableReplicas"], 0)
        }
        ("apps", "StatefulSet") => {
            observed(object)?;
            if updates_due(object) < replicas(object) {
                counts(object, &["readyReplicas"], replicas(object))?;
                return at_least(object, "updatedReplicas", updates_due(object));
            }
            counts(object, &["updatedReplicas", "readyReplicas", "currentReplicas"], replicas(object))
        }
        ("apps", "DaemonSet") => {
            super::helm::daemon_set(object)?;
            // Not `numberMisscheduled`: a pod stays on a node that was tainted after it started.
            counts(object, &["numberUnavailable"], 0)
        }
        ("policy", "PodDisruptionBudget") => {
            observed(object)?;
            let (healthy, desired) = (count(object, "currentHealthy"), count(object, "desiredHealthy"));
            require(healthy >= desired, || format!("{healthy} of {desired} pods are healthy"))
        }
        ("batch", "Job") => job_complete(object),
        ("", "Pod") => pod_not_failed(object).and(is_true(status, "Ready")),
        ("karpenter.sh", "NodePool")
        | ("karpenter.k8s.aws", "EC2NodeClass")
        | ("keda.sh", "ScaledJob" | "ScaledObject") => is_true(status, "Ready"),
        (CRD_GROUP, CRD_KIND) => established(object),
        ("apiregistration.k8s.io", "APIService") => is_true(status, "Available"),
        ("autoscaling", "HorizontalPodAutoscaler") => {
            is_true(status, "AbleToScale")?;
            // It is switched off while its target has no replicas.
            let is_off = condition(status, "ScalingActive")["reason"] == "ScalingDisabled";
            if is_off { Ok(()) } else { is_true(status, "ScalingActive") }
        }
        ("", "PersistentVolumeClaim") => in_phase(object, &["Bound"]),
        ("", "PersistentVolume") if object["spec"]["persistentVolumeReclaimPolicy"] == "Retain" => {
            in_phase(object, &["Bound", "Available", "Released"])
        }
        ("", "PersistentVolume") => in_phase(object, &["Bound", "Available"]),
        ("networking.k8s.io", "Ingress") => {
            has_address(&status["loadBalancer"]["ingress"], &["hostname", "ip"])
        }
        ("", "Service") if needs_endpoints(object) => {
            let serves = |endpoint: &Value| {
                endpoint["conditions"]["ready"] != false && endpoint["conditions"]["terminating"] != true
            };
            let slices = related.iter().filter(|slice| !slice.is_terminating());
            require(slices.flat_map(|slice| items(&slice["endpoints"])).any(serves), || {
                "it has no ready endpoint".into()
            })
        }
        (GATEWAY_API, "GatewayClass") => current(object, status, &["Accepted"]),
        (GATEWAY_API, "Gateway") => gateway(object),
        (GATEWAY_API, "HTTPRoute" | "GRPCRoute") => route(object),
        (CERT_MANAGER, "Issuer" | "ClusterIssuer") => current(object, status, &["Ready"]),
        (CERT_MANAGER, "Certificate") => {
            current(object, status, &["Ready"])?;
            let issued = |secret: &Object| {
                ["tls.crt", "tls.key"].iter().all(|key| !text(&secret["data"][key]).is_empty())
            };
            require(related.iter().any(issued), || {
                format!("its Secret {} lacks tls.crt or tls.key", text(&object["spec"]["secretName"]))
            })
        }
        ("trust.cert-manager.io", "Bundle") => current(object, status, &["Synced"]),
        _ => Ok(()),
    }
}

pub(super) fn needs_endpoints(object: &Object) -> bool {
    object.is("", "Service")
        && entries(&object["spec"]["selector"]).next().is_some()
        && object["spec"]["type"] != "ExternalName"
        && object.annotation(ALLOW_EMPTY_ENDPOINTS) != Some("true")
}

/// These conditions are true, and say that they are about the present generation.
fn current(object: &Object, holder: &Value, names: &[&str]) -> RuleResult {
    names.iter().try_for_each(|name| {
        is_true(holder, name)?;
        let generation = number(&condition(holder, name)["observedGeneration"]);
        require(generation >= number(&object["metadata"]["generation"]), || {
            format!("{name} is about an earlier generation")
        })
    })
}

fn has_address(addresses: &Value, fields: &[&str]) -> RuleResult {
    let found =
        items(addresses).iter().any(|address| fields.iter().any(|field| !text(&address[field]).is_empty()));
    require(found, || "it has no address".into())
}

fn gateway(gateway: &Object) -> RuleResult {
    let status = &gateway["status"];
    current(gateway, status, &["Accepted", "Programmed"])?;
    has_address(&status["addresses"], &["value"])?;
    items(&gateway["spec"]["listeners"]).iter().try_for_each(|listener| {
        let reported =
            items(&status["listeners"]).iter().find(|reported| reported["name"] == listener["name"]);
        let result =
            current(gateway, reported.unwrap_or(&Value::Null), &["Accepted", "Programmed", "ResolvedRefs"]);
        about(result, "listener", listener)
    })
}

fn route(route: &Object) -> RuleResult {
    let namespace = route.namespace().unwrap_or_default();
    let identity = |parent: &Value| {
        let defaults = [
            ("group", GATEWAY_API),
            ("kind", "Gateway"),
            ("namespace", namespace),
            ("name", ""),
            ("sectionName", ""),
        ];
        let names = defaults.map(|(field, default)| parent[field].as_str().unwrap_or(default).to_owned());
        (names, parent["port"].as_i64())
    };
    items(&route["spec"]["parentRefs"]).iter().try_for_each(|parent| {
        let reported = items(&route["status"]["parents"])
            .iter()
            .find(|found| identity(&found["parentRef"]) == identity(parent));
        let result = current(route, reported.unwrap_or(&Value::Null), &["Accepted", "ResolvedRefs"]);
        about(result, "parent", parent)
    })
}

fn about(result: RuleResult, role: &str, part: &Value) -> RuleResult {
    match result {
        Err(Readiness::Waiting(why)) => {
            Err(Readiness::Waiting(format!("{role} {}: {why}", text(&part["name"]))))
        }
        other => other,
    }
}
