//! Load Helm charts, merge values, check schemas and render, with the results of Helm 4.2.0.
//!
//! Nothing here is async or reaches the network: `lookup` comes in through [`Lookup`].

mod capabilities;
mod chart;
mod dependencies;
mod error;
mod fields;
mod glob;
pub mod images;
mod limits;
pub mod lint;
mod load;
mod lock;
mod manifest;
mod metadata;
mod names;
mod order;
mod package;
pub mod patch;
mod render;
mod schema;
mod table;
pub mod values;

pub use capabilities::Capabilities;
pub use chart::{Chart, File};
pub use error::Error;
pub use gco_gotemplate::semver;
pub use glob::path_matches;
pub use load::{archive_files, folder_files};
pub use manifest::{Hook, HookEvent, split_manifest};
pub use metadata::{Dependency, Lock, Maintainer, Metadata};
pub use names::{check_release_name, is_dns_label};
pub use order::{install_rank, uninstall_rank};
pub use package::package;
pub use render::{Lookup, NoCluster, RenderOptions, Rendered, crds, record, render};

/// Chart values. Numbers read from files are floats and those from `--set` are integers, as in Helm;
/// templates can tell the two apart. Make them with [`values`].
pub type Values = serde_json::Map<String, serde_json::Value>;
