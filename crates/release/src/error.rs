use std::time::Duration;

use gco_k8s::{ObjectRef, Reason};

use crate::ReleaseId;

/// The most data that Kubernetes stores in one Secret.
pub(crate) const SECRET_LIMIT: usize = 1024 * 1024;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request cannot be carried out, and nothing was changed.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Chart(#[from] gco_chart::Error),
    #[error(transparent)]
    Cluster(#[from] gco_k8s::Error),
    #[error("the release record in {secret} cannot be read: {problem}; restore or delete that Secret")]
    Unreadable { secret: Box<ObjectRef>, problem: String },
    #[error(
        "the release record would take {size} bytes, and a Secret holds {SECRET_LIMIT}; its largest parts are \
         {largest}; leave files out with .helmignore, or split the chart"
    )]
    TooLarge { size: usize, largest: String },
    #[error(
        "{object} already exists and belongs to {owner}; rename or remove it, or take ownership of it \
         (--take-ownership)"
    )]
    NotOwned { object: Box<ObjectRef>, owner: String },
    #[error("timed out after {timeout:?}: {awaited}")]
    Timeout { timeout: Duration, awaited: String, webhook: Option<String> },
    /// The text names the event, the template and the cause.
    #[error("{0}")]
    Hook(String),
    #[error("another client changed the records of release {0} meanwhile; try again")]
    Interrupted(ReleaseId),
    /// The revision is now marked failed, and the next call starts another.
    #[error("revision {revision} of release {release} failed: {cause}")]
    Failed { release: ReleaseId, revision: u32, cause: Box<Error> },
    /// An atomic revision failed. `undoing` says how undoing it went.
    #[error("release {release} failed, and {undoing}: {cause}")]
    Undone { release: ReleaseId, undoing: String, cause: String },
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

    /// The admission webhook whose silence caused the failure.
    pub fn unreachable_webhook(&self) -> Option<&str> {
        match self {
            Self::Cluster(error) => error.unreachable_webhook(),
            Self::Timeout { webhook, .. } => webhook.as_deref(),
            Self::Failed { cause, .. } => cause.unreachable_webhook(),
            _ => None,
        }
    }

    /// Whether the work itself failed, rather than this worker's right or ability to do it.
    pub(crate) fn is_terminal(&self) -> bool {
        let unauthorized =
            matches!(self, Self::Cluster(error) if error.reason() == Some(&Reason::Unauthorized));
        !self.is_transient() && !self.is_superseded() && !unauthorized
    }
}

gco_resume::retryable!(Error);
