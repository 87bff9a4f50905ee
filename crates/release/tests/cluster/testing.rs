//! A chart's tests.

use std::time::Duration;

use gco_k8s::Progress;
use gco_release::{Action, TestReport, TestSpec, test};
use serde_json::Value;

use crate::support::*;

fn pod(name: &str, weight: i32, exit_code: i32) -> Value {
    let mut pod = hook(name, "test", "hold")["spec"]["template"].take();
    (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = ("v1".into(), "Pod".into(), name.into());
    let annotations = &mut pod["metadata"]["annotations"];
    annotations["helm.sh/hook"] = "test".into();
    annotations["helm.sh/hook-weight"] = weight.to_string().into();
    annotations["bed.gco.dev/exit-code"] = exit_code.to_string().into();
    pod
}

async fn finish(bed: &Bed, spec: &TestSpec) -> TestReport {
    test(&bed.cluster, spec, later()).await.unwrap().done().unwrap()
}

async fn start(bed: &Bed, spec: &TestSpec, pod: &Value) -> gco_k8s::Object {
    loop {
        assert!(matches!(test(&bed.cluster, spec, soon()).await.unwrap(), Progress::Pending(_)));
        if let Some(live) = bed.live(pod).await {
            return live;
        }
    }
}

fn phases(report: &TestReport) -> Vec<String> {
    report.tests.iter().map(|test| format!("{} {}", test.name, test.phase)).collect()
}

#[tokio::test]
async fn tests_run_by_weight_until_one_fails_and_filters_choose_among_them() {
    let bed = Bed::new("test-order").await;
    let mut tidy = pod("z", -1, 0);
    tidy["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = "hook-succeeded".into();
    let objects = [pod("a", 0, 1), pod("b", 0, 0), tidy];
    bed.finish(&bed.spec(&objects)).await.unwrap();

    let mut spec = TestSpec::new(bed.id.clone());
    let report = finish(&bed, &spec).await;
    assert_eq!(phases(&report), ["z Succeeded", "a Failed"]);
    assert!(report.failure.unwrap().contains("exited with 1"));
    assert!(report.tests[0].started.is_some() && report.tests[0].completed <= report.tests[1].started);
    assert!(bed.live(&objects[0]).await.is_some() && bed.live(&objects[1]).await.is_none());
    assert!(bed.live(&objects[2]).await.is_none_or(|pod| pod.is_terminating()));

    (spec.include, spec.exclude) = (vec!["a".into(), "b".into()], vec!["a".into()]);
    let report = finish(&bed, &spec).await;
    assert_eq!((phases(&report), report.failure), (vec!["b Succeeded".to_owned()], None));
    spec.skip_if_passed = true;
    assert_eq!(finish(&bed, &spec).await.tests, []);
    spec.exclude.clear();
    assert_eq!(phases(&finish(&bed, &spec).await), ["a Failed"]);
    bed.remove().await;
}

#[tokio::test]
async fn a_test_spans_calls_and_an_unchanged_upgrade_between_them() {
    let bed = Bed::new("test-span").await;
    let (probe, mut spec) = (pod("probe", 0, 0), TestSpec::new(bed.id.clone()));
    let release = bed.spec(std::slice::from_ref(&probe));
    bed.finish(&release).await.unwrap();
    bed.create(config_map("hold")).await;
    spec.skip_if_passed = true;

    let first = start(&bed, &spec, &probe).await;
    assert_eq!(bed.finish(&release).await.unwrap().action, Action::Unchanged);
    bed.delete(&config_map("hold")).await;
    assert_eq!(phases(&finish(&bed, &spec).await), ["probe Succeeded"]);
    assert_eq!(bed.live(&probe).await.unwrap().uid(), first.uid());
    bed.remove().await;
}

#[tokio::test]
async fn a_test_whose_pod_is_deleted_runs_again_and_one_that_times_out_fails() {
    let bed = Bed::new("test-deleted").await;
    let (probe, mut spec) = (pod("probe", 0, 0), TestSpec::new(bed.id.clone()));
    bed.finish(&bed.spec(std::slice::from_ref(&probe))).await.unwrap();
    bed.create(config_map("hold")).await;
    let first = start(&bed, &spec, &probe).await;
    bed.delete(&probe).await;
    assert!(bed.cluster.wait_gone(&first.reference(), first.uid(), later()).await.unwrap().is_done());

    spec.timeout = Duration::from_secs(1);
    let report = finish(&bed, &spec).await;
    assert_eq!(phases(&report), ["probe Failed"]);
    assert!(report.failure.unwrap().contains("timed out"));
    assert_ne!(bed.live(&probe).await.unwrap().uid(), first.uid());
    bed.remove().await;
}
