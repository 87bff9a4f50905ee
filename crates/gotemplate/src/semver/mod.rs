//! Versions and ranges as Helm reads them, which is more lenient than the semver specification.

mod constraint;
mod version;

pub use constraint::Constraints;
pub use version::Version;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("invalid semantic version")]
    InvalidVersion,
    #[error("version segment starts with 0")]
    LeadingZero,
    #[error("error parsing version segment: value out of range")]
    SegmentTooLarge,
    #[error("version string is too long (max {} bytes)", version::MAX_LENGTH)]
    VersionTooLong,
    #[error("improper constraint: {0:?}")]
    InvalidConstraint(String),
    #[error("constraint string is too long (max {} bytes)", constraint::MAX_LENGTH)]
    ConstraintTooLong,
    #[error("too many constraint groups (max {})", constraint::MAX_GROUPS)]
    TooManyGroups,
}
