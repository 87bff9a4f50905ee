use std::sync::Arc;
use std::time::Duration;

use gco_k8s::*;
use serde_json::json;

use crate::proxy::{Fault, Proxy};
use crate::support::*;

async fn converge(set: &ObjectSet, objects: &[Object]) -> Report {
    let report = done(set.apply(objects, &SetOptions::default(), patiently()).await);
    assert_eq!(report.failure(), None);
    report
}

fn actions(outcomes: &[Outcome]) -> Vec<(&str, Action)> {
    outcomes.iter().map(|outcome| (outcome.object.name.as_str(), outcome.result.clone().unwrap())).collect()
}

fn map(name: &str) -> Object {
    config_map(name, json!({"k": "v"}))
}

#[tokio::test]
async fn a_custom_resource_may_come_before_its_crd_and_namespace_and_a_second_run_writes_nothing() {
    let bed = Bed::new().await;
    let proxy = Proxy::new(&bed).await;
    let namespace = object("v1", "Namespace", &format!("{}-inner", bed.name), json!({}));
    let mut widget = bed.widget("v1");
    widget.set_namespace(Some(namespace.name()));
    let objects = [widget, bed.crd(&["v1"]), namespace, deployment("web", "web")];
    let set = ObjectSet::new(&proxy.cluster, &bed.name);
    assert!(
        actions(&converge(&set, &objects).await.applied).iter().all(|(_, action)| *action == Action::Created)
    );

    proxy.inject(|_| None);
    assert!(
        actions(&converge(&set, &objects).await.applied)
            .iter()
            .all(|(_, action)| *action == Action::Unchanged)
    );
    assert!(
        set.plan(&objects, &SetOptions::default())
            .await
            .unwrap()
            .iter()
            .all(|change| change.action == Action::Unchanged)
    );
    assert_eq!(proxy.writes(), [""; 0]);

    done(set.delete(&Removal::default(), patiently()).await).removed.iter().for_each(|outcome| {
        assert_eq!(
            outcome.result.clone().unwrap() == Action::Kept,
            holds_data(&outcome.object),
            "{outcome:?}"
        );
    });
    assert_eq!(set.members().await.unwrap(), []);
    assert!(bed.cluster.delete(&objects[2].reference(), None, Propagation::Background).await.unwrap());
}

#[tokio::test]
async fn failed_objects_are_named_and_stop_neither_the_rest_nor_get_anything_pruned() {
    let bed = Bed::new().await;
    let set = bed.set("a");
    converge(&set, &[map("old")]).await;
    let options = SetOptions { kind_timeout: Duration::from_millis(500), ..SetOptions::default() };
    let report =
        done(set.apply(&[bed.widget("v1"), map("Not_Valid"), map("good")], &options, patiently()).await);
    let failure = report.failure().unwrap();
    assert!(
        failure.contains("Widget/one: the cluster does not serve Widget") && failure.contains("Not_Valid"),
        "{failure}"
    );
    assert!(bed.has(&map("good")).await && bed.has(&map("old")).await);
}

#[tokio::test]
async fn an_object_listed_twice_is_refused_before_any_write() {
    let bed = Bed::new().await;
    let mut explicit = map("a");
    explicit.set_namespace(Some(&bed.name));
    let error = bed
        .set("a")
        .apply(&[map("b"), map("a"), explicit], &SetOptions::default(), patiently())
        .await
        .unwrap_err();
    assert!(error.to_string().contains("listed twice"), "{error}");
    assert!(!bed.has(&map("b")).await);
}

