//! The names of the steps that are not charts.
//!
//! No entry can have one of them: the catalog refuses those with hyphens, and Helm those with underscores.

pub(crate) const BASE_MANIFESTS: &str = "base-manifests";
pub(crate) const POST_HELM_MANIFESTS: &str = "post-helm-manifests";
pub(crate) const MANIFEST_VALIDATION: &str = "manifest-validation";
pub(crate) const HELM_VALIDATION: &str = "helm-validation";
pub(crate) const GATEWAY_ENDPOINT: &str = "gateway-endpoint";
pub(crate) const GATEWAY_TEARDOWN: &str = "gateway-teardown";
pub(crate) const ENDPOINT_WRITERS: &str = "endpoint_writers";
pub(crate) const LOAD_BALANCER: &str = "load_balancer";
pub(crate) const UNDO_POST_HELM: &str = "undo_post_helm";
pub(crate) const UNDO_MANIFESTS: &str = "undo_manifests";
pub(crate) const PRUNE_POST_HELM: &str = "prune_post_helm";
pub(crate) const PRUNE_MANIFESTS: &str = "prune_manifests";
/// The status row that lists kept data. Older versions of gco skip it, like every name that starts with `_`.
pub(crate) const KEPT: &str = "_kept";

/// The steps of every full run.
pub(crate) const RUN_PHASES: [&str; 5] =
    [BASE_MANIFESTS, POST_HELM_MANIFESTS, MANIFEST_VALIDATION, HELM_VALIDATION, GATEWAY_ENDPOINT];

/// The steps that prune manifests. Lanes take them, though they are not charts.
pub(crate) const PRUNES: [&str; 4] = [UNDO_POST_HELM, UNDO_MANIFESTS, PRUNE_POST_HELM, PRUNE_MANIFESTS];

/// The object set that holds what a project keeps after its entry or manifest has gone.
pub(crate) const KEPT_SET: &str = "kept";

/// Whether an object set's owner, `PROJECT/SET`, is any project's [`KEPT_SET`].
pub(crate) fn is_kept_set(owner: &str) -> bool {
    owner.split_once('/').is_some_and(|(_, set)| set == KEPT_SET)
}
