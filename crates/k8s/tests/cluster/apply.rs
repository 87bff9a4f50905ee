use gco_k8s::LastApplied::{Same, Unknown, Was};
use gco_k8s::*;
use serde_json::{Value, json};

use crate::proxy::Proxy;
use crate::support::*;

fn paths(drift: &[Drift]) -> Vec<&str> {
    drift.iter().map(|drift| drift.path.as_str()).collect()
}

fn secret(data: Value) -> Object {
    object("v1", "Secret", "login", json!({"stringData": data}))
}

#[tokio::test]
async fn an_unchanged_object_gets_no_write_whatever_the_server_normalised() {
    let bed = Bed::new().await;
    let proxy = Proxy::new(&bed).await;
    let mut headless = service("web");
    headless.set(&["spec", "clusterIP"], "".into());
    headless.set(&["spec", "ports"], json!([{"port": 80, "nodePort": null, "targetPort": 0}]));
    let role = json!({"rules": [], "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]}});
    let objects = [
        deployment("web", "web:1"),
        headless,
        job("once", "a", "0"),
        secret(json!({"password": "hunter2", "blank": ""})),
        object(
            "v1",
            "ConfigMap",
            "empty",
            json!({"data": {}, "metadata": {"labels": null, "finalizers": []}}),
        ),
        object("rbac.authorization.k8s.io/v1", "ClusterRole", &bed.name, role),
        bed.webhook(),
    ];
    for object in &objects {
        assert_eq!(bed.apply(object, Unknown).await.action, Action::Created);
    }
    done(bed.cluster.wait(&objects.each_ref().map(Object::reference), Level::Strict, patiently()).await);
    for object in &objects {
        let applied = proxy.cluster.apply(object, Was(object), &ApplyOptions::new("gco")).await.unwrap();
        assert_eq!((applied.action, applied.drift), (Action::Unchanged, vec![]), "{object:?}");
        assert_eq!(
            proxy.cluster.plan(object, Same, &ApplyOptions::new("gco")).await.unwrap().action,
            Action::Unchanged
        );
    }
    assert_eq!(proxy.writes(), [""; 0]);
}

#[tokio::test]
async fn hand_edits_are_reported_by_path_and_repaired() {
    let bed = Bed::new().await;
    let web = deployment("web", "web:1");
    bed.apply(&web, Unknown).await;
    let app = "/spec/template/spec/containers/0";
    let edits = json!([
        {"op": "replace", "path": format!("{app}/image"), "value": "web:2"},
        {"op": "remove", "path": format!("{app}/securityContext/allowPrivilegeEscalation")},
        {"op": "remove", "path": format!("{app}/env/0")},
    ]);
    bed.edit("deploy/web", "--type=json", edits);
    bed.kubectl("scale deploy/web --replicas=0", &Value::Null);

    let repaired = bed.apply(&web, Same).await;
    assert_eq!(repaired.action, Action::Repaired);
    let app = "spec.template.spec.containers[name=app]";
    let expected = ["env[name=EMPTY]", "image", "securityContext.allowPrivilegeEscalation"]
        .map(|path| format!("{app}.{path}"));
    assert_eq!(paths(&repaired.drift), ["spec.replicas", &expected[0], &expected[1], &expected[2]]);
    assert_eq!(repaired.drift[2].manager.as_deref(), Some("kubectl-patch"));
    assert_eq!(repaired.live["spec"]["template"]["spec"]["containers"][0]["image"], "web:1");
    assert_eq!(drift(&web, &repaired.live, "gco").unwrap(), []);
}

#[tokio::test]
async fn edits_to_atomic_maps_secrets_and_schemaless_objects_are_drift() {
    let bed = Bed::new().await;
    bed.apply(&bed.crd(&["v1"]), Unknown).await;
    eventually("the kind", async || {
        bed.cluster.resolve(bed.widget("v1").api_version(), "Widget").await.is_ok()
    })
    .await;
    let widgets = format!("widgets.{}/one", bed.group());
    let cases = [
        (service("web"), "service/web", json!({"spec": {"selector": {"extra": "x"}}}), "spec.selector"),
        (
            secret(json!({"password": "a"})),
            "secret/login",
            json!({"data": {"password": "Yg=="}}),
            "data.password",
        ),
        (config_map("c", json!({"a.b": "1"})), "configmap/c", json!({"data": null}), "data[\"a.b\"]"),
        (bed.widget("v1"), &widgets, json!({"spec": {"size": null}}), "spec.size"),
    ];
    for (object, target, edit, path) in cases {
        bed.apply(&object, Unknown).await;
        bed.edit(target, "--type=merge", edit);
        let repaired = bed.apply(&object, Same).await;
        assert_eq!((repaired.action, paths(&repaired.drift)), (Action::Repaired, vec![path]));
        assert_eq!(drift(&object, &repaired.live, "gco").unwrap(), []);
    }
}

#[tokio::test]
async fn an_autoscalers_replicas_survive_other_changes_but_not_a_new_count_once_it_is_gone() {
    let bed = Bed::new().await;
    let (first, mut second) = (deployment("web", "web:1"), deployment("web", "web:2"));
    bed.apply(&first, Unknown).await;
    let spec = json!({"minReplicas": 2, "maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
    let autoscaler = bed
        .apply(&object("autoscaling/v2", "HorizontalPodAutoscaler", "web", json!({"spec": spec})), Unknown)
        .await
        .live;
    bed.edit(
        "deploy/web",
        "--type=merge --subresource=scale --field-manager=kube-controller-manager",
        json!({"spec": {"replicas": 2}}),
    );

    assert_eq!(bed.apply(&first, Same).await.action, Action::Unchanged);
    assert_eq!(bed.apply(&second, Was(&first)).await.live["spec"]["replicas"], 2);
    second.set(&["spec", "replicas"], 3.into());
    assert_eq!(bed.apply(&second, Was(&first)).await.live["spec"]["replicas"], 2);
    bed.cluster.delete(&autoscaler.reference(), None, Propagation::Background).await.unwrap();
    assert_eq!(bed.apply(&second, Was(&first)).await.live["spec"]["replicas"], 3);
}

#[tokio::test]
async fn the_annotation_leaves_replicas_alone_whoever_set_them() {
    let bed = Bed::new().await;
    let annotated = |image, replicas: u8| {
        let mut web = deployment("web", image);
        web.set_annotation("gco.aws/hpa-controls-replicas", "true");
        web.set(&["spec", "replicas"], replicas.into());
        web
    };
    bed.apply(&annotated("web:1", 2), Unknown).await;
    assert_eq!(bed.apply(&annotated("web:2", 3), Unknown).await.live["spec"]["replicas"], 2);
    bed.kubectl("scale deploy/web --replicas=0", &Value::Null);
    assert_eq!(bed.apply(&annotated("web:2", 3), Same).await.drift, []);
    assert_eq!(bed.apply(&annotated("web:3", 3), Unknown).await.live["spec"]["replicas"], 0);
}

#[tokio::test]
async fn an_injected_ca_bundle_is_kept() {
    let bed = Bed::new().await;
    let mut webhook = bed.webhook();
    bed.apply(&webhook, Unknown).await;
    let injection = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}]);
    bed.edit(
        &format!("validatingwebhookconfiguration/{}", bed.name),
        "--type=json --field-manager=cainjector",
        injection,
    );
    assert_eq!(bed.apply(&webhook, Same).await.drift, []);
    webhook.set_label("a", "b");
    assert_eq!(bed.apply(&webhook, Unknown).await.live["webhooks"][0]["clientConfig"]["caBundle"], "Y2E=");
}

#[tokio::test]
async fn fields_of_client_side_writers_are_taken_over_so_that_dropped_ones_go() {
    let bed = Bed::new().await;
    for (name, command) in
        [("a", "create --save-config"), ("b", "apply"), ("c", "create --field-manager=gco")]
    {
        let before = config_map(name, json!({"a": "1", "b": "2"}));
        bed.kubectl(&format!("{command} -f -"), &before);
        let uid = bed.live(&before).await.uid().map(str::to_owned);
        let after = bed.apply(&config_map(name, json!({"a": "1"})), Unknown).await.live;
        assert_eq!((&after["data"], after.uid()), (&json!({"a": "1"}), uid.as_deref()), "{command}");
        assert_eq!(after.annotation("kubectl.kubernetes.io/last-applied-configuration"), None);
    }
    bed.kubectl("apply --server-side --field-manager=gco -f -", &secret(json!({"a": "1", "b": "2"})));
    assert_eq!(bed.apply(&secret(json!({"a": "1"})), Unknown).await.live["data"], json!({"a": "MQ=="}));
}

#[tokio::test]
async fn an_object_that_an_earlier_client_side_tool_made_is_not_drift() {
    let bed = Bed::new().await;
    let web = deployment("web", "web:1");
    bed.kubectl("create --field-manager=helm -f -", &web);
    assert_eq!(drift(&web, &bed.live(&web).await, "helm").unwrap(), []);
}

#[tokio::test]
async fn a_large_object_can_be_applied_and_changed() {
    let bed = Bed::new().await;
    for letter in ["a", "b"] {
        let live = bed.apply(&config_map("large", json!({"k": letter.repeat(300_000)})), Unknown).await.live;
        assert!(
            live["data"]["k"].as_str().unwrap().starts_with(letter)
                && live["metadata"]["annotations"].is_null()
        );
    }
}

#[tokio::test]
async fn an_immutable_field_fails_by_name_unless_recreation_is_allowed() {
    let bed = Bed::new().await;
    let class = |kind| {
        object(
            "storage.k8s.io/v1",
            "StorageClass",
            &bed.name,
            json!({"provisioner": "example.com/disk", "parameters": {"type": kind}}),
        )
    };
    let recreate = ApplyOptions { recreate: true, ..ApplyOptions::new("gco") };
    for (before, after, field) in [
        (class("a"), class("hunter2"), "parameters"),
        (job("j", "a", "0"), job("j", "hunter2", "0"), "spec.template"),
    ] {
        let original = bed.apply(&before, Unknown).await.live;
        let error = bed.cluster.apply(&after, Unknown, &ApplyOptions::new("gco")).await.unwrap_err();
        assert_eq!(error.reason(), Some(&Reason::Immutable(vec![field.into()])));
        assert!(
            error.to_string().contains(before.name()) && !error.to_string().contains("hunter2"),
            "{error}"
        );
        assert_eq!(bed.cluster.plan(&after, Unknown, &recreate).await.unwrap().action, Action::Recreated);
        let recreated = bed.cluster.apply(&after, Unknown, &recreate).await.unwrap();
        assert_eq!(recreated.action, Action::Recreated);
        assert_ne!(recreated.live.uid(), original.uid());
    }

    let mut annotated = class("c");
    annotated.set_annotation(RECREATE_ANNOTATION, "true");
    assert_eq!(bed.apply(&annotated, Unknown).await.action, Action::Recreated);
    annotated.set(&["provisioner"], "not a name".into());
    assert!(bed.cluster.apply(&annotated, Unknown, &recreate).await.is_err());
    assert!(bed.has(&annotated).await, "nothing is deleted for an invalid successor");
}

#[tokio::test]
async fn unknown_fields_fail_at_once_or_are_dropped_on_request() {
    let bed = Bed::new().await;
    let mut odd = service("web");
    odd.set(&["spec", "colour"], "red".into());
    odd.set(&["spec", "ports"], json!([{"port": 80, "shade": "dark"}]));
    let error = bed.cluster.apply(&odd, Unknown, &ApplyOptions::new("gco")).await.unwrap_err();
    assert!(
        error.reason() == Some(&Reason::Invalid) && error.to_string().contains("not declared"),
        "{error}"
    );
    let lenient = ApplyOptions { strict: false, ..ApplyOptions::new("gco") };
    assert_eq!(
        bed.cluster.apply(&odd, Unknown, &lenient).await.unwrap().live["spec"]["ports"][0]["port"],
        80
    );

    assert_eq!(bed.cluster.apply(&odd, Same, &lenient).await.unwrap().action, Action::Unchanged);
    let error = bed.cluster.apply(&odd, Same, &ApplyOptions::new("gco")).await.unwrap_err();
    assert!(
        error.to_string().contains("not declared"),
        "a strict write tries the dropped field again: {error}"
    );
}

#[tokio::test]
async fn secret_values_reach_neither_plans_nor_errors() {
    let bed = Bed::new().await;
    bed.kubectl("apply -f -", &secret(json!({"same": "hunter2", "changed": "hunter3"})));
    let plan = bed
        .cluster
        .plan(&secret(json!({"same": "hunter2", "changed": "hunter4"})), Unknown, &ApplyOptions::new("gco"))
        .await
        .unwrap();
    let masked = json!([{"path": "data.changed", "before": "*** (before)", "after": "*** (after)"}]);
    assert_eq!(json!(plan.fields), masked);
    assert_eq!(bed.live(&secret(json!({}))).await["data"]["changed"], "aHVudGVyMw==");

    for body in [
        json!({"stringData": {"pin": 86420}}),
        json!({"data": {"pin": "86420 is not base64"}}),
        json!({"data": "86420"}),
    ] {
        let error = bed
            .cluster
            .apply(&object("v1", "Secret", "bad", body), Unknown, &ApplyOptions::new("gco"))
            .await
            .unwrap_err();
        assert!(!error.is_transient() && !format!("{error} {error:?}").contains("86420"), "{error}");
    }
}

#[tokio::test]
async fn a_plan_shows_values_before_and_after() {
    let bed = Bed::new().await;
    bed.apply(&deployment("web", "web:1"), Unknown).await;
    let plan =
        bed.cluster.plan(&deployment("web", "web:2"), Unknown, &ApplyOptions::new("gco")).await.unwrap();
    let image =
        json!({"path": "spec.template.spec.containers[name=app].image", "before": "web:1", "after": "web:2"});
    assert!(plan.fields.iter().any(|field| json!(field) == image), "{plan:?}");
}

#[tokio::test]
async fn a_delete_spares_a_newer_object_and_its_wait_names_the_finalizer() {
    let bed = Bed::new().await;
    let held = object("v1", "ConfigMap", "held", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let live = bed.cluster.create(&held).await.unwrap();
    assert!(
        !bed.cluster.delete(&live.reference(), Some("an-older-uid"), Propagation::Background).await.unwrap()
    );
    assert!(!bed.live(&held).await.is_terminating());

    assert!(bed.cluster.delete(&live.reference(), live.uid(), Propagation::Background).await.unwrap());
    assert!(
        pending(bed.cluster.wait_gone(&live.reference(), live.uid(), soon()).await)
            .contains("example.com/hold")
    );
    let (reference, clear) = (live.reference(), Patch::Merge(json!({"metadata": {"finalizers": null}})));
    done(
        tokio::join!(
            bed.cluster.wait_gone(&reference, live.uid(), patiently()),
            bed.cluster.patch(&reference, &clear)
        )
        .0,
    );
}
