//! Versions and ranges as Helm reads them, which is more lenient than the semver specification.

mod constraint;
mod version;

pub use constraint::Constraints;
pub use version::Version;

/// Why text is not a version or a range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text does not have the form of a version.
    #[error("invalid semantic version")]
    InvalidVersion,
    /// A numeric part of the prerelease starts with 0, as in `1.0.0-01`.
    #[error("version segment starts with 0")]
    LeadingZero,
    /// The major, minor or patch number does not fit in 64 bits.
    #[error("error parsing version segment: value out of range")]
    SegmentTooLarge,
    /// The version is over 256 bytes.
    #[error("version string is too long (max {} bytes)", version::MAX_LENGTH)]
    VersionTooLong,
    /// This group of the range is malformed.
    #[error("improper constraint: {0:?}")]
    InvalidConstraint(String),
    /// The range is over 512 bytes.
    #[error("constraint string is too long (max {} bytes)", constraint::MAX_LENGTH)]
    ConstraintTooLong,
    /// The range has over 32 groups between `||`.
    #[error("too many constraint groups (max {})", constraint::MAX_GROUPS)]
    TooManyGroups,
}
