use std::time::Duration;

use gco_k8s::*;
use serde_json::json;
use tokio::time::Instant;

use crate::proxy::{Fault, Proxy, Tokens};
use crate::support::*;

#[tokio::test]
async fn throttling_and_server_errors_are_retried_and_retry_after_is_honoured() {
    let bed = Bed::new().await;
    let proxy = Proxy::new(&bed).await;
    proxy.fail_writes(&[Fault::Status(429), Fault::Status(500), Fault::Status(503)]);
    let started = Instant::now();
    proxy.cluster.create(&config_map("a", json!({}))).await.unwrap();
    assert_eq!(proxy.writes().len(), 4);
    assert!(started.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_write_whose_answer_was_lost_succeeds_and_takes_effect_once() {
    let bed = Bed::new().await;
    let proxy = Proxy::new(&bed).await;
    let cluster = &proxy.cluster;
    proxy.fail_writes(&[Fault::Lost]);
    let mut live = cluster.create(&config_map("a", json!({"k": "1"}))).await.unwrap();
    live.set(&["data", "k"], "2".into());
    live.set(&["metadata", "finalizers"], json!(["example.com/a"]));
    proxy.fail_writes(&[Fault::Lost]);
    assert_eq!(cluster.replace(&live).await.unwrap()["data"]["k"], "2");

    proxy.fail_writes(&[Fault::Lost]);
    let append =
        Patch::Json(json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/b"}]));
    assert_eq!(cluster.patch(&live.reference(), &append).await.unwrap().finalizers().len(), 2);
    proxy.fail_writes(&[Fault::Lost]);
    let remove = Patch::Json(json!([{"op": "remove", "path": "/metadata/finalizers"}]));
    assert!(cluster.patch(&live.reference(), &remove).await.unwrap().finalizers().is_empty());

    proxy.fail_writes(&[Fault::Lost]);
    assert!(cluster.delete(&live.reference(), live.uid(), Propagation::Background).await.unwrap());
}

#[tokio::test]
async fn a_retried_create_still_conflicts_with_another_writers_object() {
    let bed = Bed::new().await;
    let proxy = Proxy::new(&bed).await;
    bed.cluster.create(&config_map("a", json!({"k": "theirs"}))).await.unwrap();
    proxy.fail_writes(&[Fault::Status(503)]);
    assert!(proxy.cluster.create(&config_map("a", json!({"k": "ours"}))).await.unwrap_err().is_conflict());
}

#[tokio::test]
async fn a_rejected_token_is_renewed_once_and_a_lasting_refusal_names_the_role() {
    let bed = Bed::new().await;
    let proxy = Proxy::new(&bed).await;
    proxy.inject(|request| (request.token == "0").then_some(Fault::Status(401)));
    assert!(proxy.cluster.version().await.unwrap().git_version.starts_with("v1."));

    proxy.inject(|_| Some(Fault::Status(401)));
    let error = proxy.cluster.version().await.unwrap_err();
    assert!(error.is_denied() && error.to_string().contains("no access entry for role/worker"), "{error}");
    assert_eq!(proxy.requests().len(), 2);
}

#[tokio::test]
async fn a_hung_request_ends_soon_after_the_deadline() {
    let bed = Bed::new().await;
    let proxy = Proxy::new(&bed).await;
    proxy.inject(|_| Some(Fault::Hang));
    let error = proxy.cluster.with_deadline(soon()).version().await.unwrap_err();
    assert!(error.is_transient() && error.to_string().contains("timed out"), "{error}");
}

#[tokio::test]
async fn a_watch_survives_expiry_and_falls_back_to_polling_when_forbidden() {
    let bed = Bed::new().await;
    let proxy = Proxy::new(&bed).await;
    for (name, fault, times) in [("a", Fault::ExpiredWatch, 2), ("b", Fault::Status(403), usize::MAX)] {
        let mut faults = std::iter::repeat_n(fault, times);
        proxy.inject(move |request| {
            if request.url.contains("fieldSelector") && (times > 2 || request.url.contains("watch=")) {
                faults.next()
            } else {
                None
            }
        });
        let awaited = config_map(name, json!({}));
        let reference = awaited.reference();
        let seen = proxy.cluster.watch_object(&reference, patiently(), |live| match live {
            Some(live) => Progress::Done(live.name().to_owned()),
            None => Progress::Pending("absent".into()),
        });
        let create = async {
            eventually("several tries", async || proxy.requests().len() > 7).await;
            bed.cluster.create(&awaited).await.unwrap();
        };
        assert_eq!(done(tokio::join!(seen, create).0), name);
    }
}

#[tokio::test]
async fn gates_stack_and_stop_only_writes() {
    let bed = Bed::new().await;
    let cluster = bed.cluster.with_write_gate(Budget::of(1)).with_write_gate(Budget::of(5));
    let first = cluster.create(&config_map("a", json!({"k": "1"}))).await.unwrap();
    assert!(cluster.create(&config_map("b", json!({}))).await.unwrap_err().is_gate_closed());
    assert!(cluster.get(&first.reference()).await.unwrap().is_some());
    let changed = config_map("a", json!({"k": "2"}));
    assert_eq!(
        cluster.plan(&changed, LastApplied::Unknown, &ApplyOptions::new("gco")).await.unwrap().action,
        Action::Updated
    );
}

#[tokio::test]
async fn a_dead_webhook_is_named_and_retried_until_its_backend_is_up_but_a_denial_is_final() {
    let bed = Bed::new().await;
    bed.apply(&service("hook"), LastApplied::Unknown).await;
    bed.apply(&bed.webhook(), LastApplied::Unknown).await;
    let guarded = || {
        object(
            "v1",
            "ConfigMap",
            &format!("c{}", fastrand::u32(..)),
            json!({"metadata": {"labels": {"guarded": "true"}}}),
        )
    };
    eventually("the webhook's name", async || {
        let created = bed.cluster.with_deadline(Instant::now()).create(&guarded()).await;
        created.is_err_and(|error| error.is_transient() && error.unreachable_webhook() == Some(&bed.group()))
    })
    .await;

    let (blocked, backend) = (guarded(), deployment("hook", "hook"));
    tokio::join!(bed.cluster.create(&blocked), bed.apply(&backend, LastApplied::Unknown)).0.unwrap();

    bed.kubectl("annotate service/hook bed.gco.dev/admission=deny", &json!(null));
    eventually("a denial", async || {
        bed.cluster
            .create(&guarded())
            .await
            .is_err_and(|error| error.reason() == Some(&Reason::Denied) && !error.is_transient())
    })
    .await;
}

#[tokio::test]
async fn a_list_reads_every_page() {
    let bed = Bed::new().await;
    for batch in 0..13 {
        let maps: Vec<_> = (0..20)
            .map(|n| {
                object(
                    "v1",
                    "ConfigMap",
                    &format!("c{batch}-{n}"),
                    json!({"metadata": {"labels": {"a": "b"}}, "data": {"k": "v"}}),
                )
            })
            .collect();
        futures::future::try_join_all(maps.iter().map(|map| bed.cluster.create(map))).await.unwrap();
    }
    let selector = Selector::labels("a in (b)").metadata_only();
    let listed = bed.cluster.list("v1", "ConfigMap", Some(&bed.name), &selector).await.unwrap();
    assert_eq!(listed.len(), 260);
    assert!(listed.iter().all(|map| map.kind() == "ConfigMap" && map["data"].is_null()));
}

#[tokio::test]
async fn a_malformed_patch_is_not_retried() {
    let bed = Bed::new().await;
    let live = bed.apply(&service("web"), LastApplied::Unknown).await.live.reference();
    let patches = [
        Patch::Strategic(json!({"spec": {"ports": [{"name": "no-merge-key"}]}})),
        Patch::Strategic(json!({"spec": {"$patch": "nonsense"}})),
        Patch::Strategic(json!({"spec": {"ports": "text"}})),
        Patch::Merge(json!({"spec": {"ports": "text"}})),
        Patch::Json(json!([{"op": "test", "path": "/kind", "value": "Pod"}])),
    ];
    for patch in patches {
        let error = bed.cluster.with_deadline(soon()).patch(&live, &patch).await.unwrap_err();
        assert!(!error.is_transient(), "{error}");
    }
}

#[tokio::test]
async fn a_server_that_another_authority_signed_is_refused_for_good() {
    let bed = Bed::new().await;
    let other =
        std::fs::read(format!("{}/pki/front-proxy-ca.crt", std::env::var("BED_DIR").unwrap())).unwrap();
    let cluster =
        Cluster::new(bed.cluster.endpoint(), &other, std::sync::Arc::new(Tokens::default())).unwrap();
    let error = cluster.version().await.unwrap_err();
    assert!(!error.is_transient() && error.to_string().contains("certificate authority"), "{error}");
}
