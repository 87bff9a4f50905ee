//! Changes a Kubernetes cluster safely: discovery, apply, prune, readiness and Leases.
//!
//! A [`Cluster`] sends requests and retries them. [`Cluster::apply`] converges one object, and an [`ObjectSet`]
//! converges many and records them in an inventory. [`decide`] says whether an object may be deleted.
//!
//! Nothing here knows AWS. Of Helm it knows only the readiness rules of `--wait` and of hooks: see [`Level`].

mod annotations;
mod apply;
mod census;
mod client;
mod cluster;
mod custodian;
mod custody;
mod delete;
mod diff;
mod discovery;
mod drift;
mod error;
mod fate;
mod fieldset;
mod json;
mod kubeconfig;
mod lease;
mod managers;
mod object;
mod openapi;
mod prefetch;
pub mod readiness;
mod reads;
mod reference;
mod resource;
mod secret;
mod set;
mod status;
mod transport;
mod verbs;
mod watch;

pub use annotations::{ADOPTED_ANNOTATION, DELETE_DATA_ANNOTATION, RECREATE_ANNOTATION};
pub use apply::{Action, Applied, ApplyOptions, Batch, Change, Estimates};
pub use async_trait::async_trait;
pub use census::{Census, Listing};
pub use cluster::{Cluster, TokenSource, WriteGate};
pub use custodian::{Custodian, Leaving, Takeover};
pub use delete::Propagation;
pub use diff::{FieldChange, diff};
pub use discovery::{Discovery, Version};
pub use drift::{Drift, LastApplied, drift};
pub use error::{ApiError, Error, Reason};
pub use fate::{Facts, Fate, Provenance, Wanted, decide, holds_data};
pub use gco_resume::Progress;
pub use kubeconfig::KubeconfigOptions;
pub use lease::{Lease, LeaseHolder, LeaseSpec};
pub use object::Object;
pub use readiness::{Level, Readiness};
pub use reference::{ObjectKey, ObjectRef};
pub use resource::ApiResource;
pub use set::{Finding, Held, ObjectFilter, ObjectSet, Outcome, Removal, Report, SetOptions, owner_of};
pub use verbs::{Patch, Selector};

/// Unwraps [`Progress::Done`], or returns `Ok(Progress::Pending(..))` from the enclosing function.
#[deprecated(note = "return `gco_resume::Resumable`, and write `progress.done()?`")]
#[macro_export]
macro_rules! done {
    ($progress:expr) => {
        match $progress {
            $crate::Progress::Done(value) => value,
            $crate::Progress::Pending(awaited) => return Ok($crate::Progress::Pending(awaited)),
        }
    };
}

/// Joins the first five items, and counts the rest.
fn summarize(items: impl IntoIterator<Item: ToString>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(5).map(|item| item.to_string()).collect::<Vec<_>>().join("; ");
    match items.count() {
        0 => shown,
        more => format!("{shown}; and {more} more"),
    }
}
