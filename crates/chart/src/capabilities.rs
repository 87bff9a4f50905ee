//! The Kubernetes version and API versions that templates see as `.Capabilities`.

use crate::Error;
use crate::dependencies::in_range;

/// What Helm 4.2.0 assumes without a cluster, in its order.
const BUILT_IN_API_VERSIONS: &str = "\
    v1 admissionregistration.k8s.io/v1 admissionregistration.k8s.io/v1alpha1 \
    admissionregistration.k8s.io/v1beta1 internal.apiserver.k8s.io/v1alpha1 apps/v1 apps/v1beta1 \
    apps/v1beta2 authentication.k8s.io/v1 authentication.k8s.io/v1alpha1 authentication.k8s.io/v1beta1 \
    authorization.k8s.io/v1 authorization.k8s.io/v1beta1 autoscaling/v1 autoscaling/v2 batch/v1 \
    batch/v1beta1 certificates.k8s.io/v1 certificates.k8s.io/v1beta1 certificates.k8s.io/v1alpha1 \
    coordination.k8s.io/v1alpha2 coordination.k8s.io/v1beta1 coordination.k8s.io/v1 discovery.k8s.io/v1 \
    discovery.k8s.io/v1beta1 events.k8s.io/v1 events.k8s.io/v1beta1 extensions/v1beta1 \
    flowcontrol.apiserver.k8s.io/v1 flowcontrol.apiserver.k8s.io/v1beta1 \
    flowcontrol.apiserver.k8s.io/v1beta2 flowcontrol.apiserver.k8s.io/v1beta3 networking.k8s.io/v1 \
    networking.k8s.io/v1beta1 node.k8s.io/v1 node.k8s.io/v1alpha1 node.k8s.io/v1beta1 policy/v1 \
    policy/v1beta1 rbac.authorization.k8s.io/v1 rbac.authorization.k8s.io/v1beta1 \
    rbac.authorization.k8s.io/v1alpha1 resource.k8s.io/v1 resource.k8s.io/v1beta2 resource.k8s.io/v1beta1 \
    resource.k8s.io/v1alpha3 scheduling.k8s.io/v1alpha2 scheduling.k8s.io/v1beta1 scheduling.k8s.io/v1 \
    storage.k8s.io/v1beta1 storage.k8s.io/v1 storage.k8s.io/v1alpha1 storagemigration.k8s.io/v1beta1 \
    apiextensions.k8s.io/v1beta1 apiextensions.k8s.io/v1";

/// What templates know of the cluster. The default is what `helm template` assumes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Capabilities {
    pub(crate) version: String,
    /// Helm fills this in for `--kube-version`, and leaves it empty for a server.
    pub(crate) normalized_version: String,
    pub(crate) major: String,
    pub(crate) minor: String,
    /// Entries such as `apps/v1` and, from a server, `apps/v1/Deployment`.
    pub api_versions: Vec<String>,
}

impl Default for Capabilities {
    fn default() -> Self {
        let api_versions = BUILT_IN_API_VERSIONS.split(' ').map(String::from).collect();
        Self { normalized_version: "v1.36.0".into(), ..Self::of_cluster("v1.36.0", "1", "36", api_versions) }
    }
}

impl Capabilities {
    /// Takes `gitVersion`, `major` and `minor` from the server's `/version`.
    pub fn of_cluster(git_version: &str, major: &str, minor: &str, api_versions: Vec<String>) -> Self {
        let (version, major, minor) = (git_version.into(), major.into(), minor.into());
        Self { version, normalized_version: String::new(), major, minor, api_versions }
    }

    /// The default, with the version of `--kube-version`.
    pub fn for_kube_version(version: &str) -> Result<Self, Error> {
        let numbers = numbers(version).ok_or_else(|| {
            Error::Input(format!("{version:?} is not a Kubernetes version; write it as 1.34.3"))
        })?;
        Ok(Self {
            version: format!("v{}", version.strip_prefix('v').unwrap_or(version)),
            normalized_version: format!("v{}", numbers.join(".")),
            major: numbers[0].clone(),
            minor: numbers[1].clone(),
            ..Self::default()
        })
    }

    /// Whether the version is within a chart's `kubeVersion` range. A vendor's suffix, as in
    /// `v1.33.1-eks-abc1234`, would be a semver prerelease and fail most ranges, so the version is tried
    /// without it first.
    pub fn satisfies(&self, range: &str) -> bool {
        numbers(&self.version).is_some_and(|numbers| in_range(&numbers.join("."), range))
            || (self.normalized_version.is_empty() && in_range(&self.version, range))
    }
}

/// The two or more numbers that start a version.
fn numbers(version: &str) -> Option<Vec<String>> {
    let version = version.trim_start();
    let digits = version
        .strip_prefix('v')
        .unwrap_or(version)
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .next()?;
    let parts = digits.split('.').take_while(|part| !part.is_empty());
    let numbers: Vec<String> =
        parts.map(|part| part.parse::<u64>().ok().map(|n| n.to_string())).collect::<Option<_>>()?;
    (numbers.len() >= 2 && digits.starts_with(&numbers[0]) && !digits.starts_with("00")).then_some(numbers)
}
