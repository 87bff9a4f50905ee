//! Errors of AWS calls, classified as transient, denied or permanent.

use std::error::Error as StdError;
use std::fmt::Display;

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

const TRANSIENT_CODES: [&str; 14] = [
    "ConcurrentModification",
    "InternalFailure",
    "InternalServerError",
    "InternalServiceError",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestTimeout",
    "ServiceUnavailable",
    "SlowDown",
    "Throttled",
    "Throttling",
    "TooManyRequests",
    "TooManyUpdates",
    "TransactionInProgress",
];
const DENIED_CODES: [&str; 4] =
    ["AccessDenied", "AuthorizationError", "NotAuthorized", "UnauthorizedOperation"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Transient,
    Denied,
    Permanent,
}

/// A failed AWS call, or input that could not be sent.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    code: Option<String>,
    class: Class,
}

impl Error {
    /// `operation` is the IAM action, such as `ssm:PutParameter`, so that a denial can name what to allow.
    pub fn from_sdk<E>(operation: &str, error: SdkError<E, HttpResponse>) -> Self
    where
        E: ProvideErrorMetadata + StdError + 'static,
    {
        match &error {
            SdkError::ServiceError(answer) => {
                Self::refused(operation, answer.raw().status().as_u16(), error.code(), error.message())
            }
            SdkError::ConstructionFailure(_) => Self::unanswered(operation, &error, Class::Permanent),
            SdkError::DispatchFailure(failure) if failure.is_user() => {
                Self::unanswered(operation, &error, Class::Permanent)
            }
            _ => Self::unanswered(operation, &error, Class::Transient),
        }
    }

    pub(crate) fn refused(operation: &str, status: u16, code: Option<&str>, detail: Option<&str>) -> Self {
        let stem = code.map_or("", |code| code.strip_suffix("Exception").unwrap_or(code));
        let class = if TRANSIENT_CODES.contains(&stem) || status == 429 || (status >= 500 && status != 501) {
            Class::Transient
        } else if DENIED_CODES.contains(&stem) || (status == 403 && code.is_none()) {
            Class::Denied
        } else {
            Class::Permanent
        };
        let mut message = match code {
            Some(code) => format!("{operation} failed: {code}"),
            None => format!("{operation} failed: HTTP {status}"),
        };
        if let Some(detail) = detail.filter(|detail| !detail.is_empty()) {
            message = format!("{message}: {detail}");
        }
        if class == Class::Denied {
            message = format!("{message} (allow {operation} in the caller's IAM policy)");
        }
        Self { message, code: code.map(str::to_owned), class }
    }

    /// A failure with no answer from the service, described by its chain of causes.
    fn unanswered(operation: &str, error: &(dyn StdError + 'static), mut class: Class) -> Self {
        let mut message = format!("{operation} failed");
        for cause in std::iter::successors(Some(error), |&error| error.source()) {
            match cause.downcast_ref() {
                Some(CredentialsError::ProviderTimedOut(_)) | None => {}
                Some(_) => class = Class::Permanent,
            }
            let text = cause.to_string();
            if !message.contains(&text) {
                message = format!("{message}: {text}");
            }
        }
        Self { message, code: None, class }
    }

    pub(crate) fn interrupted(operation: &str, error: &(dyn StdError + 'static)) -> Self {
        Self::unanswered(operation, error, Class::Transient)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self { message: message.into(), code: None, class: Class::Permanent }
    }

    /// Puts the name of what was acted on before the message.
    #[must_use]
    pub fn about(mut self, subject: impl Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// The service's error code, such as `ResourceNotFoundException`.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    /// Whether the service answered with exactly this error code.
    pub fn has_code(&self, code: &str) -> bool {
        self.code() == Some(code)
    }

    /// Whether the same call may succeed later. The SDK's own retries are already spent.
    pub fn is_transient(&self) -> bool {
        self.class == Class::Transient
    }

    /// Whether IAM refused the call. Expired or wrong credentials do not count.
    pub fn is_denied(&self) -> bool {
        self.class == Class::Denied
    }
}

gco_resume::retryable!(Error);

/// Converts an SDK result: `client.get_parameter().send().await.during("ssm:GetParameter")?`
pub trait During<T> {
    /// `operation` is the IAM action, as in [`Error::from_sdk`].
    fn during(self, operation: &str) -> Result<T, Error>;
}

impl<T, E> During<T> for Result<T, SdkError<E, HttpResponse>>
where
    E: ProvideErrorMetadata + StdError + 'static,
{
    fn during(self, operation: &str) -> Result<T, Error> {
        self.map_err(|error| Error::from_sdk(operation, error))
    }
}

/// Treats one error code as an answer, such as "no such parameter" or "it exists already".
pub trait NoneIf<T> {
    /// `None` if the call failed with `code`. Any other error stays an error.
    fn none_if(self, code: &str) -> Result<Option<T>, Error>;
}

impl<T> NoneIf<T> for Result<T, Error> {
    fn none_if(self, code: &str) -> Result<Option<T>, Error> {
        self.map(Some).or_else(|error| if error.has_code(code) { Ok(None) } else { Err(error) })
    }
}
