//! The order in which a set's objects are applied, and in reverse removed.

use crate::ObjectRef;
use crate::reference::{CRD_GROUP, CRD_KIND};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// Namespaces and CRDs, which other objects need in order to exist.
    Definitions,
    /// What pods need in order to start, and the roles that bindings need.
    Settings,
    /// Role bindings and volume claims, which refer to objects of the stage before.
    Bindings,
    /// Workloads and custom resources, in the order given.
    Workloads,
    /// Admission webhooks, policies and APIServices. They go last because they can block requests until the pods
    /// behind them run.
    Interceptors,
}

pub(super) fn stage(object: &ObjectRef) -> Stage {
    match (object.group(), object.kind.as_str()) {
        ("", "Namespace") | (CRD_GROUP, CRD_KIND) => Stage::Definitions,
        ("", "PersistentVolumeClaim")
        | ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => Stage::Bindings,
        ("", "Pod" | "ReplicationController") => Stage::Workloads,
        (
            ""
            | "rbac.authorization.k8s.io"
            | "storage.k8s.io"
            | "scheduling.k8s.io"
            | "node.k8s.io"
            | "policy",
            _,
        )
        | ("networking.k8s.io", "NetworkPolicy" | "IngressClass") => Stage::Settings,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Stage::Interceptors,
        _ => Stage::Workloads,
    }
}

/// Splits objects into batches that go one after another. The objects of a batch may go at once.
pub(super) fn batches<T>(mut objects: Vec<T>, reference: impl Fn(&T) -> &ObjectRef) -> Vec<Vec<T>> {
    objects.sort_by_key(|object| stage(reference(object)));
    let mut batches: Vec<Vec<T>> = Vec::new();
    for object in objects {
        match batches.last_mut().filter(|batch| go_together(reference(&batch[0]), reference(&object))) {
            Some(batch) => batch.push(object),
            None => batches.push(vec![object]),
        }
    }
    batches
}

/// Whether two neighbours share a batch. Workloads and custom resources do only if they are of one kind, since the
/// author's order is the only sign of what depends on what.
fn go_together(a: &ObjectRef, b: &ObjectRef) -> bool {
    stage(a) == stage(b) && (stage(a) != Stage::Workloads || a.is(b.group(), &b.kind))
}
