use std::fmt;

use crate::ObjectRef;

#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The API server refused a request.
    #[error("{0}")]
    Api(Box<ApiError>),
    #[error(
        "cannot {action}: no answer from {endpoint}: {cause}; check the route, security groups and proxy settings"
    )]
    Unreachable { action: String, endpoint: String, cause: String },
    #[error("cannot get a token for the cluster: {cause}")]
    Token { cause: String, transient: bool },
    #[error("{0}")]
    Config(String),
    #[error("{0}")]
    InvalidInput(String),
    #[error(
        "the cluster does not serve {kind} in {api_version}; install its CRD first, or correct apiVersion and kind"
    )]
    UnknownKind { api_version: String, kind: String },
    #[error("the cluster has no resource type {0:?}; `kubectl api-resources` lists those it has")]
    UnknownResource(String),
    /// An aggregated API does not answer. Its objects may well exist.
    #[error("the API {api_version} is registered but unavailable; repair or remove its APIService")]
    GroupUnavailable { api_version: String },
    /// A [`crate::WriteGate`] is closed, and stays so.
    #[error("{0}")]
    WriteRefused(String),
    #[error("the Lease {0} could not be renewed in time, so this worker stopped writing")]
    LeaseLost(String),
    /// An object that must be made anew has not finished going away.
    #[error("{0}")]
    Terminating(String),
    /// An awaited object failed for good.
    #[error("{object} failed: {cause}")]
    Failed { object: Box<ObjectRef>, cause: String },
    #[error("{object} already exists and belongs to {}", owner.as_deref().unwrap_or("someone else"))]
    NotOurs { object: Box<ObjectRef>, owner: Option<String> },
    /// Another writer changed it between a read and a write.
    #[error("{0} changed meanwhile")]
    Contended(String),
    /// A [`crate::Custodian`] refused, or could not decide.
    #[error("{message}")]
    Custody { message: String, transient: bool },
    /// Stored state or an answer that cannot be understood.
    #[error("{0}")]
    Malformed(String),
}

/// Why the API server refused a request.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    NotFound,
    AlreadyExists,
    Conflict,
    Unauthorized,
    Forbidden,
    Invalid,
    /// Valid, but these fields cannot change on a live object.
    Immutable(Vec<String>),
    /// The resource version or paging token is too old.
    Expired,
    TooLarge,
    UnsupportedMediaType,
    /// An admission webhook answered, and said no.
    Denied,
    /// The named admission webhook could not be called.
    WebhookUnreachable(String),
    Throttled,
    /// The server, or something behind it, is in trouble.
    Unavailable,
    Other,
}

#[derive(Debug, Clone)]
pub struct ApiError {
    /// What was tried, such as `apply ConfigMap/default/settings`.
    pub action: String,
    pub code: u16,
    pub reason: Reason,
    /// The server's explanation, without the values that it echoes.
    pub message: String,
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
                "; undo the change, rename the object, or allow deleting and recreating it with the annotation {}: \"true\"",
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

    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Self::Api(api) => Some(&api.reason),
            _ => None,
        }
    }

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

    pub(crate) fn server_message(&self) -> &str {
        match self {
            Self::Api(api) => &api.message,
            _ => "",
        }
    }
}

gco_resume::retryable!(Error);
