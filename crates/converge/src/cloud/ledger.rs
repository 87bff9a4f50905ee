//! Who a deployment belongs to, and which run is its newest. No I/O.
//!
//! The functions that answer CloudFormation cannot reach the cluster, and SSM is eventually consistent,
//! so they number runs here, in one S3 object that changes only by compare-and-swap.
//!
//! Invariants:
//! - One stack owns a deployment. Another is admitted only once the owner has released it or begun a teardown.
//! - A [`RunId`] never decreases. Each request gets the next one, and a duplicate of a request gets the same one.
//! - Once a teardown has begun, no run is current until a Create, or `gco addons unfence`, reopens the ledger.
//! - A rollback tears down only add-ons that its own Create installed.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::state::RunId;
use crate::version::Version;

/// Enough to recognise a duplicate: CloudFormation sends one request at a time, and Lambda redelivers an event for six
/// hours at most.
const REQUESTS_REMEMBERED: usize = 50;

/// The teardown function's timeout. If the records are still being deleted after this, that function has died.
const CLEARING_MILLIS: u64 = 300_000;

/// A resource in a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StackResource {
    pub stack: String,
    pub resource: String,
}

/// A Create or Update of the resource that starts runs.
pub(crate) struct Request<'a> {
    pub resource: &'a StackResource,
    pub cluster: &'a str,
    /// Equal for duplicates of one event.
    pub digest: &'a str,
    pub is_create: bool,
    pub now_millis: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub version: Version<1>,
    pub run: RunId,
    cluster: String,
    owner: Option<StackResource>,
    /// The owner has gone and left the add-ons, so another stack may take them.
    released: bool,
    /// A teardown has begun.
    pub closed: bool,
    /// Some run has got through to the cluster, so there may be something to remove.
    pub reached: bool,
    /// The add-ons were there before the owner's Create, so its rollback must not remove them.
    #[serde(default)]
    pub inherited: bool,
    /// The owner has gone without a teardown, and its runs may not go on.
    #[serde(default)]
    pub spared: bool,
    /// Until this Unix time in milliseconds, a finished teardown is deleting the records, and no stack may add any.
    #[serde(default)]
    clearing_until: u64,
    requests: Vec<(String, RunId)>,
    /// The teardown resources in place. There are two while a logical id is being renamed.
    teardowns: Vec<StackResource>,
}

