//! Converges a catalog of charts and manifests on a cluster, and tears it down again.
//!
//! One [`Engine`] serves three doors: the state machines' [`tasks`], custom resources ([`stack`] and
//! [`standalone`]), and the CLI ([`local`], [`plan`], [`operator`], [`status`]).

mod clock;
mod cloud;
mod custody;
mod desired;
pub mod drift;
mod engine;
mod error;
mod gateway;
mod graph;
mod input;
mod installed;
pub mod local;
#[doc(hidden)]
pub mod machines;
mod names;
pub mod operator;
pub mod plan;
mod recovery;
mod refusals;
pub mod stack;
pub mod standalone;
mod state;
pub mod status;
mod steps;
mod table;
pub mod tasks;
mod text;

pub use desired::Desired;
pub use engine::Engine;
pub use error::Error;
pub use input::Input;
pub use steps::chart::release_spec;

/// Where the state, the inventories and the Leases live. It exists before any run and outlasts them all.
const NAMESPACE: &str = "kube-system";
/// On Leases, progress records and the revisions that a project makes.
const PROJECT_LABEL: &str = "gco.io/project";
const STEP_LABEL: &str = "gco.io/step";
/// With this many lanes waiting for a whole day, an execution's history still stays under 25,000 events.
const MOST_LANES: usize = 20;
const TEARDOWN_LANES: usize = 6;
