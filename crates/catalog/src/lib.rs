//! The files that users write: charts.yaml, manifests and their bundle.
//!
//! A [`Bundle`] holds the files. Its [`Catalog`] and a deployment's overrides make a [`Plan`]; its
//! manifests and the deployment's replacements make [`Manifests`]. Nothing here uses the network.

mod bundle;
mod catalog;
mod entry;
mod error;
mod exemption;
mod fields;
mod manifests;
mod order;
mod plan;
mod read;
mod tree;

pub use bundle::Bundle;
pub use catalog::Catalog;
pub use entry::{CrdBundle, CrdPolicy, Entry, Restart, Settings, Workload};
pub use error::{Error, suggestion};
pub use exemption::Exemption;
pub use fields::json_schema;
pub use manifests::{Manifest, Manifests, Pass, Replacements, Skipped, parse_replacements};
pub use plan::{Overrides, Plan, parse_overrides};

/// The names under which a run reports the steps that are not charts. Charts report under their release name,
/// so no release may have one of these.
pub const RESERVED_NAMES: [&str; 6] = [
    "base-manifests",
    "post-helm-manifests",
    "manifest-validation",
    "helm-validation",
    "gateway-endpoint",
    "gateway-teardown",
];
