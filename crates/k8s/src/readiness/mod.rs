//! Whether objects are ready: pure rules, a wait that watches, and the cause of a stall.

mod cause;
mod conditions;
mod helm;
mod idle;
mod look;
mod strict;
mod wait;
mod watches;

use crate::Object;

/// How much is asked of an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// Proof that it works: full rollouts, finished Jobs, Service endpoints, programmed Gateways.
    Strict,
    /// What Helm's `--wait` asks.
    Helm {
        /// Jobs must also complete, as with `--wait-for-jobs`.
        jobs: bool,
    },
    /// What Helm asks of a hook: Jobs and Pods run to completion, and all else is ready at once.
    Hook,
}

/// Whether an object is ready at some [`Level`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Readiness {
    /// It meets every rule.
    Ready,
    /// Not yet, for this reason.
    Waiting(String),
    /// Waiting will not help.
    Failed(String),
}

/// Judges a live object. At [`Level::Strict`], `related` holds a Service's EndpointSlices or a
/// Certificate's Secret.
///
/// It cannot see that nothing uses the object, as [`crate::Cluster::readiness`] does for a claim that no pod mounts.
pub fn assess(object: &Object, related: &[Object], level: Level) -> Readiness {
    let result = match level {
        Level::Hook => helm::hook(object),
        _ if object.is_terminating() => Err(Readiness::Waiting("it is being deleted".into())),
        _ if conditions::is_at_rest(object) => Ok(()),
        Level::Strict => strict::check(object, related),
        Level::Helm { jobs } => helm::check(object, jobs),
    };
    result.err().unwrap_or(Readiness::Ready)
}

/// Whether the object is a Job that deletes itself once it has ended, so that its absence is no fault.
pub fn expires(object: &Object) -> bool {
    object.is("batch", "Job") && object["spec"]["ttlSecondsAfterFinished"].is_number()
}
