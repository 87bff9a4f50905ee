use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use gco_k8s::*;
use serde_json::{Value, json};
use tokio::time::Instant;

/// A namespace of the test's own, which is also the default of its cluster handle.
pub struct Bed {
    pub cluster: Cluster,
    pub name: String,
}

impl Bed {
    pub async fn new() -> Self {
        let path = std::env::var_os("BED_DIR").and(std::env::var_os("KUBECONFIG"));
        let path = path.expect("these tests need the test bed: run them with `scripts/bed run --no-aws --`");
        let options = KubeconfigOptions { path: Some(path.into()), context: None };
        let name = format!("k8s-{:08x}", fastrand::u32(..));
        let cluster = Cluster::from_kubeconfig(&options).await.unwrap();
        let cluster = cluster.with_default_namespace(&name).with_deadline(patiently());
        cluster.create(&object("v1", "Namespace", &name, json!({}))).await.unwrap();
        Self { cluster, name }
    }

    pub fn set(&self, suffix: &str) -> ObjectSet {
        ObjectSet::new(&self.cluster, &format!("{}/{suffix}", self.name)).recorded_in(&self.name)
    }

    pub async fn live(&self, object: &Object) -> Object {
        self.cluster
            .find(&object.reference())
            .await
            .unwrap()
            .unwrap_or_else(|| panic!("{object:?} is missing"))
    }

    pub async fn has(&self, object: &Object) -> bool {
        self.cluster.find(&object.reference()).await.unwrap().is_some()
    }

    pub async fn apply(&self, object: &Object, last: LastApplied<'_>) -> Applied {
        self.cluster.apply(object, last, &ApplyOptions::new("gco")).await.unwrap()
    }

    /// Runs kubectl in the namespace. Words are split at spaces, and `input` is its standard input.
    pub fn kubectl(&self, words: &str, input: &Value) {
        let mut child = Command::new("kubectl")
            .args(["--namespace", &self.name])
            .args(words.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .expect("kubectl must be on PATH");
        let _ = child.stdin.take().unwrap().write_all(input.to_string().as_bytes());
        assert!(child.wait().unwrap().success(), "kubectl {words}");
    }

    pub fn edit(&self, target: &str, flags: &str, patch: Value) {
        self.kubectl(&format!("patch {target} {flags} --patch {patch}"), &Value::Null);
    }

    pub fn group(&self) -> String {
        format!("{}.example.com", self.name)
    }

    /// A CRD of the kind `Widget` that serves these versions.
    pub fn crd(&self, served: &[&str]) -> Object {
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = ["v1", "v2"]
            .map(|name| json!({"name": name, "served": served.contains(&name), "storage": name == "v1", "schema": schema}));
        let names = json!({"kind": "Widget", "plural": "widgets"});
        let spec =
            json!({"group": self.group(), "scope": "Namespaced", "names": names, "versions": versions});
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("widgets.{}", self.group()),
            json!({"spec": spec}),
        )
    }

    pub fn widget(&self, version: &str) -> Object {
        object(&format!("{}/{version}", self.group()), "Widget", "one", json!({"spec": {"size": 1}}))
    }

    /// A fail-closed webhook on this namespace's ConfigMaps, behind the Service `hook`.
    pub fn webhook(&self) -> Object {
        let webhook = json!({
            "name": self.group(),
            "clientConfig": {"service": {"namespace": self.name, "name": "hook"}, "caBundle": ""},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}},
            "objectSelector": {"matchLabels": {"guarded": "true"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        });
        object(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            &self.name,
            json!({"webhooks": [webhook]}),
        )
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        let (name, group) = (&self.name, self.group());
        let words = format!(
            "delete --wait=false --ignore-not-found namespace/{name} crd/widgets.{group} apiservice/v1.{group} \
             validatingwebhookconfiguration/{name} storageclass/{name} clusterrole/{name}"
        );
        let _ = Command::new("kubectl").args(words.split(' ')).output();
    }
}

pub fn patiently() -> Instant {
    Instant::now() + Duration::from_secs(180)
}

pub fn soon() -> Instant {
    Instant::now() + Duration::from_millis(1500)
}

pub fn done<T>(progress: Result<Progress<T>, Error>) -> T {
    match progress.unwrap() {
        Progress::Done(value) => value,
        Progress::Pending(awaited) => panic!("still pending: {awaited}"),
    }
}

pub fn pending<T>(progress: Result<Progress<T>, Error>) -> String {
    match progress.unwrap() {
        Progress::Done(_) => panic!("done too soon"),
        Progress::Pending(awaited) => awaited,
    }
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = patiently();
    while !holds().await {
        assert!(Instant::now() < deadline, "never saw {what}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

pub fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Object {
    body["apiVersion"] = api_version.into();
    body["kind"] = kind.into();
    body["metadata"]["name"] = name.into();
    Object::new(body).unwrap()
}

pub fn config_map(name: &str, data: Value) -> Object {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

/// It is full of values that the server normalises, defaults or drops.
pub fn deployment(name: &str, image: &str) -> Object {
    let container = json!({
        "name": "app",
        "image": image,
        "args": [],
        "imagePullPolicy": "",
        "ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
        "env": [
            {"name": "EMPTY", "value": ""},
            {"name": "CPU", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": 1}}},
        ],
        "resources": {"limits": {"cpu": 0.001, "memory": "1024Ki"}, "requests": {}},
        "securityContext": {"allowPrivilegeEscalation": false},
    });
    let pod = json!({
        "metadata": {"labels": {"app": name}, "annotations": {}, "creationTimestamp": null},
        "spec": {"containers": [container], "hostNetwork": false, "affinity": null, "tolerations": [], "nodeSelector": {},
                 "volumes": [{"name": "scratch", "emptyDir": {}}], "imagePullSecrets": []},
    });
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": pod});
    object("apps/v1", "Deployment", name, json!({"spec": spec, "status": {}}))
}

pub fn job(name: &str, argument: &str, exit_code: &str) -> Object {
    let pod = json!({
        "metadata": {"annotations": {"bed.gco.dev/exit-code": exit_code}},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "work", "image": "work", "args": [argument]}]},
    });
    object("batch/v1", "Job", name, json!({"spec": {"backoffLimit": 0, "template": pod}}))
}

pub fn service(name: &str) -> Object {
    object("v1", "Service", name, json!({"spec": {"selector": {"app": name}, "ports": [{"port": 443}]}}))
}

/// A gate that lets a number of writes through, which is how a worker that dies looks to the cluster.
pub struct Budget(AtomicUsize);

impl Budget {
    pub fn of(writes: usize) -> Arc<Self> {
        Arc::new(Self(writes.into()))
    }
}

#[async_trait]
impl WriteGate for Budget {
    async fn check(&self) -> Result<(), Error> {
        let spent = self.0.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1));
        spent.map(drop).map_err(|_| Error::WriteRefused("out of writes".into()))
    }
}
