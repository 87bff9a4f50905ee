//! The one error of this crate, classified by what a caller should do about it.

use std::fmt::Display;

use gco_aws::Redactor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Transient,
    Permanent,
    /// A newer run or a teardown has taken over.
    Superseded,
    /// The cluster does not exist, does not answer, or refuses this identity.
    ClusterUnreachable,
    /// The run or teardown ended with failed steps.
    StepsFailed,
}

impl Class {
    /// The name that the machines' `Retry` and `Catch` see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Transient => "Transient",
            Self::Permanent => "Failed",
            Self::Superseded => "Superseded",
            Self::ClusterUnreachable => "ClusterUnreachable",
            Self::StepsFailed => "StepsFailed",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Transient, Self::Permanent, Self::Superseded, Self::ClusterUnreachable, Self::StepsFailed]
            .into_iter()
            .find(|class| class.name() == name)
    }
}

/// Why a step, a run or a request did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    class: Class,
    message: String,
    /// The admission webhook that could not be called.
    pub(crate) webhook: Option<String>,
    /// Finished steps whose objects failed validation. A retry repeats them.
    pub(crate) suspects: Vec<String>,
    /// A fresh attempt at the step may succeed, though calling the same work again at once would not.
    may_pass: bool,
    /// Set if a write gate closed. A custodian returns it unchanged, so that the release engine recognises it.
    cause: Option<Box<gco_k8s::Error>>,
}

impl Error {
    pub(crate) fn new(class: Class, message: impl Display) -> Self {
        Self {
            class,
            message: message.to_string(),
            webhook: None,
            suspects: Vec::new(),
            may_pass: false,
            cause: None,
        }
    }

    pub(crate) fn permanent(message: impl Display) -> Self {
        Self::new(Class::Permanent, message)
    }

    pub(crate) fn transient(message: impl Display) -> Self {
        Self::new(Class::Transient, message)
    }

    pub(crate) fn superseded(message: impl Display) -> Self {
        Self::new(Class::Superseded, message)
    }

    pub(crate) fn fenced() -> Self {
        Self::superseded(
            "a teardown has fenced these add-ons; finish deleting the stack, or run `gco addons unfence` to keep them",
        )
    }

    pub(crate) fn unreadable(record: impl Display) -> Self {
        Self::permanent(format!(
            "{record} is damaged or was written by a newer gco; upgrade gco, or restore it"
        ))
    }

    fn classified(transient: bool, message: impl Display) -> Self {
        Self::new(if transient { Class::Transient } else { Class::Permanent }, message)
    }

    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    pub(crate) fn suspecting(self, suspects: Vec<String>) -> Self {
        Self { suspects, ..self }
    }

    pub(crate) fn passing(self, may_pass: bool) -> Self {
        Self { may_pass, ..self }
    }

    /// Whether a step that failed so is worth another attempt.
    pub(crate) fn may_pass(&self) -> bool {
        self.may_pass || self.is_transient()
    }

    pub(crate) fn redacted(self, redactor: &Redactor) -> Self {
        Self { message: redactor.redact(&self.message), ..self }
    }

    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        self.class == Class::Transient
    }

    /// Whether a newer run or a teardown has taken over, so that this one must stop.
    pub fn is_superseded(&self) -> bool {
        self.class == Class::Superseded
    }

    /// The error that a Lambda task raises. Its type is what the machines' `Retry` and `Catch` match on.
    pub fn into_task_error(self) -> gco_cfn::Error {
        gco_cfn::Error::typed(self.class.name(), self.message)
    }
}

macro_rules! from_classified {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::classified(error.is_transient(), error)
            }
        }
    )*};
}
from_classified!(gco_aws::Error, gco_source::Error, gco_endpoint::Error);

impl From<gco_k8s::Error> for Error {
    fn from(error: gco_k8s::Error) -> Self {
        let webhook = error.unreachable_webhook().map(str::to_owned);
        let cause = error.is_gate_closed().then(|| Box::new(error.clone()));
        Self { webhook, cause, ..Self::classified(error.is_transient(), error) }
    }
}

impl From<gco_release::Error> for Error {
    fn from(error: gco_release::Error) -> Self {
        if let gco_release::Error::Cluster(error) = error {
            return error.into();
        }
        let webhook = error.unreachable_webhook().map(str::to_owned);
        Self {
            webhook,
            may_pass: is_about_workloads(&error),
            ..Self::classified(error.is_transient(), error)
        }
    }
}

/// Whether a wait or a hook may have failed. `Hook` and `Undone` keep only the text of their cause.
fn is_about_workloads(error: &gco_release::Error) -> bool {
    use gco_release::Error::{Cluster, Failed, Hook, Timeout, Undone};
    match error {
        Failed { cause, .. } => is_about_workloads(cause),
        other => {
            matches!(other, Timeout { .. } | Hook(_) | Undone { .. } | Cluster(gco_k8s::Error::Failed { .. }))
        }
    }
}

macro_rules! from_permanent {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::permanent(error)
            }
        }
    )*};
}
from_permanent!(gco_catalog::Error, gco_chart::Error, gco_cfn::properties::Error);

impl From<gco_eks::Error> for Error {
    fn from(error: gco_eks::Error) -> Self {
        match error {
            gco_eks::Error::Aws(error) if error.is_transient() => error.into(),
            error => Self::new(Class::ClusterUnreachable, error),
        }
    }
}

/// For a custodian, whose callers know only the errors of `gco_k8s`.
impl From<Error> for gco_k8s::Error {
    fn from(error: Error) -> Self {
        error.cause.clone().map_or_else(
            || Self::Custody { transient: error.is_transient(), message: error.message },
            |cause| *cause,
        )
    }
}
