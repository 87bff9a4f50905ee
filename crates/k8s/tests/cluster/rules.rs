//! The readiness rules, which need no cluster.

use gco_k8s::readiness::assess;
use gco_k8s::*;
use serde_json::{Value, json};

use crate::support::object;

const WAIT: Level = Level::Helm { jobs: false };
const GATEWAY: &str = "gateway.networking.k8s.io/v1";

fn live(api_version: &str, kind: &str, spec: Value, status: Value) -> Object {
    object(
        api_version,
        kind,
        "x",
        json!({"metadata": {"generation": 2, "namespace": "n"}, "spec": spec, "status": status}),
    )
}

fn true_conditions(names: &[&str]) -> Value {
    json!({"conditions": names.iter().map(|name| json!({"type": name, "status": "True", "observedGeneration": 2})).collect::<Vec<_>>()})
}

fn is_ready(object: &Object, level: Level) -> bool {
    assess(object, &[], level) == Readiness::Ready
}

/// The object is ready, and is not once any one of `changes` is made to its status.
fn check(ready: &Object, changes: &[(&str, Value)]) {
    assert_eq!(assess(ready, &[], Level::Strict), Readiness::Ready, "{ready:?}");
    for (pointer, value) in changes {
        let mut changed = ready.clone().into_value();
        *changed["status"].pointer_mut(pointer).unwrap() = value.clone();
        assert!(
            !is_ready(&Object::new(changed).unwrap(), Level::Strict),
            "{ready:?} with {pointer} = {value}"
        );
    }
}

#[test]
fn every_counter_of_a_workload_matters() {
    let workloads = [
        (
            "apps/v1",
            "Deployment",
            "replicas updatedReplicas readyReplicas availableReplicas",
            "unavailableReplicas",
        ),
        ("apps/v1", "StatefulSet", "currentReplicas updatedReplicas readyReplicas", ""),
        (
            "apps/v1",
            "DaemonSet",
            "desiredNumberScheduled currentNumberScheduled updatedNumberScheduled numberReady numberAvailable",
            "numberUnavailable",
        ),
    ];
    for (api_version, kind, threes, zeros) in workloads {
        let counters =
            threes.split(' ').map(|field| (field, 3)).chain(zeros.split_whitespace().map(|field| (field, 0)));
        let status: Value = counters.chain([("observedGeneration", 2)]).collect();
        let ready = live(api_version, kind, json!({"replicas": 3}), status.clone());
        for field in status.as_object().unwrap().keys() {
            check(&ready, &[(&format!("/{field}"), json!(1))]);
        }
    }
    check(&live("apps/v1", "DaemonSet", json!({}), json!({"observedGeneration": 2})), &[("", json!({}))]);
    let budget = json!({"observedGeneration": 2, "currentHealthy": 3, "desiredHealthy": 2});
    check(&live("policy/v1", "PodDisruptionBudget", json!({}), budget), &[("/currentHealthy", json!(1))]);
}

#[test]
fn kinds_that_go_by_condition_need_it() {
    let kinds = [
        ("batch/v1", "Job", "Complete"),
        ("v1", "Pod", "Ready"),
        ("karpenter.sh/v1", "NodePool", "Ready"),
        ("karpenter.k8s.aws/v1", "EC2NodeClass", "Ready"),
        ("keda.sh/v1alpha1", "ScaledJob", "Ready"),
        ("keda.sh/v1alpha1", "ScaledObject", "Ready"),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "Established"),
        ("apiregistration.k8s.io/v1", "APIService", "Available"),
        ("autoscaling/v2", "HorizontalPodAutoscaler", "AbleToScale ScalingActive"),
        (GATEWAY, "GatewayClass", "Accepted"),
        ("cert-manager.io/v1", "ClusterIssuer", "Ready"),
        ("trust.cert-manager.io/v1alpha1", "Bundle", "Synced"),
    ];
    for (api_version, kind, names) in kinds {
        let ready =
            live(api_version, kind, json!({}), true_conditions(&names.split(' ').collect::<Vec<_>>()));
        check(&ready, &[("", json!({})), ("/conditions/0/status", json!("Unknown"))]);
    }
}

