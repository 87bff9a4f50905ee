use std::sync::Arc;
use std::time::Duration;

use gco_chart::Chart;
use gco_k8s::{Cluster, KubeconfigOptions, Object, ObjectRef, Progress, Propagation};
use gco_release::{Error, Outcome, ReleaseId, ReleaseSpec, Status, upgrade_install};
use serde_json::{Value, json};
use tokio::time::Instant;

const PATIENCE: Duration = Duration::from_secs(180);

/// The release `app` in a namespace of its own.
pub struct Bed {
    pub cluster: Cluster,
    pub id: ReleaseId,
}

impl Bed {
    pub async fn new(name: &str) -> Self {
        assert!(std::env::var_os("BED_DIR").is_some(), "run this under `scripts/bed run --no-aws --`");
        let cluster = Cluster::from_kubeconfig(&KubeconfigOptions::default()).await.unwrap();
        let namespace = format!("release-{name}-{}", jiff::Timestamp::now().as_millisecond());
        let bed = Self {
            cluster: cluster.with_default_namespace(&namespace),
            id: ReleaseId::new("app", &namespace),
        };
        bed.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})).await;
        bed
    }

    pub fn spec(&self, objects: &[Value]) -> ReleaseSpec {
        let templates = objects
            .iter()
            .enumerate()
            .map(|(at, object)| (format!("templates/{at}.yaml"), object.to_string()));
        let metadata = ("Chart.yaml".into(), "{apiVersion: v2, name: sample, version: 1.0.0}".into());
        let chart =
            Chart::from_files(templates.chain([metadata]).map(|(name, text)| (name, text.into_bytes())));
        let mut spec = ReleaseSpec::new(self.id.clone(), Arc::new(chart.unwrap()), Default::default());
        spec.rollout.wait = true;
        spec
    }

    pub async fn create(&self, object: Value) {
        self.cluster.create(&Object::new(object).unwrap()).await.unwrap();
    }

    pub async fn delete(&self, object: &Value) {
        assert!(self.cluster.delete(&reference(object), None, Propagation::Background).await.unwrap());
    }

    pub async fn live(&self, object: &Value) -> Option<Object> {
        self.cluster.get(&reference(object)).await.unwrap()
    }

    /// Makes short calls until one says that it waits for `awaited`.
    pub async fn pending_on(&self, spec: &ReleaseSpec, awaited: &str) {
        let patience = Instant::now() + PATIENCE;
        while Instant::now() < patience {
            match upgrade_install(&self.cluster, spec, soon()).await.unwrap() {
                Progress::Pending(text) if text.contains(awaited) => return,
                Progress::Pending(_) => {}
                Progress::Done(outcome) => panic!("finished before waiting for {awaited}: {outcome:?}"),
            }
        }
        panic!("never waited for {awaited}");
    }

    /// Makes short calls until the work ends.
    pub async fn finish(&self, spec: &ReleaseSpec) -> Result<Outcome, Error> {
        let patience = Instant::now() + PATIENCE;
        loop {
            match upgrade_install(&self.cluster, spec, soon()).await? {
                Progress::Done(outcome) => return Ok(outcome),
                Progress::Pending(awaited) => assert!(Instant::now() < patience, "{awaited}"),
            }
        }
    }

    pub async fn statuses(&self) -> Vec<Status> {
        gco_release::history(&self.cluster, &self.id)
            .await
            .unwrap()
            .iter()
            .map(|revision| revision.status)
            .collect()
    }

    pub async fn remove(self) {
        self.delete(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.id.namespace}}),
        )
        .await;
    }
}

pub fn soon() -> Instant {
    Instant::now() + Duration::from_millis(200)
}

pub fn later() -> Instant {
    Instant::now() + PATIENCE
}

pub fn reference(object: &Value) -> ObjectRef {
    Object::new(object.clone()).unwrap().reference()
}

pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": "value"}})
}

/// The bed's kubelet does not start these pods while a ConfigMap named `hold` exists.
fn pods(name: &str, hold: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": name}, "annotations": {"bed.gco.dev/hold": hold}},
        "spec": {"containers": [{"name": "main", "image": "example.test/app:1"}]},
    })
}

pub fn deployment(name: &str, hold: &str) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": pods(name, hold)},
    })
}

pub fn hook(name: &str, event: &str, hold: &str) -> Value {
    let mut template = pods(name, hold);
    template["spec"]["restartPolicy"] = "Never".into();
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "spec": {"template": template},
        "metadata": {"name": name, "annotations": {"helm.sh/hook": event}},
    })
}
