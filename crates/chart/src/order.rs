//! The order in which Helm creates and deletes kinds.

const INSTALL_ORDER: [&str; 38] = [
    "PriorityClass",
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodSecurityPolicy",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "SecretList",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleList",
    "ClusterRoleBinding",
    "ClusterRoleBindingList",
    "Role",
    "RoleList",
    "RoleBinding",
    "RoleBindingList",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// A key for a stable sort into install order. Unknown kinds go last, by name.
pub fn install_rank(kind: &str) -> (usize, &str) {
    (INSTALL_ORDER.iter().position(|known| *known == kind).unwrap_or(usize::MAX), kind)
}

/// A key for a stable sort into uninstall order: the reverse, except that Services go before the
/// workloads and unknown kinds still go last.
pub fn uninstall_rank(kind: &str) -> (usize, &str) {
    // Helm deletes Services right after IngressClasses. Giving both one rank does that, because ties are
    // sorted by name.
    let place = if kind == "Service" { "IngressClass" } else { kind };
    (INSTALL_ORDER.iter().rev().position(|known| *known == place).unwrap_or(usize::MAX), kind)
}
