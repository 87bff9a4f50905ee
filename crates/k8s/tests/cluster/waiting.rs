use gco_k8s::LastApplied::Unknown;
use gco_k8s::*;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_stall_names_the_pod_and_its_trouble() {
    let bed = Bed::new().await;
    let mut unplaced = deployment("unplaced", "web");
    unplaced.set(&["spec", "template", "spec", "nodeSelector"], json!({"no": "such-node"}));
    let mut crashing = deployment("crashing", "web");
    crashing.set(&["spec", "template", "metadata", "annotations"], json!({"bed.gco.dev/exit-code": "1"}));
    let mut refused = job("refused", "a", "0");
    refused.set(&["spec", "template", "spec", "serviceAccountName"], "nobody".into());
    let cases = [
        (deployment("unpulled", "does-not-exist"), ["pod unpulled-", "ImagePullBackOff"]),
        (unplaced, ["pod unplaced-", "Unschedulable"]),
        (crashing, ["pod crashing-", "CrashLoopBackOff"]),
        (refused, ["last warning", "nobody"]),
        (service("unpulled"), ["no ready endpoint", "ImagePullBackOff"]),
    ];
    for (object, _) in &cases {
        bed.apply(object, Unknown).await;
    }
    for (object, words) in cases {
        eventually(words[1], async || {
            let awaited = pending(
                bed.cluster.wait(&[object.reference()], Level::Strict, tokio::time::Instant::now()).await,
            );
            awaited.contains(object.name()) && words.iter().all(|word| awaited.contains(word))
        })
        .await;
    }
}

#[tokio::test]
async fn a_wait_ends_when_objects_that_did_not_exist_become_ready() {
    let bed = Bed::new().await;
    let objects = [service("web"), deployment("web", "web"), job("once", "a", "0")];
    let references = objects.each_ref().map(Object::reference);
    assert!(pending(bed.cluster.wait(&references, Level::Strict, soon()).await).contains("does not exist"));
    let create = async {
        for object in &objects {
            bed.apply(object, Unknown).await;
        }
    };
    done(tokio::join!(bed.cluster.wait(&references, Level::Strict, patiently()), create).0);
}

#[tokio::test]
async fn a_failed_job_ends_the_wait_though_another_object_is_stalled() {
    let bed = Bed::new().await;
    let stalled = bed.apply(&deployment("web", "does-not-exist"), Unknown).await.live.reference();
    let failing = bed.apply(&job("once", "a", "3"), Unknown).await.live.reference();
    let error =
        bed.cluster.wait(&[stalled, failing], Level::Helm { jobs: true }, patiently()).await.unwrap_err();
    assert!(
        matches!(&error, Error::Failed { object, cause } if object.name == "once" && cause.contains("exited with 3")),
        "{error}"
    );
}