#[test]
fn any_kind_is_unready_when_it_says_so_or_is_being_deleted() {
    let mut widget = live("example.com/v1", "Widget", json!({}), true_conditions(&["Ready", "Available"]));
    check(&widget, &[("/conditions/0/status", json!("False")), ("/conditions/1/status", json!("False"))]);
    widget.set(&["metadata", "deletionTimestamp"], "2026-01-01T00:00:00Z".into());
    assert!(!is_ready(&widget, Level::Strict) && !is_ready(&widget, WAIT));
    assert!(is_ready(&live("networking.istio.io/v1", "Gateway", json!({}), json!(null)), Level::Strict));
}

#[test]
fn volumes_and_ingresses() {
    check(
        &live("v1", "PersistentVolumeClaim", json!({}), json!({"phase": "Bound"})),
        &[("/phase", json!("Lost"))],
    );
    check(
        &live("v1", "PersistentVolume", json!({}), json!({"phase": "Available"})),
        &[("/phase", json!("Released"))],
    );
    let status = json!({"loadBalancer": {"ingress": [{"hostname": "a"}]}});
    check(&live("networking.k8s.io/v1", "Ingress", json!({}), status), &[("/loadBalancer", json!({}))]);
}

#[test]
fn a_service_needs_a_ready_endpoint_unless_waived() {
    let mut service = live("v1", "Service", json!({"selector": {"a": "b"}}), json!({}));
    let with = |conditions: Value| {
        let slice = object(
            "discovery.k8s.io/v1",
            "EndpointSlice",
            "s",
            json!({"endpoints": [{"conditions": conditions}]}),
        );
        assess(&service, &[slice], Level::Strict) == Readiness::Ready
    };
    assert!(
        with(json!({"ready": true}))
            && !with(json!({"ready": false}))
            && !with(json!({"ready": true, "terminating": true}))
    );
    assert!(!is_ready(&service, Level::Strict) && is_ready(&service, WAIT));
    service.set_annotation("gco.io/allow-empty-endpoints", "true");
    assert!(
        is_ready(&service, Level::Strict)
            && is_ready(&live("v1", "Service", json!({}), json!({})), Level::Strict)
    );
}

#[test]
fn gateways_and_routes_need_current_conditions_for_each_listener_and_parent() {
    let mut listener = true_conditions(&["Accepted", "Programmed", "ResolvedRefs"]);
    listener["name"] = "https".into();
    let mut status = true_conditions(&["Accepted", "Programmed"]);
    (status["listeners"], status["addresses"]) = (json!([listener]), json!([{"value": "alb"}]));
    let changes = [
        ("/conditions/1/observedGeneration", json!(1)),
        ("/conditions/0/observedGeneration", json!(null)),
        ("/addresses", json!([])),
        ("/listeners/0/name", json!("http")),
        ("/listeners/0/conditions/2/status", json!("False")),
    ];
    check(&live(GATEWAY, "Gateway", json!({"listeners": [{"name": "https"}]}), status), &changes);

    let mut parent = true_conditions(&["Accepted", "ResolvedRefs"]);
    parent["parentRef"] = json!({"name": "g", "namespace": "n", "kind": "Gateway", "sectionName": "https"});
    let route = live(
        GATEWAY,
        "HTTPRoute",
        json!({"parentRefs": [{"name": "g", "sectionName": "https"}]}),
        json!({"parents": [parent]}),
    );
    check(
        &route,
        &[
            ("/parents/0/parentRef/sectionName", json!("http")),
            ("/parents/0/conditions/1/observedGeneration", json!(1)),
        ],
    );
}

#[test]
fn a_certificate_needs_its_key_pair() {
    let certificate =
        live("cert-manager.io/v1", "Certificate", json!({"secretName": "s"}), true_conditions(&["Ready"]));
    let with = |data: Value| {
        assess(&certificate, &[object("v1", "Secret", "s", json!({"data": data}))], Level::Strict)
    };
    assert_eq!(with(json!({"tls.crt": "YQ==", "tls.key": "YQ=="})), Readiness::Ready);
    assert_ne!(with(json!({"tls.crt": "YQ=="})), Readiness::Ready);
}