#[tokio::test]
async fn pruning_follows_the_inventory_without_listing_and_spares_data() {
    let bed = Bed::new().await;
    let proxy = Proxy::new(&bed).await;
    let set = ObjectSet::new(&proxy.cluster, "a").recorded_in(&bed.name);
    let claim =
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let claim = object("v1", "PersistentVolumeClaim", "data", claim);
    converge(&set, &[bed.crd(&["v1"]), map("stays"), map("goes"), bed.widget("v1"), claim.clone()]).await;
    let mut lookalike = bed.live(&map("goes")).await;
    lookalike.set(
        &["metadata"],
        json!({"name": "lookalike", "annotations": lookalike["metadata"]["annotations"]}),
    );
    bed.cluster.create(&lookalike).await.unwrap();

    let second = [bed.crd(&["v1"]), map("stays")];
    let planned = set.plan(&second, &SetOptions::default()).await.unwrap();
    assert_eq!(planned.iter().filter(|change| change.action == Action::Deleted).count(), 2);
    proxy.inject(|request| request.url.contains("limit=").then_some(Fault::Status(403)));
    let report = converge(&set, &second).await;
    assert_eq!(
        actions(&report.removed),
        [("one", Action::Deleted), ("data", Action::Kept), ("goes", Action::Deleted)]
    );
    assert!(bed.has(&lookalike).await && bed.has(&claim).await && !bed.has(&map("goes")).await);
}

#[tokio::test]
async fn an_object_that_changed_api_version_keeps_its_uid_and_a_withdrawn_version_is_still_deleted() {
    let bed = Bed::new().await;
    let (set, crds) = (bed.set("a"), bed.set("crds"));
    converge(&crds, &[bed.crd(&["v1", "v2"])]).await;
    converge(&set, &[bed.widget("v1")]).await;
    let before = bed.live(&bed.widget("v1")).await;
    assert!(converge(&set, &[bed.widget("v2")]).await.removed.is_empty());
    assert_eq!(bed.live(&bed.widget("v2")).await.uid(), before.uid());

    converge(&crds, &[bed.crd(&["v1"])]).await;
    eventually("v2 withdrawn", async || bed.cluster.get(&bed.widget("v2").reference()).await.is_err()).await;
    assert_eq!(actions(&converge(&set, &[]).await.removed), [("one", Action::Deleted)]);
}

#[tokio::test]
async fn objects_that_moved_to_another_set_or_were_replaced_are_kept() {
    let bed = Bed::new().await;
    let (first, second) = (bed.set("first"), bed.set("second"));
    converge(&first, &[map("moves"), map("replaced"), map("spared")]).await;
    converge(&second, &[map("moves")]).await;
    bed.cluster.delete(&map("replaced").reference(), None, Propagation::Background).await.unwrap();
    bed.cluster.create(&map("replaced")).await.unwrap();

    let report = done(first.prune(&[], &Removal::only(|object| object.name != "spared"), patiently()).await);
    assert_eq!(actions(&report.removed), [("moves", Action::Kept), ("replaced", Action::Kept)]);
    assert_eq!(first.members().await.unwrap().len(), 1);
    assert!(bed.has(&map("moves")).await && bed.has(&map("replaced")).await && bed.has(&map("spared")).await);
}

#[tokio::test]
async fn a_rolled_back_takeover_returns_objects_to_where_they_came_from() {
    let bed = Bed::new().await;
    let (first, second) = (bed.set("first"), bed.set("second"));
    converge(&first, &[map("theirs")]).await;
    bed.cluster.create(&map("stray")).await.unwrap();
    let objects = [config_map("theirs", json!({"k": "new"})), map("stray"), map("ours")];
    let timid = SetOptions { adopt: Some(Arc::new(|_| false)), ..SetOptions::default() };
    let refused = done(second.apply(&objects, &timid, patiently()).await);
    assert_eq!(refused.errors().filter(|(_, error)| matches!(error, Error::NotOurs { .. })).count(), 2);

    converge(&second, &objects).await;
    let rollback = Removal { hand_back: true, keep_adopted: true, ..Removal::default() };
    let report = done(second.delete(&rollback, patiently()).await);
    assert_eq!(
        actions(&report.removed),
        [("theirs", Action::Kept), ("stray", Action::Kept), ("ours", Action::Deleted)]
    );
    converge(&first, &[map("theirs")]).await;
    assert_eq!(bed.live(&map("theirs")).await["data"]["k"], "v");
    assert_eq!(actions(&converge(&first, &[]).await.removed), [("theirs", Action::Deleted)]);
}

