//! A chart's entry and the catalog's settings, checked and with their defaults filled in.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use gco_chart::images::{Prefix, Reference, Relocation, Search};
use gco_chart::is_dns_label;
use gco_chart::patch::{Image, Patch};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Exemption, Locked, RESERVED_NAMES};

/// One Helm release. The fields are the keys of `charts.yaml`.
// A field that is added is left out of the JSON while it has its default, so that older entries keep their form.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Entry {
    /// The entry's key, which names its step and its status row, and by default its release.
    pub name: String,
    /// The release's name, if it is not the key. See [`Entry::release_name`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// For choosing entries; see [`Plan::matching`](crate::Plan::matching). They never reach the cluster.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Whether the release should be installed; true by default. A disabled release is uninstalled.
    pub enabled: bool,
    /// A name in `repo_url`, a full URL, or a local path (see [`Entry::local_path`]).
    pub chart: String,
    /// `None` when `chart` is a URL or a path. An OCI registry always starts with `oci://`.
    pub repo_url: Option<String>,
    /// A chart version or a semver range; `None` for the newest.
    pub version: Option<String>,
    /// The user for a private source. It needs a `password`.
    pub username: Option<String>,
    /// The password for a private source, as written: a secret reference is not resolved here.
    pub password: Option<String>,
    /// PEM certificates to trust for the chart's source.
    pub ca: Option<String>,
    /// The SHA-256 that the downloaded chart must have. Always `None` for a local chart.
    pub digest: Option<String>,
    /// Its record in `charts.lock`, once a run has looked that up.
    #[serde(skip)]
    pub locked: Option<Locked>,
    /// The cosign public keys, one of which must have signed the chart: PEM text, or a secret reference. Among
    /// [`Catalog::entries`](crate::Catalog::entries) it may still be a path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<String>,
    /// Reach an OCI registry without TLS, as Helm's `--plain-http` does.
    pub plain_http: bool,
    /// The release's namespace; `default` by default.
    pub namespace: String,
    /// Create the namespace if it is missing; true by default.
    pub create_namespace: bool,
    /// The values to lay over the chart's own. A null removes the chart's default.
    pub values: Map<String, Value>,
    /// Applied in order to what the chart renders.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
    /// Image overrides, applied after the patches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Images that it runs although no object clearly names them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra_images: Vec<Reference>,
    /// How its images are pointed at `image_registry`, once a run has worked that out.
    #[serde(skip)]
    pub relocation: Option<Relocation>,
    /// Wait until the release's objects are ready; true by default.
    pub wait: bool,
    /// Helm's `--timeout` for an install or upgrade; 10 minutes by default. Serialised as seconds.
    #[serde(with = "seconds")]
    pub wait_timeout: Duration,
    /// While waiting, also wait until the release's Jobs complete.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wait_for_jobs: bool,
    /// Run the chart's tests after a change, and fail if they do.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub test: bool,
    /// Objects of the release that validation leaves out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_validation: Vec<Exemption>,
    /// Roll back a failed install or upgrade.
    pub atomic: bool,
    /// How many further attempts a run makes after a failure that may pass, such as a timeout.
    #[serde(skip_serializing_if = "is_zero")]
    pub retries: u8,
    /// Adopt existing objects, or a release, that have another owner.
    pub take_ownership: bool,
    /// How many Helm revisions to keep; 10 by default. Zero keeps all.
    pub history_max: usize,
    /// What to do with the chart's `crds/` folder.
    pub crds: CrdPolicy,
    /// Files of CRDs to download and apply before the chart.
    pub crd_bundles: Vec<CrdBundle>,
    /// Releases that must succeed first.
    pub depends_on: Vec<String>,
    /// Releases that must finish first, whether they succeed or fail.
    pub after: Vec<String>,
    /// The path in `values` that [`Plan::set_role_arn`](crate::Plan::set_role_arn) writes to; empty for none.
    pub role_arn_value: Vec<String>,
    /// The path in `values` that [`Plan::set_cluster_name`](crate::Plan::set_cluster_name) writes to; empty
    /// for none.
    pub cluster_name_value: Vec<String>,

    /// How long to wait for the release's objects to be deleted; 2 minutes by default. Serialised as seconds.
    #[serde(with = "seconds")]
    pub uninstall_timeout: Duration,
    /// API groups whose objects are deleted before the release is.
    pub drain_api_groups: Vec<String>,
    /// Those of `drain_api_groups` whose objects have their finalizers removed if they stay in Terminating.
    pub strip_finalizers: Vec<String>,
    /// Teardown removes this release after the Gateway objects.
    pub uninstall_last: bool,
    /// If the entry is disabled, uninstall its release before the other charts are installed, not after.
    pub uninstall_first: bool,
    /// Allow PersistentVolumeClaims and other objects that hold data to be deleted when the release no longer
    /// has them. By default they are kept.
    pub delete_data: bool,
    /// Leave the release installed when its entry is disabled or removed, or the stack is deleted.
    pub retain: bool,
}