impl Ledger {
    pub fn is_owned_by(&self, stack: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.stack == stack)
    }

    pub fn is_foreign_to(&self, stack: &str) -> bool {
        self.owner.is_some() && !self.is_owned_by(stack)
    }

    pub fn owning_stack(&self) -> Option<&str> {
        self.owner.as_ref().map(|owner| owner.stack.as_str())
    }

    /// Restores what a lost ledger said of the run that was started last.
    pub fn recover(&mut self, run: RunId, cluster: &str, stack: &str, closed: bool) {
        self.owner = Some(StackResource { stack: stack.to_owned(), resource: String::new() });
        (self.run, self.cluster, self.closed) = (run, cluster.to_owned(), closed);
        // Whether the add-ons are older than the stack is no longer known, so a rollback leaves them.
        (self.reached, self.inherited) = (true, true);
    }

    pub fn begin_clearing(&mut self, now_millis: u64) {
        self.clearing_until = now_millis + CLEARING_MILLIS;
    }

    pub fn is_being_cleared(&self) -> bool {
        self.clearing_until > 0
    }

    /// Fails with a transient error while a teardown is deleting the records. Clears the mark if that teardown has
    /// died.
    pub fn check_not_clearing(&mut self, now_millis: u64) -> Result<(), Error> {
        if now_millis < self.clearing_until {
            return Err(Error::transient(
                "an earlier stack's teardown is still deleting this project's records",
            ));
        }
        self.clearing_until = 0;
        Ok(())
    }

    pub fn has_owner(&self) -> bool {
        self.owner.is_some()
    }

    /// Whether the resource that starts runs is still in its stack.
    pub fn is_claimed(&self) -> bool {
        self.owner.is_some() && !self.released && !self.closed
    }

    /// Gives a request the next generation, or a duplicate the one that it already has.
    pub fn admit(&mut self, request: &Request<'_>) -> Result<RunId, Error> {
        self.check_not_clearing(request.now_millis)?;
        if let Some(&(_, run)) = self.requests.iter().find(|(digest, _)| digest == request.digest) {
            return self.check_current(run).map(|()| run);
        }
        if self.closed && !request.is_create {
            return Err(Error::fenced());
        }
        if let Some(owner) = self.owner.as_ref().filter(|_| self.is_claimed()) {
            if owner.stack != request.resource.stack {
                return Err(Error::permanent(format!(
                    "ProjectName: this project's add-ons in this region belong to stack {}; choose another ProjectName, \
                     or, if that stack is gone, run `gco addons unfence`",
                    owner.stack
                )));
            }
            if self.cluster != request.cluster {
                return Err(Error::permanent(format!(
                    "ClusterName: the add-ons are on cluster {} and cannot move; delete this stack and create it again",
                    self.cluster
                )));
            }
        }
        if request.is_create || self.owner.is_none() {
            self.run.epoch = request.now_millis.max(self.run.epoch + 1);
        }
        self.run.generation += 1;
        self.reached &= self.cluster == request.cluster;
        if request.is_create {
            self.inherited = self.reached;
        }
        self.cluster = request.cluster.to_owned();
        self.owner = Some(request.resource.clone());
        (self.released, self.closed, self.spared) = (false, false, false);
        self.requests.insert(0, (request.digest.to_owned(), self.run));
        self.requests.truncate(REQUESTS_REMEMBERED);
        Ok(self.run)
    }

    pub fn check_current(&self, run: RunId) -> Result<(), Error> {
        if self.owner.is_none() {
            Err(Error::superseded("superseded: the add-ons have been torn down"))
        } else if self.closed {
            Err(Error::superseded("superseded by a teardown"))
        } else if self.spared {
            Err(Error::superseded("superseded: the stack was rolled back"))
        } else if run != self.run {
            Err(Error::superseded(format!("superseded by generation {}", self.run.generation)))
        } else {
            Ok(())
        }
    }

    /// Notes that a run has connected to the cluster. `inherits` says that it found add-ons there, which counts only
    /// for the first run: later ones find what the first installed.
    pub fn reach(&mut self, inherits: bool) {
        self.inherited |= inherits && !self.reached;
        self.reached = true;
    }

    pub fn release(&mut self, resource: &StackResource) {
        self.released |= self.owner.as_ref() == Some(resource);
    }

    /// For `gco addons unfence`: cancels the teardown, and lets any stack take the add-ons, as the owner may be gone.
    pub fn reopen(&mut self) {
        (self.closed, self.released) = (false, true);
    }

    pub fn add_teardown(&mut self, resource: &StackResource) {
        if !self.teardowns.contains(resource) {
            self.teardowns.push(resource.clone());
        }
    }

    /// Decides what the deletion of a teardown resource means for the add-ons.
    pub fn remove_teardown(&mut self, resource: &StackResource, reason: Reason) -> TeardownDecision {
        self.teardowns.retain(|other| other != resource);
        if self.is_foreign_to(&resource.stack)
            || self.teardowns.iter().any(|other| other.stack == resource.stack)
        {
            return TeardownDecision::Untouched;
        }
        match reason {
            Reason::Retain => {
                self.released = true;
                TeardownDecision::Untouched
            }
            Reason::Rollback if self.inherited || !self.reached => {
                (self.released, self.spared) = (true, true);
                TeardownDecision::Spared
            }
            Reason::Rollback | Reason::Delete => {
                (self.closed, self.spared) = (true, false);
                TeardownDecision::TornDown
            }
        }
    }
}

