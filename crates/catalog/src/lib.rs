//! The files that users write: charts.yaml, manifests and their bundle.
//!
//! A [`Bundle`] holds the files. Its [`Catalog`] and a deployment's [`Choice`] make a [`Plan`]; its
//! manifests and the deployment's replacements make [`Manifests`]. Nothing here uses the network.

mod attached;
mod bundle;
mod catalog;
mod entry;
mod environment;
mod error;
mod exemption;
mod expand;
mod fields;
mod layer;
mod lock;
mod manifests;
mod order;
mod patches;
mod plan;
mod read;
mod reference;
mod resolve;
mod selector;
mod tree;
mod values;
mod variables;

pub use bundle::Bundle;
pub use catalog::Catalog;
pub use entry::{CrdBundle, CrdPolicy, Entry, Restart, Settings, Workload};
pub use environment::Environment;
pub use error::{Error, suggestion};
pub use exemption::Exemption;
pub use expand::Unresolved;
pub use fields::json_schema;
pub use layer::Layer;
pub use lock::{Lock, Locked};
pub use manifests::{Manifest, Manifests, Pass, Replacements, Skipped, parse_replacements};
pub use plan::{Overrides, Plan, parse_overrides};
pub use reference::Reference;
pub use resolve::{Choice, Resolved};
pub use values::Origin;
pub use variables::Variables;

/// The names under which a run reports the steps that are not charts. Charts report under their key in the
/// catalog, so no entry may have one of these.
pub const RESERVED_NAMES: [&str; 6] = [
    "base-manifests",
    "post-helm-manifests",
    "manifest-validation",
    "helm-validation",
    "gateway-endpoint",
    "gateway-teardown",
];