fn is_zero(count: &u8) -> bool {
    *count == 0
}

impl Default for Entry {
    fn default() -> Self {
        Self {
            name: String::new(),
            release: None,
            labels: BTreeMap::new(),
            enabled: true,
            chart: String::new(),
            repo_url: None,
            version: None,
            username: None,
            password: None,
            ca: None,
            digest: None,
            locked: None,
            verify: None,
            plain_http: false,
            namespace: "default".to_owned(),
            create_namespace: true,
            values: Map::new(),
            patches: Vec::new(),
            images: Vec::new(),
            extra_images: Vec::new(),
            relocation: None,
            wait: true,
            wait_timeout: Duration::from_secs(600),
            wait_for_jobs: false,
            test: false,
            skip_validation: Vec::new(),
            atomic: false,
            retries: 0,
            take_ownership: false,
            history_max: 10,
            crds: CrdPolicy::default(),
            crd_bundles: Vec::new(),
            depends_on: Vec::new(),
            after: Vec::new(),
            role_arn_value: Vec::new(),
            cluster_name_value: Vec::new(),

            uninstall_timeout: Duration::from_secs(120),
            drain_api_groups: Vec::new(),
            strip_finalizers: Vec::new(),
            uninstall_last: false,
            uninstall_first: false,
            delete_data: false,
            retain: false,
        }
    }
}

/// Leaves out the values and the credentials.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("name", &self.name)
            .field("enabled", &self.enabled)
            .finish_non_exhaustive()
    }
}

impl Entry {
    /// The chart's path if it is local: load it with [`Bundle::local_chart`](crate::Bundle::local_chart).
    pub fn local_path(&self) -> Option<&str> {
        is_local(&self.chart).then_some(&self.chart)
    }

    /// The name of its Helm release.
    pub fn release_name(&self) -> &str {
        self.release.as_deref().unwrap_or(&self.name)
    }

    /// Builds an entry from fields that each have the right type, and checks them against each other.
    pub(crate) fn build(name: &str, mut fields: Map<String, Value>) -> Result<Self, String> {
        check_release_name(name)?;
        fields.retain(|_, value| !value.is_null());
        if let Some(Value::Object(labels)) = fields.get_mut("labels") {
            labels.retain(|_, value| !value.is_null());
        }
        let use_oci = fields.get("use_oci") == Some(&Value::Bool(true));
        if let Some(Value::Bool(all)) = fields.get("strip_finalizers") {
            let groups = fields.get("drain_api_groups").cloned().unwrap_or(Value::Array(Vec::new()));
            if *all && groups.as_array().is_some_and(Vec::is_empty) {
                return Err(
                    "`strip_finalizers` applies only within `drain_api_groups`; list those".to_owned()
                );
            }
            let stripped = if *all { groups } else { Value::Array(Vec::new()) };
            fields.insert("strip_finalizers".to_owned(), stripped);
        }
        let mut entry: Self = serde_json::from_value(fields.into()).map_err(|error| error.to_string())?;
        entry.name = name.to_owned();
        entry.release.take_if(|release| release == name);
        if gco_chart::check_release_name(entry.release_name()).is_err() {
            return Err(format!("`release`: {NOT_A_RELEASE_NAME}"));
        }
        entry.resolve_source(use_oci)?;
        let is_oci = entry.repo_url.as_ref().unwrap_or(&entry.chart).starts_with("oci://");
        if entry.verify.is_some() && !is_oci {
            return Err(
                "`verify` needs a chart in an oci:// registry, which is where cosign keeps signatures; move \
                        the chart there, or pin it with `digest` or a lock instead"
                    .to_owned(),
            );
        }
        entry.check_drain()?;
        if entry.retain && entry.uninstall_first {
            return Err(
                "`retain` keeps the release and `uninstall_first` removes it; set only one".to_owned()
            );
        }
        if entry.wait_for_jobs && !(entry.wait || entry.atomic) {
            return Err("`wait_for_jobs` has no effect with `wait: false`; remove one of them".to_owned());
        }
        if entry.namespace.len() > 63 || !is_dns_label(&entry.namespace) {
            return Err(format!(
                "`{}` is not a namespace name; use at most 63 lower-case letters, digits and hyphens",
                entry.namespace
            ));
        }
        Ok(entry)
    }

