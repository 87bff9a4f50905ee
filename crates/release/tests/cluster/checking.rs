//! `verify` and `plan`.

use gco_k8s::Patch;
use gco_release::{Action, Expected, plan, verify};
use serde_json::json;

use crate::support::*;

fn sendable<T: Send>(future: T) -> T {
    future
}

#[tokio::test]
async fn verify_names_what_is_wrong_missing_unready_and_edited() {
    let bed = Bed::new("verify").await;
    let mut expected = Expected { chart_name: Some("sample".into()), chart_version: Some("v1.0.0".into()) };
    assert_eq!(sendable(verify(&bed.cluster, &bed.id, &expected)).await.unwrap().problems().len(), 1);
    let mut spec = bed.spec(&[config_map("gone"), config_map("edited"), deployment("held", "edited")]);
    spec.rollout.wait = false;
    bed.finish(&spec).await.unwrap();
    assert!(verify(&bed.cluster, &bed.id, &expected).await.unwrap().mismatches.is_empty());

    bed.delete(&config_map("gone")).await;
    let edit = Patch::Merge(json!({"data": {"key": "other"}}));
    bed.cluster.patch(&reference(&config_map("edited")), &edit).await.unwrap();
    expected.chart_version = Some("2.0.0".into());
    let found = verify(&bed.cluster, &bed.id, &expected).await.unwrap();
    assert_eq!(found.mismatches, ["its chart version is 1.0.0, not 2.0.0"]);
    assert_eq!(found.missing.iter().map(|object| &object.name).collect::<Vec<_>>(), ["gone"]);
    assert_eq!(found.unready.iter().map(|(object, _)| &object.name).collect::<Vec<_>>(), ["held"]);
    let drift: Vec<_> =
        found.drift.iter().map(|(object, fields)| (&*object.name, &*fields[0].path)).collect();
    assert_eq!(drift, [("edited", "data.key")]);
    assert_eq!(found.objects.len(), 3);
    bed.remove().await;
}

#[tokio::test]
async fn a_plan_is_empty_only_when_nothing_would_be_done() {
    let bed = Bed::new("plan").await;
    let mut spec = bed.spec(&[config_map("a")]);
    assert_eq!(sendable(plan(&bed.cluster, &spec)).await.unwrap().action, Action::Installed);
    bed.finish(&spec).await.unwrap();
    assert!(plan(&bed.cluster, &spec).await.unwrap().is_empty());

    spec.labels.insert("team".into(), "a".into());
    assert!(!plan(&bed.cluster, &spec).await.unwrap().is_empty());
    spec.values.insert("unused".into(), true.into());
    let revision_only = plan(&bed.cluster, &spec).await.unwrap();
    assert!(revision_only.changes.is_empty() && !revision_only.is_empty());
    assert_eq!(bed.finish(&spec).await.unwrap().release.revision, revision_only.revision);
    bed.remove().await;
}
