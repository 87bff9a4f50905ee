use gco_k8s::*;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn resource_names_resolve_as_in_kubectl() {
    let bed = Bed::new().await;
    let discovery = bed.cluster.discover().await.unwrap();
    let found =
        |name| discovery.resource_named(name).map(|found| format!("{} {}", found.api_version, found.kind));
    for name in
        ["deploy", "Deployment", "deployments", "deployments.apps", "deployment.v1.apps", "deploy.apps"]
    {
        assert_eq!(found(name).unwrap(), "apps/v1 Deployment", "{name}");
    }
    assert_eq!(found("svc").unwrap(), "v1 Service");
    assert_eq!(found("events").unwrap(), "v1 Event");
    assert_eq!(found("hpa").unwrap(), "autoscaling/v2 HorizontalPodAutoscaler");
    assert_eq!(found("hpa.v1.autoscaling").unwrap(), "autoscaling/v1 HorizontalPodAutoscaler");
    assert_eq!(found("sc.storage").unwrap(), "storage.k8s.io/v1 StorageClass");
    assert_eq!(found("deployments.batch"), None);
    for capability in ["v1", "v1/Pod", "apps/v1", "apps/v1/Deployment", "apps/v1/Scale"] {
        assert!(discovery.api_versions.contains(capability), "{capability}");
    }
    let kinds: Vec<_> =
        bed.cluster.group_resources("batch").await.unwrap().into_iter().map(|found| found.kind).collect();
    assert_eq!(kinds, ["CronJob", "Job"]);
}

#[tokio::test]
async fn a_broken_group_blocks_nothing_else_and_its_objects_never_count_as_gone() {
    let bed = Bed::new().await;
    let backend = json!({"namespace": bed.name, "name": "missing"});
    let spec = json!({"group": bed.group(), "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
                      "insecureSkipTLSVerify": true, "service": backend});
    let api = object(
        "apiregistration.k8s.io/v1",
        "APIService",
        &format!("v1.{}", bed.group()),
        json!({"spec": spec}),
    );
    bed.cluster.create(&api).await.unwrap();
    let widget = bed.widget("v1").reference();
    eventually("the broken group", async || {
        bed.cluster.discover().await.unwrap().unavailable.contains(&widget.api_version)
    })
    .await;

    assert!(matches!(bed.cluster.find(&widget).await, Err(Error::GroupUnavailable { .. })));
    assert!(bed.cluster.delete(&widget, None, Propagation::Background).await.unwrap_err().is_transient());
    let set = bed.set("a");
    assert_eq!(
        done(set.apply(&[config_map("a", json!({}))], &SetOptions::default(), patiently()).await).failure(),
        None
    );
    assert_eq!(done(set.delete(&Removal::default(), patiently()).await).failure(), None);
}

#[tokio::test]
async fn names_cannot_escape_their_path() {
    let bed = Bed::new().await;
    for name in ["", "..", "a/status"] {
        let refused = bed
            .cluster
            .delete(&ObjectRef::new("v1", "ConfigMap", None, name), None, Propagation::Background)
            .await;
        assert!(matches!(refused, Err(Error::InvalidInput(_))), "{name}");
    }
}
