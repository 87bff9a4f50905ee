//! The steps that are not charts. The catalog refuses the hyphenated names, and Helm the others.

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
/// The row that lists kept data. Readers that do not know it pass over it, as over `_input`.
pub(crate) const KEPT: &str = "_kept";

/// The steps of every full run.
pub(crate) const RUN_PHASES: [&str; 5] =
    [BASE_MANIFESTS, POST_HELM_MANIFESTS, MANIFEST_VALIDATION, HELM_VALIDATION, GATEWAY_ENDPOINT];
