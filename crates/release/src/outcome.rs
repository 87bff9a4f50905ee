//! The results that the crate's operations return.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Labels;

/// A revision's status, in Helm's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// Rolled out, and current.
    Deployed,
    /// Was deployed, until a later revision was.
    Superseded,
    /// Failed or was abandoned. Some of its objects may exist.
    Failed,
    /// An install has begun and not ended.
    PendingInstall,
    /// An upgrade has begun and not ended.
    PendingUpgrade,
    /// A rollback has begun and not ended.
    PendingRollback,
    /// An uninstall has begun to delete its objects.
    Uninstalling,
    /// Uninstalled, with its history kept.
    Uninstalled,
    /// Helm's `unknown`, or any status that is not listed here.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Status {
    /// As in a record's `status` label, such as `pending-install`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deployed => "deployed",
            Self::Superseded => "superseded",
            Self::Failed => "failed",
            Self::PendingInstall => "pending-install",
            Self::PendingUpgrade => "pending-upgrade",
            Self::PendingRollback => "pending-rollback",
            Self::Uninstalling => "uninstalling",
            Self::Uninstalled => "uninstalled",
            Self::Unknown => "unknown",
        }
    }

    /// Whether an install, upgrade or rollback has begun and not ended. An uninstall does not count.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback)
    }

    /// Whether the revision was rolled out to the end.
    pub(crate) fn succeeded(self) -> bool {
        matches!(self, Self::Deployed | Self::Superseded)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.as_str())
    }
}

/// One revision of a release, without its values and manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Revision {
    /// The release's name.
    pub name: String,
    /// The namespace of the release's records.
    pub namespace: String,
    /// Counts from 1.
    pub revision: u32,
    /// As the record states it.
    pub status: Status,
    /// `name` in Chart.yaml.
    pub chart_name: String,
    /// `version` in Chart.yaml.
    pub chart_version: String,
    /// `appVersion` in Chart.yaml; empty if it has none.
    pub app_version: String,
    /// As `helm history` shows it, such as `Upgrade complete` or the cause of a failure.
    pub description: String,
    /// When the revision began; `None` if the record has no readable time.
    pub updated: Option<Timestamp>,
    /// The user's labels, without Helm's own.
    pub labels: Labels,
    /// Whether it took over objects that another release, or none, had.
    #[serde(skip)]
    pub has_adopted: bool,
}

/// What a call did, or in a plan would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// A new revision, of a release that had no successful one.
    Installed,
    /// A new revision, over a successful one.
    Upgraded,
    /// A new revision, copied from an earlier one.
    RolledBack,
    /// Objects were restored from the stored manifest, without a new revision.
    Repaired,
    /// No object needed a write. The record's labels may have changed.
    Unchanged,
}

impl Action {
    /// Words for a message, such as `rolled back`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Installed => "installed",
            Self::Upgraded => "upgraded",
            Self::RolledBack => "rolled back",
            Self::Repaired => "repaired",
            Self::Unchanged => "unchanged",
        }
    }
}

/// A release that is deployed.
#[derive(Clone)]
pub struct Outcome {
    /// What it took, counting earlier calls that were pending.
    pub action: Action,
    /// The deployed revision.
    pub release: Revision,
    /// From the render and the rollout. At most 30.
    pub warnings: Vec<String>,
    /// The rendered NOTES.txt. It may quote values, so keep it out of logs.
    pub notes: String,
}

impl std::fmt::Debug for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Outcome")
            .field("action", &self.action)
            .field("release", &self.release)
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}

/// How an uninstall ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UninstallOutcome {
    /// The release was removed.
    Uninstalled {
        /// Objects that stay, as those with `helm.sh/resource-policy` do. At most 100 are listed.
        kept: Vec<String>,
        /// Such as objects that were skipped. At most 30.
        warnings: Vec<String>,
    },
    /// There was no such release, or it was uninstalled already and its history is to be kept.
    Absent,
    /// The release lacks one of the required labels, and was left alone.
    NotOwned,
}

/// The former name of [`UninstallOutcome`].
#[deprecated(note = "renamed to `UninstallOutcome`")]
pub type Removal = UninstallOutcome;
