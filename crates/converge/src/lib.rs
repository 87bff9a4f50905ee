//! Converges a catalog of charts and manifests on a cluster, and tears it down again.
//!
//! One [`Engine`] does the work for three kinds of caller: the state machines' [`tasks`], custom resources ([`stack`]
//! and [`standalone`]), and the CLI ([`local`], [`plan`], [`operator`], [`status`], [`history`]).
//!
//! To follow a run, read `steps/mod.rs` for the order of the steps, `engine/begin.rs` for how a run starts, and
//! `engine/execute.rs` for how one step is run. `docs/glossary.md` defines run, attempt, lane, fence and ledger.

mod cloud;
mod compat;
mod custody;
mod desired;
pub mod drift;
mod engine;
mod error;
mod facts;
pub mod functions;
mod gateway;
mod graph;
pub mod history;
mod input;
mod installed;
pub mod local;
#[doc(hidden)]
pub mod lock;
#[doc(hidden)]
pub mod machines;
mod names;
pub mod operator;
mod phase;
pub mod plan;
pub mod planner;
mod preflight;
mod recovery;
mod release;
mod resolution;
pub mod stack;
mod state;
pub mod status;
mod steps;
pub mod tasks;
mod text;
mod uninstall_order;
mod version;
mod wants;

use std::time::Duration;

pub use compat::standalone;
pub use desired::{Desired, chart_source};
pub use engine::Engine;
pub use error::Error;
pub use input::Input;
pub use release::release_spec;

/// Holds the state, the inventories and the Leases, because it exists before any run and cannot be deleted.
const NAMESPACE: &str = "kube-system";
/// On Leases, progress records and the revisions that a project makes.
const PROJECT_LABEL: &str = "gco.io/project";
const STEP_LABEL: &str = "gco.io/step";
/// Keeps an execution's history under Step Functions' 25,000 events, even if every lane waits for a whole day.
const MAX_LANES: usize = 20;
const TEARDOWN_LANES: usize = 6;

type Resumable<T> = gco_resume::Resumable<T, Error>;

/// For retries above the clients, which have already made their own quick ones.
fn backoff() -> gco_resume::Backoff {
    gco_resume::Backoff::new(Duration::from_millis(250), Duration::from_secs(15))
}
