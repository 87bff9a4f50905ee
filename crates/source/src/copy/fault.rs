//! Why a step of a copy failed, and whether to try it again.

use std::time::Duration;

use crate::Error;

#[derive(Clone, Debug)]
pub(super) struct Fault {
    /// Never holds a password, a token or a URL's query.
    pub message: String,
    /// The least time to wait before another try, if one may help.
    pub retry_after: Option<Duration>,
    /// The status of a registry's lasting refusal.
    pub status: Option<u16>,
}

impl Fault {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), retry_after: None, status: None }
    }

    pub(super) fn transient(message: impl Into<String>) -> Self {
        Self { retry_after: Some(Duration::ZERO), ..Self::new(message) }
    }

    #[must_use]
    pub(super) fn noting(self, note: &str) -> Self {
        Self { message: format!("{}; {note}", self.message), ..self }
    }
}

/// Rewords what speaks of downloads and charts.
impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let message = match &error {
            Error::Network { url, cause } => format!(
                "the connection to {url} failed: {cause}; check the address, the network route and the proxy settings"
            ),
            Error::Status { url, status } => format!("{url} answered {status}; try again later"),
            Error::Login { registry } => format!("cannot log in to {registry}: it gave no token"),
            Error::Mismatch { url, property, expected, actual } => format!(
                "{url} has {property} {actual}, not the expected {expected}, so it was not copied; \
                 push the image to its origin again"
            ),
            other => other.to_string(),
        };
        if error.is_transient() { Self::transient(message) } else { Self::new(message) }
    }
}

/// `None` if the registry answered 404.
pub(super) fn found<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(Fault { status: Some(404), .. }) => Ok(None),
        result => result.map(Some),
    }
}

/// `None` after any lasting refusal. Registries differ in how they refuse a tag or a feature that they lack.
pub(super) fn offered<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(Fault { status: Some(_), .. }) => Ok(None),
        result => result.map(Some),
    }
}
