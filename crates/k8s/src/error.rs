//! The crate's errors, and the questions that callers ask of them.

use std::fmt;

use crate::ObjectRef;

/// Why a call to the cluster failed. Decide by its methods, never by its text.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The API server refused a request.
    #[error("{0}")]
    Api(Box<ApiError>),
    /// No usable answer came, even after retries. Transient.
    #[error(
        "cannot {action}: no answer from {endpoint}: {cause}; check the route, security groups and proxy settings"
    )]
    Unreachable {
        /// What was tried, such as `read Pod/default/web`.
        action: String,
        /// The API server's URL.
        endpoint: String,
        /// The innermost network error, or that the request timed out.
        cause: String,
    },
    /// The [`crate::TokenSource`] or the kubeconfig's credentials failed.
    #[error("cannot get a token for the cluster: {cause}")]
    Token {
        /// The source's own message.
        cause: String,
        /// Whether asking again may help.
        transient: bool,
    },
    /// The endpoint, certificate authority, kubeconfig or host cannot be used.
    #[error("{0}")]
    Config(String),
    /// An object, name or patch is malformed, and was not sent.
    #[error("{0}")]
    InvalidInput(String),
    /// Discovery does not list the kind in this version.
    #[error(
        "the cluster does not serve {kind} in {api_version}; install its CRD first, or correct apiVersion and kind"
    )]
    UnknownKind {
        /// As the caller gave it.
        api_version: String,
        /// As the caller gave it.
        kind: String,
    },
    /// No kind goes by this kubectl-style name.
    #[error("the cluster has no resource type {0:?}; `kubectl api-resources` lists those it has")]
    UnknownResource(String),
    /// An aggregated API does not answer. Its objects may well exist.
    #[error("the API {api_version} is registered but unavailable; repair or remove its APIService")]
    GroupUnavailable {
        /// The group and version that do not answer.
        api_version: String,
    },
    /// A [`crate::WriteGate`] is closed, and stays so.
    #[error("{0}")]
    WriteRefused(String),
    /// The named Lease's gate is closed. Transient, because a later call can take the Lease again.
    #[error("the Lease {0} could not be renewed in time, so this worker stopped writing")]
    LeaseLost(String),
    /// An object that was being deleted is still there at the deadline. Transient.
    #[error("{0}")]
    Terminating(String),
    /// An awaited object failed for good.
    #[error("{object} failed: {cause}")]
    Failed {
        /// What was awaited.
        object: Box<ObjectRef>,
        /// The condition or phase that shows the failure, and any cause that was found.
        cause: String,
    },
    /// [`crate::SetOptions::adopt`] does not let the set take an object over.
    #[error("{object} already exists and belongs to {}", owner.as_deref().unwrap_or("someone else"))]
    NotOurs {
        /// The object that exists.
        object: Box<ObjectRef>,
        /// The set that has it; `None` if no set does.
        owner: Option<String>,
    },
    /// Another writer changed it between a read and a write.
    #[error("{0} changed meanwhile")]
    Contended(String),
    /// A [`crate::Custodian`] refused or could not decide, or an object may not be deleted to recreate it.
    #[error("{message}")]
    Custody {
        /// What the user reads.
        message: String,
        /// Whether asking again may help.
        transient: bool,
    },
    /// Stored state or an answer that cannot be understood.
    #[error("{0}")]
    Malformed(String),
}

/// Why the API server refused a request.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// 404: the object, or the namespace of a new one, does not exist.
    NotFound,
    /// 409: the name is taken.
    AlreadyExists,
    /// 409: a resource version or another precondition no longer holds.
    Conflict,
    /// 401, on a second try too.
    Unauthorized,
    /// 403, from RBAC or from built-in admission such as a quota.
    Forbidden,
    /// 400 or 422, or a 500 whose message blames the object.
    Invalid,
    /// Valid, but these fields cannot change on a live object.
    Immutable(Vec<String>),
    /// The resource version or paging token is too old.
    Expired,
    /// The request exceeds the limit of the API server or of etcd.
    TooLarge,
    /// 415, as for a strategic merge patch of a custom resource.
    UnsupportedMediaType,
    /// An admission webhook answered, and said no.
    Denied,
    /// The named admission webhook could not be called.
    WebhookUnreachable(String),
    /// 429. Transient.
    Throttled,
    /// 408, or a 5xx that no other reason explains. Transient.
    Unavailable,
    /// Any other status.
    Other,
}