/// Why a teardown resource is being deleted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    Delete,
    Rollback,
    Retain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TeardownDecision {
    /// The add-ons are retained, or belong to another stack or another teardown resource.
    Untouched,
    /// Runs stop, but nothing is removed: whatever is there is older than the stack.
    Spared,
    /// The add-ons are removed, and no run begins again.
    TornDown,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resource(stack: &str, resource: &str) -> StackResource {
        StackResource { stack: stack.into(), resource: resource.into() }
    }

    fn admit(ledger: &mut Ledger, stack: &str, cluster: &str, digest: &str) -> Result<u64, Error> {
        let resource = &resource(stack, "Charts");
        let request =
            Request { resource, cluster, digest, is_create: digest.starts_with("create"), now_millis: 9 };
        ledger.admit(&request).map(|run| run.generation)
    }

    fn created() -> Ledger {
        let mut ledger = Ledger::default();
        ledger.add_teardown(&resource("ours", "Teardown"));
        admit(&mut ledger, "ours", "prod", "create").unwrap();
        ledger
    }

    #[test]
    fn each_request_takes_the_next_generation_and_a_duplicate_keeps_its_own() {
        let mut ledger = created();
        assert_eq!(admit(&mut ledger, "ours", "prod", "update").unwrap(), 2);
        assert_eq!(admit(&mut ledger, "ours", "prod", "update").unwrap(), 2);
        assert_eq!(admit(&mut ledger, "ours", "prod", "rollback").unwrap(), 3);
        assert!(admit(&mut ledger, "ours", "prod", "update").unwrap_err().is_superseded());
    }

    #[test]
    fn a_second_stack_neither_takes_nor_tears_down_the_add_ons() {
        let mut ledger = created();
        assert!(admit(&mut ledger, "theirs", "prod", "create-2").unwrap_err().to_string().contains("ours"));
        assert_eq!(
            ledger.remove_teardown(&resource("theirs", "Teardown"), Reason::Delete),
            TeardownDecision::Untouched
        );
        assert!(!ledger.closed);
    }

    #[test]
    fn retained_add_ons_can_be_adopted() {
        let mut ledger = created();
        let first = ledger.run;
        assert_eq!(
            ledger.remove_teardown(&resource("ours", "Teardown"), Reason::Retain),
            TeardownDecision::Untouched
        );
        admit(&mut ledger, "theirs", "prod", "create-2").unwrap();
        assert!(ledger.run.epoch > first.epoch && ledger.is_owned_by("theirs"));
    }

    #[test]
    fn a_rollback_tears_down_only_what_its_own_create_began() {
        for (first_run, ending) in [
            (None, TeardownDecision::Spared),
            (Some(true), TeardownDecision::Spared),
            (Some(false), TeardownDecision::TornDown),
        ] {
            let mut ledger = created();
            if let Some(inherits) = first_run {
                ledger.reach(inherits);
                // A retry finds the first run's own releases.
                ledger.reach(true);
            }
            assert_eq!(ledger.remove_teardown(&resource("ours", "Teardown"), Reason::Rollback), ending);
            assert!(ledger.check_current(ledger.run).is_err());
        }
    }

    #[test]
    fn a_change_of_cluster_is_refused_and_its_rollback_is_not() {
        let mut ledger = created();
        assert!(admit(&mut ledger, "ours", "other", "update").is_err());
        assert_eq!(admit(&mut ledger, "ours", "prod", "rollback").unwrap(), 2);
    }

    #[test]
    fn renaming_the_teardown_resource_tears_nothing_down() {
        let mut ledger = created();
        ledger.add_teardown(&resource("ours", "Renamed"));
        assert_eq!(
            ledger.remove_teardown(&resource("ours", "Teardown"), Reason::Delete),
            TeardownDecision::Untouched
        );
        assert_eq!(
            ledger.remove_teardown(&resource("ours", "Renamed"), Reason::Delete),
            TeardownDecision::TornDown
        );
        assert!(admit(&mut ledger, "ours", "prod", "update").is_err());
        assert_eq!(
            ledger.remove_teardown(&resource("ours", "Renamed"), Reason::Delete),
            TeardownDecision::TornDown,
            "a repeated delete resumes"
        );
    }
}
