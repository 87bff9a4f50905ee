//! The error that a handler returns.

use std::fmt;

/// Why a handler failed. Any standard error converts with `?`, and its `Display` becomes the message.
///
/// The message reaches the log and the stack's events or the execution's history, so it must hold no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub(crate) error_type: String,
    pub(crate) message: String,
    pub(crate) nothing_created: bool,
}

impl Error {
    /// An error of the type `Failed`.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::typed("Failed", message)
    }

    /// `error_type` is the name that a state machine's `Retry` and `Catch` match.
    pub fn typed(error_type: &str, message: impl fmt::Display) -> Self {
        Self { error_type: error_type.to_owned(), message: message.to_string(), nothing_created: false }
    }

    /// Says that no call for this Create has made anything, so that the Delete after it succeeds without reaching the
    /// handler. It has no effect on an Update or a Delete.
    #[must_use]
    pub fn nothing_created(self) -> Self {
        Self { nothing_created: true, ..self }
    }

    /// The name that Lambda reports as `errorType`.
    pub fn error_type(&self) -> &str {
        &self.error_type
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}
