//! A chart's entry and the catalog's settings, checked and with their defaults filled in.

use std::fmt;
use std::time::Duration;

use gco_chart::is_dns_label;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::RESERVED_NAMES;

/// One Helm release. The fields are the keys of `charts.yaml`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Entry {
    /// The release name.
    pub name: String,
    pub enabled: bool,
    /// A name in `repo_url`, a full URL, or a local path (see [`Entry::local_path`]).
    pub chart: String,
    /// `None` when `chart` is a URL or a path. An OCI registry always starts with `oci://`.
    pub repo_url: Option<String>,
    pub version: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    /// PEM certificates to trust for the chart's source.
    pub ca: Option<String>,
    pub digest: Option<String>,
    pub plain_http: bool,
    pub namespace: String,
    pub create_namespace: bool,
    pub values: Map<String, Value>,
    pub wait: bool,
    #[serde(with = "seconds")]
    pub wait_timeout: Duration,
    pub atomic: bool,
    pub take_ownership: bool,
    /// Zero keeps every revision.
    pub history_max: usize,
    pub crds: CrdPolicy,
    pub crd_bundles: Vec<CrdBundle>,
    /// Releases that must succeed first.
    pub depends_on: Vec<String>,
    /// Releases that must end first, well or badly.
    pub after: Vec<String>,
    /// The path in `values` that receives the role; empty for none.
    pub role_arn_value: Vec<String>,
    /// The same for the cluster's name.
    pub cluster_name_value: Vec<String>,

    #[serde(with = "seconds")]
    pub uninstall_timeout: Duration,
    /// API groups whose objects are deleted before the release is.
    pub drain_api_groups: Vec<String>,
    /// Those of `drain_api_groups` whose finalizers may be removed after a stall.
    pub strip_finalizers: Vec<String>,
    /// Teardown removes this release after the Gateway objects.
    pub uninstall_last: bool,
    /// While the entry is disabled, its release goes before the other charts are installed.
    pub uninstall_first: bool,
    /// Claims and other data that leave the release may be deleted.
    pub delete_data: bool,
    /// When the release leaves the project, it stays installed.
    pub retain: bool,
}

impl Default for Entry {
    fn default() -> Self {
        Self {
            name: String::new(),
            enabled: true,
            chart: String::new(),
            repo_url: None,
            version: None,
            username: None,
            password: None,
            ca: None,
            digest: None,
            plain_http: false,
            namespace: "default".to_owned(),
            create_namespace: true,
            values: Map::new(),
            wait: true,
            wait_timeout: Duration::from_secs(600),
            atomic: false,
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
        let first = self.chart.split(['/', '\\']).next().unwrap_or_default();
        (!self.chart.is_empty() && matches!(first, "" | "." | "..")).then_some(&self.chart)
    }

    /// Builds an entry from fields that each have the right type, and checks them against each other.
    pub(crate) fn build(name: &str, mut fields: Map<String, Value>) -> Result<Self, String> {
        check_release_name(name)?;
        fields.retain(|_, value| !value.is_null());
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
        entry.resolve_source(use_oci)?;
        entry.check_drain()?;
        if entry.retain && entry.uninstall_first {
            return Err(
                "`retain` keeps the release and `uninstall_first` removes it; set only one".to_owned()
            );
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

/// Kubernetes' own groups have no dot, or one word before `.k8s.io`, bar a few.
fn is_custom_group(group: &str) -> bool {
    let built_in = group.strip_suffix(".k8s.io").is_some_and(|prefix| match prefix {
        "autoscaling" | "externaldns" => false,
        _ => !prefix.contains('.') || prefix.ends_with("authorization") || prefix.ends_with("apiserver"),
    });
    group.contains('.') && group.split('.').all(is_dns_label) && !built_in
}

fn check_release_name(name: &str) -> Result<(), String> {
    if gco_chart::check_release_name(name).is_err() {
        Err("this is not a Helm release name; use at most 53 lower-case letters, digits, hyphens and dots, \
             starting and ending with a letter or digit"
            .to_owned())
    } else if RESERVED_NAMES.contains(&name) {
        Err("this name belongs to a status row; choose another release name".to_owned())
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
    Skip,
}

/// A pinned file of CRDs that is applied before its chart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrdBundle {
    pub name: String,
    pub url: String,
    pub size: u64,
    /// Lower-case hex.
    pub sha256: String,
    pub object_count: usize,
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
    pub restart_on_role_change: Vec<Restart>,
    pub suspend_unavailable_webhooks: bool,
    /// How many releases the next run may uninstall; `None` for any number.
    pub max_removals: Option<usize>,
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
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
}

/// A workload to restart when the role of its service account changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restart {
    /// Deployment, DaemonSet or StatefulSet.
    pub kind: String,
    pub namespace: String,
    pub name: String,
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
