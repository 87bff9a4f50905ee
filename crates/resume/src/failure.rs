//! Errors that say whether trying again can help.

use std::fmt::Display;

/// An error that tells an outage or a conflict from a mistake.
pub trait Retryable: Display {
    /// Whether the same call may succeed later, with nothing changed by the user.
    fn is_transient(&self) -> bool;
}

/// Implements [`Retryable`] with the type's own `is_transient`, which callers can then use without the trait.
#[macro_export]
macro_rules! retryable {
    ($error:ty) => {
        impl $crate::Retryable for $error {
            #[deny(unconditional_recursion)]
            fn is_transient(&self) -> bool {
                <$error>::is_transient(self)
            }
        }
    };
}

/// Any [`Retryable`] error, reduced to what is needed to retry or report it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// What the user reads.
    pub message: String,
    /// As in [`Retryable::is_transient`].
    pub transient: bool,
}

impl Failure {
    /// A failure that trying again cannot mend.
    pub fn permanent(message: impl Display) -> Self {
        Self { message: message.to_string(), transient: false }
    }
}

impl<E: Retryable> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { message: error.to_string(), transient: error.is_transient() }
    }
}