    fn resolve_source(&mut self, use_oci: bool) -> Result<(), String> {
        if self.chart.is_empty() {
            return Err("`chart` is missing; give a chart name with `repo_url`, a URL or a ./path".to_owned());
        }
        if self.username.is_some() && self.password.is_none() {
            return Err("`username` needs a `password`".to_owned());
        }
        if self.local_path().is_some() && self.digest.is_some() {
            return Err("`digest` pins a download, and this chart is local; remove it".to_owned());
        }
        if self.local_path().is_some() || self.chart.contains("://") {
            self.repo_url = None;
            return Ok(());
        }
        let Some(url) = &mut self.repo_url else {
            return Err(format!(
                "`repo_url` is missing; add it, or write `./{}` for a local chart",
                self.chart
            ));
        };
        match url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
            None if use_oci => url.insert_str(0, "oci://"),
            Some("oci") => {}
            _ if use_oci => return Err("`use_oci` is true, so `repo_url` must start with oci://".to_owned()),
            Some("https" | "http" | "s3") => {}
            _ => return Err("`repo_url` must start with https://, http://, oci:// or s3://".to_owned()),
        }
        Ok(())
    }

    fn check_drain(&self) -> Result<(), String> {
        if let Some(group) = self.drain_api_groups.iter().find(|group| !is_custom_group(group)) {
            return Err(format!(
                "`drain_api_groups` deletes every object of a group, and `{group}` is not a group of custom \
                 resources; list only the chart's own, such as keda.sh"
            ));
        }
        for group in &self.strip_finalizers {
            if !self.drain_api_groups.contains(group) {
                return Err(format!("`strip_finalizers` names `{group}`; add it to `drain_api_groups` too"));
            }
            if AWS_BACKED_GROUPS.iter().any(|owner| group == owner || group.ends_with(&format!(".{owner}"))) {
                return Err(format!(
                    "objects of `{group}` stand for AWS resources, which would leak without their \
                     finalizers; leave the group out of `strip_finalizers`"
                ));
            }
        }
        Ok(())
    }
}

const AWS_BACKED_GROUPS: [&str; 6] = [
    "k8s.aws",
    "amazonaws.com",
    "karpenter.sh",
    "gateway.networking.k8s.io",
    "aws.upbound.io",
    "aws.crossplane.io",
];

/// Whether `group` belongs to custom resources. Built-in groups have no dot (`apps`) or one word before
/// `.k8s.io` (`storage.k8s.io`); the `match` lists the exceptions in both directions.
fn is_custom_group(group: &str) -> bool {
    let built_in = group.strip_suffix(".k8s.io").is_some_and(|prefix| match prefix {
        "autoscaling" | "externaldns" => false,
        _ => !prefix.contains('.') || prefix.ends_with("authorization") || prefix.ends_with("apiserver"),
    });
    group.contains('.') && group.split('.').all(is_dns_label) && !built_in
}

pub(crate) fn is_local(chart: &str) -> bool {
    !chart.is_empty() && matches!(chart.split(['/', '\\']).next(), Some("" | "." | ".."))
}

const NOT_A_RELEASE_NAME: &str = "this is not a Helm release name; use at most 53 lower-case letters, digits, \
                                  hyphens and dots, starting and ending with a letter or digit";