/// A refusal by the API server. It displays with advice for the user.
#[derive(Debug, Clone)]
pub struct ApiError {
    /// What was tried, such as `apply ConfigMap/default/settings`.
    pub action: String,
    /// The HTTP status.
    pub code: u16,
    /// What the status and the message amount to.
    pub reason: Reason,
    /// The server's explanation, without the values that it echoes.
    pub message: String,
    pub(crate) fields: Vec<String>,
    pub(crate) identity: Option<String>,
    /// Set when a 404 is about the path rather than about an object.
    pub(crate) unknown_path: bool,
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: {}", self.action, self.message)?;
        match (&self.reason, &self.identity) {
            (Reason::Unauthorized, Some(who)) => write!(f, "; the cluster has no access entry for {who}"),
            (Reason::Unauthorized, None) => write!(f, "; the cluster does not accept these credentials"),
            (Reason::Forbidden, Some(who)) if self.message.contains(" cannot ") => {
                write!(f, "; grant that permission to {who}")
            }
            (Reason::Immutable(_), _) => write!(
                f,
                "; undo the change. Or, if any data that the object holds may be lost, rename it or allow deleting and \
                 recreating it with the annotation {}: \"true\"",
                crate::RECREATE_ANNOTATION
            ),
            (Reason::WebhookUnreachable(name), _) => write!(f, "; check the pods behind the webhook {name}"),
            _ => Ok(()),
        }
    }
}

impl Error {
    /// Whether the same call may succeed later with nothing changed by the user.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Api(api) => matches!(
                api.reason,
                Reason::WebhookUnreachable(_) | Reason::Throttled | Reason::Unavailable | Reason::Expired
            ),
            Self::Token { transient, .. } | Self::Custody { transient, .. } => *transient,
            Self::Unreachable { .. } | Self::GroupUnavailable { .. } => true,
            Self::Terminating(_) | Self::LeaseLost(_) | Self::Contended(_) => true,
            _ => false,
        }
    }

    /// Why the API server refused; `None` for any other error.
    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Self::Api(api) => Some(&api.reason),
            _ => None,
        }
    }

    /// A 404. A kind that is not served is [`Self::is_unknown_kind`] instead.
    pub fn is_not_found(&self) -> bool {
        self.reason() == Some(&Reason::NotFound)
    }

    /// Another writer came first: a stale `resourceVersion`, or a name that is taken.
    pub fn is_conflict(&self) -> bool {
        matches!(self.reason(), Some(Reason::Conflict | Reason::AlreadyExists))
    }

    /// A 401 or a 403.
    pub fn is_denied(&self) -> bool {
        matches!(self.reason(), Some(Reason::Unauthorized | Reason::Forbidden))
    }

    /// Whether the cluster serves no such kind. An unavailable API does not count.
    pub fn is_unknown_kind(&self) -> bool {
        matches!(self, Self::UnknownKind { .. } | Self::UnknownResource(_))
    }

    /// The name of the admission webhook that could not be called.
    pub fn unreachable_webhook(&self) -> Option<&str> {
        match self.reason()? {
            Reason::WebhookUnreachable(name) => Some(name),
            _ => None,
        }
    }

    /// Whether a write gate stopped the call, so that no further write can succeed either.
    pub fn is_gate_closed(&self) -> bool {
        matches!(self, Self::WriteRefused(_) | Self::LeaseLost(_))
    }

    /// The fields that the server's refusal names, such as `spec.ports[1].name`.
    pub(crate) fn refused_fields(&self) -> &[String] {
        match self {
            Self::Api(api) => &api.fields,
            _ => &[],
        }
    }

    pub(crate) fn server_message(&self) -> &str {
        match self {
            Self::Api(api) => &api.message,
            _ => "",
        }
    }
}

gco_resume::retryable!(Error);