#[tokio::test]
async fn verify_reports_absence_drift_and_stale_manifests_and_apply_repairs_them() {
    let bed = Bed::new().await;
    let set = bed.set("a");
    converge(&set, &[map("fine"), map("deleted"), map("edited"), map("stale")]).await;
    bed.cluster.delete(&map("deleted").reference(), None, Propagation::Background).await.unwrap();
    bed.edit("configmap/edited", "--type=merge", json!({"data": {"k": "x"}}));

    let objects = [map("fine"), map("deleted"), map("edited"), config_map("stale", json!({}))];
    let problems: Vec<_> =
        set.verify(&objects, Level::Strict).await.unwrap().iter().map(Finding::problem).collect();
    assert_eq!(problems[0], None);
    for (problem, words) in problems[1..].iter().zip([
        "does not exist",
        "data.k was changed by kubectl-patch",
        "different manifest",
    ]) {
        assert!(problem.as_ref().unwrap().contains(words), "{problem:?}");
    }
    let expected = [
        ("fine", Action::Unchanged),
        ("deleted", Action::Created),
        ("edited", Action::Repaired),
        ("stale", Action::Updated),
    ];
    assert_eq!(actions(&converge(&set, &objects).await.applied), expected);
}

#[tokio::test]
async fn generated_keys_are_filled_in_and_never_changed() {
    let bed = Bed::new().await;
    let secret = |keys| {
        object("v1", "Secret", "keys", json!({"metadata": {"annotations": {"gco.io/generate-keys": keys}}}))
    };
    converge(&bed.set("a"), &[secret("a")]).await;
    let first = bed.live(&secret("")).await;
    assert_eq!(first["data"]["a"].as_str().unwrap().len(), 60);
    converge(&bed.set("a"), &[secret("a, b")]).await;
    let second = bed.live(&secret("")).await;
    assert!(
        second["data"]["a"] == first["data"]["a"]
            && second["data"]["b"].is_string()
            && second["data"]["b"] != first["data"]["a"]
    );
    bed.edit("secret/keys", "--type=merge", json!({"data": {"a": "bWluZQ=="}}));
    assert_eq!(
        actions(&converge(&bed.set("a"), &[secret("a, b")]).await.applied),
        [("keys", Action::Unchanged)]
    );
}

#[tokio::test]
async fn a_delete_stops_at_a_finalizer_and_resumes() {
    let bed = Bed::new().await;
    let set = bed.set("a");
    let mut held = deployment("held", "web");
    held.set(&["metadata", "finalizers"], json!(["example.com/hold"]));
    converge(&set, &[map("settings"), held.clone()]).await;
    let removal = Removal { propagation: Propagation::Foreground, ..Removal::default() };
    assert!(pending(set.delete(&removal, soon()).await).contains("example.com/hold"));
    assert!(bed.has(&map("settings")).await, "what was applied earlier goes later");

    bed.cluster
        .patch(&held.reference(), &Patch::Merge(json!({"metadata": {"finalizers": null}})))
        .await
        .unwrap();
    assert_eq!(done(set.delete(&removal, patiently()).await).failure(), None);
    assert_eq!(bed.cluster.list("v1", "Secret", Some(&bed.name), &Selector::default()).await.unwrap(), []);
}

#[tokio::test]
async fn a_worker_may_die_after_any_write_and_the_next_one_may_want_something_else() {
    let bed = Bed::new().await;
    let first = [config_map("changes", json!({"k": "1"})), map("leaves")];
    let second = [config_map("changes", json!({"k": "2"})), map("arrives")];
    for writes in 0.. {
        converge(&bed.set("a"), &first).await;
        let dying =
            ObjectSet::new(&bed.cluster.with_write_gate(Budget::of(writes)), &format!("{}/a", bed.name));
        let finished =
            dying.recorded_in(&bed.name).apply(&second, &SetOptions::default(), patiently()).await.is_ok();

        converge(&bed.set("a"), &first).await;
        assert_eq!(bed.live(&first[0]).await["data"]["k"], "1", "after {writes} writes");
        assert!(bed.has(&first[1]).await && !bed.has(&second[1]).await, "after {writes} writes");
        if finished {
            assert!(writes > 3);
            break;
        }
    }
}