#[test]
fn an_observed_generation_may_be_a_string() {
    let observing = |observed: &str| {
        is_ready(&live("example.com/v1", "Widget", json!({}), json!({"observedGeneration": observed})), WAIT)
    };
    assert!(observing("2") && observing("5d4f7c9b") && !observing("1"));
}

#[test]
fn helm_skips_paused_deployments_and_waits_for_jobs_only_on_request() {
    assert!(is_ready(&live("apps/v1", "Deployment", json!({"paused": true}), json!({})), WAIT));
    let running = live("batch/v1", "Job", json!({}), json!({"startTime": "2026-01-01T00:00:00Z"}));
    assert!(
        is_ready(&running, WAIT)
            && !is_ready(&running, Level::Helm { jobs: true })
            && !is_ready(&running, Level::Hook)
    );
    let stuck = json!({"observedGeneration": 2, "conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]});
    assert!(matches!(
        assess(&live("apps/v1", "Deployment", json!({}), stuck), &[], WAIT),
        Readiness::Failed(_)
    ));
}

#[test]
fn a_hook_pod_must_succeed_and_other_hooks_are_ready_at_once() {
    let pod = |phase| assess(&live("v1", "Pod", json!({}), json!({"phase": phase})), &[], Level::Hook);
    assert!(matches!(
        (pod("Running"), pod("Succeeded"), pod("Failed")),
        (Readiness::Waiting(_), Readiness::Ready, Readiness::Failed(_))
    ));
    assert!(is_ready(&live("apps/v1", "Deployment", json!({}), json!({})), Level::Hook));
}

#[test]
fn what_is_told_to_rest_is_not_awaited() {
    let (levels, jobs) = ([WAIT, Level::Helm { jobs: true }, Level::Strict], Level::Helm { jobs: true });
    let unready = json!({"observedGeneration": -1, "conditions": [{"type": "Ready", "status": "False"}]});
    let mut scaler = live("keda.sh/v1alpha1", "ScaledObject", json!({}), unready.clone());
    assert!(!is_ready(&scaler, WAIT));
    scaler.set_annotation("autoscaling.keda.sh/paused-replicas", "0");
    let mut job = live("batch/v1", "Job", json!({"suspend": true}), json!({}));
    let resting = [
        scaler,
        job.clone(),
        live("batch/v1", "Job", json!({"parallelism": 0}), json!({})),
        live("example.com/v1", "Widget", json!({"suspend": true}), unready.clone()),
        live("example.com/v1", "Widget", json!({"paused": true}), unready),
    ];
    for object in resting {
        assert!(levels.iter().all(|level| is_ready(&object, *level)), "{object:?}");
    }
    assert!(!is_ready(&job, Level::Hook));
    job.set_label("kueue.x-k8s.io/queue-name", "batch");
    assert!(!is_ready(&job, jobs));
}

#[test]
fn validation_excuses_only_what_no_controller_will_change() {
    let mut status = true_conditions(&["AbleToScale", "ScalingActive"]);
    status["conditions"][1] =
        json!({"type": "ScalingActive", "status": "False", "reason": "ScalingDisabled"});
    let scaler = live("autoscaling/v2", "HorizontalPodAutoscaler", json!({}), status);
    check(&scaler, &[("/conditions/1/reason", json!("FailedGetResourceMetric"))]);

    let status = json!({"observedGeneration": 2, "replicas": 1, "availableReplicas": 1, "readyReplicas": 1});
    let paused = live("apps/v1", "Deployment", json!({"paused": true}), status.clone());
    check(&paused, &[("/availableReplicas", json!(0))]);
    let manual = live("apps/v1", "StatefulSet", json!({"updateStrategy": {"type": "OnDelete"}}), status);
    check(&manual, &[("/readyReplicas", json!(0))]);
    let tainted = json!({"observedGeneration": 2, "numberMisscheduled": 1, "numberUnavailable": 0});
    check(&live("apps/v1", "DaemonSet", json!({}), tainted), &[("/numberUnavailable", json!(1))]);
    let retained = json!({"persistentVolumeReclaimPolicy": "Retain"});
    check(
        &live("v1", "PersistentVolume", retained, json!({"phase": "Released"})),
        &[("/phase", json!("Failed"))],
    );
}
