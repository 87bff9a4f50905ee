//! What callers get back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Labels;

/// A revision's status, in Helm's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Status {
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
    pub name: String,
    pub namespace: String,
    pub revision: u32,
    pub status: Status,
    pub chart_name: String,
    pub chart_version: String,
    pub app_version: String,
    pub description: String,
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
    Installed,
    Upgraded,
    RolledBack,
    /// Objects were restored from the stored manifest, without a new revision.
    Repaired,
    Unchanged,
}

impl Action {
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
    pub action: Action,
    pub release: Revision,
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
    Uninstalled {
        /// Objects spared by `helm.sh/resource-policy`.
        kept: Vec<String>,
        warnings: Vec<String>,
    },
    /// There was no such release.
    Absent,
    /// The release lacks one of the required labels, and was left alone.
    NotOwned,
}

/// The former name of [`UninstallOutcome`].
#[deprecated(note = "renamed to `UninstallOutcome`")]
pub type Removal = UninstallOutcome;