fn check_release_name(name: &str) -> Result<(), String> {
    if gco_chart::check_release_name(name).is_err() {
        Err(NOT_A_RELEASE_NAME.to_owned())
    } else if RESERVED_NAMES.contains(&name) {
        Err("this name belongs to a status row; choose another key, and if need be keep the name in `release`".to_owned())
    } else {
        Ok(())
    }
}

/// What happens to the files in a chart's `crds/` folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CrdPolicy {
    /// Create the missing ones, as Helm does.
    #[default]
    Create,
    /// Also update the existing ones.
    Upgrade,
    /// Do not apply them, as with Helm's `--skip-crds`.
    Skip,
}

/// A pinned file of CRDs that is applied before its chart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrdBundle {
    /// A name for messages.
    pub name: String,
    /// Where to download the file.
    pub url: String,
    /// The size that the file must have, in bytes.
    pub size: u64,
    /// The SHA-256 that the file must have, in lower-case hex.
    pub sha256: String,
    /// How many objects the file must hold.
    pub object_count: usize,
    /// How many of those objects must be CRDs.
    pub crd_count: usize,
}

/// The top-level keys of `charts.yaml`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    /// How many charts may be in progress at once; at least 1.
    pub concurrency: usize,
    /// Deployments that teardown scales to zero before it removes the endpoint.
    pub quiesce: Vec<Workload>,
    /// Workloads to restart when their service account's IAM role changes. By default, the EFS and FSx CSI
    /// drivers and the CloudWatch agent.
    pub restart_on_role_change: Vec<Restart>,
    /// Suspend a catalog release's admission webhook while it has no backend and blocks a write, and restore
    /// it afterwards.
    pub suspend_unavailable_webhooks: bool,
    /// How many releases one run may uninstall; `None` for any number. A run obeys the value of the last
    /// successful run, so one edit cannot both raise the limit and use it.
    pub max_removals: Option<usize>,
    /// The registry that holds a copy of every image. In a plan it is the environment's; in a catalog, `None`.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub image_registry: Option<Prefix>,
    /// Images that are never listed, copied or rewritten.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore_images: Vec<Prefix>,
}

impl Settings {
    /// How to find the images of an entry, or with `None` those of the manifests.
    pub fn image_search(&self, entry: Option<&Entry>) -> Search {
        let named = entry.map(|entry| entry.extra_images.clone()).unwrap_or_default();
        Search { named, ignored: self.ignore_images.clone() }
    }

    /// How to point those images at `image_registry`, if that is set.
    pub fn relocation(&self, entry: Option<&Entry>) -> Option<Relocation> {
        self.image_registry.clone().map(|registry| Relocation { registry, search: self.image_search(entry) })
    }
}

impl Default for Settings {
    fn default() -> Self {
        let restart = |kind: &str, namespace: &str, name: &str, service_account: &str| Restart {
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            service_account: service_account.to_owned(),
        };
        Self {
            concurrency: 6,
            quiesce: vec![Workload { namespace: "gco-system".to_owned(), name: "health-monitor".to_owned() }],
            restart_on_role_change: vec![
                restart("Deployment", "kube-system", "efs-csi-controller", "efs-csi-controller-sa"),
                restart("Deployment", "kube-system", "fsx-csi-controller", "fsx-csi-controller-sa"),
                restart("DaemonSet", "kube-system", "efs-csi-node", "efs-csi-node-sa"),
                restart("DaemonSet", "kube-system", "fsx-csi-node", "fsx-csi-node-sa"),
                restart("DaemonSet", "amazon-cloudwatch", "cloudwatch-agent", "cloudwatch-agent"),
            ],
            suspend_unavailable_webhooks: false,
            max_removals: None,
            image_registry: None,
            ignore_images: Vec::new(),
        }
    }
}

/// A Deployment in [`Settings::quiesce`], written `namespace/name` in the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    /// The Deployment's namespace.
    pub namespace: String,
    /// The Deployment's name.
    pub name: String,
}

/// A workload to restart when the role of its service account changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restart {
    /// Deployment, DaemonSet or StatefulSet.
    pub kind: String,
    /// The namespace of the workload and of its service account.
    pub namespace: String,
    /// The workload's name.
    pub name: String,
    /// The service account that carries the IAM role.
    pub service_account: String,
}

mod seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(duration.as_secs())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        u64::deserialize(deserializer).map(Duration::from_secs)
    }
}
