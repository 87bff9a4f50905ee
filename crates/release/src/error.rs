//! The crate's errors, and which of them fail a revision.

use std::time::Duration;

use gco_k8s::{ObjectRef, Reason};

use crate::ReleaseId;

/// The most data that Kubernetes stores in one Secret.
pub(crate) const SECRET_LIMIT: usize = 1024 * 1024;

/// Why an operation on a release failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request cannot be carried out, and nothing was changed.
    #[error("{0}")]
    Invalid(String),
    /// The chart, its values or the release's name were refused, or a template failed.
    #[error(transparent)]
    Chart(#[from] gco_chart::Error),
    /// A call to the cluster failed.
    #[error(transparent)]
    Cluster(#[from] gco_k8s::Error),
    /// A stored record cannot be decoded.
    #[error("the release record in {secret} cannot be read: {problem}; restore or delete that Secret")]
    Unreadable {
        /// The Secret that holds it.
        secret: Box<ObjectRef>,
        /// What is wrong, without quoting the record.
        problem: String,
    },
    /// The new record would not fit in a Secret, so the revision was not begun.
    #[error(
        "the release record would take {size} bytes, and a Secret holds {SECRET_LIMIT}; its largest parts are \
         {largest}; leave files out with .helmignore, or split the chart"
    )]
    TooLarge {
        /// In bytes, encoded, with room for hook results.
        size: usize,
        /// The three largest parts, each with its size.
        largest: String,
    },
    /// An object exists that the release may not take without [`crate::Rollout::take_ownership`].
    #[error(
        "{object} already exists and belongs to {owner}; rename or remove it, or take ownership of it \
         (--take-ownership)"
    )]
    NotOwned {
        /// The object that exists.
        object: Box<ObjectRef>,
        /// `release NAMESPACE/NAME`, or `no Helm release`.
        owner: String,
    },
    /// A hook or a wait outlasted the spec's timeout. Reaching a call's deadline is no error.
    #[error("timed out after {timeout:?}: {awaited}")]
    Timeout {
        /// The spec's timeout.
        timeout: Duration,
        /// What was still awaited, or the last transient error.
        awaited: String,
        /// The admission webhook that could not be called, if that was the cause.
        webhook: Option<String>,
    },
    /// A hook failed. The text names the event, the template and the cause.
    #[error("{0}")]
    Hook(String),
    /// Another client changed or deleted a record after it was read. Transient.
    #[error("another client changed the records of release {0} meanwhile; try again")]
    Interrupted(ReleaseId),
    /// The revision is now marked failed, and the next call starts another.
    #[error("revision {revision} of release {release} failed: {cause}")]
    Failed {
        /// The release that the revision belongs to.
        release: ReleaseId,
        /// The number of the failed revision.
        revision: u32,
        /// What made it fail.
        cause: Box<Error>,
    },
    /// An atomic revision failed, and a rollback or an uninstall was tried.
    #[error("release {release} failed, and {undoing}: {cause}")]
    Undone {
        /// The release that the revision belongs to.
        release: ReleaseId,
        /// How that went, such as `was rolled back to revision 2`.
        undoing: String,
        /// Why the revision failed, cut to 1,500 bytes.
        cause: String,
    },
}

impl Error {
    /// Whether the same call may succeed later. It continues where this one stopped.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Cluster(error) => error.is_transient(),
            Self::Interrupted(_) => true,
            _ => false,
        }
    }

    /// Whether the caller's write gate stopped the call.
    pub fn is_superseded(&self) -> bool {
        matches!(self, Self::Cluster(gco_k8s::Error::WriteRefused(_)))
    }

    /// The admission webhook that could not be called, if that caused the failure.
    pub fn unreachable_webhook(&self) -> Option<&str> {
        match self {
            Self::Cluster(error) => error.unreachable_webhook(),
            Self::Timeout { webhook, .. } => webhook.as_deref(),
            Self::Failed { cause, .. } => cause.unreachable_webhook(),
            _ => None,
        }
    }

    /// Whether the error fails the operation for good. An outage, a closed write gate or a 401 does not: it says
    /// nothing about the revision, which another call can continue.
    pub(crate) fn is_terminal(&self) -> bool {
        let unauthorized =
            matches!(self, Self::Cluster(error) if error.reason() == Some(&Reason::Unauthorized));
        !self.is_transient() && !self.is_superseded() && !unauthorized
    }
}

gco_resume::retryable!(Error);
